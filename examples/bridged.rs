//! What tower-http emits through `tracing`, in one trace with the program's own functions.
//!
//! ```text
//! cargo run --example bridged
//! ```
//!
//! It serves a request to itself, and prints its trace.

use std::error::Error;
use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use ftrace_sdk::{fs, traced};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tower_http::trace::TraceLayer;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

#[traced]
async fn hello() -> &'static str {
    tokio::task::yield_now().await;
    "hello\n"
}

async fn request(address: SocketAddr) -> std::io::Result<()> {
    let mut stream = TcpStream::connect(address).await?;
    stream.write_all(b"GET /hello HTTP/1.0\r\n\r\n").await?;
    stream.read_to_end(&mut Vec::new()).await.map(drop)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // The log stays at INFO. Its filter is the layer's own, so the ring can have the rest.
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_filter(LevelFilter::INFO))
        .with(ftrace_sdk::bridges::Layer::new())
        .init();

    let app = Router::new().route("/hello", get(hello)).layer(TraceLayer::new_for_http());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async { axum::serve(listener, app).await });

    // A pattern also covers the spans and events that have not run yet.
    fs::write("set_event", "tower_http:*")?;
    fs::write("current_tracer", "function_graph")?;
    request(address).await?;
    print!("{}", fs::read_to_string("trace_calls")?);
    Ok(())
}
