//! Runs the endpoint on its own threads and runtime.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::{env, fmt};

use ftrace_format::Trace;
use tokio::runtime::{self, Runtime};
use tokio::sync::Notify;

use crate::access::Access;
use crate::capture::Capture;
use crate::connection::accept_all;
use crate::limits::{Budget, Limits};
use crate::routes::{Files, not_found, routes};

/// Serves the tracing directory at `http://ADDRESS/tracing/`, and returns at once.
///
/// The endpoint has its own threads, which are not traced, and needs no async runtime from the
/// program. If the variable `FTRACE_TOKEN` is set, every request must carry that token.
///
/// ```
/// let endpoint = ftrace_http::serve("127.0.0.1:0")?;
/// println!("curl {}/tracing/trace", endpoint.local_addr());
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If the address cannot be bound, if a thread cannot be started, or if the address is not loopback
/// and there is no token: see [`Builder`].
pub fn serve(address: impl ToSocketAddrs) -> io::Result<Endpoint> {
    Builder::new().serve(address)
}

/// For `ftrace view`: serves the viewer over `trace`, which came from the file `name`. It admits
/// requests as [`serve`] does, and does not start this process's tracer.
pub fn serve_capture(trace: Trace, name: String, address: SocketAddr) -> io::Result<Endpoint> {
    Builder::new().serve_files(address, Files::Capture(Arc::new(Capture { trace, name })))
}

/// [`serve`], with a choice of who is admitted.
///
/// ```no_run
/// let token = std::fs::read_to_string("/run/secrets/ftrace")?;
/// ftrace_http::Builder::new().token(token).serve("0.0.0.0:7070")?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use = "nothing listens until `serve` is called"]
pub struct Builder {
    token: Option<String>,
    already_guarded: bool,
    limits: Limits,
}

impl Builder {
    /// The settings of [`serve`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Requires this token, as [`Access::token`] does, in place of `FTRACE_TOKEN`.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// Allows any address and any `Host` without a token, for when a proxy or the network restricts
    /// access. If a token is set anyway, here or in `FTRACE_TOKEN`, it is still required.
    pub fn already_guarded(mut self) -> Self {
        self.already_guarded = true;
        self
    }

    /// Binds `address` and starts the endpoint.
    ///
    /// # Errors
    ///
    /// As [`serve`], and if the token is empty.
    pub fn serve(self, address: impl ToSocketAddrs) -> io::Result<Endpoint> {
        ftrace_sdk::init();
        self.serve_files(address, Files::Program)
    }

    fn serve_files(self, address: impl ToSocketAddrs, files: Files) -> io::Result<Endpoint> {
        let addresses: Vec<_> = address.to_socket_addrs()?.collect();
        let access = self.access(&addresses)?;
        let listener = TcpListener::bind(&*addresses).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot serve ftrace on {addresses:?}: {error}"))
        })?;
        Endpoint::start(listener, access, Budget::new(self.limits), files)
    }

    fn access(&self, addresses: &[SocketAddr]) -> io::Result<Access> {
        let token = match &self.token {
            Some(token) => Some(token.clone()),
            None => token_from_environment()?,
        };
        let exposed = addresses.iter().find(|address| !address.ip().to_canonical().is_loopback());
        match (token, exposed) {
            (Some(token), _) if token.trim().is_empty() => {
                Err(io::Error::new(ErrorKind::InvalidInput, "the ftrace token is empty"))
            }
            (Some(token), _) => Ok(Access::token(token)),
            (None, _) if self.already_guarded => Ok(Access::already_guarded()),
            (None, None) => Ok(Access::loopback()),
            (None, Some(address)) => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                format!(
                    "{address} is not loopback, and traces hold the program's internals; set \
                     FTRACE_TOKEN, or use Builder::token or Builder::already_guarded"
                ),
            )),
        }
    }
}

/// Does not print the token.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Builder");
        fields.field("already_guarded", &self.already_guarded).finish_non_exhaustive()
    }
}

fn token_from_environment() -> io::Result<Option<String>> {
    let value = env::var_os("FTRACE_TOKEN").filter(|value| !value.is_empty());
    let token = value.map(|value| value.into_string()).transpose();
    token.map_err(|_| io::Error::new(ErrorKind::InvalidInput, "FTRACE_TOKEN is not UTF-8"))
}

/// A running endpoint. Dropping this handle stops nothing.
#[derive(Debug)]
pub struct Endpoint {
    address: SocketAddr,
    stop: Arc<Notify>,
    thread: JoinHandle<()>,
}

impl Endpoint {
    /// The address it listens on, with the real port if port 0 was asked for.
    #[must_use]
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Closes the port and every connection, and waits for the endpoint's threads to end.
    /// The tracer keeps its settings and goes on recording.
    pub fn shutdown(self) {
        self.stop.notify_one();
        // An error means that the thread panicked, so it has ended either way.
        let _ = self.thread.join();
    }

    fn start(
        listener: TcpListener,
        access: Access,
        budget: Budget,
        files: Files,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let stop = Arc::new(Notify::new());
        let (stopped, (report, reported)) = (stop.clone(), mpsc::channel());
        // The runtime is made and dropped on its own thread: the caller may be inside another.
        let thread = Arc::clone(&budget.workers)
            .spawn(move || {
                let workers = Arc::clone(&budget.workers);
                match launch(listener, access, budget, files) {
                    Ok(runtime) => {
                        let _ = report.send(Ok(()));
                        runtime.block_on(stopped.notified());
                    }
                    Err(error) => drop(report.send(Err(error))),
                }
                workers.join();
            })
            .map_err(no_thread)?;
        reported.recv().map_err(|_| io::Error::other("the ftrace endpoint did not start"))??;
        Ok(Self { address, stop, thread })
    }
}

fn launch(
    listener: TcpListener,
    access: Access,
    budget: Budget,
    files: Files,
) -> io::Result<Runtime> {
    let runtime = runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    budget.workers.start_one().map_err(no_thread)?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _context = runtime.enter();
        tokio::net::TcpListener::from_std(listener)?
    };
    let limits = budget.limits;
    runtime.spawn(accept_all(listener, routes(access, budget, files).fallback(not_found), limits));
    Ok(runtime)
}

fn no_thread(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot start a thread for the ftrace endpoint: {error}"))
}

#[cfg(test)]
mod tests;
