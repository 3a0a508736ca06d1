//! What the policy knows of one site.

use super::{Mode, Part, SLOW, SiteSample};

/// For how many seconds a site counts as slow, after one slow call.
const SLOW_FOR: f64 = 60.0;
/// The least and the greatest time for which a site stays muted. It doubles each time that the site
/// has to be muted again within [`RELAPSE`] seconds.
const HOLDS: (f64, f64) = (0.5, 16.0);
const RELAPSE: f64 = 10.0;
/// The duration that is assumed under the tracer `function`, which times no call.
const UNTIMED: f64 = 1e-6;

#[derive(Default)]
pub struct Tracked {
    pub mode: Mode,
    /// What its cost counts as, if it may not be muted.
    pub exemption: Option<Part>,
    pub is_outermost: bool,
    /// When its last turn in the rotation began.
    pub last_turn: f64,
    slow_until: f64,
    /// When it was last muted or unmuted, and for how long it stays muted.
    changed: f64,
    hold: f64,
    /// Sums over the rounds in which it was recorded, of which the older ones weigh less. `cpu` is
    /// that of the whole program.
    cpu: f64,
    cost: f64,
    calls: f64,
    ended: f64,
    wall: f64,
}

impl Tracked {
    /// A site that had no calls while the program used `cpu`.
    pub fn unseen_for(cpu: f64) -> Self {
        Self { cpu, ..Self::default() }
    }

    /// Its cost while it is recorded, as a share of the program's CPU time. Unlike a rate, this
    /// stays true while the site is muted and the load rises or falls.
    pub fn share(&self) -> f64 {
        self.cost / self.cpu.max(f64::MIN_POSITIVE)
    }

    /// Its calls for each second of the program's CPU time.
    pub fn calls_per_cpu(&self) -> f64 {
        self.calls / self.cpu.max(f64::MIN_POSITIVE)
    }

    pub fn mean_wall(&self) -> Option<f64> {
        (self.ended > 0.0).then(|| self.wall / self.ended)
    }

    pub fn is_slow(&self, now: f64) -> bool {
        now < self.slow_until
    }

    /// The higher this is, the sooner it is muted: it costs much, and its calls explain little time.
    pub fn rank(&self, now: f64) -> f64 {
        let wall = if self.is_slow(now) { SLOW } else { self.mean_wall().unwrap_or(UNTIMED) };
        self.share() / wall.clamp(1e-9, SLOW)
    }

    /// Whether nothing would be lost by forgetting it.
    pub fn is_stale(&self, now: f64) -> bool {
        let is_notable = self.is_outermost || self.is_slow(now) || self.has_relapsed(now);
        self.mode == Mode::On && self.share() < 1e-8 && !is_notable
    }

    pub fn note(&mut self, sample: &SiteSample, now: f64) {
        self.is_outermost |= sample.is_outermost;
        if sample.is_slow {
            self.slow_until = now + SLOW_FOR;
        }
    }

    /// Adds a round in which it was recorded. Earlier ones keep the weight `kept`.
    pub fn add(&mut self, sample: &SiteSample, cpu: f64, kept: f64) {
        self.cpu = self.cpu * kept + cpu;
        self.cost = self.cost * kept + sample.cost;
        self.calls = self.calls * kept + sample.calls;
        if sample.ended > 0 {
            self.ended = self.ended * kept + f64::from(sample.ended);
            self.wall = self.wall * kept + sample.wall;
        }
    }

    /// Adds a turn in the rotation. One that differs much from all before it outweighs those, unless
    /// the program hardly ran. Any other is averaged with them, which evens out the noise.
    pub fn add_turn(&mut self, sample: &SiteSample, cpu: f64) {
        /// All before the turn counts as at least this much CPU time.
        const LEAST_CPU: f64 = 2e-3;
        let is_alike = (0.5..2.0).contains(&(sample.cost / cpu / self.share()));
        let earlier = cpu * if is_alike { 4.0 } else { 0.5 };
        self.add(sample, cpu, (earlier.max(LEAST_CPU) / self.cpu).min(1.0));
    }

    fn has_relapsed(&self, now: f64) -> bool {
        self.hold > 0.0 && now - self.changed < RELAPSE
    }

    pub fn is_held(&self, now: f64) -> bool {
        now - self.changed < self.hold
    }

    pub fn mute(&mut self, now: f64) {
        self.hold = if self.has_relapsed(now) { (2.0 * self.hold).min(HOLDS.1) } else { HOLDS.0 };
        (self.mode, self.changed, self.last_turn) = (Mode::Muted, now, now);
    }

    pub fn unmute(&mut self, now: f64) {
        (self.mode, self.changed) = (Mode::On, now);
    }
}
