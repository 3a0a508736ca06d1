//! Floods and stalls stay within the budget, and what they cost is stated.

use std::sync::Arc;

use ftrace_sdk::traced;
use tokio::sync::Semaphore;

use crate::support::{get, set, wait_until};
use crate::*;

fn kept_bytes() -> usize {
    capture().kept().unwrap().bytes()
}

#[test]
fn ten_thousand_stalled_requests_stay_within_the_budget() {
    #[traced(root)]
    async fn query(pool: Arc<Semaphore>, progress: Arc<Semaphore>) {
        (0..20).for_each(|_| step());
        progress.add_permits(1);
        pool.acquire().await.unwrap().forget();
        progress.add_permits(1);
    }
    let _turn = keeping();
    set("buffer_size_kb", "512");
    set("kept/size_kb", "8192");
    let (runtime, pool, progress) =
        (runtime(), Arc::new(Semaphore::new(0)), Arc::new(Semaphore::new(0)));
    let mut requests = Vec::new();
    for _ in 0..100 {
        requests.extend((0..100).map(|_| runtime.spawn(query(pool.clone(), progress.clone()))));
        runtime.block_on(progress.acquire_many(100)).unwrap().forget();
        get("kept/index?limit=1");
    }
    wait_until("some are listed as open", || !trees("").is_empty());
    // They end in batches too. If notices were lost, no tree could be known to be whole.
    for _ in 0..20 {
        pool.add_permits(500);
        runtime.block_on(progress.acquire_many(500)).unwrap().forget();
        get("kept/index?limit=1");
    }
    requests.into_iter().for_each(|request| runtime.block_on(request).unwrap());

    let (counted, uncounted) = (counts("")[0].1, loss("uncounted"));
    assert!((counted..=counted + uncounted).contains(&10_000), "{counted} + {uncounted}");
    assert!(kept_bytes() < 8192 << 10);
    let summary = get("kept/summary");
    assert!(trees("").iter().any(is_whole), "{summary}");
    assert!(
        loss("not_rescued") > 1000 && summary.contains("too many were open at once"),
        "{summary}"
    );
}

#[test]
fn listing_open_roots_inside_each_other_stays_within_the_budget() {
    #[traced(root, by = depth)]
    fn descend(depth: u8) -> usize {
        if depth > 0 {
            return descend(depth - 1);
        }
        std::thread::sleep(Duration::from_millis(100));
        (0..1000).for_each(|_| step());
        assert_eq!(trees("").len(), 64);
        kept_bytes()
    }
    let _turn = keeping();
    set("kept/size_kb", "1024");
    let bytes = descend(63);
    assert!(bytes < 512 << 10, "{bytes}");
}

#[test]
fn a_flood_of_failures_does_not_evict_the_only_failure_of_another_root() {
    #[traced(root, err, by = shard)]
    fn flood(shard: u8) -> Result<(), &'static str> {
        (0..50).for_each(|_| step());
        Err("refused")
    }
    let _turn = keeping();
    set("kept/size_kb", "256");
    order(0, 0).unwrap_err();
    for _ in 0..40 {
        (0..40).for_each(|shard| _ = flood(shard));
        get("kept/index?limit=1");
    }
    assert!(loss("evicted") > 0 && kept_bytes() < 256 << 10);
    assert_eq!(shape(&tree("root=*order"))[0], "order [failed]");
}

#[test]
fn ten_thousand_values_meet_the_limit_and_are_still_counted() {
    #[traced(root, by = user)]
    fn profile(user: u64) {}
    let _turn = keeping();
    for user in 0..10_000 {
        profile(user);
        if user % 1000 == 0 {
            get("kept/index?limit=1");
        }
    }
    let counts = counts("");
    assert_eq!(counts.len(), 65);
    assert_eq!(counts[0], counted("profile", 10_000 - 64, 0));
    assert_eq!(loss("past_limit"), 10_000 - 64);
}

#[test]
fn ten_thousand_roots_meet_the_limit() {
    use std::sync::OnceLock;

    use tracing::callsite::{Callsite, Identifier};
    use tracing::field::FieldSet;
    use tracing::metadata::{Kind, Level, Metadata};
    use tracing_subscriber::prelude::*;

    /// A span's place in the program, made at run time.
    #[derive(Default)]
    struct Route(OnceLock<Metadata<'static>>);

    impl Callsite for Route {
        fn set_interest(&self, _: tracing::subscriber::Interest) {}

        fn metadata(&self) -> &Metadata<'_> {
            self.0.get().unwrap()
        }
    }

    crate::support::passes_in_child(&[], || {
        let _turn = keeping();
        tracing_subscriber::registry().with(ftrace_sdk::bridges::Layer::new()).init();
        set("set_root_function", "routes::*");
        for number in 0..10_000 {
            let route: &'static Route = Box::leak(Box::default());
            let (name, fields) =
                (format!("route_{number}").leak(), FieldSet::new(&[], Identifier(route)));
            let metadata =
                Metadata::new(name, "routes", Level::INFO, None, None, None, fields, Kind::SPAN);
            let metadata = route.0.get_or_init(|| metadata);
            tracing::callsite::register(route);
            tracing::Span::new(metadata, &metadata.fields().value_set(&[])).in_scope(step);
            if number % 2000 == 0 {
                get("kept/index?limit=1");
            }
        }
        assert_eq!((counts("").len(), loss("past_limit")), (1024, 10_000 - 1024));
    });
}
