//! Accepting connections, and ending the ones that are past a limit.

use std::convert::Infallible;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::limits::{Limits, MAX_HEAD};
use crate::refusal::Refusal;
use crate::socket::{CurrentResponse, ResponseKind, Socket, poll_end_of_input};

/// How many connections past the limit are accepted at once, only to be sent a 429. Any more wait
/// in the listener's queue.
const BEING_REFUSED: usize = 16;
/// The pause after a failed `accept`, which would otherwise spin while descriptors are short.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long [`close`] waits for the client to close its side.
const LINGER: Duration = Duration::from_secs(1);
const ENDLESS_PIPE: ResponseKind = ResponseKind::Pipe { is_endless: true };

pub async fn accept_all(listener: TcpListener, app: Router, limits: Limits) {
    let open = Arc::new(Semaphore::new(limits.connections + BEING_REFUSED));
    let served = Arc::new(Semaphore::new(limits.connections));
    while let Ok(open_permit) = open.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (app, served_permit) = (app.clone(), served.clone().try_acquire_owned());
        tokio::spawn(async move {
            let refusal = match served_permit {
                Ok(_permit) => serve_requests(&stream, app, limits).await,
                Err(_) => Some(Refusal::too_many(format!(
                    "{} connections are open, which is the limit; close one",
                    limits.connections
                ))),
            };
            close(stream, refusal).await;
            drop(open_permit);
        });
    }
}

/// Answers requests until the connection ends. Returns a refusal if one is still to be sent.
async fn serve_requests(stream: &TcpStream, app: Router, limits: Limits) -> Option<Refusal> {
    let app = TowerToHyperService::new(app);
    let current = CurrentResponse::default();
    let service = service_fn(|request| {
        let (response, current) = (app.call(request), current.clone());
        Box::pin(async move {
            let mut response = response.await?;
            let kind = response.extensions().get().copied().unwrap_or_default();
            if kind == ENDLESS_PIPE {
                // Input is discarded from now on, so no later request could be read.
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            current.set(kind);
            Ok::<_, Infallible>(response)
        })
    });
    let socket = Socket::new(stream, limits.stall, current.clone());
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head)
        .max_buf_size(MAX_HEAD)
        .title_case_headers(true)
        // A client such as `nc -N` closes its sending side and then waits for the response.
        .half_close(true)
        .serve_connection(TokioIo::new(socket), service);
    let ended = poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
        // A half-closed client looks just like one that has left, until something is sent to it.
        // An idle pipe sends nothing and would stay busy, so here both count as having left.
        Poll::Pending if current.get() == ENDLESS_PIPE => poll_end_of_input(stream, cx).map(Ok),
        poll => poll,
    });
    let timed_out = ended.await.is_err_and(|error| error.is_timeout());
    // An idle connection gets no 408: its client would take that for its next request's response.
    (timed_out && !connection.into_parts().read_buf.is_empty()).then(|| {
        Refusal::timed_out(format!("the request's headers did not arrive within {:?}", limits.head))
    })
}

/// Closing with input unread resets the connection, and the client may then lose the last response.
/// So this discards input until the client closes too, for at most [`LINGER`].
async fn close(mut stream: TcpStream, refusal: Option<Refusal>) {
    let closing = async {
        if let Some(refusal) = refusal {
            stream.write_all(refusal.to_wire().as_bytes()).await?;
        }
        // It fails if the connection is shut down already.
        let _ = stream.shutdown().await;
        io::copy(&mut stream, &mut io::sink()).await
    };
    let _ = timeout(LINGER, closing).await;
}
