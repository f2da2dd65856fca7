//! Ways to make and look at arrays that the kernel tests share.

use petal::prelude::*;

/// The elements in row-major order.
#[track_caller]
pub fn elements<T: Element>(array: &LazyArray<T>) -> Vec<T> {
    array.compute().unwrap().iter().cloned().collect()
}

/// Checks the indices and the elements.
#[track_caller]
pub fn check<T: Scalar>(array: LazyArray<T>, shape: Shape, expected: &[T]) {
    assert_eq!(array.shape().ranges(), shape.ranges());
    assert_eq!(elements(&array), expected);
}

/// Checks that the array failed when it was built, with a message that has all these parts.
#[track_caller]
pub fn refused<T>(array: LazyArray<T>, parts: &[&str]) {
    let message = array.check().unwrap_err().to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

/// The square of each index of a shape of rank 1.
pub fn squares(shape: Shape) -> LazyArray<i64> {
    lazy_kernel!(i in shape => i * i)
}
