//! What the checker keeps track of: the names in scope, and what the subscripts say of each index.

use quote::ToTokens;
use syn::{Expr, Ident};

use super::parse::{REDUCTION, Source};
use super::tree::{Binder, Facts, Indices};
use crate::syntax::{bail, source, variables};

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Index(usize),
    /// A `let` of a traced value.
    Traced(Facts),
    /// A `let` of ordinary Rust, which is like a variable from outside.
    Rust,
}

/// A subscript from which each of `offered` gets a range, once the others in `all` have theirs.
pub(super) struct Offer {
    pub offered: Indices,
    pub all: Indices,
}

#[derive(Default)]
pub(super) struct Scope {
    /// Innermost last.
    names: Vec<(Ident, Meaning)>,
    /// Every index declared so far, by number.
    pub indices: Vec<Ident>,
    /// The indices that have an `in shape`.
    pub stated: Indices,
    pub offers: Vec<Offer>,
    /// The spelling of each array that is subscripted, the variables in it, and its rank.
    ranks: Vec<(String, Vec<Ident>, usize)>,
}

impl Scope {
    /// The meaning of a variable of the kernel, or `None` for one of Rust's.
    pub(super) fn find(&self, name: &Ident) -> Option<Meaning> {
        let (_, meaning) = self.names.iter().rev().find(|(known, _)| known == name)?;
        Some(*meaning).filter(|meaning| !matches!(meaning, Meaning::Rust))
    }

    pub(super) fn index(&self, name: &Ident) -> Option<usize> {
        match self.find(name)? {
            Meaning::Index(number) => Some(number),
            _ => None,
        }
    }

    /// Whether the name is an index, or a variable that varies with one.
    pub(super) fn varies(&self, name: &Ident) -> bool {
        match self.find(name) {
            Some(Meaning::Traced(facts)) => facts.indices != 0,
            other => other.is_some(),
        }
    }

    /// The first thing in the tokens that only means something to the kernel.
    pub(super) fn kernel_name(&self, tokens: impl ToTokens) -> Option<Ident> {
        variables(tokens).into_iter().find(|name| name == REDUCTION || self.find(name).is_some())
    }

    pub(super) fn bind(&mut self, name: &Ident, meaning: Meaning) {
        self.forget_ranks(name);
        self.names.push((name.clone(), meaning));
    }

    /// A point to which [`Scope::leave`] can return.
    pub(super) fn enter(&self) -> usize {
        self.names.len()
    }

    pub(super) fn leave(&mut self, mark: usize) {
        for (name, _) in self.names.split_off(mark) {
            self.forget_ranks(&name);
        }
    }

    fn forget_ranks(&mut self, name: &Ident) {
        self.ranks.retain(|(_, variables, _)| !variables.contains(name));
    }

    /// Brings the indices of a kernel or a reduction into scope.
    pub(super) fn declare(&mut self, header: &Source) -> syn::Result<Binder> {
        if let Some(name) = header.shape.as_ref().and_then(|shape| self.kernel_name(shape)) {
            bail!(
                name,
                "a shape cannot depend on a value of the kernel; for a ragged range, test the \
                 indices instead, as in `if k <= i {{ x[k] }} else {{ 0.0 }}`"
            );
        }
        let first = self.indices.len();
        for name in &header.indices {
            if self.index(name).is_some() {
                bail!(name, "`{name}` is an index already; give this one a name of its own");
            }
            if self.indices.len() == Indices::BITS as usize {
                bail!(name, "a kernel can have at most {} indices; split it in two", Indices::BITS);
            }
            self.bind(name, Meaning::Index(self.indices.len()));
            self.indices.push(name.clone());
        }
        let binder = Binder { first, names: header.indices.clone(), shape: header.shape.clone() };
        if binder.shape.is_some() {
            self.stated |= binder.indices();
        }
        Ok(binder)
    }

    /// Notes that `usage` gives `array` this rank, and refuses a second one.
    pub(super) fn use_rank(&mut self, array: &Expr, rank: usize, usage: &Expr) -> syn::Result<()> {
        let spelling = source(array);
        match self.ranks.iter().find(|(known, ..)| *known == spelling) {
            None => self.ranks.push((spelling, variables(array), rank)),
            Some(&(.., known)) if known != rank => bail!(
                usage,
                "`{spelling}` has {} here, but {} elsewhere in this kernel; give it one subscript \
                 for each of its axes",
                subscripts(rank),
                subscripts(known)
            ),
            Some(_) => {}
        }
        Ok(())
    }

    /// Refuses an index that has no way to get its range.
    pub(super) fn check_ranges(&self) -> syn::Result<()> {
        let mut known = self.stated;
        let settled = |offer: &Offer, known: Indices| {
            Some(offer.all & !known)
                .filter(|open| open.count_ones() == 1 && open & offer.offered != 0)
        };
        while let Some(index) = self.offers.iter().find_map(|offer| settled(offer, known)) {
            known |= index;
        }
        let Some(number) = (0..self.indices.len()).rfind(|number| known >> number & 1 == 0) else {
            return Ok(());
        };
        let name = &self.indices[number];
        let is_window = |offer: &Offer| offer.all >> number & 1 == 1 && offer.all.count_ones() > 1;
        let reason = match self.offers.iter().any(is_window) {
            true => "it is only added to other indices that have none",
            false => "it is in no plain subscript, such as `x[i]` or `x[i + 1]`",
        };
        bail!(
            name,
            "`{name}` has no range, because {reason}; state one with `in shape!(..)` before the `=>`"
        )
    }
}

fn subscripts(count: usize) -> String {
    match count {
        0 => "no subscripts".to_owned(),
        1 => "1 subscript".to_owned(),
        _ => format!("{count} subscripts"),
    }
}
