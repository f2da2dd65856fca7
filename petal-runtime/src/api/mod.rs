//! `LazyArray<T>`, and everything else that users call.
