//! Who may use the endpoint.

use std::fmt;
use std::net::IpAddr;

use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::refusal::Refusal;

/// Who may use the routes of [`router`](crate::router).
///
/// Traces hold a program's internals, and a router cannot see where it is bound, so there is no
/// default. Requests that a browser marks as another site's are refused under either choice.
#[derive(Clone)]
pub struct Access(Rule);

#[derive(Clone)]
enum Rule {
    Token(String),
    AlreadyGuarded,
    /// Bound to loopback. A page can still point its own domain name there, so `Host` is checked.
    Loopback,
}

impl Access {
    /// Admits requests that bear `token`, as `Authorization: Bearer` or as the password of Basic
    /// authentication. Blanks around the token are dropped, and an empty token admits nobody.
    pub fn token(token: impl AsRef<str>) -> Self {
        Self(Rule::Token(token.as_ref().trim().to_owned()))
    }

    /// Asks for no token: the app's own middleware, a proxy or the network keeps strangers out.
    pub fn already_guarded() -> Self {
        Self(Rule::AlreadyGuarded)
    }

    pub(crate) fn loopback() -> Self {
        Self(Rule::Loopback)
    }

    pub(crate) fn needs_token(&self) -> bool {
        matches!(self.0, Rule::Token(_))
    }

    pub(crate) fn admit(&self, request: &Parts) -> Result<(), Refusal> {
        if is_cross_site(request) {
            return Err(forbidden(
                "a page of another site made this request; type the address into the browser",
            ));
        }
        match &self.0 {
            Rule::Token(token) => check_token(token, request),
            Rule::Loopback if !host(request).is_none_or(is_loopback) => Err(forbidden(
                "the Host header is not a loopback name; use localhost, or start the program \
                 with FTRACE_TOKEN set",
            )),
            Rule::Loopback | Rule::AlreadyGuarded => Ok(()),
        }
    }
}

/// Leaves the token out.
impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Rule::Token(_) => "Token(..)",
            Rule::AlreadyGuarded => "AlreadyGuarded",
            Rule::Loopback => "Loopback",
        })
    }
}

fn forbidden(sentence: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "EACCES", sentence)
}

fn check_token(token: &str, request: &Parts) -> Result<(), Refusal> {
    let sentence = match offered_token(request) {
        _ if token.is_empty() => {
            "the program gave this endpoint an empty token, which admits nobody"
        }
        Some(offered) if offered.ct_eq(token.as_bytes()).into() => return Ok(()),
        Some(_) => "the token is wrong",
        None => {
            "this endpoint needs its token; send \"Authorization: Bearer TOKEN\", or give it as \
             the password"
        }
    };
    Err(Refusal::new(StatusCode::UNAUTHORIZED, "EACCES", sentence))
}

fn offered_token(request: &Parts) -> Option<Vec<u8>> {
    let (scheme, value) = split_once(request.headers.get(AUTHORIZATION)?.as_bytes(), b' ')?;
    if scheme.eq_ignore_ascii_case(b"bearer") {
        Some(value.trim_ascii().to_vec())
    } else if scheme.eq_ignore_ascii_case(b"basic") {
        let user_and_password = BASE64_STANDARD.decode(value.trim_ascii()).ok()?;
        Some(split_once(&user_and_password, b':')?.1.to_vec())
    } else {
        None
    }
}

fn split_once(bytes: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let mut parts = bytes.splitn(2, |&byte| byte == separator);
    parts.next().zip(parts.next())
}

/// Another port of the same host counts as another site: it is another program.
fn is_cross_site(request: &Parts) -> bool {
    if let Some(site) = request.headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    let Some(origin) = request.headers.get(ORIGIN) else { return false };
    let origin = origin.as_bytes();
    let origin = origin.strip_prefix(b"http://").or_else(|| origin.strip_prefix(b"https://"));
    !origin.zip(host(request)).is_some_and(|(origin, host)| origin.eq_ignore_ascii_case(host))
}

/// The host and port that the client asked for. Only clients other than browsers name none.
fn host(request: &Parts) -> Option<&[u8]> {
    let in_target = request.uri.authority().map(|authority| authority.as_str().as_bytes());
    in_target.or_else(|| Some(request.headers.get(HOST)?.as_bytes()))
}

fn is_loopback(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.strip_suffix('.').unwrap_or(name).eq_ignore_ascii_case("localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}
