//! Entry points that let the targets in `fuzz/` call private code.

use axum::http::Request;

use crate::{Access, site, target, viewer};

/// Reads a request's target and headers in every way that the routes do. Says whether `token`
/// admits it, or `None` if no such request can arrive.
pub fn is_admitted(uri: &[u8], headers: &[(&str, &[u8])], token: &str) -> Option<bool> {
    let request = Request::get(uri);
    let request = headers.iter().fold(request, |request, &(name, text)| request.header(name, text));
    let (request, ()) = request.body(()).ok()?.into_parts();
    viewer::is_wanted(&request.headers);
    site::is_navigation(&request);
    let refusals = [
        target::path(&request.uri).err(),
        target::flag(&request.uri, "append").err(),
        site::require_same_site(&request).err(),
        Access::loopback().admit(&request).err(),
    ];
    for refusal in refusals.into_iter().flatten() {
        drop(axum::response::IntoResponse::into_response(refusal));
    }
    Some(Access::token(token).admit(&request).is_ok())
}
