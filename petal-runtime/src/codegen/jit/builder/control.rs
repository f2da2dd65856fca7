//! Branches, and counted loops over the levels of a blueprint.

use super::{Builder, Coordinate};
use crate::codegen::{
    Bounds,
    jit::{
        blueprint::{Extent, Slot},
        machine::{Address, Condition, Instruction, IntOp, Kind, Select, Value},
    },
};

/// A counter that goes through the iterations of one level, in one loop after another.
#[derive(Clone, Copy)]
pub struct Counter {
    pub variable: Value,
    pub start: Value,
    pub end: Value,
}

/// Some iterations of a level, at least one.
#[derive(Clone, Copy)]
pub struct Band {
    pub start: Value,
    pub end: Value,
}

impl<S: Select> Builder<'_, S> {
    pub(super) fn word(&mut self, slot: Slot) -> Value {
        self.isa.code().word(slot.offset())
    }

    /// An operation on an integer and a constant.
    pub(super) fn int_by(&mut self, op: IntOp, a: Value, b: i64) -> Value {
        if let (IntOp::Add | IntOp::Shr, 0) | (IntOp::Mul, 1) = (op, b) {
            return a;
        }
        let b = self.isa.code().int(b);
        self.isa.int(op, a, b)
    }

    pub(super) fn difference(&mut self, a: Value, b: Value) -> Value {
        let back = self.int_by(IntOp::Mul, b, -1);
        self.isa.int(IntOp::Add, back, a)
    }

    /// Runs `then` if `a` and `b` compare so.
    pub(super) fn when(
        &mut self,
        (a, condition, b): (Value, Condition, Value),
        then: impl FnOnce(&mut Self),
    ) {
        let scope = self.isa.code().open();
        self.isa.compare_ints(a, b);
        self.isa.code().effect(Instruction::new(Kind::If(condition), &[]));
        then(self);
        self.isa.code().close(scope, Kind::EndIf);
    }

    /// A counter at the first iteration of a level.
    pub(super) fn counter(&mut self, level: usize) -> Counter {
        let zero = self.isa.code().int(0);
        let [start, end] = match self.plan.loops[level].extent {
            Extent::Exactly(len) => [zero, self.isa.code().int(len.into())],
            Extent::Whole(len) => [zero, self.word(len)],
            Extent::Bounded { axis, scale } => {
                let bounds =
                    Address::new(self.bounds).plus(axis as i32 * size_of::<Bounds>() as i32);
                [std::mem::offset_of!(Bounds, start), std::mem::offset_of!(Bounds, end)].map(
                    |field| {
                        let bound = self.isa.load_int(bounds.plus(field as i32));
                        let scale = scale.map(|scale| self.word(scale));
                        scale.map_or(bound, |scale| self.isa.int(IntOp::Mul, bound, scale))
                    },
                )
            }
        };
        Counter { variable: self.isa.code().variable(start), start, end }
    }

    /// The test that `span` iterations are left from `from`.
    pub(super) fn has_left(
        &mut self,
        from: Value,
        counter: Counter,
        span: usize,
    ) -> (Value, Condition, Value) {
        match span {
            1 => (from, Condition::Less, counter.end),
            _ => {
                (from, Condition::LessOrEqual, self.int_by(IntOp::Add, counter.end, -(span as i64)))
            }
        }
    }

    /// Runs `body` and advances by `step`, once and then as long as `span` iterations are left.
    fn repeat(
        &mut self,
        counter: Counter,
        span: usize,
        step: usize,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let (variable, condition, limit) = self.has_left(counter.variable, counter, span);
        let scope = self.isa.code().open();
        self.isa.code().effect(Instruction::new(Kind::Loop, &[]));
        let at = self.isa.code().pin(variable);
        body(self, at);
        let next = self.int_by(IntOp::Add, at, step as i64);
        self.isa.code().assign(variable, next);
        self.isa.compare_ints(variable, limit);
        self.isa.code().close(scope, Kind::Repeat(condition));
    }

    /// Runs `body` and advances by `step`, as long as `span` iterations are left.
    pub(super) fn while_left(
        &mut self,
        counter: Counter,
        span: usize,
        step: usize,
        body: impl FnOnce(&mut Self, Value),
    ) {
        let test = self.has_left(counter.variable, counter, span);
        self.when(test, |this| this.repeat(counter, span, step, body));
    }

    /// Goes through a level `span` iterations at a time, and then through the rest one by one.
    pub(super) fn for_each(
        &mut self,
        level: usize,
        span: usize,
        body: &mut dyn FnMut(&mut Self, Coordinate),
    ) {
        if let Extent::Exactly(len) = self.plan.loops[level].extent
            && usize::from(len) <= span
        {
            return body(self, Coordinate { counter: None, offset: 0, span: len.into() });
        }
        let counter = self.counter(level);
        self.count(counter, span, body);
    }

    /// Goes through a level in bands of `span` iterations. The last may have fewer.
    pub(super) fn for_each_band(
        &mut self,
        level: usize,
        span: usize,
        body: impl FnOnce(&mut Self, Band),
    ) {
        let counter = self.counter(level);
        self.repeat(counter, 1, span, |this, start| {
            let next = this.int_by(IntOp::Add, start, span as i64);
            let end = this.isa.int(IntOp::Min, next, counter.end);
            body(this, Band { start, end });
        });
    }

    /// As [`Self::for_each`], within a band.
    pub(super) fn for_each_in(
        &mut self,
        Band { start, end }: Band,
        span: usize,
        body: &mut dyn FnMut(&mut Self, Coordinate),
    ) {
        let variable = self.isa.code().variable(start);
        self.count(Counter { variable, start, end }, span, body);
    }

    fn count(
        &mut self,
        counter: Counter,
        span: usize,
        body: &mut dyn FnMut(&mut Self, Coordinate),
    ) {
        let at = |counter, span| Coordinate { counter: Some(counter), offset: 0, span };
        if span == 1 {
            return self.repeat(counter, 1, 1, |this, counter| body(this, at(counter, 1)));
        }
        for span in [span, 1] {
            self.while_left(counter, span, span, |this, counter| body(this, at(counter, span)));
        }
    }
}
