//! Accepting connections, and ending the ones that are past a limit.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{self, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use crate::limits::{Limits, MAX_HEAD};
use crate::refusal::Refusal;
use crate::socket::Socket;
use crate::stream::Pipe;

/// Connections past the limit that are being told so. Yet more wait in the listener's queue.
const BEING_REFUSED: usize = 16;
/// A failed `accept`, as when the program is out of descriptors, would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(1);

pub async fn accept_all(listener: TcpListener, app: Router, limits: Limits) {
    let sockets = Arc::new(Semaphore::new(limits.connections + BEING_REFUSED));
    let served = Arc::new(Semaphore::new(limits.connections));
    while let Ok(socket) = sockets.clone().acquire_owned().await {
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let (app, place) = (app.clone(), served.clone().try_acquire_owned());
        tokio::spawn(async move {
            let refusal = match place {
                Ok(_place) => converse(&mut stream, app, limits).await,
                Err(_) => Some(Refusal::too_many(format!(
                    "{} connections are open, which is the limit; close one",
                    limits.connections
                ))),
            };
            close(stream, refusal, socket).await;
        });
    }
}

/// Answers requests until the connection ends. Returns what is left to tell the client.
async fn converse(stream: &mut TcpStream, app: Router, limits: Limits) -> Option<Refusal> {
    let app = TowerToHyperService::new(app);
    let is_pipe = Arc::new(AtomicBool::new(false));
    let socket = Socket::new(stream, limits.stall, is_pipe.clone());
    let service = service_fn(move |request| {
        let (response, is_pipe) = (app.call(request), is_pipe.clone());
        Box::pin(async move {
            let response = response.await?;
            is_pipe.store(response.extensions().get::<Pipe>().is_some(), Relaxed);
            Ok::<_, Infallible>(response)
        })
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head)
        .max_buf_size(MAX_HEAD)
        .title_case_headers(true)
        .serve_connection(TokioIo::new(socket), service);
    let timed_out = (&mut connection).await.is_err_and(|error| error.is_timeout());
    // An idle connection asked nothing, and would take an answer for that of its next request.
    (timed_out && !connection.into_parts().read_buf.is_empty()).then(|| {
        Refusal::timed_out(format!("the request's headers did not arrive within {:?}", limits.head))
    })
}

/// Closing with input unread resets the connection, which can destroy a refusal on its way. So
/// this reads on for a moment, until the client closes too.
async fn close(mut stream: TcpStream, refusal: Option<Refusal>, _socket: OwnedSemaphorePermit) {
    let farewell = async {
        if let Some(refusal) = refusal {
            stream.write_all(refusal.to_wire().as_bytes()).await?;
        }
        // It fails if the connection is shut down already.
        let _ = stream.shutdown().await;
        io::copy(&mut stream, &mut io::sink()).await
    };
    let _ = timeout(LINGER, farewell).await;
}
