//! `ret`.

use std::num::ParseIntError;

use ftrace_sdk::traced;

use crate::trace::{block_on, graph, pause};

macro_rules! bail {
    ($value:expr) => {
        return Ok($value)
    };
}

#[traced(ret)]
fn parse(text: &str) -> Result<u8, ParseIntError> {
    if text == "none" {
        bail!(0);
    }
    Ok(text.parse::<u8>()? + 1)
}

#[test]
fn every_way_out_is_seen() {
    let graph = graph(|| drop(["1", "none", ""].map(parse)));
    assert_eq!(
        graph,
        [
            "parse(); /* = Ok(2) */",
            "parse(); /* = Ok(0) */",
            "parse(); /* = Err(ParseIntError { kind: Empty }) */"
        ]
    );
}

struct Slots(Vec<u8>);

impl Slots {
    #[traced(ret)]
    fn slot(&mut self, index: usize) -> &mut u8 {
        &mut self.0[index]
    }

    #[traced(args(value), ret)]
    fn fill(mut self, value: u8) -> impl std::fmt::Debug {
        *self.slot(0) = value;
        self.0.len()
    }
}

#[test]
fn a_result_may_be_a_mutable_borrow_or_opaque() {
    let graph = graph(|| drop(Slots(vec![4, 5]).fill(9)));
    assert_eq!(
        graph,
        ["Slots::fill(value=9) {", "Slots::slot(); /* = 4 */", "} /* Slots::fill = 2 */"]
    );
}

#[traced(ret)]
async fn later(name: &str) -> String {
    pause().await;
    name.to_uppercase()
}

#[test]
fn an_async_result_is_on_the_last_poll() {
    let graph = graph(|| assert_eq!(block_on(later("a")), "A"));
    let has_result: Vec<_> = graph.iter().map(|line| line.contains(r#"= "A""#)).collect();
    assert_eq!(has_result, [false, true], "{graph:?}");
}
