//! What a computed array remembers of the arrays that went into it: a small superset of their numbers.

/// How many intervals are told apart. Beyond that, the two nearest merge.
const INTERVALS: usize = 4;

/// Some numbers, as ascending, disjoint intervals with both ends included.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origins {
    intervals: [(u64, u64); INTERVALS],
    len: usize,
}

impl Origins {
    fn intervals(&self) -> &[(u64, u64)] {
        &self.intervals[..self.len]
    }

    pub(super) fn contains(&self, number: u64) -> bool {
        self.intervals().iter().any(|&(first, last)| first <= number && number <= last)
    }

    pub(super) fn extend(&mut self, other: &Self) {
        other.intervals().iter().for_each(|&interval| self.insert(interval));
    }

    pub(super) fn insert(&mut self, new: (u64, u64)) {
        if self.intervals().iter().any(|known| known.0 <= new.0 && new.1 <= known.1) {
            return;
        }
        let place = self.intervals().iter().take_while(|known| known.0 < new.0).count();
        // Most are apart from their neighbours, and find room.
        let is_apart = |known: &(u64, u64)| known.1 + 1 < new.0 || new.1 + 1 < known.0;
        if self.len < INTERVALS && self.intervals().iter().all(is_apart) {
            self.intervals[self.len] = new;
            self.len += 1;
            return (place + 1..self.len).rev().for_each(|at| self.intervals.swap(at - 1, at));
        }
        let (before, after) = self.intervals().split_at(place);
        let (mut all, mut len) = ([(0, 0); INTERVALS + 1], 0);
        for &(first, last) in before.iter().chain([&new]).chain(after) {
            if len > 0 && first <= all[len - 1].1 + 1 {
                all[len - 1].1 = all[len - 1].1.max(last);
            } else {
                all[len] = (first, last);
                len += 1;
            }
        }
        if len > INTERVALS {
            let gap = |at: &usize| all[at + 1].0 - all[*at].1;
            let nearest = (0..INTERVALS).min_by_key(gap).expect("there are gaps");
            all[nearest + 1].0 = all[nearest].0;
            all.copy_within(nearest + 1.., nearest);
        }
        self.intervals.copy_from_slice(&all[..INTERVALS]);
        self.len = len.min(INTERVALS);
    }
}

#[cfg(test)]
proptest::proptest! {
    #[test]
    fn nothing_is_forgotten(intervals in proptest::collection::vec((0..200u64, 0..9u64), 0..12)) {
        let mut origins = Origins::default();
        intervals.iter().for_each(|&(first, len)| origins.insert((first, first + len)));
        for number in 0..220 {
            let is_member = intervals.iter().any(|&(first, len)| (first..=first + len).contains(&number));
            let may_be_loose = intervals.len() > INTERVALS;
            assert!(origins.contains(number) == is_member || may_be_loose && !is_member);
        }
    }
}
