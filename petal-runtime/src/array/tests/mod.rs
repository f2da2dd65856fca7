//! Storage as the rest of the crate uses it.

mod ownership;
mod views;
