//! Finds the subscripts that are affine: a tape in, a [`Linear`] form for each such entry out.
//!
//! The macro cannot tell: in `u[i + t]`, `t` may be an integer or a lazy array. Whatever is not
//! affine, or overflows, is a gather.

use smallvec::{SmallVec, smallvec};

use super::tape::{Entry, IndexId, Tape};
use crate::graph::{Op, build::Operation, op::Function};

/// `(offset + the sum of scale * index) / divisor`, rounded down.
#[derive(Clone, Debug)]
pub(super) struct Linear {
    pub offset: i64,
    /// Each index, outermost first, with a scale other than 0.
    pub terms: SmallVec<[(IndexId, i64); 2]>,
    /// Positive.
    pub divisor: i64,
}

/// The form of each entry that has one.
pub(super) fn analyse(tape: &Tape) -> Vec<Option<Linear>> {
    let mut forms: Vec<Option<Linear>> = Vec::with_capacity(tape.ids().len());
    for entry in tape.entries() {
        let form = match entry {
            Entry::Constant(offset) => Some(Linear { offset, terms: smallvec![], divisor: 1 }),
            Entry::Index(index) => {
                Some(Linear { offset: 0, terms: smallvec![(index, 1)], divisor: 1 })
            }
            Entry::Apply(operation, ref operands) => (operands.iter())
                .map(|&id| forms[id as usize].as_ref())
                .collect::<Option<SmallVec<[_; 3]>>>()
                .and_then(|operands| applied(operation, &operands)),
            _ => None,
        };
        forms.push(form);
    }
    forms
}

fn applied(operation: Operation, operands: &[&Linear]) -> Option<Linear> {
    match (operation, operands) {
        (Operation::Op(Op::Neg), [a]) => a.times(-1),
        (Operation::Op(Op::Add), [a, b]) => a.plus(b),
        (Operation::Op(Op::Sub), [a, b]) => a.plus(&b.times(-1)?),
        (Operation::Op(Op::Mul), [a, b]) => match a.constant() {
            Some(factor) => b.times(factor),
            None => a.times(b.constant()?),
        },
        (Operation::Function(Function::DivEuclid), [a, b]) => {
            let divisor = a.divisor.checked_mul(b.constant().filter(|&divisor| divisor > 0)?)?;
            Some(Linear { divisor, ..(*a).clone() })
        }
        _ => None,
    }
}

impl Linear {
    fn constant(&self) -> Option<i64> {
        self.terms.is_empty().then(|| self.offset.div_euclid(self.divisor))
    }

    fn times(&self, factor: i64) -> Option<Self> {
        (self.divisor == 1).then(|| self.with_scaled_numerator(factor))?
    }

    fn with_scaled_numerator(&self, factor: i64) -> Option<Self> {
        let scaled = |&(index, scale): &(IndexId, i64)| Some((index, scale.checked_mul(factor)?));
        let mut terms: SmallVec<_> = self.terms.iter().map(scaled).collect::<Option<_>>()?;
        terms.retain(|&mut (_, scale)| scale != 0);
        Some(Self { offset: self.offset.checked_mul(factor)?, terms, divisor: self.divisor })
    }

    /// A whole number moves inside a rounded quotient, but two such quotients do not add.
    fn plus(&self, other: &Self) -> Option<Self> {
        let (quotient, whole) = if other.divisor == 1 { (self, other) } else { (other, self) };
        let whole = whole.times(quotient.divisor)?;
        let mut terms = quotient.terms.clone();
        for (index, scale) in whole.terms {
            match terms.binary_search_by_key(&index, |&(index, _)| index) {
                Ok(at) => terms[at].1 = terms[at].1.checked_add(scale)?,
                Err(at) => terms.insert(at, (index, scale)),
            }
        }
        terms.retain(|&mut (_, scale)| scale != 0);
        let offset = quotient.offset.checked_add(whole.offset)?;
        Some(Self { offset, terms, divisor: quotient.divisor })
    }

    /// The form as the user might have written it.
    pub fn describe(&self, tape: &Tape) -> String {
        let term = |&(index, scale): &(IndexId, i64)| match (scale, tape.indices[index].name) {
            (1, name) => name.to_owned(),
            (-1, name) => format!("-{name}"),
            (_, name) => format!("{scale} * {name}"),
        };
        let mut terms: Vec<String> = self.terms.iter().map(term).collect();
        if self.offset != 0 || terms.is_empty() {
            terms.push(self.offset.to_string());
        }
        let numerator = terms.join(" + ").replace("+ -", "- ");
        match (self.divisor, terms.len()) {
            (1, _) => numerator,
            (divisor, 1) => format!("{numerator} / {divisor}"),
            (divisor, _) => format!("({numerator}) / {divisor}"),
        }
    }
}
