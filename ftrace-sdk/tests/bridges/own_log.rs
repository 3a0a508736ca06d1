//! The program's own log is the same with the layer as without, for generated programs.

use std::sync::{Arc, Mutex};

use ftrace_sdk::bridges::Layer;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tracing::level_filters::LevelFilter;
use tracing::{Dispatch, Level, Span, Subscriber, field};
use tracing_log::AsLog;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer as _, registry, reload};

use crate::support::{get, passes_in_child, set};

const INFO: LevelFilter = LevelFilter::INFO;
const LEVELS: [Level; 4] = [Level::ERROR, Level::INFO, Level::DEBUG, Level::TRACE];

#[derive(Clone, Debug)]
enum Step {
    /// An event, with steps that run while its field is evaluated.
    Event(Level, Vec<Step>),
    /// A span, with the steps inside it.
    Span(Level, Vec<Step>),
    /// Steps on another thread, inside `Span::current()`.
    Carry(Vec<Step>),
    RecordInCurrent,
    Enabled(Level),
    Log(Level),
    LogEnabled(Level),
}

fn programs() -> impl Strategy<Value = Vec<Step>> {
    let level = || proptest::sample::select(&LEVELS[..]);
    let leaf = prop_oneof![
        3 => level().prop_map(|level| Step::Event(level, Vec::new())),
        1 => Just(Step::RecordInCurrent),
        1 => level().prop_map(Step::Enabled),
        1 => level().prop_map(Step::Log),
        1 => level().prop_map(Step::LogEnabled),
    ];
    let step = leaf.prop_recursive(3, 24, 4, move |step| {
        let steps = || proptest::collection::vec(step.clone(), 1..4);
        prop_oneof![
            2 => (level(), steps()).prop_map(|(level, steps)| Step::Event(level, steps)),
            4 => (level(), steps()).prop_map(|(level, steps)| Step::Span(level, steps)),
            1 => steps().prop_map(Step::Carry),
        ]
    });
    proptest::collection::vec(step, 1..8)
}

/// Expands `$then` once for each level, since a callsite's level is a constant.
macro_rules! at_level {
    ($level:expr, $name:ident => $then:expr) => {
        at_level!($level, $name => $then, ERROR INFO DEBUG)
    };
    ($level:expr, $name:ident => $then:expr, $($each:ident)*) => {
        match $level {
            $(Level::$each => { const $name: Level = Level::$each; $then })*
            _ => { const $name: Level = Level::TRACE; $then }
        }
    };
}

/// The log, with the answers that the program got between its lines.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Output {
    fn layer<S>(&self) -> impl tracing_subscriber::Layer<S> + use<S>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let output = self.clone();
        tracing_subscriber::fmt::layer().without_time().with_writer(move || output.clone())
    }

    fn answer(&self, answer: impl std::fmt::Debug) {
        self.0.lock().unwrap().extend(format!("answer: {answer:?}\n").bytes());
    }

    fn run(&self, steps: &[Step]) -> usize {
        for step in steps {
            match step {
                Step::Event(level, inner) => {
                    at_level!(*level, L => tracing::event!(L, inner = self.run(inner), "event"));
                }
                Step::Span(level, inner) => {
                    let span = at_level!(*level, L => tracing::span!(L, "job", at = %L, late = field::Empty));
                    self.answer(span.is_disabled());
                    span.in_scope(|| self.run(inner));
                }
                Step::Carry(inner) => {
                    let (span, dispatch) = (Span::current(), Dispatch::default());
                    let run = || span.in_scope(|| self.run(inner));
                    std::thread::scope(|scope| {
                        scope.spawn(|| tracing::dispatcher::with_default(&dispatch, run));
                    });
                }
                Step::RecordInCurrent => _ = Span::current().record("late", 1),
                Step::Enabled(level) => self.answer(at_level!(*level, L => tracing::enabled!(L))),
                Step::Log(level) => log::log!(level.as_log(), "record"),
                Step::LogEnabled(level) => self.answer(log::log_enabled!(level.as_log())),
            }
        }
        steps.len()
    }
}

type Stack = fn(&Output) -> Dispatch;

fn printed(stack: Stack, program: &[Step]) -> String {
    let output = Output::default();
    let dispatch = stack(&output);
    // As `SubscriberInitExt::init` does.
    log::set_max_level(LevelFilter::current().as_log());
    // A thread of its own, because per-layer filters leave verdicts in thread-locals.
    std::thread::scope(|scope| {
        scope.spawn(|| tracing::dispatcher::with_default(&dispatch, || output.run(program)));
    });
    String::from_utf8(output.0.lock().unwrap().clone()).unwrap()
}

/// A subscriber as text, without our layer and with it.
macro_rules! stack {
    (|$log:ident| $without:expr, $with:expr) => {
        (stringify!($with), (|$log| $without.into()) as Stack, (|$log| $with.into()) as Stack)
    };
}

/// The same layers with ours last, and with ours first.
macro_rules! either_order {
    (|$log:ident| $($layer:expr),+) => {[
        stack!(|$log| registry()$(.with($layer))+, registry()$(.with($layer))+.with(Layer::new())),
        stack!(|$log| registry()$(.with($layer))+, registry().with(Layer::new())$(.with($layer))+),
    ]};
}

fn for_programs(check: impl Fn(&[Step]) -> Result<(), TestCaseError>) {
    tracing_log::LogTracer::init().unwrap();
    let config = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    if let Err(failure) = TestRunner::new(config).run(&programs(), |program| check(&program)) {
        panic!("{failure}");
    }
}

#[test]
fn with_nothing_on_the_log_and_every_answer_are_the_same() {
    passes_in_child(&[], || {
        const BY_SPAN: &str = "error,[job]=debug";
        fn whole(log: &Output) -> impl Subscriber + for<'a> LookupSpan<'a> + use<> {
            let log = log.clone();
            let builder = tracing_subscriber::fmt().without_time().with_env_filter("info");
            builder.with_writer(move || log.clone()).finish()
        }
        let in_either_order = [
            either_order!(|log| log.layer()),
            either_order!(|log| log.layer().with_filter(INFO)),
            either_order!(|log| log.layer().with_filter(EnvFilter::new("info"))),
            either_order!(|log| log.layer().with_filter(EnvFilter::new(BY_SPAN))),
            either_order!(
                |log| log.layer().with_filter(INFO),
                log.layer().with_filter(LevelFilter::DEBUG)
            ),
            either_order!(|log| log.layer().with_filter(INFO), log.layer()),
            either_order!(|log| log.layer().with_filter(INFO), LevelFilter::DEBUG),
            either_order!(|log| log.layer(), log.layer().with_filter(INFO)),
            either_order!(|log| LevelFilter::DEBUG, log.layer().with_filter(INFO)),
            either_order!(|log| log.layer(), INFO),
            either_order!(|log| INFO, log.layer()),
            either_order!(|log| EnvFilter::new(BY_SPAN), log.layer()),
            either_order!(|log| log.layer(), EnvFilter::new("debug")),
        ];
        let others = [
            stack!(|log| whole(log), whole(log).with(Layer::new())),
            stack!(
                |log| registry().with(log.layer().with_filter(INFO)),
                registry().with(log.layer().with_filter(INFO)).with(Some(Layer::new().boxed()))
            ),
            stack!(
                |log| registry().with(log.layer().with_filter(INFO)),
                registry().with(vec![log.layer().with_filter(INFO).boxed(), Layer::new().boxed()])
            ),
            stack!(
                |log| registry().with(log.layer().with_filter(INFO)),
                registry().with(vec![Layer::new().boxed(), log.layer().with_filter(INFO).boxed()])
            ),
            stack!(
                |log| registry().with(log.layer().with_filter(INFO)).with(log.layer()),
                registry()
                    .with(vec![Layer::new().boxed(), log.layer().with_filter(INFO).boxed()])
                    .with(log.layer())
            ),
            stack!(
                |log| registry().with(log.layer()),
                registry().with(log.layer().and_then(Layer::new()))
            ),
            stack!(
                |log| registry().with(log.layer()),
                registry().with(log.layer()).with(reload::Layer::new(Layer::new()).0)
            ),
        ];
        for_programs(|program| {
            for &(text, without, with) in in_either_order.iter().flatten().chain(&others) {
                prop_assert_eq!(printed(with, program), printed(without, program), "{}", text);
            }
            Ok(())
        });
    });
}

#[test]
fn with_everything_on_the_log_has_the_lines_that_its_filter_accepts() {
    /// The levels of the events at INFO and above, in the order in which they are emitted.
    fn expected(steps: &[Step], levels: &mut Vec<&'static str>) {
        for step in steps {
            if let Step::Event(_, inner) | Step::Span(_, inner) | Step::Carry(inner) = step {
                expected(inner, levels);
            }
            if let Step::Event(level, _) | Step::Log(level) = step {
                levels.extend((*level <= Level::INFO).then_some(level.as_str()));
            }
        }
    }
    passes_in_child(&[], || {
        let [(_, _, stack), _] = either_order!(|log| log.layer().with_filter(INFO));
        drop(Layer::new());
        set("set_event", "*");
        set("current_tracer", "function_graph");
        for_programs(|program| {
            let (log, mut levels) = (printed(stack, program), Vec::new());
            expected(program, &mut levels);
            let firsts = log.lines().filter_map(|line| line.split_whitespace().next());
            prop_assert_eq!(
                firsts.filter(|&word| word != "answer:").collect::<Vec<_>>(),
                levels,
                "{}",
                log
            );
            prop_assert!(!log.contains("at=DEBUG") && !log.contains("at=TRACE"), "{}", log);
            Ok(())
        });
        let trace = get("trace");
        assert!(trace.contains("job(at=TRACE") && trace.contains("level=TRACE message=event"));
    });
}

#[test]
fn only_what_is_on_is_created_and_switching_it_off_restores_the_log() {
    passes_in_child(&[], || {
        let output = Output::default();
        let subscriber = registry().with(output.layer().with_filter(INFO)).with(Layer::new());
        let _default = tracing::subscriber::set_default(subscriber);
        // From a thread that has no subscriber, as that of the HTTP endpoint here.
        let set = |file, value| std::thread::spawn(move || set(file, value)).join().unwrap();
        let are_created = || {
            tracing::info!("logged");
            [tracing::debug_span!("wanted"), tracing::debug_span!("other")]
                .map(|span| !span.is_disabled())
        };
        assert_eq!((are_created(), LevelFilter::current()), ([false, false], INFO));
        set("set_ftrace_filter", "wanted");
        set("current_tracer", "function");
        assert_eq!(are_created(), [true, false]);
        set("set_ftrace_filter", "other");
        assert_eq!(are_created(), [false, true]);
        set("current_tracer", "nop");
        assert_eq!((are_created(), LevelFilter::current()), ([false, false], INFO));
        assert_eq!(String::from_utf8_lossy(&output.0.lock().unwrap()).matches("logged").count(), 4);
    });
}

#[test]
fn a_span_that_was_on_from_its_first_use_can_be_switched_off() {
    passes_in_child(&[], || {
        let log = Output::default().layer().with_filter(INFO);
        let _default = tracing::subscriber::set_default(registry().with(log).with(Layer::new()));
        let is_created = || !tracing::debug_span!("brief").is_disabled();
        set("current_tracer", "function");
        assert!(is_created());
        set("set_ftrace_notrace", "brief");
        assert!(!is_created());
    });
}

/// The manual's recipe for a program that uses both crates.
#[test]
fn both_bridges_work_together_and_record_each_line_once() {
    passes_in_child(&[("FTRACE", "trace_event=log:*,shop:*")], || {
        let output = Output::default();
        let subscriber = registry().with(output.layer().with_filter(INFO)).with(Layer::new());
        tracing::subscriber::set_global_default(subscriber).unwrap();
        let logger =
            ftrace_sdk::bridges::Logger::new(tracing_log::LogTracer::new(), log::LevelFilter::Info);
        log::set_boxed_logger(Box::new(logger)).unwrap();
        log::set_max_level(log::LevelFilter::Debug);

        log::debug!("quiet record");
        log::info!("loud record");
        tracing::debug!(target: "shop", "quiet event");
        tracing::info!(target: "shop", "loud event");
        let (log, trace) =
            (String::from_utf8(output.0.lock().unwrap().clone()).unwrap(), get("trace"));
        let counts = |text: &str| (text.matches("quiet").count(), text.matches("loud").count());
        assert_eq!((counts(&log), counts(&trace)), ((0, 2), (2, 2)), "{log}{trace}");
    });
}
