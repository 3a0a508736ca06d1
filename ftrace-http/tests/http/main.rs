//! The endpoint, driven by real curl.

mod access;
mod curl;
mod files;
mod host;
mod pipes;
mod router;
#[path = "../support/mod.rs"]
mod support;
mod viewer;
