//! Instruction selection: moving lanes about.

use super::{
    Selector,
    opcode::{family, integers, word},
    select::Origin,
};
use crate::codegen::jit::machine::{BLOCK, Lanes, Pick, Value};

/// For a lane of a result and the lanes in a vector, the lane of two joined vectors that it takes.
type Pattern = fn(usize, usize) -> usize;

impl Selector {
    pub(super) fn pick_lanes(
        &mut self,
        ty: Lanes,
        sources: &[Value],
        picks: &[Option<Pick>],
    ) -> Value {
        if let Some(result) = self.pick_by_pattern(ty, sources, picks) {
            return result;
        }
        let mut result = None;
        for (source, &vector) in sources.iter().enumerate() {
            let byte = |place: usize| {
                let pick = (*picks.get(place / ty.size())?).filter(|pick| pick.source == source)?;
                Some(pick.lane * ty.size() + place % ty.size())
            };
            if (0..BLOCK).any(|place| byte(place).is_some()) {
                result = Some(self.pick_bytes(result, vector, byte));
            }
        }
        result.expect("a shuffle picks a lane")
    }

    /// The shuffle as one instruction that needs no table, if there is one.
    fn pick_by_pattern(
        &mut self,
        ty: Lanes,
        sources: &[Value],
        picks: &[Option<Pick>],
    ) -> Option<Value> {
        let mut picked = picks.iter().flatten().map(|pick| pick.source);
        let a = picked.next()?;
        let b = picked.find(|&source| source != a).unwrap_or(a);
        let lanes = BLOCK / ty.size();
        let matches = |pattern: Pattern| {
            picks.iter().enumerate().all(|(place, pick)| {
                let lane = pattern(place, lanes);
                pick.is_none_or(|it| (it.source, it.lane) == ([a, b][lane / lanes], lane % lanes))
            })
        };
        let patterns: [(Pattern, u32); 3] = [
            (|place, lanes| place / 2 + place % 2 * lanes, integers!(3, zip1, ty)),
            (|place, lanes| (lanes + place) / 2 + place % 2 * lanes, integers!(3, zip2, ty)),
            (|place, lanes| place + lanes / 2, word!(ext v0.b16, v0.b16, v0.b16, 8)),
        ];
        let (low, high) = (sources[a], sources[b]);
        if let Some((_, word)) = patterns.into_iter().find(|&(pattern, _)| matches(pattern)) {
            return Some(self.vector(word, &[low, high]));
        }
        let halves: Pattern = |place, lanes| if place < lanes / 2 { place } else { place + lanes };
        matches(halves).then(|| self.update(word!(ins v0.d[1], v0.d[1]), low, &[high]))
    }

    /// The bytes of `vector` that `byte` names, and 0 for the others. If `vector` was itself picked,
    /// they come straight from its sources.
    pub(super) fn pick_again(
        &mut self,
        vector: Value,
        byte: &dyn Fn(usize) -> Option<usize>,
    ) -> Value {
        let Some(&Origin::Picked { rest, vector, bytes }) = self.origins.get(&vector) else {
            return self.pick_bytes(None, vector, byte);
        };
        // A chain is no longer than a shuffle has sources.
        let rest = rest.map(|rest| self.pick_again(rest, byte));
        self.pick_bytes(rest, vector, |place| bytes[byte(place)?].map(usize::from))
    }

    /// The bytes of `vector` that `byte` names. The others are those of `rest`, or else 0.
    fn pick_bytes(
        &mut self,
        rest: Option<Value>,
        vector: Value,
        byte: impl Fn(usize) -> Option<usize>,
    ) -> Value {
        let bytes = std::array::from_fn(|place| byte(place).map(|byte| byte as u8));
        let table = self.code.table(BLOCK, 1, |place| bytes[place].map_or(-1, i64::from));
        let result = match rest {
            Some(rest) => self.update(word!(tbx v0.b16, {v0.b16}, v0.b16), rest, &[vector, table]),
            None => self.vector(word!(tbl v0.b16, {v0.b16}, v0.b16), &[vector, table]),
        };
        self.origins.insert(result, Origin::Picked { rest, vector, bytes });
        result
    }
}
