//! Lets some computed nodes keep their history for a while, so that they can still be differentiated.
//!
//! Only differentiation looks at that history, and it goes with its node like any other.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    sync::{Arc, Weak},
};

use super::{Node, Value};

/// How many of the numbers that a thread has read most recently keep their history.
const RECENT: usize = 4;

thread_local! {
    static IS_RECORDING: Cell<bool> = const { Cell::new(false) };
    static RECORDED: RefCell<Vec<Weak<Node>>> = const { RefCell::new(Vec::new()) };
    static READ: RefCell<VecDeque<Weak<Node>>> = const { RefCell::new(VecDeque::new()) };
}

fn release(node: Weak<Node>) {
    if let Some(node) = node.upgrade() {
        node.set_retains(false);
    }
}

/// Runs `work`, during which whatever this thread computes keeps its history.
pub fn recording<R>(work: impl FnOnce() -> R) -> R {
    struct Outermost;
    impl Drop for Outermost {
        fn drop(&mut self) {
            IS_RECORDING.set(false);
            RECORDED.take().into_iter().for_each(release);
        }
    }
    let _outermost = (!IS_RECORDING.replace(true)).then(|| Outermost);
    work()
}

impl Value {
    /// Has this array keep its history if it is computed during [`recording`].
    pub(super) fn retain_if_recording(&self) {
        if IS_RECORDING.get() {
            self.node.set_retains(true);
            RECORDED.with_borrow_mut(|nodes| nodes.push(Arc::downgrade(&self.node)));
        }
    }

    /// Has this array, which is about to be computed, keep its history until a few more have done so.
    /// That lets a program log its loss before it asks for the gradient.
    pub fn retain_briefly(&self) {
        if IS_RECORDING.get() {
            return;
        }
        self.node.set_retains(true);
        let oldest = READ.with_borrow_mut(|nodes| {
            let oldest = (nodes.len() == RECENT).then(|| nodes.pop_front()).flatten();
            nodes.push_back(Arc::downgrade(&self.node));
            oldest
        });
        oldest.into_iter().for_each(release);
    }
}
