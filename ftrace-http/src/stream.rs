//! Streams an open file as a response's body, no faster than the client reads it.
//!
//! A separate task owns the file. The body is not polled while its client is stalled, so it could
//! not time out and close the file itself.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use ftrace_sdk::fs::{Chunk, File};
use hyper::body::Frame;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::timeout;

use crate::limits::Budget;
use crate::refusal::Refusal;
use crate::workers::Lane;

/// How often an empty pipe is polled. Writers do not wake readers, as that needs a system call.
const IDLE_PAUSE: Duration = Duration::from_millis(50);
/// A chunk under this size means that the pipe is now empty. The next read waits for
/// [`TRICKLE_PAUSE`], or a slow stream of records would keep a whole CPU busy.
const TRICKLE: usize = 16 << 10;
const TRICKLE_PAUSE: Duration = Duration::from_millis(5);

/// An open file. `None` from `read_chunk` means that it failed, which aborts the response.
pub trait ChunkSource: Send + 'static {
    fn read_chunk(&mut self) -> Option<Chunk>;
}

impl ChunkSource for File {
    fn read_chunk(&mut self) -> Option<Chunk> {
        Some(self.next_chunk())
    }
}

pub fn pipe(budget: &Budget, mut file: File, nonblock: bool) -> Body {
    if nonblock {
        file.end_when_empty();
    }
    let (pieces, body) = channel(None);
    let pump = Pump {
        budget: budget.clone(),
        pieces,
        lane: Lane::QuickRead,
        stall_limit: Duration::MAX,
        live: !nonblock,
    };
    tokio::spawn(pump.run(file, ()));
    body
}

pub fn large(budget: &Budget, start: Vec<u8>, rest: impl ChunkSource) -> Result<Body, Refusal> {
    let transfer = budget.begin_large_transfer()?;
    let (pieces, body) = channel(Some(Piece::Data(start)));
    let pump = Pump {
        budget: budget.clone(),
        pieces,
        lane: Lane::SlowRead,
        stall_limit: budget.limits.stall,
        live: false,
    };
    tokio::spawn(pump.run(rest, transfer));
    Ok(body)
}

/// An empty body for `HEAD`. Unlike `Body::empty`, it does not add `Content-Length: 0`.
pub fn of_unknown_length() -> Body {
    channel(Some(Piece::End)).1
}

enum Piece {
    Data(Vec<u8>),
    End,
}

fn channel(first: Option<Piece>) -> (Sender<Piece>, Body) {
    let (sender, rest) = mpsc::channel(1);
    (sender, Body::new(Pieces { first, rest }))
}

/// The task that reads the file and passes its chunks to the body.
struct Pump {
    budget: Budget,
    pieces: Sender<Piece>,
    lane: Lane,
    /// How long the client may stop reading.
    stall_limit: Duration,
    /// Whether the file is a pipe that waits for new records.
    live: bool,
}

impl Pump {
    /// Returns early, dropping `file` and `held`, if the client leaves or stalls for too long.
    async fn run(self, mut file: impl ChunkSource, held: impl Send) -> Option<()> {
        loop {
            // Reserve before reading, so a pipe's records stay in the ring until they can be sent.
            let room = timeout(self.stall_limit, self.pieces.reserve()).await.ok()?.ok()?;
            let read = move || (file.read_chunk(), file);
            let chunk;
            (chunk, file) = self.budget.workers.run(self.lane, read).await.ok()?;
            let pause = match chunk? {
                Chunk::Data(data) => {
                    let is_trickle = self.live && data.len() < TRICKLE;
                    room.send(Piece::Data(data));
                    is_trickle.then_some(TRICKLE_PAUSE)
                }
                Chunk::Pending => Some(IDLE_PAUSE),
                Chunk::End => {
                    // Close first: a client that sees the end may reopen the pipe at once.
                    drop((file, held));
                    room.send(Piece::End);
                    return Some(());
                }
            };
            if let Some(pause) = pause {
                timeout(pause, self.pieces.closed()).await.err()?;
            }
        }
    }
}

struct Pieces {
    first: Option<Piece>,
    rest: Receiver<Piece>,
}

impl HttpBody for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = match self.first.take() {
            None => self.rest.poll_recv(cx),
            first => Poll::Ready(first),
        };
        piece.map(|piece| match piece {
            Some(Piece::Data(data)) => Some(Ok(Frame::data(data.into()))),
            Some(Piece::End) => None,
            // An error aborts the connection, so the client can tell that the file is incomplete.
            None => Some(Err(io::Error::other("the read was given up before the file's end"))),
        })
    }
}
