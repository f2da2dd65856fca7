//! Runs a body's shortcut for as long as it holds, and the body itself on the rest of the row.
//!
//! So a row with rare values costs no more than one wasted trip and one mispredicted branch.

use std::mem::replace;

use super::{Builder, control::Counter, fold::computed_steps};
use crate::codegen::jit::{
    blueprint::Blueprint,
    machine::{Condition, Instruction, IntOp, Kind, Select, Value},
};

#[derive(Clone, Copy)]
pub enum Shortcut<'a> {
    Absent,
    /// The same loops round the quicker body.
    Open(&'a Blueprint),
    /// It is being written. The variable is 0 for as long as it holds.
    Taken(Value),
}

impl<S: Select> Builder<'_, S> {
    /// As [`Self::while_left`], for a `trip` that evaluates the body once and then commits.
    pub(super) fn trips(&mut self, counter: Counter, span: usize, trip: impl Fn(&mut Self, Value)) {
        if let Shortcut::Open(quicker) = self.shortcut
            && self.band.is_none()
            && !self.tile.is_stencil
        {
            let zero = self.isa.code().int(0);
            let rare = self.isa.code().variable(zero);
            let exact = (
                replace(&mut self.plan, quicker),
                replace(&mut self.varies, quicker.varying()),
                replace(&mut self.computed, computed_steps(&quicker.body)),
                self.fault.replace(rare),
                replace(&mut self.shortcut, Shortcut::Taken(rare)),
            );
            self.until_rare(counter, span, rare, &trip);
            (self.plan, self.varies, self.computed, self.fault, self.shortcut) = exact;
        }
        self.while_left(counter, span, span, trip);
    }

    /// Has `effects` happen unless the shortcut that was just evaluated does not hold.
    pub(super) fn commit(&mut self, effects: impl FnOnce(&mut Self)) {
        let Shortcut::Taken(rare) = self.shortcut else { return effects(self) };
        let zero = self.isa.code().int(0);
        self.when((rare, Condition::Equal, zero), effects);
    }

    /// Leaves the counter at the first trip that is not done.
    fn until_rare(
        &mut self,
        counter: Counter,
        span: usize,
        rare: Value,
        trip: &impl Fn(&mut Self, Value),
    ) {
        let test @ (variable, condition, limit) = self.has_left(counter.variable, counter, span);
        let (zero, never) = (self.isa.code().int(0), self.isa.code().int(i64::MIN));
        self.when(test, |this| {
            let limit = this.isa.code().variable(limit);
            let scope = this.isa.code().open();
            this.isa.code().effect(Instruction::new(Kind::Loop, &[]));
            let at = this.isa.code().pin(variable);
            trip(this, at);
            let next = this.int_by(IntOp::Add, at, span as i64);
            this.isa.code().assign(variable, next);
            this.when((rare, Condition::NotEqual, zero), |this| {
                let next = this.isa.code().pin(variable);
                let back = this.int_by(IntOp::Add, next, -(span as i64));
                this.isa.code().assign(variable, back);
                this.isa.code().assign(limit, never);
            });
            this.isa.compare_ints(variable, limit);
            this.isa.code().close(scope, Kind::Repeat(condition));
        });
    }
}
