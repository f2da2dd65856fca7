//! Runs a task graph on the calling thread and the current rayon pool.
//!
//! There are up to `p` *seats*, and the caller starts in the first. A worker takes ready tasks until
//! it has found none for a moment, and then gives up its seat and returns: it never blocks, so the
//! pool stays free for the user's own jobs, and for computes nested in closures. Whoever sees more
//! ready tasks than workers looking for one spawns a worker into a free seat.
//!
//! No task is ever stranded. A task becomes ready under the lock, by a worker that looks for work
//! before it leaves, and a worker leaves only after finding nothing under that same lock. The lock
//! also orders a task's writes before those of the tasks that wait for it.

use std::{
    hint,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rayon::Scope;

use crate::schedule::{ReadyQueue, Task};

/// How long an idle worker keeps looking: about what it costs to put a thread to sleep and wake it.
const PATIENCE: Duration = Duration::from_micros(100);

struct State<'a, E> {
    queue: ReadyQueue<'a>,
    free_seats: Vec<usize>,
    /// Workers that have a seat and no task.
    looking: usize,
    unfinished: usize,
    error: Option<E>,
}

struct Crew<'a, E, W> {
    state: Mutex<State<'a, E>>,
    /// Hints that let an idle worker wait without the lock. Nothing is published through them.
    has_work: AtomicBool,
    is_over: AtomicBool,
    helpers: AtomicUsize,
    new_worker: W,
}

/// Runs every task, or stops soon after the first error or panic. `new_worker` makes the function
/// with which one worker runs the tasks that it takes.
pub(super) fn run<E, W, R>(tasks: &[Task], seats: usize, new_worker: W) -> Result<(), E>
where
    E: Send,
    W: Fn() -> R + Sync,
    R: FnMut(&Task) -> Result<(), E>,
{
    let state = State {
        queue: ReadyQueue::new(tasks, seats),
        free_seats: (1..seats).rev().collect(),
        looking: 1,
        unfinished: tasks.len(),
        error: None,
    };
    let (has_work, is_over, helpers) = Default::default();
    let crew = Crew { state: Mutex::new(state), has_work, is_over, helpers, new_worker };
    rayon::in_place_scope(|scope| {
        crew.work(tasks, scope, 0);
        // The scope would put a thread outside the pool to sleep for a helper that is just leaving.
        if rayon::current_thread_index().is_none()
            && crew.is_over.load(Relaxed)
            && spin_until(|| crew.helpers.load(Relaxed) == 0)
        {
            (0..4).for_each(|_| hint::spin_loop());
        }
    });
    crew.state.into_inner().error.map_or(Ok(()), Err)
}

/// Whether the condition came true within [`PATIENCE`].
fn spin_until(condition: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if condition() {
                return true;
            }
            hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return false;
        }
        thread::yield_now();
    }
}

/// Ends the run when it is dropped, which happens only if a task unwinds.
struct EndOnPanic<'a>(&'a AtomicBool);

impl Drop for EndOnPanic<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

impl<'a, E, W, R> Crew<'a, E, W>
where
    E: Send,
    W: Fn() -> R + Sync,
    R: FnMut(&Task) -> Result<(), E>,
{
    fn work<'s>(&'s self, tasks: &'s [Task], scope: &Scope<'s>, seat: usize) {
        let mut run = (self.new_worker)();
        let (mut finished, mut is_patient) = (None, true);
        loop {
            let mut state = self.state.lock();
            match finished.take() {
                Some((task, Ok(()))) => {
                    state.queue.finish(task);
                    (state.unfinished, state.looking) = (state.unfinished - 1, state.looking + 1);
                }
                Some((_, Err(error))) => _ = state.error.get_or_insert(error),
                None => {}
            }
            if state.unfinished == 0 || state.error.is_some() || self.is_over.load(Relaxed) {
                return self.is_over.store(true, Relaxed);
            }
            let task = state.queue.take(seat);
            self.has_work.store(state.queue.available() > 0, Relaxed);
            let Some(task) = task else {
                if !is_patient {
                    state.looking -= 1;
                    return state.free_seats.push(seat);
                }
                drop(state);
                is_patient =
                    spin_until(|| self.has_work.load(Relaxed) || self.is_over.load(Relaxed));
                continue;
            };
            state.looking -= 1;
            let wanted = state.queue.available().saturating_sub(state.looking);
            let staying_free = state.free_seats.len().saturating_sub(wanted);
            let seats = state.free_seats.split_off(staying_free);
            state.looking += seats.len();
            drop(state);
            for seat in seats.into_iter().rev() {
                self.helpers.fetch_add(1, Relaxed);
                scope.spawn(move |scope| {
                    self.work(tasks, scope, seat);
                    self.helpers.fetch_sub(1, Relaxed);
                });
            }
            let guard = EndOnPanic(&self.is_over);
            (finished, is_patient) = (Some((task, run(&tasks[task]))), true);
            std::mem::forget(guard);
        }
    }
}
