//! The function profiler and the stack tracer.

use std::time::Duration;

use ftrace_sdk::{fs, traced};

use crate::support::{fresh, get, set, stat};
use crate::{around, leaf, outer, poll, request};

/// The numbers on a function's line.
fn figures(table: &str, function: &str) -> Option<Vec<f64>> {
    let line = table.lines().find(|line| line.contains(&format!("::{function} ")))?;
    Some(line.split_whitespace().filter_map(|word| word.parse().ok()).collect())
}

fn merged(function: &str) -> [f64; 10] {
    figures(&get("trace_stat/functions"), function).unwrap().try_into().unwrap()
}

#[test]
fn hits_are_exact_on_many_threads_and_use_no_ring() {
    let _turn = fresh();
    set("set_ftrace_notrace", "middle");
    set("function_profile_enabled", "1");
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| (0..5000).for_each(|_| outer()))))
    });
    set("function_profile_enabled", "0");
    outer();
    assert_eq!((merged("outer")[0], merged("leaf")[0]), (40_000.0, 80_000.0));
    assert_eq!(figures(&get("trace_stat/functions"), "middle"), None);
    let of_cpu = |cpu| Some(figures(&get(&format!("trace_stat/function{cpu}")), "leaf")?[0]);
    assert_eq!((0..fs::list("per_cpu").unwrap().len()).filter_map(of_cpu).sum::<f64>(), 80_000.0);
    assert_eq!(stat("", "entries"), 0);

    set("function_profile_enabled", "1");
    leaf();
    assert_eq!(merged("leaf")[0], 1.0);
}

#[test]
fn self_time_leaves_out_the_calls_inside() {
    #[traced]
    fn naps() {
        std::thread::sleep(Duration::from_millis(2));
    }
    let _turn = fresh();
    set("function_profile_enabled", "1");
    around(|| (0..3).for_each(|_| naps()));
    let ([_, total, own, ..], [hits, napped, own_napped, p50, p99, max, wall @ ..]) =
        (merged("around"), merged("naps"));
    assert!((total - own - napped).abs() < 0.01, "{total} {own} {napped}");
    assert_eq!((hits, own_napped), (3.0, napped));
    assert!(1800.0 < p50 && p50 <= p99 && p99 <= max && max < napped, "{p50} {p99} {max}");
    assert_eq!(wall, [napped, p50, p99, max]);
}

#[test]
fn an_async_call_is_one_hit_and_its_wait_is_wall_time_but_not_busy_time() {
    let _turn = fresh();
    set("function_profile_enabled", "1");
    around(|| {
        let mut call = std::pin::pin!(request());
        while !poll(call.as_mut()) {
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    let [hits, total, _, _, _, max, wall_total, wall_p50, _, wall_max] = merged("request");
    assert_eq!((hits, total, wall_total), (1.0, max, wall_max));
    assert!(wall_max - max > 4900.0 && wall_max <= merged("around")[1], "{max} {wall_max}");
    assert!(wall_p50 > wall_max * 0.9, "{wall_p50} {wall_max}");
    let json: serde_json::Value = serde_json::from_str(&get("trace_stat/functions.json")).unwrap();
    let mut functions = json["functions"].as_array().unwrap().iter();
    let function =
        functions.find(|it| it["name"].as_str().unwrap().ends_with("::request")).unwrap();
    let micros = |key: &str| function[key].as_f64().unwrap() / 1000.0;
    assert_eq!(function["calls"], 1);
    assert_eq!([micros("busy_max_ns"), micros("wall_max_ns")], [max, wall_max]);
    let table = get("trace_stat/functions");
    assert!(table.contains("Max busy") && table.contains("Max wall"), "{table}");
    let has_note = |cpu| get(&format!("trace_stat/function{cpu}")).contains("async calls waited");
    assert!((0..fs::list("per_cpu").unwrap().len()).any(has_note));
    assert!(merged("around")[1] - total > 4900.0);
}

#[test]
fn the_stack_tracer_finds_the_large_frame() {
    #[inline(never)]
    fn hungry() {
        let large = std::hint::black_box([1u8; 100_000]);
        leaf();
        std::hint::black_box(&large);
    }
    let _turn = fresh();
    set("stack_trace_filter", "outer");
    set("stack_tracer_enabled", "1");
    hungry();
    assert_eq!(get("stack_max_size"), "0\n");

    set("stack_trace_filter", "");
    hungry();
    outer();
    let trace = get("stack_trace");
    let row = regex::Regex::new(r"(?m)^ *\d+\) +(\d+) +(\d+)   (\S+)$").unwrap();
    let rows: Vec<(usize, usize, String)> = row
        .captures_iter(&trace)
        .map(|row| (row[1].parse().unwrap(), row[2].parse().unwrap(), row[3].to_owned()))
        .collect();
    assert!(rows[0].2.starts_with("tracing::leaf+0x") && rows[1].2.contains("hungry"), "{trace}");
    assert!((100_000..400_000).contains(&rows[1].1), "{trace}");
    assert_eq!(rows.iter().map(|row| row.1).sum::<usize>(), rows[0].0);
    assert_eq!(get("stack_max_size"), format!("{}\n", rows[0].0));

    set("stack_max_size", "0");
    outer();
    assert!(!get("stack_trace").contains("hungry") && get("stack_trace").contains("middle"));
}
