//! A shop's service with a thread for each request.

use std::sync::{Mutex, mpsc};
use std::thread::{self, sleep};
use std::time::Duration;

use ftrace_sdk::{linked_fn, traced};

use crate::fault::{Kind, Place, Role, place};
use crate::request::{Attempt, PATIENCE, Reply, Request, Shared};
use crate::trial::MAX_AT_ONCE;

pub const KINDS: [Kind; 11] = [
    Kind::NewPath,
    Kind::ManyQueries,
    Kind::SlowLeaf,
    Kind::SlowBranch,
    Kind::RecvTimeout,
    Kind::Retries,
    Kind::SlowTask,
    Kind::ContendedLock,
    Kind::Error,
    Kind::Panic,
    Kind::Hang,
];

const BODY: Place = place("parse", "decode", Role::Computes);
const QUOTA: Place = place("authenticate", "take_quota", Role::Locks);
const SESSION: Place = place("load_session", "cache_get", Role::Waits);
const POOL: Place = place("load_order", "check_out", Role::Locks);
const ORDER: Place = place("find_order", "query", Role::Waits);
const ITEMS: Place = place("find_items", "query", Role::Waits);
const TAX: Place = place("price", "http_get", Role::InBranch);
const STOCK: Place = place("stock", "rpc", Role::InBranch);
const RANKING: Place = place("recommend", "rank", Role::InTimedThread);
const IMAGE: Place = place("thumbnail", "read_blob", Role::InAwaitedTask);
const PAGE: Place = place("render", "escape", Role::Computes);
const LOG: Place = place("audit", "append_log", Role::InDetachedTask);
pub const PLACES: [Place; 12] =
    [BODY, QUOTA, SESSION, POOL, ORDER, ITEMS, TAX, STOCK, RANKING, IMAGE, PAGE, LOG];

/// Places that only some requests reach, and that therefore get no fault.
const SESSION_MISS: Place = place("load_session", "query", Role::Waits);
const REVIEWS: Place = place("find_reviews", "query", Role::Waits);

/// Each label has its own locks, which its requests share by their ids.
const SHARDS: usize = 64;
type Locks = [[Mutex<()>; SHARDS]; MAX_AT_ONCE];
static QUOTAS: Locks = [const { [const { Mutex::new(()) }; SHARDS] }; MAX_AT_ONCE];
static POOLS: Locks = [const { [const { Mutex::new(()) }; SHARDS] }; MAX_AT_ONCE];

pub fn serve(request: Shared) {
    _ = handle(request.id, &request);
}

#[traced(root, err, by = request.label, args(id))]
fn handle(id: usize, request: &Shared) -> Reply {
    parse(request)?;
    authenticate(request)?;
    let image = spawn(request, thumbnail);
    load_order(request)?;
    quote(request)?;
    recommend(request)?;
    join(image)?;
    spawn(request, audit);
    render(request)
}

fn spawn(request: &Shared, work: fn(&Request) -> Reply) -> thread::JoinHandle<Reply> {
    let request = request.clone();
    thread::spawn(linked_fn(move || work(&request)))
}

fn join(thread: thread::JoinHandle<Reply>) -> Reply {
    thread.join().map_err(|_| "the thread has panicked")?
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
fn authenticate(request: &Request) -> Reply {
    take_quota(request)?;
    load_session(request)
}

#[traced(err)]
fn take_quota(request: &Request) -> Reply {
    with_lock(request, QUOTA, &QUOTAS)
}

#[traced(err)]
fn load_session(request: &Request) -> Reply {
    call(request, SESSION, cache_get)?;
    if request.pick(0..20) == 0 { call(request, SESSION_MISS, query) } else { Ok(()) }
}

#[traced(err)]
fn load_order(request: &Request) -> Reply {
    check_out(request)?;
    find_order(request)?;
    find_items(request)?;
    find_reviews(request)
}

#[traced(err)]
fn check_out(request: &Request) -> Reply {
    with_lock(request, POOL, &POOLS)
}

#[traced(err)]
fn find_order(request: &Request) -> Reply {
    call(request, ORDER, query)
}

#[traced(err)]
fn find_items(request: &Request) -> Reply {
    call(request, ITEMS, query)
}

#[traced(err)]
fn find_reviews(request: &Request) -> Reply {
    (0..request.pick(0..3)).try_for_each(|_| call(request, REVIEWS, query))
}

#[traced(err)]
fn quote(request: &Shared) -> Reply {
    let stock = spawn(request, stock);
    price(request).and(join(stock))
}

#[traced(err)]
fn price(request: &Request) -> Reply {
    call(request, TAX, http_get)
}

#[traced(err)]
fn stock(request: &Request) -> Reply {
    call(request, STOCK, rpc)
}

/// Goes on without recommendations if they are late.
#[traced(err)]
fn recommend(request: &Shared) -> Reply {
    let limit = request.fault_at(RANKING).map_or(PATIENCE, |(_, size)| size);
    let ((sender, ranking), request) = (mpsc::channel(), request.clone());
    thread::spawn(linked_fn(move || sender.send(call(&request, RANKING, rank))));
    ranking.recv_timeout(limit).unwrap_or(Ok(()))
}

#[traced(err)]
fn thumbnail(request: &Request) -> Reply {
    call(request, IMAGE, read_blob)
}

#[traced(err)]
fn audit(request: &Request) -> Reply {
    call(request, LOG, append_log)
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
        fn $name(request: &Request, attempt: Attempt) -> Reply {
            exchange(request, attempt)
        }
    )*};
}

clients!(cache_get, query, http_get, rpc, rank, read_blob, append_log);

#[traced]
fn reconnect(time: Duration) {
    sleep(time);
}

/// Calls a backend for each row, with retries.
fn call(request: &Request, place: Place, client: fn(&Request, Attempt) -> Reply) -> Reply {
    for backoff in request.backoffs(place) {
        _ = client(request, Attempt { place, is_refused: true });
        sleep(backoff);
    }
    (0..request.rows(place)).try_for_each(|_| client(request, Attempt { place, is_refused: false }))
}

fn exchange(request: &Request, attempt: Attempt) -> Reply {
    match request.fault_at(attempt.place) {
        Some((Kind::NewPath, size)) => reconnect(size),
        Some((Kind::SlowLeaf | Kind::SlowBranch | Kind::SlowTask, size)) => sleep(size),
        Some((Kind::RecvTimeout, size)) => sleep(size * 3 / 2),
        Some((Kind::Hang, _)) => {
            tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(request.hang());
        }
        _ => {}
    }
    sleep(request.usual_latency());
    if attempt.is_refused { Err("connection refused") } else { request.compute(attempt.place) }
}

fn with_lock(request: &Request, place: Place, locks: &'static Locks) -> Reply {
    let lock = &locks[request.label][request.id % SHARDS];
    if let Some((Kind::ContendedLock, size)) = request.fault_at(place) {
        let (sender, is_held) = mpsc::channel();
        thread::spawn(move || {
            let _held = lock.lock().unwrap();
            sender.send(()).unwrap();
            sleep(size);
        });
        is_held.recv().unwrap();
    }
    let _held = lock.lock().unwrap();
    request.compute(place)
}
