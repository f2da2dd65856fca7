//! Memory between two pages that cannot be touched.

use memmap2::MmapMut;

const PAGE: usize = 4096;

pub struct Guarded {
    pages: MmapMut,
    start: usize,
    len: usize,
}

impl Guarded {
    /// A copy of `bytes` that touches the guard after it, or else the one before it.
    pub fn new(bytes: &[u8], at_end: bool) -> Self {
        let inner = bytes.len().next_multiple_of(PAGE);
        let mut pages = MmapMut::map_anon(inner + 2 * PAGE).unwrap();
        for guard in [0, PAGE + inner] {
            // SAFETY: the page is within the mapping, and `bytes` never includes it.
            let status = unsafe {
                libc::mprotect(pages.as_mut_ptr().add(guard).cast(), PAGE, libc::PROT_NONE)
            };
            assert_eq!(status, 0);
        }
        let start = if at_end { PAGE + inner - bytes.len() } else { PAGE };
        pages[start..][..bytes.len()].copy_from_slice(bytes);
        Self { pages, start, len: bytes.len() }
    }

    pub fn address(&mut self) -> *mut u8 {
        self.pages.as_mut_ptr().wrapping_add(self.start)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.pages[self.start..][..self.len]
    }
}
