//! Derivatives, against finite differences and against each other.

mod check;
mod history;
mod kernels;
mod loops;
mod pitfalls;
mod programs;
mod rules;
mod training;
