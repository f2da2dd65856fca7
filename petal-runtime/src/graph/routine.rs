//! Operations on whole arrays, which run as Rust code between kernels.

/// What a [`super::Kind::Routine`] node does to its stored inputs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// Calls the recipe's [`super::ArrayFn`]. The name is for messages.
    Custom(&'static str),
}
