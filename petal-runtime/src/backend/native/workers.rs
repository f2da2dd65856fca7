//! Runs a task graph on the calling thread and the current rayon pool.
//!
//! There are up to `p` *seats*, and the caller keeps the first. A helper takes ready tasks until it
//! has found none for a moment, and then gives up its seat: it never blocks, so the pool stays free
//! for the user's own jobs, and for computes nested in closures. Whoever sees more ready tasks than
//! workers looking for one offers free seats.
//!
//! No task is ever stranded. A task becomes ready under the lock, by a worker that then looks for
//! work, and the caller stays until all are done. The lock also orders a task's writes before those
//! of the tasks that wait for it.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex, MutexGuard};
use smallvec::SmallVec;

use super::board::{self, Board, spin_until};
use crate::schedule::{ReadyQueue, Task};

/// How often an idle caller that belongs to the pool looks for the pool's other jobs.
const NAP: Duration = Duration::from_micros(250);

struct State<'a, E> {
    queue: ReadyQueue<'a>,
    free_seats: SmallVec<[usize; 8]>,
    /// Workers that have a seat and no task, and seats that are on offer.
    looking: usize,
    unfinished: usize,
    /// The first error or panic.
    failure: Option<thread::Result<E>>,
}

impl<E> State<'_, E> {
    fn is_over(&self) -> bool {
        self.unfinished == 0 || self.failure.is_some()
    }

    /// Whether an idle worker should look again.
    fn has_news(&self) -> bool {
        self.is_over() || self.queue.available() > 0
    }
}

struct Crew<'a, E, W> {
    tasks: &'a [Task],
    state: Mutex<State<'a, E>>,
    /// A hint that lets an idle worker wait without the lock. Nothing is published through it.
    has_news: AtomicBool,
    /// Wakes the caller.
    news: Condvar,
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
        failure: None,
    };
    let (has_news, news) = Default::default();
    let crew = Crew { tasks, state: Mutex::new(state), has_news, news, new_worker };
    board::with_helpers(&|board, seat| crew.work(board, seat), |board| crew.work(board, 0));
    match crew.state.into_inner().failure {
        None => Ok(()),
        Some(Ok(error)) => Err(error),
        Some(Err(payload)) => panic::resume_unwind(payload),
    }
}

/// Calls `work` with each number below `count`. Unlike a parallel iterator, this has a thread from
/// outside the pool take part instead of going to sleep.
pub(crate) fn share(count: usize, work: &(dyn Fn(usize) + Sync)) {
    let seats = rayon::current_num_threads().min(count);
    if seats <= 1 {
        return (0..count).for_each(work);
    }
    let tasks: Vec<Task> = (0..count).map(|shard| Task::new(0..0, shard, shard % seats)).collect();
    let worker = |task: &Task| {
        work(task.shard);
        Ok::<_, std::convert::Infallible>(())
    };
    let Ok(()) = run(&tasks, seats, || worker);
}

impl<E, W, R> Crew<'_, E, W>
where
    W: Fn() -> R,
    R: FnMut(&Task) -> Result<(), E>,
{
    fn work(&self, board: &Arc<Board>, seat: usize) {
        let mut run = (self.new_worker)();
        let mut is_patient = true;
        let mut state = self.state.lock();
        loop {
            let task = if state.is_over() { None } else { state.queue.take(seat) };
            self.has_news.store(state.has_news(), Relaxed);
            if state.has_news() {
                self.news.notify_one();
            }
            let Some(task) = task else {
                if state.is_over() {
                    return;
                } else if is_patient {
                    let wait = || spin_until(|| self.has_news.load(Relaxed), thread::yield_now);
                    is_patient = MutexGuard::unlocked(&mut state, wait);
                } else if seat == 0 {
                    self.rest(&mut state);
                } else {
                    state.looking -= 1;
                    return state.free_seats.push(seat);
                }
                continue;
            };
            state.looking -= 1;
            let wanted = state.queue.available().saturating_sub(state.looking);
            let staying_free = state.free_seats.len().saturating_sub(wanted);
            let seats: SmallVec<[usize; 8]> = state.free_seats.drain(staying_free..).collect();
            state.looking += seats.len();
            let outcome = MutexGuard::unlocked(&mut state, || {
                if !seats.is_empty() {
                    board.offer(&seats);
                }
                panic::catch_unwind(AssertUnwindSafe(|| run(&self.tasks[task])))
            });
            match outcome {
                Ok(Ok(())) => {
                    state.queue.finish(task);
                    (state.unfinished, state.looking) = (state.unfinished - 1, state.looking + 1);
                }
                Ok(Err(error)) => _ = state.failure.get_or_insert(Ok(error)),
                Err(payload) => _ = state.failure.get_or_insert(Err(payload)),
            }
            is_patient = true;
        }
    }

    /// Lets the caller sleep until there is news. If it belongs to the pool it takes the pool's jobs
    /// meanwhile, since a task such as a sort may be waiting for them.
    fn rest(&self, state: &mut MutexGuard<State<E>>) {
        match MutexGuard::unlocked(state, rayon::yield_now) {
            _ if state.has_news() => {}
            Some(rayon::Yield::Executed) => {}
            Some(rayon::Yield::Idle) => _ = self.news.wait_for(state, NAP),
            None => self.news.wait(state),
        }
    }
}
