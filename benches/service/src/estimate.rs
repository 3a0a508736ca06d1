//! From slices to the change in CPU time for each request, with a confidence interval.

use std::fmt;

/// Neighbouring pairs share the machine's slow spells. So the interval comes from the spread among
/// this many groups of consecutive pairs, and not from the spread among the pairs.
const GROUPS: usize = 20;
/// Student's t for a 95% interval, with one degree of freedom fewer than there are groups.
const T: f64 = 2.093;

#[derive(Clone, Copy)]
pub struct Slice {
    pub wall_nanos: u64,
    pub requests: u64,
    /// Of the threads that serve.
    pub cpu_nanos: u64,
}

/// Two slices that are next to each other in time.
pub struct Pair {
    pub off: Slice,
    pub on: Slice,
    /// The CPU time of the tracer's own threads while it was on, in the slice and around it.
    pub background_nanos: u64,
    /// The requests that were served in that time.
    pub requests_while_on: u64,
}

/// Nanoseconds of CPU time for each request.
struct Costs {
    off: f64,
    /// With `background`.
    on: f64,
    background: f64,
}

fn ratio(pairs: &[Pair], above: impl Fn(&Pair) -> u64, below: impl Fn(&Pair) -> u64) -> f64 {
    pairs.iter().map(above).sum::<u64>() as f64 / pairs.iter().map(below).sum::<u64>() as f64
}

impl Costs {
    fn of(pairs: &[Pair]) -> Self {
        let background = ratio(pairs, |it| it.background_nanos, |it| it.requests_while_on);
        Self {
            off: ratio(pairs, |it| it.off.cpu_nanos, |it| it.off.requests),
            on: ratio(pairs, |it| it.on.cpu_nanos, |it| it.on.requests) + background,
            background,
        }
    }

    fn change(&self) -> f64 {
        self.on / self.off - 1.0
    }
}

pub struct Estimate {
    costs: Costs,
    /// Half the width of the change's interval.
    margin: f64,
    /// Requests a second: off, and on.
    rates: [f64; 2],
}

impl Estimate {
    /// `None` if some group has no requests.
    pub fn of(pairs: &[Pair]) -> Option<Self> {
        let bound = |group: usize| group * pairs.len() / GROUPS;
        let changes: [f64; GROUPS] =
            std::array::from_fn(|group| Costs::of(&pairs[bound(group)..bound(group + 1)]).change());
        let mean = changes.iter().sum::<f64>() / GROUPS as f64;
        let squares: f64 = changes.iter().map(|change| (change - mean).powi(2)).sum();
        let margin = T * (squares / (GROUPS * (GROUPS - 1)) as f64).sqrt();
        let rates = [
            1e9 * ratio(pairs, |it| it.off.requests, |it| it.off.wall_nanos),
            1e9 * ratio(pairs, |it| it.on.requests, |it| it.on.wall_nanos),
        ];
        margin.is_finite().then(|| Self { costs: Costs::of(pairs), margin, rates })
    }

    pub fn change(&self) -> String {
        format!("{:+.2}% ± {:.2}%", 100.0 * self.costs.change(), 100.0 * self.margin)
    }
}

/// The cells of a row of the table.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Costs { off, on, background }, [rate_off, rate_on]) = (&self.costs, self.rates);
        write!(f, "{:.2}; {:.2} | {} | ", off / 1e3, on / 1e3, self.change())?;
        write!(f, "{:.2}% | {rate_off:.0}; {rate_on:.0}", 100.0 * background / off)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A service that costs 2% more while it is traced, and 1% more in the background. The machine's
    /// speed drifts by half, and each slice is off by up to 10%.
    fn noisy_run(seed: u64) -> Vec<Pair> {
        let mut random = fastrand::Rng::with_seed(seed);
        let pair = |index: u32| {
            let nanos = 10_000.0 * (1.0 + 0.25 * (f64::from(index) / 100.0).sin());
            let mut slice = |factor: f64| {
                let (requests, noise) = (random.u64(1000..2000), 0.9 + 0.2 * random.f64());
                let cpu_nanos = (requests as f64 * nanos * factor * noise) as u64;
                Slice { wall_nanos: cpu_nanos, requests, cpu_nanos }
            };
            let (off, on) = (slice(1.0), slice(1.02));
            let requests_while_on = on.requests + 300;
            let background_nanos = (requests_while_on as f64 * nanos * 0.01) as u64;
            Pair { off, on, background_nanos, requests_while_on }
        };
        (0..1000).map(pair).collect()
    }

    #[test]
    fn the_interval_is_narrow_and_holds_the_true_change_95_times_in_100() {
        let estimates = (0..400).map(|seed| Estimate::of(&noisy_run(seed)).unwrap());
        let holds = |it: &Estimate| {
            assert!(it.margin < 0.01, "{}", it.change());
            (it.costs.change() - 0.03).abs() <= it.margin
        };
        let hits = estimates.filter(holds).count();
        assert!((368..=392).contains(&hits), "{hits} of 400");
    }

    #[test]
    fn too_few_pairs_give_no_estimate() {
        assert!(Estimate::of(&[]).is_none());
        assert!(Estimate::of(&noisy_run(0)[..GROUPS - 1]).is_none());
    }
}
