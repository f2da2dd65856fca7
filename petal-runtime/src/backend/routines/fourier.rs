//! Fourier transforms on rustfft: complex numbers in, the spectrum of each last-axis line out.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use num_complex::Complex;
use parking_lot::Mutex;
use rustfft::{Fft, FftDirection, FftNum, FftPlanner};

use super::grid::{Shared, copy, for_each_run};
use crate::{
    array::{DType, Element, Fresh, Strided},
    error::Result,
    graph::Transform,
};

/// How many plans are kept. Each holds tables about as large as one line.
const MAX_PLANS: usize = 16;

type Cached = ((DType, usize, Transform), Arc<dyn Any + Send + Sync>);

/// The most recently used plan is last.
static PLANS: Mutex<Vec<Cached>> = Mutex::new(Vec::new());

type InPlace = fn(Transform, &Fresh);

/// The transform for each precision that has been [enabled](enable).
static TRANSFORMS: [OnceLock<InPlace>; 2] = [const { OnceLock::new() }; 2];

fn slot(part_size: usize) -> &'static OnceLock<InPlace> {
    &TRANSFORMS[usize::from(part_size == size_of::<f64>())]
}

/// Makes transforms of `Complex<T>` available. rustfft is generic and slow to compile, so only a
/// crate that calls this compiles it.
pub(crate) fn enable<T: FftNum + Element>() {
    slot(size_of::<T>()).get_or_init(|| transform::<T>);
}

pub(super) fn fourier(direction: Transform, array: &Strided) -> Result<Strided> {
    let transform = slot(array.dtype().size() / 2).get().expect("the API enables each transform");
    let result = copy(array)?;
    if !array.layout().is_empty() {
        transform(direction, &result);
    }
    // SAFETY: it began as a copy, and the tasks are done.
    Ok(unsafe { result.finish() })
}

fn plan<T: FftNum>(dtype: DType, len: usize, direction: Transform) -> Arc<dyn Fft<T>> {
    let key = (dtype, len, direction);
    let known = PLANS.lock().iter().find(|(it, _)| *it == key).map(|(_, plan)| plan.clone());
    let plan = known.unwrap_or_else(|| {
        let direction = match direction {
            Transform::Forward => FftDirection::Forward,
            Transform::Inverse => FftDirection::Inverse,
        };
        Arc::new(FftPlanner::<T>::new().plan_fft(len, direction))
    });
    let mut plans = PLANS.lock();
    plans.retain(|(it, _)| *it != key);
    if plans.len() == MAX_PLANS {
        plans.remove(0);
    }
    plans.push((key, plan.clone()));
    plan.downcast_ref::<Arc<dyn Fft<T>>>().expect("the key has the type").clone()
}

/// Transforms initialised lines of `Complex<T>` in place.
fn transform<T: FftNum>(direction: Transform, lines: &Fresh) {
    assert!(lines.dtype().parts() == 2 && lines.dtype().size() == size_of::<Complex<T>>());
    let len = *lines.layout().dims.last().expect("a transform has an axis");
    let plan = plan::<T>(lines.dtype(), len, direction);
    let first = Shared::<Complex<T>>::new(lines.as_mut_ptr());
    for_each_run(lines.layout().len() / len, 4 * len, &|run| {
        // SAFETY: the lines are initialised, and each run has its own.
        plan.process(unsafe {
            std::slice::from_raw_parts_mut(first.at(run.start * len), run.len() * len)
        });
    });
}
