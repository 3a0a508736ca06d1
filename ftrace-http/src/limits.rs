//! What clients may take of the program's threads, memory, descriptors and time.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::refusal::Refusal;

/// Calls into the tracer that run at once; more wait their turn.
pub const WORKERS: usize = 8;
/// Bodies over this size, in either direction, are large transfers.
pub const LARGE: usize = 128 << 10;
/// The size of a request's line and headers.
pub const MAX_HEAD: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub connections: usize,
    /// Each holds a request's body, or a copy of a buffer.
    pub large_transfers: usize,
    /// From the connection's start, or from the last response, to the end of a request's headers.
    pub head: Duration,
    /// From the end of a request's headers to the end of its body.
    pub body: Duration,
    /// How long a client may take nothing of a response, other than a pipe.
    pub stall: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 128,
            large_transfers: 8,
            head: Duration::from_secs(15),
            body: Duration::from_secs(30),
            stall: Duration::from_secs(120),
        }
    }
}

/// What the requests of one endpoint draw on.
#[derive(Clone)]
pub struct Budget {
    pub limits: Limits,
    workers: Arc<Semaphore>,
    large_transfers: Arc<Semaphore>,
}

impl Budget {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            workers: Arc::new(Semaphore::new(WORKERS)),
            large_transfers: Arc::new(Semaphore::new(limits.large_transfers)),
        }
    }

    /// Runs a call into the tracer off the runtime's thread, since it may block.
    pub async fn work<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.workers.clone().acquire_owned().await;
        // The call outlives a request whose client leaves, so the call holds the turn.
        let worker = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            call()
        });
        worker.await.map_err(|error| {
            let sentence = format!("the tracer did not finish the request: {error}");
            Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "EIO", sentence)
        })
    }

    pub fn begin_large_transfer(&self) -> Result<OwnedSemaphorePermit, Refusal> {
        self.large_transfers.clone().try_acquire_owned().map_err(|_| {
            Refusal::too_many(format!(
                "{} large reads or writes are under way, which is the limit; let one finish",
                self.limits.large_transfers
            ))
        })
    }
}
