//! A sheet of scalar working over a box: loads and arithmetic in, a map for each result out.

use std::{cell::RefCell, sync::Arc};

use smallvec::SmallVec;

use super::term::Access;
use crate::{
    array::{DType, Prim},
    error::Location,
    graph::{
        ArrayType, Expr, ExprBuilder, Form, Instr, Key, Kind, Map, Read, Recipe, Value,
        op::{Emitter, Val},
    },
    index::Shape,
};

/// The type in which derivatives of this type are worked out.
pub(super) fn working(prim: Prim) -> Prim {
    if matches!(prim, Prim::F16 | Prim::Bf16) { Prim::F32 } else { prim }
}

#[derive(Default)]
pub(super) struct Sheet {
    pub emitter: Emitter,
    reads: RefCell<Vec<Access>>,
}

/// What one element needs of a [`Sheet`].
pub(super) struct Formula {
    expr: Expr,
    dtype: DType,
    /// All the reads of the sheet.
    pub reads: Vec<Access>,
}

impl Sheet {
    /// The number of a read.
    pub fn read(&self, access: Access) -> u32 {
        let mut reads = self.reads.borrow_mut();
        let same = |it: &Access| it.value.id() == access.value.id() && it.map == access.map;
        reads.iter().position(same).unwrap_or_else(|| {
            reads.push(access);
            reads.len() - 1
        }) as u32
    }

    /// One part of an element of a derivative, in its [`working`] type. `keys` make it a gather.
    pub fn load(&self, access: Access, part: u8, keys: &[Key]) -> Val<'_> {
        let prim = access.value.dtype().prim().expect("derivatives are numbers");
        let read = self.read(access);
        let instr = match keys {
            [] => Instr::Load { read, part },
            _ => Instr::Gather { read, part, keys: keys.into() },
        };
        self.emitter.emit(prim, instr).cast(working(prim))
    }

    /// An `I64` that follows from shapes.
    pub fn size(&self, value: i64) -> Val<'_> {
        self.emitter.emit(Prim::I64, Instr::Size(value.cast_unsigned()))
    }

    /// The `I64` position along an axis of the box.
    pub fn position(&self, axis: usize) -> Val<'_> {
        self.emitter.emit(Prim::I64, Instr::Index(axis))
    }

    /// The element of this type that has these parts. Absent ones are 0.
    pub fn formula<'a>(&'a self, dtype: DType, part: impl Fn(u8) -> Option<Val<'a>>) -> Formula {
        let prim = dtype.prim().expect("derivatives are numbers");
        let result = |number| match part(number) {
            Some(value) => value.cast(prim).reg(),
            None => self.emitter.emit(prim, Instr::Const(0)).reg(),
        };
        let expr = self.emitter.finish((0..dtype.parts() as u8).map(result).collect());
        Formula { expr, dtype, reads: self.reads.borrow().clone() }
    }
}

impl Formula {
    /// Whether it changes along an axis other than through the read `apart_from`.
    pub fn varies(&self, axis: usize, apart_from: Option<u32>) -> bool {
        self.expr.instrs().iter().any(|it| match it.instr {
            Instr::Index(along) => along == axis,
            Instr::Load { read, .. } | Instr::Gather { read, .. } => {
                Some(read) != apart_from && self.reads[read as usize].map.uses(axis)
            }
            _ => false,
        })
    }

    /// The read that it merely copies, if it does.
    fn copied(&self) -> Option<&Access> {
        let instr = |part: usize| &self.expr.instrs()[self.expr.results()[part].index()].instr;
        let &Instr::Load { read, .. } = instr(0) else { return None };
        let access = &self.reads[read as usize];
        let is_copy = access.value.dtype() == self.dtype
            && (0..self.dtype.parts())
                .all(|part| *instr(part) == Instr::Load { read, part: part as u8 });
        is_copy.then_some(access)
    }

    /// Its values over a box, as a map that has only the inputs that it reads.
    pub fn over(&self, extents: &[usize], at: Location) -> Access {
        if let Some(access) = self.copied() {
            return access.clone();
        }
        let (mut expr, mut inputs) = (ExprBuilder::default(), SmallVec::<[Value; 2]>::new());
        let (mut reads, mut numbers) = (Vec::new(), vec![None; self.reads.len()]);
        for step in self.expr.instrs() {
            let mut instr = step.instr.clone();
            if let Instr::Load { read, .. } | Instr::Gather { read, .. } = &mut instr {
                let Access { value, map } = &self.reads[*read as usize];
                *read = *numbers[*read as usize].get_or_insert_with(|| {
                    let input = inputs.iter().position(|it| it.id() == value.id());
                    let input = input.unwrap_or_else(|| {
                        inputs.push(value.clone());
                        inputs.len() - 1
                    });
                    reads.push(Read { input: input as u32, map: map.clone().normalized(extents) });
                    reads.len() as u32 - 1
                });
            }
            expr.push(step.prim, instr);
        }
        let expr = Arc::new(expr.finish(self.expr.results().to_vec()));
        let output = ArrayType { shape: Shape::from_dimensions(extents), dtype: self.dtype };
        let form = Form::new(Kind::Map(Map { expr, reads }), [output]);
        Value::new(form, Recipe::reading(inputs), at).into()
    }
}
