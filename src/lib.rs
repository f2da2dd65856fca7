//! Lazy, fused, parallel, differentiable arrays.

mod macros;
