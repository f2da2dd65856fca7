//! Wrappers that hand `$crate` to the procedural macros, so they work under any crate name.
