//! One trial: load a service, give a few of its requests one fault, and score what `kept/` says.

use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use fastrand::Rng;
use ftrace_sdk::fs;
use serde_json::Value;

use crate::fault::{Fault, Kind, Place};
use crate::request::Request;
use crate::{tasks, threads};

/// How many trials can run at the same time, each with a label of its own.
pub const MAX_AT_ONCE: usize = 4;
/// How long the last hang has lasted when the results are read.
const HANG: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Tasks,
    Threads,
}

impl Service {
    pub const ALL: [Self; 2] = [Self::Tasks, Self::Threads];

    pub fn kinds(self) -> &'static [Kind] {
        match self {
            Self::Tasks => &tasks::KINDS,
            Self::Threads => &threads::KINDS,
        }
    }

    /// A fault of this kind, at a random one of the places where it can be.
    pub fn plant(self, kind: Kind, size: Duration, random: &mut Rng) -> Fault {
        let places: &[Place] = match self {
            Self::Tasks => &tasks::PLACES,
            Self::Threads => &threads::PLACES,
        };
        let places: Vec<_> = places.iter().filter(|&&place| kind.can_be_at(place)).collect();
        Fault { kind, place: *random.choice(places).unwrap(), size }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub service: Service,
    pub seed: u64,
    pub requests: usize,
    /// The mean time from one request to the next. They come whether or not others have ended.
    pub interval: Duration,
    pub fault: Option<Fault>,
    /// How many requests have the fault.
    pub faulty: usize,
    /// By what part of its size the fault differs from one request to another, up or down.
    pub spread: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The summary's first group is the planted fault.
    Right,
    /// No group has a cause.
    NoCause,
    /// The first group has a cause that was not planted.
    Wrong,
}

pub struct Score {
    pub verdict: Verdict,
    /// How many groups have a cause that was not planted.
    pub other_causes: usize,
    /// How many of the faulty requests were kept with the right cause line.
    pub right_trees: usize,
    /// The summary, and the cause lines of the other faulty requests.
    pub report: String,
}

impl Trial {
    /// Runs the trial under a label below [`MAX_AT_ONCE`], of which nothing is kept yet.
    pub fn run(&self, label: usize) -> Score {
        let mut random = Rng::with_seed(self.seed);
        let faulty = random.choose_multiple(0..self.requests, self.faulty);
        let runtime = (self.service == Service::Tasks).then(|| {
            let mut builder = tokio::runtime::Builder::new_multi_thread();
            builder.worker_threads(2).enable_time().build().unwrap()
        });
        let (unsettled, all_settled) = mpsc::channel();
        let (trial, trial_receiver) = tokio::sync::watch::channel(());
        for id in 0..self.requests {
            std::thread::sleep(self.interval.mul_f64(-(1.0 - random.f64()).ln()));
            let scale = 1.0 + self.spread * (2.0 * random.f64() - 1.0);
            let fault = self.fault.filter(|_| faulty.contains(&id));
            let request = Arc::new(Request {
                id,
                label,
                fault: fault.map(|fault| Fault { size: fault.size.mul_f64(scale), ..fault }),
                random: Mutex::new(random.fork()),
                unsettled: Mutex::new(Some(unsettled.clone())),
                trial: trial_receiver.clone(),
                is_stuck: Default::default(),
            });
            match &runtime {
                Some(runtime) => drop(runtime.spawn(tasks::serve(request))),
                None => drop(std::thread::spawn(|| threads::serve(request))),
            }
        }
        drop((unsettled, trial_receiver));
        all_settled.recv().unwrap_err();
        if self.fault.is_some_and(|fault| fault.kind == Kind::Hang) {
            std::thread::sleep(HANG);
        }
        let score = self.score(label, &faulty);

        // End the hangs, and wait for their requests, so that the next trial does not count them.
        trial.send_replace(());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(trial.closed());
        score
    }

    fn score(&self, label: usize, faulty: &[usize]) -> Score {
        let read = |file| fs::read_to_string(&format!("kept/{file}?root=*{{{label}}}")).unwrap();
        let json = |file| serde_json::from_str::<Value>(&read(file)).unwrap();
        let wait = if self.service == Service::Tasks { "waiting" } else { "busy" };
        let is_right = |cause: &Value| self.fault.is_some_and(|it| it.is_found_by(cause, wait));

        let summary = json("summary.json");
        let groups = summary["roots"][0]["groups"].as_array().unwrap();
        let causes: Vec<_> = groups.iter().filter(|group| group["kind"] != "scattered").collect();
        let verdict = match causes.first() {
            None => Verdict::NoCause,
            Some(_) if is_right(&groups[0]) => Verdict::Right,
            Some(_) => Verdict::Wrong,
        };
        let other_causes = causes.iter().filter(|group| !is_right(group)).count();

        let (mut report, mut right_trees) = (read("summary"), 0);
        let calls = if faulty.is_empty() { Value::Null } else { json("calls.json") };
        for &id in faulty {
            let trees = calls["trees"].as_array().unwrap();
            let Some(tree) = trees.iter().find(|tree| tree["lines"][0]["args"]["id"] == id) else {
                report += &format!("request {id} was not kept\n");
                continue;
            };
            if is_right(&tree["cause"]) {
                right_trees += 1;
            } else {
                let cause = tree["cause"]["text"].as_str().unwrap_or("no cause");
                report += &format!("request {id}: {cause}\n");
            }
        }
        Score { verdict, other_causes, right_trees, report }
    }
}

/// Forgets all that has been kept.
pub fn forget() {
    fs::write("kept/index", "").unwrap();
}
