//! An open file as a response's body, read no faster than the client takes it.
//!
//! A task of its own holds the file, since nobody polls the body of a client that has stalled.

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

/// How often an empty pipe is looked at. Writers wake nobody: that would be a system call.
const IDLE_PAUSE: Duration = Duration::from_millis(50);
/// A chunk under this size has drained the pipe. Reading again at once would spend a whole CPU on
/// a trickle of records, so they gather for [`TRICKLE_PAUSE`].
const TRICKLE: usize = 16 << 10;
const TRICKLE_PAUSE: Duration = Duration::from_millis(5);

/// Marks the response of a pipe, whose client may stall for as long as it likes.
#[derive(Clone, Copy)]
pub struct Pipe;

pub fn pipe(budget: &Budget, mut file: File, nonblock: bool) -> Body {
    if nonblock {
        file.end_when_empty();
    }
    let (pieces, body) = channel(None);
    let pump = Pump { budget: budget.clone(), pieces, patience: Duration::MAX, live: !nonblock };
    tokio::spawn(pump.run(file, ()));
    body
}

pub fn large(budget: &Budget, start: Vec<u8>, rest: File) -> Result<Body, Refusal> {
    let transfer = budget.begin_large_transfer()?;
    let (pieces, body) = channel(Some(Piece::Data(start)));
    let pump = Pump { budget: budget.clone(), pieces, patience: budget.limits.stall, live: false };
    tokio::spawn(pump.run(rest, transfer));
    Ok(body)
}

/// An empty body for `HEAD`, which does not make the response claim that the file is empty.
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

struct Pump {
    budget: Budget,
    pieces: Sender<Piece>,
    /// How long the client may take nothing.
    patience: Duration,
    /// Whether records may arrive while it reads.
    live: bool,
}

impl Pump {
    /// Gives up, and so frees `file` and `held`, when the client leaves or outlasts its patience.
    async fn run(self, mut file: File, held: impl Send) -> Option<()> {
        loop {
            // Room comes first, so that a pipe's records stay in the ring until they can be sent.
            let room = timeout(self.patience, self.pieces.reserve()).await.ok()?.ok()?;
            let chunk;
            (chunk, file) = self.budget.work(move || (file.next_chunk(), file)).await.ok()?;
            let pause = match chunk {
                Chunk::Data(data) => {
                    let is_trickle = self.live && data.len() < TRICKLE;
                    room.send(Piece::Data(data));
                    is_trickle.then_some(TRICKLE_PAUSE)
                }
                Chunk::Pending => Some(IDLE_PAUSE),
                Chunk::End => {
                    // A client that has seen the end must find the file free.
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
            // An error breaks the connection, so that a part is not taken for the whole.
            None => Some(Err(io::Error::other("the read was given up before the file's end"))),
        })
    }
}
