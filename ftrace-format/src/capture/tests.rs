use std::io::Cursor;

use super::chunk::{self, HEADER_BYTES, kind};
use super::*;
use crate::catalog::{StoredEvent, StoredMessage, StoredThread, Symbol, ThreadName};
use crate::fixture::{Script, TIDS};
use crate::record::{End, encode};
use crate::time::WallReading;
use crate::trace::{OpenCalls, Origin, RunningCall, SuspendedCall, WorstCase};
use crate::value::Kind;
use crate::value::Value::{Signed, Str, Unsigned};
use crate::{Error, Format, Trace};

/// A trace with every kind of record, name and loss, and so many requests.
fn script(requests: u64) -> Script {
    let mut script = Script::new();
    let fields = vec![("rows".into(), Kind::Signed(4))];
    let format = Some("{0:#x} rows".into());
    script.catalog.events.push(StoredEvent {
        system: "db".into(),
        name: "done".into(),
        format,
        fields,
    });
    script
        .catalog
        .messages
        .push(StoredMessage { function: "f".into(), format: "miss {0:>4}".into() });
    let thread = StoredThread { name: ThreadName::new(b"worker \xff"), too_deep: 3 };
    script.catalog.threads.insert(TIDS + 1, thread);
    script.catalog.symbols.push(Symbol::new("app::main".into(), 0x10, 4, Some(9)));
    script.catalog.stacks.insert(vec![0x10], vec![0, 0]);
    script.leaf("old").overwrite();
    for call in 1..=requests {
        script
            .on(0, 1)
            .begin("handle", call)
            .with(&[Unsigned(call), Str("é")])
            .leaf("native")
            .pend();
        script.after(call % 7).on(1, 2).resume("handle", call).mark("mark");
        script.write(|tag| encode::event(tag, 0).into()).with(&[Signed(-2)]);
        script.write(|tag| encode::message(tag, 0).into()).with(&[Str("k")]);
        script.write(|tag| [&encode::stack(tag)[..], &[0x10, 0]].concat());
        script.enter("check").after(call % 3).end(End::Failed);
        script.finish(End::Returned, call, [20, 12], 2).with(&[Unsigned(200)]);
    }
    let (site, now) = (script.begin("hung", 1 << 30).pend().site("hung"), script.now);
    let header = &mut script.header;
    (header.overwritten, header.settings.origin) = (2, Origin::Buffer);
    header.trailing_drops.push((1, 5));
    header.wall_readings.push(WallReading { time: now, utc: 1 << 60 });
    header.open_calls = Some(OpenCalls {
        copied: now,
        now: now + 9,
        is_recording: true,
        suspended: vec![SuspendedCall { call: 1 << 30, site, tid: TIDS + 2, start: now - 2000 }],
        unlisted: 1,
        running: vec![RunningCall { site, tid: TIDS + 3, depth: 0, start: 1 }],
    });
    let (place, slowest) = ("here".into(), Some((site, 4000)));
    header.worst_case =
        Some(WorstCase { nanos: 9000, cpu: 1, tid: 1, place, waker: Some(2), slowest });
    script
}

fn rendered(trace: &Trace, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    trace.render(format, &mut bytes).unwrap();
    bytes
}

fn opened(bytes: &[u8]) -> Result<Trace, Error> {
    Trace::open(Cursor::new(bytes.to_vec()))
}

fn records(trace: &Trace) -> Vec<String> {
    let mut all = Vec::new();
    trace.records(|record| all.push(format!("{record:?}"))).unwrap();
    all
}

#[test]
fn a_capture_of_many_chunks_renders_as_its_trace_does() {
    let mut script = script(600);
    for is_graph in [true, false] {
        script.header.settings.is_graph = is_graph;
        let mut trace = script.trace();
        for option in ["latency-format", "sym-offset", "funcgraph-overrun"] {
            trace.set_option(option).unwrap();
        }
        let capture = opened(&rendered(&trace, Format::Capture)).unwrap();
        assert!(capture.rings.rings[1].parts.len() > 2);
        for format in Format::all().filter(|&format| format != Format::Capture) {
            assert!(rendered(&capture, format) == rendered(&trace, format), "{format:?} differs");
        }
        let copy = opened(&rendered(&capture, Format::Capture)).unwrap();
        assert!(rendered(&copy, Format::Text) == rendered(&trace, Format::Text));
    }
}

#[test]
fn a_stream_names_what_first_ran_after_it_began() {
    let (mut script, mut stream, mut file) = (Script::new(), Stream::default(), Vec::new());
    stream.append(&script.leaf("early").trace(), &mut file).unwrap();
    stream.append(&script.overwrite().leaf("late").trace(), &mut file).unwrap();
    let names = |trace: Trace| -> Vec<String> {
        trace.calls().unwrap().trees().map(|tree| tree.name().into()).collect()
    };
    assert_eq!(opened(&file).unwrap().cut_at(), Some(file.len() as u64));
    assert_eq!(names(opened(&file).unwrap()), ["early", "late"]);
    stream.finish(&script.header, &mut file);
    assert_eq!(opened(&file).unwrap().cut_at(), None);
}

#[test]
fn a_capture_cut_at_any_byte_reads_up_to_the_cut_and_says_so() {
    let trace = script(2).trace();
    let (file, all) = (rendered(&trace, Format::Capture), records(&trace));
    let mut most = None;
    for length in 1..file.len() {
        let cut = match opened(&file[..length]) {
            Err(Error::CutAtStart) if most.is_none() => continue,
            result => result.unwrap(),
        };
        let found = records(&cut);
        assert!(found.iter().all(|record| all.contains(record)));
        assert!(most.replace(found.len()) <= Some(found.len()));
        let note = format!("the capture is cut off after {length} bytes");
        for format in [Format::Text, Format::Calls, Format::CallsJson] {
            assert!(String::from_utf8(rendered(&cut, format)).unwrap().contains(&note));
        }
        assert!(opened(&rendered(&cut, Format::Capture)).unwrap().cut_at().is_some());
    }
    assert_eq!(most, Some(all.len()));
}

#[test]
fn any_changed_byte_is_found() {
    let file = rendered(&script(1).trace(), Format::Capture);
    for at in 0..file.len() {
        let mut changed = file.clone();
        changed[at] ^= 0x10;
        match opened(&changed).unwrap_err() {
            Error::NotACapture { .. } => assert!(at < 12),
            Error::LaterVersion(_) => assert!((12..16).contains(&at)),
            Error::Damaged { offset, .. } => assert!(offset <= at as u64),
            error => panic!("{error}"),
        }
    }
    let twice = opened(&file.repeat(2)).unwrap_err().to_string();
    assert!(twice.contains("as if another had been appended"), "{twice}");
}

#[test]
fn another_kind_of_file_is_named() {
    let trace = script(1).trace();
    let as_text = String::from_utf8_lossy(&rendered(&trace, Format::Capture)).into_owned();
    for (file, kind) in [
        (rendered(&trace, Format::Dat), "trace-cmd"),
        (rendered(&trace, Format::Json), "JSON"),
        (rendered(&trace, Format::Text), "a trace as text"),
        (as_text.into_bytes(), "copied as text"),
        (Vec::new(), "empty"),
    ] {
        let message = opened(&file).unwrap_err().to_string();
        assert!(message.contains(kind), "{message}");
    }
}

#[test]
fn a_chunk_of_an_unknown_kind_is_skipped() {
    let trace = script(1).trace();
    let mut file = rendered(&trace, Format::Capture);
    file.truncate(file.len() - HEADER_BYTES);
    chunk::write(999, &mut file, |out| out.extend(b"from a later release"));
    chunk::write(kind::END, &mut file, |_| {});
    assert!(rendered(&opened(&file).unwrap(), Format::Text) == rendered(&trace, Format::Text));
}

#[test]
fn a_long_name_that_a_small_file_repeats_takes_bounded_memory() {
    let long: &str = "x".repeat(16 << 10).leak();
    let mut stacks = Script::new();
    stacks.catalog.symbols.push(Symbol::new(long.into(), 0x10, 0, None));
    stacks.catalog.stacks.insert(vec![0x10], vec![0; 4096]);
    stacks.enter("outer");
    (0..64).for_each(|_| _ = stacks.write(|tag| [&encode::stack(tag)[..], &[0x10, 0]].concat()));
    stacks.exit();
    let mut recursion = Script::new();
    (0..500).for_each(|_| _ = recursion.enter(long));
    (0..500).for_each(|_| _ = recursion.exit());

    for (script, rows) in [(stacks, 65), (recursion, 500)] {
        let file = rendered(&script.trace(), Format::Capture);
        assert!(file.len() < 40 << 10);
        let trace = opened(&file).unwrap();
        for format in [Format::Text, Format::Json, Format::Folded] {
            let mut document = format.open(trace.clone()).unwrap();
            for _ in 0..4 {
                let mut chunk = Vec::new();
                let has_more = document.fill(&mut chunk).unwrap();
                assert!(chunk.len() < 3 << 20, "{format:?}");
                if !has_more {
                    break;
                }
            }
        }
        let [text, json] = [Format::Calls, Format::CallsJson].map(|it| rendered(&trace, it));
        assert!(text.len().max(json.len()) < 3 << 20);
        assert!(text.ends_with(b" more\n"));
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let (hidden, shown) = json["trees"][0]["lines"].as_array().unwrap().split_last().unwrap();
        assert_eq!(hidden["kind"], "hidden");
        assert_eq!(hidden["count"], rows - shown.len());
    }
}

#[test]
fn a_folded_line_that_is_longer_than_a_chunk_comes_in_parts() {
    let (long, mut script): (&str, _) = ("x".repeat(16 << 10).leak(), Script::new());
    (0..12).for_each(|_| _ = script.enter(long));
    (0..12).for_each(|_| _ = script.exit());
    let (mut document, mut text) = (Format::Folded.open(script.trace()).unwrap(), Vec::new());
    let mut before = 0;
    while document.fill(&mut text).unwrap() {
        assert!(text.len() - std::mem::replace(&mut before, text.len()) < 96 << 10);
    }
    let line = |depth| {
        format!("{} {}\n", vec![long; depth].join(";"), if depth < 12 { 2000 } else { 1000 })
    };
    assert!(text == (1..=12).map(line).collect::<String>().as_bytes());
}
