//! The macros, judged by the traces that they give and against untraced twins.

#[path = "../support/mod.rs"]
mod support;

mod args;
mod async_trait;
mod awaits;
mod crate_path;
mod depth;
mod drop_order;
mod event;
mod fragments;
mod futures;
mod lints;
mod members;
mod name;
#[cfg(feature = "off")]
mod off;
mod other_crate;
mod printk;
mod ret;
mod returned;
mod scope;
mod signatures;
mod stack;
mod trace;
