//! The policy against a simulated program, of which it sees a random sample as it would of a real one.

use super::*;

const BUDGET: f64 = 0.03;
/// The estimated cost of a call.
const CALL: f64 = 100e-9;

#[derive(Clone, Copy)]
struct Function {
    /// Calls for each second that the program spends on its own work.
    rate: f64,
    wall: f64,
    /// The chance that a call is slow.
    blocks: f64,
    is_root: bool,
    mode: Mode,
    turns: u32,
}

fn function(rate: f64, wall: f64) -> Function {
    Function { rate, wall, blocks: 0.0, is_root: false, mode: Mode::On, turns: 0 }
}

struct Simulation {
    policy: Policy,
    functions: Vec<Function>,
    /// How many CPUs the program keeps busy.
    load: f64,
    is_recording: bool,
    pace: Option<Pace>,
    random: u64,
    /// How often a function has been muted or unmuted, apart from its turns.
    switches: u32,
}

impl Simulation {
    fn new(seed: u64, functions: Vec<Function>) -> Self {
        let mut policy = Policy::new(BUDGET);
        let pace = Some(policy.wake());
        Self { policy, functions, load: 1.0, is_recording: true, pace, random: seed, switches: 0 }
    }

    /// From 0 to 1.
    fn random(&mut self) -> f64 {
        self.random = self
            .random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.random >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Gives the share of the CPU time that went to tracing.
    fn run(&mut self, seconds: f64) -> f64 {
        let (mut elapsed, mut cost) = (0.0, 0.0);
        while elapsed < seconds {
            let pace = self.pace.unwrap_or_else(|| self.policy.wake());
            // The worker wakes late.
            let length = pace.seconds + 0.002 * self.random();
            let (round, true_cost) = self.round(length, pace.pages);
            (elapsed, cost) = (elapsed + length, cost + true_cost);
            let is_root =
                |id: SiteId, _| self.functions[id.0 as usize].is_root.then_some(Part::Roots);
            let changes;
            (self.pace, changes) = self.policy.step(&round, is_root);
            for Change { site, mode } in changes {
                let function = &mut self.functions[site.0 as usize];
                self.switches += u32::from((function.mode == Mode::On) != (mode == Mode::On));
                function.turns += u32::from(mode == Mode::OnTurn);
                function.mode = mode;
            }
            if self.pace.is_none() {
                break;
            }
        }
        cost / (elapsed * self.load.max(1e-9))
    }

    fn round(&mut self, seconds: f64, pages: usize) -> (Round, f64) {
        let recorded = self.functions.iter().filter(|it| it.mode != Mode::Muted);
        let rate: f64 = recorded.map(|it| it.rate).sum();
        let cpu = self.load * seconds;
        // Tracing slows the program down.
        let work = cpu / (1.0 + rate * CALL);
        let seen =
            if self.is_recording { (pages as f64 * 125.0 / (rate * work)).min(1.0) } else { 0.0 };
        let mut round =
            Round { seconds, cpu: cpu * (0.9 + 0.2 * self.random()), ..Round::default() };
        round.unseen = (1.0 / seen - 1.0) * CALL;
        round.is_blind = !self.is_recording;
        for index in 0..self.functions.len() {
            let function = self.functions[index];
            // A page has many calls of one function, so the noise does not shrink with their number.
            let expected = function.rate * work * seen * (0.7 + 0.6 * self.random());
            let sampled = (expected + self.random()).floor();
            if function.mode != Mode::Muted && sampled > 0.0 {
                let sample = SiteSample {
                    calls: sampled / seen,
                    cost: sampled / seen * CALL,
                    ended: sampled as u32,
                    wall: sampled * function.wall,
                    is_slow: self.random() < sampled * function.blocks,
                    ..SiteSample::default()
                };
                round.sites.insert(SiteId(index as u32), sample);
                round.has_records = true;
            }
        }
        (round, rate * work * CALL)
    }

    fn muted(&self) -> Vec<usize> {
        (0..self.functions.len()).filter(|&at| self.functions[at].mode != Mode::On).collect()
    }
}

/// Twelve functions that cost 1% each, after a root that costs `root`.
fn service(root: f64) -> Vec<Function> {
    let root = Function { is_root: true, ..function(root / CALL, 10e-6) };
    std::iter::once(root)
        .chain((1..=12).map(|n| function(0.01 / CALL, f64::from(n) * 100e-9)))
        .collect()
}

#[test]
fn thousands_of_hot_sites_settle_within_a_second() {
    for seed in 0..3 {
        let zipf = (1..=3000).map(|n| function(1e7 / f64::from(n), 20e-9 * f64::from(n % 50 + 1)));
        let mut program = Simulation::new(seed, zipf.collect());
        program.run(1.0);
        let (switches, cost) = (program.switches, program.run(15.0));
        assert!((0.5 * BUDGET..BUDGET).contains(&cost), "{cost}");
        assert!(program.switches - switches < 100, "{}", program.switches - switches);
    }
}

#[test]
fn a_steady_service_keeps_its_longest_calls_and_does_not_oscillate() {
    for seed in 0..20 {
        let mut program = Simulation::new(seed, service(0.002));
        program.run(1.0);
        let (muted, switches) = (program.muted(), program.switches);
        assert!(muted.starts_with(&[1, 2, 3, 4, 5, 6, 7]) && muted.len() < 12, "{muted:?}");
        let cost = program.run(60.0);
        assert!((0.5 * BUDGET..BUDGET).contains(&cost), "{cost}");
        assert!(program.switches - switches <= 2, "{}", program.switches - switches);
        assert_eq!(program.policy.report().unavoidable, None);
    }
}

#[test]
fn nothing_is_muted_within_the_budget() {
    for seed in 0..20 {
        let mut program = Simulation::new(seed, vec![function(0.012 / CALL, 50e-9); 2]);
        program.run(30.0);
        assert_eq!(program.switches, 0);
    }
}

#[test]
fn it_follows_the_load_down_and_up_and_sleeps_when_there_is_none() {
    for seed in 0..10 {
        let mut program = Simulation::new(seed, service(0.002));
        program.run(2.0);
        program.load = 0.02;
        program.run(3.0);
        assert_eq!(program.muted(), [0; 0], "a mostly idle service is traced whole");
        program.load = 4.0;
        program.run(1.0);
        assert!(program.run(5.0) < BUDGET);
        program.load = 0.0;
        program.run(1.5);
        assert!(program.pace.is_none() && program.muted().is_empty());
    }
}

#[test]
fn it_follows_a_change_in_what_is_called() {
    for seed in 0..10 {
        let mut program = Simulation::new(seed, vec![function(2e6, 50e-9), function(100.0, 50e-9)]);
        program.run(2.0);
        assert_eq!(program.muted(), [0]);
        (program.functions[0].rate, program.functions[1].rate) = (100.0, 2e6);
        program.run(0.5);
        assert!(program.muted().contains(&1));
        program.run(3.0);
        assert_eq!(program.muted(), [1]);
    }
}

#[test]
fn short_bursts_of_an_idle_program_are_recorded_whole() {
    let mut program = Simulation::new(1, service(0.002));
    for _ in 0..30 {
        program.load = 0.3;
        program.run(0.05);
        program.load = 0.001;
        program.run(0.5);
    }
    assert_eq!(program.switches, 0);
}

#[test]
fn a_function_that_is_hot_every_other_second_is_seldom_switched() {
    let mut program = Simulation::new(1, vec![function(0.0, 50e-9), function(100.0, 1e-6)]);
    for second in 0..120 {
        program.functions[0].rate = if second % 4 < 2 { 2e6 } else { 0.0 };
        program.run(1.0);
    }
    assert!(program.switches <= 24, "{}", program.switches);
}

#[test]
fn a_short_function_that_sometimes_blocks_is_spared() {
    for seed in 0..10 {
        let mut functions = service(0.002);
        functions[1].blocks = 0.002;
        let mut program = Simulation::new(seed, functions);
        program.run(15.0);
        assert!(!program.muted().contains(&1), "{:?}", program.muted());
        assert!(program.run(10.0) < BUDGET);
    }
}

#[test]
fn a_function_that_alone_exceeds_the_budget_is_muted_even_if_it_blocks() {
    let mut program = Simulation::new(1, vec![Function { blocks: 0.01, ..function(5e6, 20e-9) }]);
    program.run(1.0);
    assert!(program.run(10.0) < BUDGET);
    assert!(program.policy.report().muted[0].is_slow);
}

#[test]
fn where_roots_exceed_the_budget_rare_calls_stay_and_the_others_get_turns() {
    let mut functions = service(0.05);
    functions.push(function(200.0, 100e-9));
    let mut program = Simulation::new(1, functions);
    program.run(1.0);
    let cost = program.run(10.0);
    assert_eq!(program.muted(), (1..=12).collect::<Vec<_>>());
    assert!(program.functions[1..=12].iter().all(|function| function.turns > 20));
    assert!(cost < 0.05 + BUDGET / 2.0, "{cost}");
    let unavoidable = program.policy.report().unavoidable.unwrap();
    assert!((0.04..0.06).contains(&unavoidable), "{unavoidable}");
}

#[test]
fn nothing_changes_while_nothing_can_be_measured() {
    let mut program = Simulation::new(1, service(0.002));
    program.run(2.0);
    let muted = program.muted();
    program.is_recording = false;
    program.run(10.0);
    assert_eq!(program.muted(), muted);
    assert!(program.functions.iter().all(|function| function.mode != Mode::OnTurn));
}
