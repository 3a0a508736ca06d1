//! Each way of tracing. Without the lines that hold the attribute, this is the untraced twin.

use core::future::{Future, ready};
use core::pin::Pin;

type Boxed = Pin<Box<dyn Future<Output = u8> + Send>>;

macro_rules! unknown {
    ($value:expr) => {
        $value
    };
}

#[tracer::traced(crate = tracer)]
fn plain(id: u8) -> u8 {
    id
}

#[tracer::traced(crate = tracer)]
fn with_a_temporary(mutex: &std::sync::Mutex<u8>) -> bool {
    mutex.lock().is_ok()
}

#[tracer::traced(crate = tracer, args(id, list), ret)]
fn capturing(id: u8, list: &[u16], _unused: u8, (first, _): (u8, u8)) -> Option<u8> {
    list.first().and(id.checked_add(first))
}

#[tracer::traced(crate = tracer, args(id))]
async fn hooked(id: u8, _unused: u8) -> Option<u8> {
    let mut future = ready(id);
    let first = (&mut future).await;
    ready(()).await;
    if ready(true).await {
        return ready(Some(first)).await?.checked_add(first);
    }
    ready(None).await
}

#[tracer::traced(crate = tracer, args(id), ret)]
async fn wrapped(id: u8, _unused: u8, (first, _): (u8, u8), mut sum: u8) -> u8 {
    sum ^= unknown!(ready(id ^ first).await);
    sum
}

#[tracer::traced(crate = tracer)]
async fn borrowing(list: &mut [u8], _other: &str, index: impl Into<usize>) -> impl Copy {
    list.get(unknown!(ready(index.into()).await)).copied()
}

trait Store {
    async fn get(&self, key: &str) -> &str;

    fn put(&mut self, key: &str) -> impl Future<Output = ()> + Send;

    #[tracer::traced(crate = tracer, ret)]
    async fn has(&self, key: &str) -> bool {
        self.get(key).await.is_empty()
    }
}

impl Store for String {
    #[tracer::traced(crate = tracer, ret)]
    async fn get(&self, key: &str) -> &str {
        ready(self.trim_start_matches(key)).await
    }

    #[tracer::traced(crate = tracer, args(key), ret)]
    async fn put(&mut self, key: &str) {
        self.push_str(ready(key).await);
    }
}

#[tracer::traced(crate = tracer, ret)]
async fn recursive(depth: u8) -> u8 {
    match depth.checked_sub(1) {
        Some(less) => Box::pin(recursive(less)).await,
        None => 0,
    }
}

#[tracer::traced(crate = tracer)]
async fn yields_a_future() -> Boxed {
    Box::pin(ready(unknown!(ready(0).await)))
}

#[tracer::traced(crate = tracer)]
async fn endless() -> ! {
    loop {
        unknown!(ready(()).await);
    }
}

#[tracer::traced(crate = tracer, ret)]
async fn impossible() -> core::convert::Infallible {
    loop {
        ready(()).await;
    }
}

#[tracer::traced(crate = tracer, args(id))]
fn block(id: u8) -> Boxed {
    Box::pin(async move { ready(id).await })
}

#[tracer::traced(crate = tracer, ret)]
fn wrapped_block(id: u8) -> Pin<Box<dyn Future<Output = u8>>> {
    Box::pin(async move { ready(id).await })
}

#[tracer::traced(crate = tracer)]
fn prepared(id: u8) -> Boxed {
    let first = plain(id);
    Box::pin(async move { ready(first).await })
}

#[tracer::traced(crate = tracer)]
fn opaque(id: u8) -> impl Future<Output = u8> {
    let first = plain(id);
    async move { ready(first).await }
}

#[tracer::traced(crate = tracer, future, ret)]
fn passed_on(id: u8) -> impl Future<Output = u8> {
    ready(id)
}

#[tracer::traced(crate = tracer)]
fn main() {
    drop((capturing(0, &[], 0, (0, 0)), hooked(0, 0), wrapped(0, 0, (0, 0), 0), yields_a_future()));
    drop((with_a_temporary(&std::sync::Mutex::new(0)), opaque(0), String::new()));
    drop((borrowing(&mut [], "", 0_u8), recursive(1)));
    drop((String::new().has(""), String::new().put("")));
    drop((endless(), impossible(), block(0), wrapped_block(0), prepared(0), passed_on(0)));
}
