//! Parses a request's URL into a path in the tracing directory and an optional flag.

use axum::http::Uri;
use percent_encoding::percent_decode_str;

use crate::refusal::Refusal;

/// Where the tracing directory is, below any prefix that the router is nested under.
pub const ROOT: &str = "/tracing";

/// The path as `fs` takes it: relative, decoded, and empty for the root.
pub fn path(uri: &Uri) -> Result<String, Refusal> {
    let encoded = uri.path().strip_prefix(ROOT).unwrap_or_default();
    match percent_decode_str(encoded).decode_utf8() {
        Ok(path) => Ok(path.trim_matches('/').to_owned()),
        Err(_) => Err(Refusal::invalid("the path is not UTF-8 once its % escapes are decoded")),
    }
}

/// Whether the query is `name`, the one flag that the request's method takes.
pub fn flag(uri: &Uri, name: &str) -> Result<bool, Refusal> {
    match uri.query().unwrap_or_default().strip_prefix(name) {
        Some("" | "=" | "=1" | "=true") => Ok(true),
        Some("=0" | "=false") => Ok(false),
        _ => no_flag(uri).map(|()| false),
    }
}

pub fn no_flag(uri: &Uri) -> Result<(), Refusal> {
    match uri.query() {
        None | Some("") => Ok(()),
        Some(query) => Err(Refusal::invalid(format!(
            "the query \"{query:.80}\" means nothing here; a read takes ?nonblock, a write takes \
             ?append, and what is written goes in the body"
        ))),
    }
}
