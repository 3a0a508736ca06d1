//! A client's socket. How it treats a slow or departed client depends on the response being sent.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Sleep, sleep};

/// After this much silence, TCP probes check that the reader of an idle pipe is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// What a response carries. The routes attach it to the response as an extension.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ResponseKind {
    /// A file or a listing. A client that stops reading it is cut off after a time-out.
    #[default]
    File,
    /// A pipe's records. Its client may stop reading for any length of time.
    Pipe {
        /// False with `?nonblock`.
        is_endless: bool,
    },
    /// The result of a write. If the client has left it is discarded, so that further writes that
    /// the client pipelined are still applied.
    WriteResult,
}

/// The kind of a connection's latest response.
#[derive(Clone, Default)]
pub struct CurrentResponse(Arc<Mutex<ResponseKind>>);

impl CurrentResponse {
    pub fn get(&self) -> ResponseKind {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, kind: ResponseKind) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = kind;
    }
}

pub struct Socket<'a> {
    stream: &'a TcpStream,
    response: CurrentResponse,
    stall_limit: Duration,
    /// Runs while a write is blocked.
    stall_timer: Option<Pin<Box<Sleep>>>,
}

impl<'a> Socket<'a> {
    pub fn new(stream: &'a TcpStream, stall_limit: Duration, response: CurrentResponse) -> Self {
        // The connection works without either option.
        let _ = stream.set_nodelay(true);
        let _ = SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
        Self { stream, response, stall_limit, stall_timer: None }
    }
}

/// Discards input, and is ready once the client has closed its sending side.
pub fn poll_end_of_input(stream: &TcpStream, cx: &mut Context<'_>) -> Poll<()> {
    while let Ok(1..) = ready!(poll_receive(stream, cx, &mut [0; 512])) {}
    Poll::Ready(())
}

fn poll_receive(
    stream: &TcpStream,
    cx: &mut Context<'_>,
    buffer: &mut [u8],
) -> Poll<io::Result<usize>> {
    loop {
        ready!(stream.poll_read_ready(cx))?;
        match stream.try_read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return Poll::Ready(result),
        }
    }
}

fn poll_send(stream: &TcpStream, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
    loop {
        ready!(stream.poll_write_ready(cx))?;
        match stream.try_write(bytes) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            result => return Poll::Ready(result),
        }
    }
}

impl AsyncRead for Socket<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        poll_receive(self.stream, cx, buffer.initialize_unfilled()).map_ok(|n| buffer.advance(n))
    }
}

/// Vectored writes are left out on purpose: unlike `send`, `writev` raises SIGPIPE, which kills a
/// program that does not ignore it.
impl AsyncWrite for Socket<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let sent = match (poll_send(self.stream, cx, bytes), self.response.get()) {
            (Poll::Ready(Err(_)), ResponseKind::WriteResult) => Poll::Ready(Ok(bytes.len())),
            (Poll::Pending, ResponseKind::File | ResponseKind::WriteResult) => {
                let limit = self.stall_limit;
                let timer = self.stall_timer.get_or_insert_with(|| Box::pin(sleep(limit)));
                return timer.as_mut().poll(cx).map(|()| Err(ErrorKind::TimedOut.into()));
            }
            (sent, _) => sent,
        };
        self.stall_timer = None;
        sent
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(self.stream).shutdown(Shutdown::Write))
    }
}
