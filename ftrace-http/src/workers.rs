//! The threads that call into the tracer. Such a call may block, so it cannot run on the runtime.
//!
//! Calls are sorted into three lanes. A lane runs one call at a time, in order of arrival, and
//! lanes do not wait for each other. A thread is started only when more lanes have work than there
//! are threads, so there are at most three. Threads are not free even when idle: glibc reserves
//! 64 MiB of address space for each one's malloc arena, and that counts against `ulimit -v`.
//! Under a tight limit, the two read lanes therefore share one thread.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;

use axum::http::StatusCode;
use ftrace_sdk::__private::{affordable_threads, spawn_thread};
use tokio::sync::oneshot;

use crate::refusal::Refusal;

/// A queue of calls. If there are too few threads, the lanes are served in this order.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    /// Writes, `mkdir` and `rmdir`.
    Write,
    /// Reads whose cost does not grow with the buffer: settings, listings, one batch of a pipe.
    QuickRead,
    /// Reads that may copy or render a whole buffer.
    SlowRead,
}

const READS: [Lane; 2] = [Lane::QuickRead, Lane::SlowRead];

/// A pool of threads, which end when it is dropped.
pub struct Workers(Arc<Shared>);

struct Shared {
    /// How many reads may run at once: 1 or 2.
    max_reads: usize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Indexed by [`Lane`].
    queues: [Queue; 3],
    threads: Vec<JoinHandle<()>>,
    is_closed: bool,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Job>,
    is_running: bool,
}

/// Makes a call, and returns the step that delivers its result.
type Job = Box<dyn FnOnce() -> Delivery + Send>;
type Delivery = Box<dyn FnOnce()>;

impl Workers {
    pub fn new() -> Self {
        let max_reads = affordable_threads(2);
        let (state, changed) = Default::default();
        Self(Arc::new(Shared { max_reads, state, changed }))
    }

    /// Starts a thread whose function calls are not traced. It is not part of the pool.
    pub fn spawn(&self, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
        spawn_thread("ftrace-http", run)
    }

    /// Starts one thread ahead of need, so that the endpoint still answers if the program later
    /// reaches its limit on threads.
    pub fn start_one(&self) -> io::Result<()> {
        self.add_thread(&mut self.0.lock())
    }

    /// Runs `call` when its turn comes. Dropping the future before then cancels it.
    pub async fn run<T: Send + 'static>(
        &self,
        lane: Lane,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, receiver) = oneshot::channel();
        let job = move || -> Delivery {
            let result = (!sender.is_closed()).then(|| catch_unwind(AssertUnwindSafe(call)).ok());
            Box::new(move || drop(sender.send(result.flatten())))
        };
        self.submit(lane, Box::new(job)).map_err(|error| {
            Refusal::too_many(format!(
                "the program cannot start a thread for this request ({error}); raise its limit on \
                 threads or memory"
            ))
        })?;
        receiver.await.ok().flatten().ok_or_else(|| {
            let message = "the tracer panicked during this request; see the program's output";
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "EIO", message)
        })
    }

    /// Ends the threads once the queues are empty, and waits for them.
    pub fn join(&self) {
        self.close();
        let threads = std::mem::take(&mut self.0.lock().threads);
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    /// Fails only if there is no thread at all. With too few, lanes share those that exist.
    fn submit(&self, lane: Lane, job: Job) -> io::Result<()> {
        let mut state = self.0.lock();
        let has_work = |other: Lane| other == lane || state.queues[other as usize].has_work();
        let reads = READS.into_iter().filter(|&read| has_work(read)).count();
        let needed = usize::from(has_work(Lane::Write)) + reads.min(self.0.max_reads);
        if state.threads.len() < needed
            && let Err(error) = self.add_thread(&mut state)
            && state.threads.is_empty()
        {
            return Err(error);
        }
        state.queues[lane as usize].waiting.push_back(job);
        self.0.changed.notify_all();
        Ok(())
    }

    fn add_thread(&self, state: &mut State) -> io::Result<()> {
        let shared = Arc::clone(&self.0);
        state.threads.push(self.spawn(move || shared.serve())?);
        Ok(())
    }

    fn close(&self) {
        self.0.lock().is_closed = true;
        self.0.changed.notify_all();
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.close();
    }
}

impl Queue {
    fn has_work(&self) -> bool {
        self.is_running || !self.waiting.is_empty()
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self) {
        while let Some((lane, job)) = self.next_job() {
            let deliver = job();
            // Freed before the delivery, or the client's next call would start a needless thread.
            self.lock().queues[lane].is_running = false;
            deliver();
        }
    }

    /// Waits for a job in a lane that is not running one. `None` once the pool is closed.
    fn next_job(&self) -> Option<(usize, Job)> {
        let mut state = self.lock();
        loop {
            let reads =
                READS.iter().filter(|&&read| state.queues[read as usize].is_running).count();
            for (lane, queue) in state.queues.iter_mut().enumerate() {
                if !queue.is_running
                    && (lane == Lane::Write as usize || reads < self.max_reads)
                    && let Some(job) = queue.waiting.pop_front()
                {
                    queue.is_running = true;
                    return Some((lane, job));
                }
            }
            if state.is_closed {
                return None;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }
}
