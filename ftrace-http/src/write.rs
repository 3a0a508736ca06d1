//! Requests that change something: `>`, `>>`, `mkdir` and `rmdir`.

use std::future::poll_fn;
use std::pin::Pin;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use ftrace_sdk::fs;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;

use crate::limits::{Budget, LARGE};
use crate::refusal::Refusal;
use crate::workers::Lane;

pub type Operation = fn(&str, &[u8]) -> Result<(), fs::Error>;

pub fn replace(path: &str, bytes: &[u8]) -> Result<(), fs::Error> {
    fs::write(path, bytes)
}

pub fn append(path: &str, bytes: &[u8]) -> Result<(), fs::Error> {
    fs::append(path, bytes)
}

pub fn replace_or_mkdir(path: &str, bytes: &[u8]) -> Result<(), fs::Error> {
    if !bytes.is_empty() || fs::entry(path).is_ok_and(|entry| !entry.is_dir()) {
        fs::write(path, bytes)
    } else {
        fs::mkdir(path)
    }
}

/// Nothing is written unless the whole body arrives.
pub async fn apply(
    budget: &Budget,
    operation: Operation,
    path: String,
    body: Body,
) -> Result<Response, Refusal> {
    let limit = budget.limits.body;
    let received = timeout(limit, receive(budget, body)).await.map_err(|_| {
        Refusal::timed_out(format!("the body did not arrive within {limit:?}; nothing was written"))
    })??;
    budget.workers.run(Lane::Write, move || received.pass_to(operation, &path)).await??;
    Ok(StatusCode::NO_CONTENT.into_response())
}

pub async fn rmdir(budget: &Budget, path: String) -> Result<Response, Refusal> {
    budget.retry_while_busy(Lane::Write, move || fs::rmdir(&path)).await?;
    Ok(StatusCode::NO_CONTENT.into_response())
}

#[derive(Default)]
struct Received {
    bytes: Vec<u8>,
    large_transfer: Option<OwnedSemaphorePermit>,
}

impl Received {
    fn make_room(&mut self, budget: &Budget, more: usize) -> Result<(), Refusal> {
        let too_large =
            |errno, message| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, errno, message);
        let size = self.bytes.len().saturating_add(more);
        if size > fs::MAX_WRITE {
            let limit = fs::MAX_WRITE >> 20;
            return Err(too_large(
                "E2BIG",
                format!("a write is at most {limit} MiB; append in parts"),
            ));
        }
        if size > LARGE && self.large_transfer.is_none() {
            self.large_transfer = Some(budget.begin_large_transfer()?);
        }
        self.bytes.try_reserve(more).map_err(|_| {
            too_large("ENOMEM", format!("no memory for a body of {size} bytes; append in parts"))
        })
    }

    fn pass_to(self, operation: Operation, path: &str) -> Result<(), fs::Error> {
        operation(path, &self.bytes)
    }
}

async fn receive(budget: &Budget, mut body: Body) -> Result<Received, Refusal> {
    let mut received = Received::default();
    // Check Content-Length first, so that an oversized body is refused before it is sent.
    received.make_room(budget, usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX))?;
    while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
        let frame = frame.map_err(|error| {
            Refusal::invalid(format!("the body broke off ({error}); nothing was written"))
        })?;
        if let Some(data) = frame.data_ref() {
            received.make_room(budget, data.len())?;
            received.bytes.extend_from_slice(data);
        }
    }
    Ok(received)
}
