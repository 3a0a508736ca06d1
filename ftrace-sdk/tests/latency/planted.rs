//! Blocking calls, starved tasks and long-held locks.

use std::sync::Mutex;
use std::time::Duration;

use ftrace_sdk::traced;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use crate::support::{fresh, get, set};
use crate::{find, handle, lines, load_config, max_latency, parse, rebuild};

/// A runtime whose workers are kept busy with healthy requests.
fn loaded(workers: usize) -> Runtime {
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name("worker")
        .enable_time()
        .build()
        .unwrap();
    for _ in 0..8 {
        runtime.spawn(async {
            loop {
                handle(Duration::ZERO).await;
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        });
    }
    runtime
}

#[test]
fn preemptoff_names_the_call_that_blocks_the_executor() {
    let (_turn, service) = (fresh(), loaded(3));
    let plant = |pause| service.block_on(service.spawn(handle(pause))).unwrap();
    let trace = find("preemptoff", plant, |trace| {
        trace.contains("#  => longest in: latency::load_config (")
    });
    assert_eq!(
        lines(&trace),
        [
            "poll_begin: at=handle",
            "load_config <-authorize",
            "parse <-handle",
            "poll_end: at=handle"
        ]
    );
    assert!(
        trace.contains("#  => started at: latency::handle\n") && trace.contains("| task: worker-"),
        "{trace}"
    );
    let micros: u64 =
        regex::Regex::new(r"# latency: (\d+) us, #4/4,").unwrap().captures(&trace).unwrap()[1]
            .parse()
            .unwrap();
    assert!(micros >= 29_000 && max_latency() >= Duration::from_micros(micros), "{trace}");
}

#[test]
fn wakeup_names_the_starved_task_and_shows_what_ran_instead() {
    #[traced]
    async fn starved(ready: oneshot::Sender<()>, go: oneshot::Receiver<()>) {
        ready.send(()).unwrap();
        go.await.unwrap();
    }
    #[traced]
    async fn hog(ready: oneshot::Receiver<()>, go: oneshot::Sender<()>, pause: Duration) {
        ready.await.unwrap();
        go.send(()).unwrap();
        load_config(pause);
    }
    let (_turn, service) = (fresh(), loaded(1));
    // The healthy requests on the one worker starve too.
    set("set_ftrace_notrace", "handle authorize");
    let plant = |pause| {
        let ((is_ready, ready), (go, gone)) = (oneshot::channel(), oneshot::channel());
        service.spawn(hog(ready, go, pause));
        service.block_on(service.spawn(starved(is_ready, gone))).unwrap();
    };
    let trace = find("wakeup", plant, |trace| trace.contains("::starved\n#\n"));
    let lines: Vec<_> = lines(&trace)
        .iter()
        .map(|line| regex::Regex::new(r"(\w+::)+").unwrap().replace_all(line, "").into_owned())
        .collect();
    assert_eq!(lines[..3], ["waking: at=starved", "load_config <-hog", "poll_end: at=hog"]);
    assert_eq!(lines.last().unwrap(), "wakeup: at=starved");
    assert!(
        max_latency() >= Duration::from_millis(29)
            && trace.contains("started at: a wake by worker-"),
        "{trace}"
    );
}

#[test]
fn irqsoff_names_the_long_held_lock_and_who_held_it() {
    let (_turn, _service, lock) = (fresh(), loaded(2), Mutex::new(0));
    let place = format!("main.rs:{}", rebuild(&lock, Duration::ZERO));
    let plant = |pause| {
        [Duration::ZERO, pause, Duration::ZERO].iter().for_each(|&pause| _ = rebuild(&lock, pause))
    };
    let trace = find("irqsoff", plant, |_| max_latency() >= Duration::from_millis(29));
    let lines = lines(&trace);
    assert!(lines[0].starts_with("section_begin: at=") && lines[0].ends_with(&place), "{trace}");
    assert_eq!(
        (lines[1].as_str(), lines[3].as_str(), lines.len()),
        ("load_config <-rebuild", "<stack trace>", 4),
        "{trace}"
    );
    assert!(
        trace.contains(&format!("{place}\n#  => ended at:"))
            && trace.contains(" => latency::rebuild\n"),
        "{trace}"
    );
}

#[test]
fn preemptirqsoff_takes_either_and_a_section_inside_a_poll_does_not_cut_it_short() {
    #[traced]
    async fn update(pause: Duration) {
        parse();
        rebuild(&Mutex::new(0), pause);
    }
    let (_turn, service) = (fresh(), loaded(2));
    let section = |pause| _ = rebuild(&Mutex::new(0), pause);
    find("preemptirqsoff", section, |trace| {
        trace.contains("section_end") && !trace.contains("poll_end")
    });
    set("tracing_max_latency", "0");
    let trace = find(
        "preemptirqsoff",
        |pause| service.block_on(update(pause)),
        |trace| trace.contains("::update latency="),
    );
    let kinds: Vec<_> = lines(&trace)
        .iter()
        .map(|line| line.split([':', ' ']).next().unwrap().to_owned())
        .collect();
    assert_eq!(
        kinds[..6],
        ["poll_begin", "planted", "parse", "rebuild", "section_begin", "load_config"],
        "{trace}"
    );
}

#[test]
fn the_worst_case_outlives_the_ring_until_it_is_beaten_or_forgotten() {
    let (_turn, lock) = (fresh(), Mutex::new(0));
    set("current_tracer", "irqsoff");
    rebuild(&lock, Duration::from_millis(2));
    let worst = get("trace");
    crate::support::wait_until("the keeper has the records", || {
        get("trace_pipe");
        let is_kept = get("trace").contains("load_config");
        if !is_kept {
            set("tracing_max_latency", "0");
            rebuild(&lock, Duration::from_millis(2));
            std::thread::sleep(Duration::from_millis(100));
        }
        is_kept
    });
    assert!(worst.contains("load_config"));

    set("tracing_max_latency", "3600s");
    let kept = get("trace");
    rebuild(&lock, Duration::from_millis(3));
    assert_eq!(
        (get("trace"), get("tracing_max_latency")),
        (kept.clone(), "3600000000\n".to_owned())
    );

    set("tracing_thresh", "1ms");
    rebuild(&lock, Duration::from_millis(2));
    assert_ne!(get("trace"), kept);
    set("trace", "");
    assert_eq!(get("trace"), "# tracer: irqsoff\n#\n");
}

#[test]
fn a_tracer_that_has_found_nothing_says_what_it_needs() {
    let _turn = fresh();
    set("current_tracer", "irqsoff");
    let lock = Mutex::new(0);
    drop(lock.lock());
    assert!(get("trace").contains("ftrace_sdk::Critical::new(guard)"));
    assert!(get("trace").lines().all(|line| line.starts_with('#')));
    rebuild(&lock, Duration::from_millis(1));
    assert!(!get("trace").contains("Nothing has been found"));

    set("current_tracer", "wakeup");
    set("tracing_on", "0");
    let hint = get("trace");
    assert!(hint.contains("traced async function") && hint.contains("tracing_on"), "{hint}");
}

#[test]
fn a_task_is_not_kept_alive_by_the_waker_that_watches_it() {
    struct Task;
    impl std::task::Wake for Task {
        fn wake(self: std::sync::Arc<Self>) {}
    }
    #[traced]
    async fn forgotten() {
        std::future::pending::<()>().await;
    }
    let _turn = fresh();
    set("current_tracer", "wakeup");
    let (task, mut call) = (std::sync::Arc::new(Task), Box::pin(forgotten()));
    assert!(
        call.as_mut().poll(&mut std::task::Context::from_waker(&task.clone().into())).is_pending()
    );
    assert_eq!(std::sync::Arc::strong_count(&task), 1);
}
