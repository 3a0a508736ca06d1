//! A traced service, and customers who check each of its answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use ftrace_sdk::{Event, trace_event, trace_printk, traced};

use crate::support::client::request;

const ROUNDS: u64 = 20;

#[derive(Event)]
#[event(system = "shop")]
struct Answered<'a> {
    id: u64,
    text: &'a str,
}

#[traced(args(id), ret)]
async fn handle(id: u64) -> String {
    // Every fourth request also starts a call that is cancelled.
    if id.is_multiple_of(4) {
        let _ = tokio::time::timeout(Duration::ZERO, hang()).await;
    }
    let (left, right) = tokio::join!(lookup(id), lookup(id + 1));
    let text = (left ^ right).to_string();
    trace_printk!("request {id} gives {text}");
    trace_event!(Answered { id, text: &text });
    text
}

#[traced]
async fn hang() {
    std::future::pending().await
}

#[traced]
async fn lookup(key: u64) -> u64 {
    tokio::task::yield_now().await;
    descend(key, ROUNDS)
}

#[traced]
fn descend(value: u64, rounds: u64) -> u64 {
    if rounds == 0 { value } else { descend(mix(value), rounds - 1) }
}

#[traced(args(value), ret)]
pub fn mix(value: u64) -> u64 {
    untraced_mix(value)
}

fn untraced_mix(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)
}

fn right_answer(id: u64) -> String {
    let lookup = |key| (0..ROUNDS).fold(key, |value, _| untraced_mix(value));
    (lookup(id) ^ lookup(id + 1)).to_string()
}

/// Runs until the process ends.
pub struct Service {
    answers: Arc<AtomicU64>,
}

impl Service {
    pub fn start() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let runtime = runtime.unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let app = Router::new().route("/{id}", get(|Path(id)| handle(id)));
        thread::spawn(move || runtime.block_on(axum::serve(listener, app).into_future()));

        let answers = Arc::new(AtomicU64::new(0));
        for answers in [answers.clone(), answers.clone()] {
            thread::spawn(move || {
                for id in 0.. {
                    assert_eq!(
                        request(address, "GET", &format!("/{id}"), b"").body,
                        right_answer(id)
                    );
                    answers.fetch_add(1, Relaxed);
                }
            });
        }
        Self { answers }
    }

    pub fn answers(&self) -> u64 {
        self.answers.load(Relaxed)
    }
}
