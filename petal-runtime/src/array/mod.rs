//! Element types, strided storage, the buffer pool, and the ways in and out.
