//! Ranges, shapes and transformations: exact, and checked for overflow.
