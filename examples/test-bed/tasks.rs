//! A shop's service on tokio, with a task for each request.

use std::collections::BTreeMap;
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use ftrace_sdk::{linked, traced};
use tokio::sync::oneshot;
use tokio::time::sleep;

use crate::fault::{Kind, Place, Role, place};
use crate::request::{Attempt, PATIENCE, Reply, Request, Shared};

pub const KINDS: [Kind; 12] = [
    Kind::NewPath,
    Kind::ManyQueries,
    Kind::SlowLeaf,
    Kind::SlowBranch,
    Kind::Timeout,
    Kind::Retries,
    Kind::SlowTask,
    Kind::Blocking,
    Kind::Error,
    Kind::Panic,
    Kind::Cancellation,
    Kind::Hang,
];

const BODY: Place = place("parse", "decode", Role::Computes);
const TOKEN: Place = place("authenticate", "verify_token", Role::Computes);
const SESSION: Place = place("load_session", "cache_get", Role::Waits);
const ORDER: Place = place("find_order", "query", Role::Waits);
const ITEMS: Place = place("find_items", "query", Role::Waits);
const TAX: Place = place("tax_rate", "http_get", Role::InBranch);
const DISCOUNT: Place = place("price", "cache_get", Role::InBranch);
const STOCK: Place = place("stock", "rpc", Role::InBranch);
const IMAGE: Place = place("thumbnail", "read_blob", Role::InAwaitedTask);
const PAGE: Place = place("render", "escape", Role::Computes);
const LOG: Place = place("audit", "append_log", Role::InDetachedTask);
pub const PLACES: [Place; 11] =
    [BODY, TOKEN, SESSION, ORDER, ITEMS, TAX, DISCOUNT, STOCK, IMAGE, PAGE, LOG];

/// Places that only some requests reach, and that therefore get no fault.
const SESSION_MISS: Place = place("load_session", "query", Role::Waits);
const REVIEWS: Place = place("find_reviews", "query", Role::Waits);

/// Handles a request for a client that gives up if the fault says so.
pub async fn serve(request: Shared) {
    let gives_up = async {
        request.is_stuck.notified().await;
        sleep(request.fault.map_or(PATIENCE, |fault| fault.size)).await;
    };
    tokio::select! {
        _ = handle(request.id, &request) => {}
        () = gives_up => {}
    }
}

#[traced(root, err, by = request.label, args(id))]
async fn handle(id: usize, request: &Shared) -> Reply {
    parse(request)?;
    authenticate(request).await?;
    let image = tokio::spawn(linked(thumbnail(request.clone())));
    load_order(request).await?;
    quote(request).await?;
    image.await.map_err(|_| "the task has panicked")??;
    tokio::spawn(linked(audit(request.clone())));
    render(request)
}

#[traced(err)]
fn parse(request: &Request) -> Reply {
    decode(request)
}

#[traced(err)]
fn decode(request: &Request) -> Reply {
    request.compute(BODY)
}

#[traced(err)]
async fn authenticate(request: &Request) -> Reply {
    verify_token(request)?;
    load_session(request).await
}

#[traced(err)]
fn verify_token(request: &Request) -> Reply {
    request.compute(TOKEN)
}

#[traced(err)]
async fn load_session(request: &Request) -> Reply {
    call(request, SESSION, |attempt| cache_get(request, attempt)).await?;
    if request.pick(0..20) == 0 {
        call(request, SESSION_MISS, |attempt| query(request, attempt)).await?;
    }
    Ok(())
}

#[traced(err)]
async fn load_order(request: &Request) -> Reply {
    find_order(request).await?;
    find_items(request).await?;
    find_reviews(request).await
}

#[traced(err)]
async fn find_order(request: &Request) -> Reply {
    call(request, ORDER, |attempt| query(request, attempt)).await
}

#[traced(err)]
async fn find_items(request: &Request) -> Reply {
    call(request, ITEMS, |attempt| query(request, attempt)).await
}

#[traced(err)]
async fn find_reviews(request: &Request) -> Reply {
    for _ in 0..request.pick(0..3) {
        call(request, REVIEWS, |attempt| query(request, attempt)).await?;
    }
    Ok(())
}

#[traced(err)]
async fn quote(request: &Request) -> Reply {
    let (price, stock) = tokio::join!(price(request), stock(request));
    price.and(stock)
}

#[traced(err)]
async fn price(request: &Request) -> Reply {
    call(request, DISCOUNT, |attempt| cache_get(request, attempt)).await?;
    tax_rate(request).await
}

#[traced(err)]
async fn tax_rate(request: &Request) -> Reply {
    call(request, TAX, |attempt| http_get(request, attempt)).await
}

#[traced(err)]
async fn stock(request: &Request) -> Reply {
    call(request, STOCK, |attempt| rpc(request, attempt)).await
}

#[traced(err)]
async fn thumbnail(request: Shared) -> Reply {
    call(&request, IMAGE, |attempt| read_blob(&request, attempt)).await
}

#[traced(err)]
async fn audit(request: Shared) -> Reply {
    call(&request, LOG, |attempt| append_log(&request, attempt)).await
}

#[traced(err)]
fn render(request: &Request) -> Reply {
    escape(request)
}

#[traced(err)]
fn escape(request: &Request) -> Reply {
    request.compute(PAGE)
}

/// Defines the traced functions that talk to a backend.
macro_rules! clients {
    ($($name:ident),*) => {$(
        #[traced(err)]
        async fn $name(request: &Request, attempt: Attempt) -> Reply {
            exchange(request, attempt).await
        }
    )*};
}

clients!(cache_get, query, http_get, rpc, read_blob, append_log);

#[traced]
async fn reconnect(time: Duration) {
    backend(time).await;
}

/// Calls a backend for each row, with retries and a time limit.
async fn call<F: Future<Output = Reply>>(
    request: &Request,
    place: Place,
    client: impl Fn(Attempt) -> F,
) -> Reply {
    for backoff in request.backoffs(place) {
        _ = client(Attempt { place, is_refused: true }).await;
        sleep(backoff).await;
    }
    let limit = match request.fault_at(place) {
        Some((Kind::Timeout, size)) => size,
        _ => PATIENCE,
    };
    for _ in 0..request.rows(place) {
        tokio::select! {
            reply = client(Attempt { place, is_refused: false }) => reply?,
            // A branch has a default to fall back on. Elsewhere the request fails.
            () = sleep(limit) => if place.role != Role::InBranch { return Err("timed out") },
        }
    }
    Ok(())
}

async fn exchange(request: &Request, attempt: Attempt) -> Reply {
    match request.fault_at(attempt.place) {
        Some((Kind::NewPath, size)) => reconnect(size).await,
        Some((Kind::SlowLeaf | Kind::SlowBranch | Kind::SlowTask, size)) => backend(size).await,
        Some((Kind::Timeout, _)) => std::future::pending().await,
        Some((Kind::Cancellation, _)) => {
            request.is_stuck.notify_one();
            std::future::pending().await
        }
        Some((Kind::Hang, _)) => request.hang().await,
        _ => {}
    }
    backend(request.usual_latency()).await;
    if attempt.is_refused { Err("connection refused") } else { request.compute(attempt.place) }
}

/// Waits for another thread to answer after `time`. tokio's own timer counts whole milliseconds.
async fn backend(time: Duration) {
    type Question = (Instant, oneshot::Sender<()>);

    fn answer(questions: mpsc::Receiver<Question>) {
        let mut due = BTreeMap::<Instant, Vec<_>>::new();
        loop {
            let wait = due.keys().next().map_or(PATIENCE, |next| *next - Instant::now());
            if let Ok((time, asker)) = questions.recv_timeout(wait) {
                due.entry(time).or_default().push(asker);
            }
            while let Some(first) = due.first_entry().filter(|it| *it.key() <= Instant::now()) {
                first.remove().into_iter().for_each(|asker| _ = asker.send(()));
            }
        }
    }

    static QUESTIONS: LazyLock<mpsc::Sender<Question>> = LazyLock::new(|| {
        let (sender, questions) = mpsc::channel();
        std::thread::spawn(|| answer(questions));
        sender
    });
    let (asker, answer) = oneshot::channel();
    QUESTIONS.send((Instant::now() + time, asker)).unwrap();
    answer.await.unwrap();
}
