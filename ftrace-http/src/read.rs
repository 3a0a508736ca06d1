//! Requests that change nothing but a pipe: `cat`, `ls` and `stat`.

use std::time::Duration;

use axum::Extension;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use ftrace_sdk::fs::{self, Chunk, Entry, Errno, File};
use tokio::time::sleep;

use crate::limits::{Budget, LARGE};
use crate::refusal::Refusal;
use crate::stream::{self, Pipe};

const MODE: &str = "ftrace-mode";

/// Pauses between attempts to open a busy pipe. Its last reader may have left a moment ago, as in
/// `timeout 1 curl ..; curl ..`, with the news still on its way.
const GRACE: [Duration; 2] = [Duration::from_millis(20), Duration::from_millis(100)];

enum Opened {
    Listing(String),
    Small { content_type: &'static str, bytes: Vec<u8> },
    Large { start: Vec<u8>, rest: File },
    Pipe(File),
}

/// Opens nothing, so it takes no record from a pipe and copies no buffer.
pub async fn head(budget: &Budget, path: String) -> Result<Response, Refusal> {
    let entry = budget.work(move || fs::entry(&path)).await??;
    Ok(([(MODE, mode(&entry))], stream::of_unknown_length()).into_response())
}

pub async fn get(budget: &Budget, path: String, nonblock: bool) -> Result<Response, Refusal> {
    let (entry, opened) = open_with_grace(budget, path).await?;
    let response = match opened {
        Opened::Listing(names) => names.into_response(),
        Opened::Small { content_type, bytes } => {
            ([(CONTENT_TYPE, content_type)], bytes).into_response()
        }
        Opened::Large { start, rest } => {
            ([(CONTENT_TYPE, rest.content_type())], stream::large(budget, start, rest)?)
                .into_response()
        }
        Opened::Pipe(file) => {
            // The second header asks nginx and its kin to pass each record on as it comes.
            let headers = [("content-type", file.content_type()), ("x-accel-buffering", "no")];
            (headers, Extension(Pipe), stream::pipe(budget, file, nonblock)).into_response()
        }
    };
    Ok(([(MODE, mode(&entry))], response).into_response())
}

async fn open_with_grace(budget: &Budget, path: String) -> Result<(Entry, Opened), Refusal> {
    let mut pauses = GRACE.into_iter();
    loop {
        let path = path.clone();
        match (budget.work(move || open(&path)).await?, pauses.next()) {
            (Err(error), Some(pause)) if error.errno() == Errno::EBUSY => sleep(pause).await,
            (result, _) => return Ok(result?),
        }
    }
}

fn open(path: &str) -> Result<(Entry, Opened), fs::Error> {
    let entry = fs::entry(path)?;
    let opened = if entry.is_dir() { list(path)? } else { begin(fs::open(path)?) };
    Ok((entry, opened))
}

fn list(path: &str) -> Result<Opened, fs::Error> {
    let entries = fs::list(path)?;
    let lines = entries.iter().flat_map(|e| [e.name(), if e.is_dir() { "/\n" } else { "\n" }]);
    Ok(Opened::Listing(lines.collect()))
}

/// Reads far enough to tell a small file from a large one.
fn begin(mut file: File) -> Opened {
    if file.is_pipe() {
        return Opened::Pipe(file);
    }
    let mut bytes = Vec::new();
    while bytes.len() <= LARGE {
        match file.next_chunk() {
            Chunk::Data(data) => bytes.extend(data),
            Chunk::Pending => break,
            Chunk::End => return Opened::Small { content_type: file.content_type(), bytes },
        }
    }
    Opened::Large { start: bytes, rest: file }
}

fn mode(entry: &Entry) -> &'static str {
    match (entry.is_dir(), entry.is_readable(), entry.is_writable()) {
        (true, ..) => "dir",
        (_, true, true) => "rw",
        (_, true, false) => "r",
        (_, false, _) => "w",
    }
}
