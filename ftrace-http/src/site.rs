//! Protection against cross-site requests: those that another site's page makes a browser send.
//!
//! The browser adds the password that it remembers to such requests, so a token does not stop them.

use axum::http::header::{HOST, ORIGIN, REFERER, USER_AGENT};
use axum::http::request::Parts;

use crate::refusal::Refusal;

const FETCH_SITE: &str = "sec-fetch-site";

/// Refuses a request whose headers show that it comes from another site. Another port of the same
/// host counts as another site, since it is another program.
pub fn refuse_cross_site(request: &Parts) -> Result<(), Refusal> {
    match (request.headers.get(FETCH_SITE), request.headers.get(ORIGIN)) {
        (Some(site), _) if site != "same-origin" && site != "none" => Err(Refusal::forbidden(
            "a page of another site made this request; type the address into the browser",
        )),
        (None, Some(origin)) if !is_own_url(request, origin.as_bytes()) => {
            Err(Refusal::forbidden(format!(
                "the Origin \"{:.80}\" does not match the Host \"{:.80}\", so this looks like \
                 another site's request; a proxy must pass Host on, in nginx with \
                 \"proxy_set_header Host $http_host;\"",
                String::from_utf8_lossy(origin.as_bytes()),
                String::from_utf8_lossy(host(request).unwrap_or_default()),
            )))
        }
        _ => Ok(()),
    }
}

/// Refuses a browser's request unless its headers show that it comes from this site.
///
/// Over plain HTTP to an address that is not loopback, a browser's `GET` has neither
/// `Sec-Fetch-Site` nor `Origin`, and the page can suppress `Referer`. That is harmless for most
/// files, because the page cannot see the response. A read that consumes records needs this check.
pub fn require_same_site(request: &Parts) -> Result<(), Refusal> {
    refuse_cross_site(request)?;
    let headers = &request.headers;
    let is_known = headers.contains_key(FETCH_SITE)
        || headers.contains_key(ORIGIN)
        || headers.get(REFERER).is_some_and(|url| is_own_url(request, url.as_bytes()));
    if is_known || !is_browser(request) {
        return Ok(());
    }
    Err(Refusal::forbidden(
        "reading this file consumes records, and the browser does not say which site asks for it; \
         use curl, or reach the endpoint through localhost or HTTPS",
    ))
}

/// Whether the browser is loading a whole tab, as after a click on a link.
pub fn is_navigation(request: &Parts) -> bool {
    let is_absent_or = |name, value| request.headers.get(name).is_none_or(|found| found == value);
    is_absent_or("sec-fetch-mode", "navigate")
        && is_absent_or("sec-fetch-dest", "document")
        && !request.headers.contains_key(ORIGIN)
}

/// The host and port that the client asked for. A browser always names them.
pub fn host(request: &Parts) -> Option<&[u8]> {
    let in_target = request.uri.authority().map(|authority| authority.as_str().as_bytes());
    in_target.or_else(|| Some(request.headers.get(HOST)?.as_bytes()))
}

/// Every browser calls itself Mozilla. So does PowerShell's `Invoke-WebRequest`.
fn is_browser(request: &Parts) -> bool {
    request.headers.get(USER_AGENT).is_some_and(|agent| {
        let agent = String::from_utf8_lossy(agent.as_bytes());
        agent.starts_with("Mozilla/") && !agent.contains("PowerShell/")
    })
}

/// Whether `url` has the host and port that the request is addressed to.
fn is_own_url(request: &Parts, url: &[u8]) -> bool {
    let rest = url.strip_prefix(b"http://").or_else(|| url.strip_prefix(b"https://"));
    let authority = rest.and_then(|rest| rest.split(|&byte| byte == b'/').next());
    authority.zip(host(request)).is_some_and(|(found, own)| found.eq_ignore_ascii_case(own))
}
