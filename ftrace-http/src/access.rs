//! Who may use the endpoint.

use std::fmt;
use std::net::IpAddr;

use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

use crate::refusal::Refusal;
use crate::site::host;

/// Who may use the routes of [`router`](crate::router).
///
/// There is no default, because traces expose a program's internals and a router cannot tell which
/// address it is served on. Cross-site requests from a browser are refused with either choice.
#[derive(Clone)]
pub struct Access(Rule);

#[derive(Clone)]
enum Rule {
    Token(String),
    AlreadyGuarded,
    /// Bound to loopback, without a token. `Host` is checked, to prevent DNS rebinding.
    Loopback,
}

impl Access {
    /// Admits requests that carry `token`, as `Authorization: Bearer` or as the password of Basic
    /// authentication. Blanks around the token are dropped, and an empty token admits nobody.
    pub fn token(token: impl AsRef<str>) -> Self {
        Self(Rule::Token(token.as_ref().trim().to_owned()))
    }

    /// Requires no token. Use it when your middleware, a proxy or the network restricts access.
    pub fn already_guarded() -> Self {
        Self(Rule::AlreadyGuarded)
    }

    pub(crate) fn loopback() -> Self {
        Self(Rule::Loopback)
    }

    pub(crate) fn needs_token(&self) -> bool {
        matches!(self.0, Rule::Token(_))
    }

    /// Checks the token or the `Host`. Cross-site requests are checked separately, in `site`.
    pub(crate) fn admit(&self, request: &Parts) -> Result<(), Refusal> {
        match &self.0 {
            Rule::Token(token) => check_token(token, request),
            Rule::Loopback if !host(request).is_none_or(is_loopback) => Err(Refusal::forbidden(
                "the Host header is not a loopback name; use localhost, or start the program \
                 with FTRACE_TOKEN set",
            )),
            Rule::Loopback | Rule::AlreadyGuarded => Ok(()),
        }
    }
}

/// Does not print the token.
impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Rule::Token(_) => "Token(..)",
            Rule::AlreadyGuarded => "AlreadyGuarded",
            Rule::Loopback => "Loopback",
        })
    }
}

fn check_token(token: &str, request: &Parts) -> Result<(), Refusal> {
    let message = match offered_token(request) {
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
    Err(Refusal::new(StatusCode::UNAUTHORIZED, "EACCES", message))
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

fn is_loopback(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.strip_suffix('.').unwrap_or(name).eq_ignore_ascii_case("localhost")
        || name.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
}
