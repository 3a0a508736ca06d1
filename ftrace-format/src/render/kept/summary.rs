//! `kept/summary`: for each label its statistics, and its slow and failed requests by cause.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::groups::{self, Class, Examined, Group, Reference, range};
use super::{TreeId, loss_notes, losses, why_empty};
use crate::calls::{Node, Outcome};
use crate::cause::{self, Baseline, Cause, Causes};
use crate::error::{Allocated, Result, push};
use crate::hash::IdMap;
use crate::kept::{Histogram, Kept, Losses, Query, TimeSlice, TreeReader};
use crate::render::calls::notes;
use crate::render::json::{self, Object};
use crate::render::line::{Count, Line, Nanos, Seconds, plural};
use crate::render::output::{Output, note};
use crate::time::Utc;
use crate::trace::Trace;

/// The most groups that the text shows for one label. JSON has them all.
const MAX_GROUPS: usize = 30;

/// Of a trace's own trees, so many that failed and so many others are examined: the slowest.
const MAX_EXAMINED: usize = 5000;

/// What is known of one label's requests, before they are grouped.
#[derive(Default)]
struct Requests {
    stats: TimeSlice,
    /// How many are open, and slow already.
    open: u64,
    /// How many typical ones there are to compare with, and from which wall time on one is slow.
    typical: usize,
    slow_from: Option<u64>,
    examined: Vec<Examined>,
}

impl Requests {
    fn compare_with(&mut self, baseline: &Baseline) {
        (self.typical, self.slow_from) = (baseline.requests, baseline.wall.map(|it| it.slow_from));
    }

    /// Without typical trees, the statistics may still tell what is slow.
    fn slow_from(&self) -> Option<u64> {
        self.slow_from.or_else(|| {
            let stats =
                Some(&self.stats).filter(|stats| stats.count >= cause::MIN_TYPICAL as u64)?;
            Some(cause::slow_from(stats.percentile(25.0)?, stats.percentile(50.0)?))
        })
    }

    fn add(
        &mut self,
        reference: Reference,
        [start, wall]: [u64; 2],
        outcome: Outcome,
        cause: Cause,
    ) -> Allocated<()> {
        let class = Class::of(outcome, self.slow_from.is_none_or(|slow_from| wall >= slow_from));
        let tree = Examined {
            reference,
            start,
            wall,
            class,
            cause,
            weight: 1.0,
            is_scattered: false,
            is_in_stall: false,
        };
        push(&mut self.examined, tree)
    }
}

struct Label {
    label: String,
    stats: TimeSlice,
    open: u64,
    typical: usize,
    slow_from: Option<u64>,
    groups: Vec<Group>,
    /// The slow requests that no group stands for, and how many failed and open ones.
    unexamined: Histogram,
    unexamined_failures: u64,
    unexamined_open: u64,
}

impl Label {
    fn of(label: String, mut requests: Requests, query: &Query) -> Allocated<Self> {
        let slow_from = requests.slow_from();
        // A slow tree without a baseline may be no slower than the statistics say is usual.
        requests.examined.retain(|it| it.class != Class::Slow || Some(it.wall) >= slow_from);
        let Requests { stats, open, typical, mut examined, .. } = requests;
        let mut unexamined = Histogram::default();
        if let Some(slow_from) = slow_from.filter(|_| !query.failed) {
            unexamined = groups::weigh(&mut examined, &stats.histogram, slow_from.max(query.min))?;
        }
        let count = |class| examined.iter().filter(|tree| tree.class == class).count() as u64;
        let unexamined_failures = stats.failures.saturating_sub(count(Class::Failed));
        let open = open.max(count(Class::Open));
        let unexamined_open = if query.failed { 0 } else { open - count(Class::Open) };
        let unseen = slow_from.unwrap_or(0).saturating_sub(stats.percentile(50.0).unwrap_or(0));
        let groups = groups::group(examined, unseen.max(query.min))?;
        Ok(Self {
            label,
            stats,
            open,
            typical,
            slow_from,
            groups,
            unexamined,
            unexamined_failures,
            unexamined_open,
        })
    }

    /// How many slow requests no group stands for, and about the least and the most that they took.
    fn unexamined(&self) -> Option<(u64, u64, u64)> {
        let low = Histogram::bounds(self.unexamined.buckets().next()?.0).0;
        let high = Histogram::bounds(self.unexamined.buckets().next_back()?.0).1;
        Some((self.unexamined.count(), low, high.min(self.stats.max).max(low)))
    }
}

pub struct Summary {
    notes: Vec<String>,
    /// Those with a cause first, and then the busiest.
    labels: Vec<Label>,
    losses: Option<Losses>,
}

type ByLabel<'a> = IdMap<Cow<'a, str>, Requests>;

fn requests_of<'m, 'a>(
    all: &'m mut ByLabel<'a>,
    label: Cow<'a, str>,
) -> Allocated<&'m mut Requests> {
    all.try_reserve(1)?;
    Ok(all.entry(label).or_default())
}

fn keep_slowest(trees: &mut Vec<(Node<'_>, Cause)>, count: usize) {
    trees.sort_unstable_by_key(|(root, _)| (Reverse(root.wall_nanos()), root.id()));
    trees.truncate(count);
}

impl Summary {
    /// `kept` is what `query` has chosen of the trace's kept requests.
    pub fn of(trace: &Trace, kept: Option<&Kept>, query: &Query) -> Result<Self> {
        match kept {
            Some(kept) => Self::of_kept(trace, kept, query),
            None if trace.view().timebase().tells_time() => Self::of_calls(trace, query),
            None => Ok(Self::new(
                vec![format!("no requests: {}", notes::why_empty(trace))],
                ByLabel::default(),
                query,
            )?),
        }
    }

    fn new(mut notes: Vec<String>, all: ByLabel<'_>, query: &Query) -> Allocated<Self> {
        let mut labels = Vec::new();
        for (label, requests) in all {
            push(&mut labels, Label::of(label.into(), requests, query)?)?;
        }
        let key =
            |it: &Label| Reverse((it.groups.iter().any(|it| it.cause.is_some()), it.stats.count));
        labels.sort_unstable_by(|a, b| (key(a), &a.label).cmp(&(key(b), &b.label)));
        if labels.iter().flat_map(|it| &it.groups).any(|group| group.text.contains("busy in ")) {
            notes.push("\"busy in\" is time on a thread: computing, blocked or preempted".into());
        }
        Ok(Self { notes, labels, losses: None })
    }

    fn of_kept(trace: &Trace, kept: &Kept, query: &Query) -> Result<Self> {
        let (mut all, mut reader) = (ByLabel::default(), TreeReader::new(trace, kept)?);
        for root in &kept.roots {
            let requests = requests_of(&mut all, Cow::Borrowed(&root.label))?;
            (requests.stats, requests.open) = (root.total()?, root.open);
            requests.compare_with(reader.baseline(&root.label)?);
        }
        for tree in &kept.trees {
            let Some(cause) = reader.open(tree, |opened| Ok(opened.cause))? else { continue };
            let requests = requests_of(&mut all, Cow::Borrowed(&tree.label))?;
            requests.compare_with(reader.baseline(&tree.label)?);
            requests.add(Reference::Kept(tree.id), [tree.utc, tree.wall], tree.outcome, cause)?;
        }
        let slices = || kept.roots.iter().flat_map(|root| &root.slices);
        let mut notes = Vec::new();
        match slices().map(|it| it.start).min().zip(slices().map(|it| it.end).max()) {
            Some((start, end)) => {
                let [start, end] = [start, end.min(kept.taken).max(start)].map(Utc);
                notes.push(format!(
                    "requests that ended from {start} to {end}; times are wall times"
                ));
            }
            None if all.is_empty() => notes.push(why_empty(*query != Query::default()).into()),
            None => {}
        }
        notes.extend(loss_notes(trace, kept));
        Ok(Self { losses: Some(kept.losses), ..Self::new(notes, all, query)? })
    }

    fn of_calls(trace: &Trace, query: &Query) -> Result<Self> {
        let calls = trace.calls()?;
        let (mut all, mut causes) = (ByLabel::default(), Causes::of(&calls)?);
        let utc = |time| trace.utc_nanos(time).unwrap_or(time);
        let now = trace.header.open_calls.as_ref().map_or(0, |open| open.now);
        let taken = utc(now.max(calls.coverage.last));
        let (mut chosen, mut partial) = ([Vec::new(), Vec::new()], 0);
        for root in calls.requests() {
            let (label, wall, outcome) = (root.label(), root.wall_nanos(), root.outcome());
            if !query.has_label(&label)
                || !query.has_time(utc(root.start()), utc(root.end()), taken)
            {
                continue;
            }
            if !root.is_exact() && outcome != Outcome::Open {
                partial += 1;
                continue;
            }
            let requests = requests_of(&mut all, label)?;
            requests.compare_with(causes.baseline(root)?);
            if root.is_exact() {
                requests.stats.record(wall, outcome.is_failure())?;
            }
            if query.has_ending(wall, outcome)
                && let Some(cause) = causes.explain(root)?
            {
                let chosen = &mut chosen[usize::from(outcome.is_failure())];
                push(chosen, (root, cause))?;
                if chosen.len() >= 2 * MAX_EXAMINED {
                    keep_slowest(chosen, MAX_EXAMINED);
                }
            }
        }
        chosen.iter_mut().for_each(|chosen| keep_slowest(chosen, MAX_EXAMINED));
        let mut chosen = chosen.into_iter().flatten().collect();
        keep_slowest(&mut chosen, query.limit.unwrap_or(usize::MAX));
        for (root, cause) in chosen {
            let (at, time) = (Reference::At(root.start()), [root.start(), root.wall_nanos()]);
            requests_of(&mut all, root.label())?.add(at, time, root.outcome(), cause)?;
        }
        let mut notes = vec![
            "from the trace's own records, as it holds no kept requests; times are wall times"
                .into(),
        ];
        notes.extend(notes::on_records(&calls));
        if partial > 0 {
            notes.push(format!("requests left out, as their start or end is missing: {partial}"));
        }
        match calls.trees().next() {
            None => notes = vec![format!("no requests: {}", notes::why_empty(trace))],
            Some(_) if calls.requests().next().is_none() => notes.push("no root was called".into()),
            Some(_) if all.is_empty() && partial == 0 => notes.push(why_empty(true).into()),
            Some(_) => {}
        }
        Ok(Self::new(notes, all, query)?)
    }

    pub fn text(&self) -> Allocated<String> {
        Output::of(|line| {
            self.notes.iter().for_each(|text| note(text, line));
            self.labels.iter().for_each(|label| write_label(label, line));
        })
    }

    pub fn json(&self, trace: &Trace) -> Allocated<String> {
        Output::of(|line| {
            let mut report = Object::new(line);
            report.texts("notes", &self.notes);
            if let Some(counts) = &self.losses {
                let mut object = Object::new(report.key("losses"));
                losses(counts)
                    .into_iter()
                    .for_each(|(key, count, _)| _ = object.number(key, count));
            }
            json::list(&self.labels, report.key("roots"), |label, line| {
                line.put("\n");
                label_json(trace, label, &mut Object::new(line));
            });
            drop(report);
            line.put("\n");
        })
    }
}

fn write_label(label: &Label, line: &mut Line<'_>) {
    let stats = &label.stats;
    line.put("\n");
    line.escaped(&label.label);
    line.format(format_args!("   {}", plural(stats.count, "request")));
    if let Some((p50, p99)) = stats.percentile(50.0).zip(stats.percentile(99.0)) {
        let [p50, p99, max] = [p50, p99, stats.max].map(Nanos);
        line.format(format_args!("   p50 {p50}   p99 {p99}   max {max}"));
    }
    if stats.failures > 0 {
        line.format(format_args!("   {} failed", Count(stats.failures)));
    }
    if label.open > 0 {
        line.format(format_args!("   {} slow and still open", Count(label.open)));
    }
    line.put("\n");

    // Each row: its count, and the rest.
    let mut rows = Vec::new();
    for group in label.groups.iter().take(MAX_GROUPS) {
        let (about, examined) = match group.count > group.examined {
            true => ("~", format!("{} examined; ", Count(group.examined))),
            false => ("", String::new()),
        };
        let slowest = match group.slowest {
            Reference::Kept(id) => format!("kept/{}", TreeId(id)),
            Reference::At(time) => format!("at {}", Seconds(time)),
        };
        let (class, range, text) = (group.class.phrase(), range(group.min, group.max), &group.text);
        let rest = format!("{class}, {range}: {text}   ({examined}{slowest})");
        rows.push((format!("{about}{}", Count(group.count)), rest));
    }
    if let Some(rest) = label.groups.get(MAX_GROUPS..).filter(|rest| !rest.is_empty()) {
        let count = rest.iter().map(|group| group.count).fold(0, u64::saturating_add);
        rows.push((
            Count(count).to_string(),
            format!("more, in {}", plural(rest.len() as u64, "group")),
        ));
    }
    if let Some((count, min, max)) = label.unexamined() {
        rows.push((Count(count).to_string(), format!("slow, {}: not examined", range(min, max))));
    }
    if label.unexamined_failures > 0 {
        rows.push((Count(label.unexamined_failures).to_string(), "failed: not examined".into()));
    }
    if label.unexamined_open > 0 {
        rows.push((Count(label.unexamined_open).to_string(), "open: not examined".into()));
    }
    let width = rows.iter().map(|(count, _)| count.len()).max().unwrap_or(0);
    for (count, rest) in &rows {
        line.format(format_args!("  {count:>width$} "));
        line.escaped(rest);
        line.put("\n");
    }
    if rows.is_empty() {
        match label.slow_from {
            Some(slow_from) if stats.max < slow_from => {
                line.format(format_args!(
                    "  none is slow, which would be {} or more\n",
                    Nanos(slow_from)
                ));
            }
            Some(_) => {}
            None => line.put("  too few to tell slow from typical\n"),
        }
    }
}

fn label_json(trace: &Trace, label: &Label, object: &mut Object<'_, '_>) {
    let stats = &label.stats;
    object
        .text("root", &label.label)
        .number("count", stats.count)
        .number("failures", stats.failures);
    if let Some((p50, p99)) = stats.percentile(50.0).zip(stats.percentile(99.0)) {
        object.number("min_ns", stats.min).number("mean_ns", stats.sum / stats.count.max(1));
        object.number("p50_ns", p50).number("p99_ns", p99).number("max_ns", stats.max);
    }
    object.number("open", label.open).number("typical", label.typical as u64);
    if let Some(slow_from) = label.slow_from {
        object
            .number("slow_from_ns", slow_from)
            .number("slow", stats.histogram.count_from(slow_from));
    }
    object.number("unexamined_slow", label.unexamined.count());
    object.number("unexamined_failures", label.unexamined_failures);
    object.number("unexamined_open", label.unexamined_open);
    json::list(&label.groups, object.key("groups"), |group, line| {
        let mut object = Object::new(line);
        let cause = group.cause.as_ref();
        object.text("class", group.class.word());
        object.text("kind", cause.map_or("scattered", |cause| cause.kind.word()));
        if let Some(function) = cause.and_then(|cause| cause.function) {
            object.text("function", trace.catalog.name(function));
        }
        object.text("text", &group.text).number("count", group.count);
        object.number("examined", group.examined);
        object.number("min_ns", group.min).number("max_ns", group.max);
        match group.slowest {
            Reference::Kept(id) => object.display("id", TreeId(id)),
            Reference::At(time) => object.display("start_ns", time),
        };
    });
}
