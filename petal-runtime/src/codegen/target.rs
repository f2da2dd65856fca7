//! The kinds of code that a kernel can become, and which of them this machine runs.

/// What a kernel is compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// Plain Rust loops over short strips, which run anywhere.
    Portable,
    /// x86-64 with AVX2 and FMA.
    Avx2,
    /// x86-64 with AVX-512 F, DQ, BW and VL.
    Avx512,
    /// 64-bit Arm with its 128-bit vectors.
    Neon,
}

impl Target {
    /// Every target, the fastest first.
    pub const ALL: [Self; 4] = [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable];

    /// The fastest target that this machine runs.
    pub fn best() -> Self {
        Self::ALL.into_iter().find(|target| target.is_available()).unwrap_or(Self::Portable)
    }

    /// Whether this machine runs the target's instructions.
    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            // Apple's systems other than macOS let no program generate code.
            Self::Neon => cfg!(all(
                target_arch = "aarch64",
                target_feature = "neon",
                target_endian = "little",
                any(target_os = "macos", not(target_vendor = "apple"))
            )),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_available()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512vl")
            }
            #[cfg(not(target_arch = "x86_64"))]
            Self::Avx2 | Self::Avx512 => false,
        }
    }
}
