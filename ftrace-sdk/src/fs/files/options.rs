//! `trace_options` and `options/`.

use crate::error::{Error, Quoted, Result};
use crate::fs::input::Input;
use crate::fs::row::{FileContext, Row, lines};
use crate::options::{ALL, Flag};

pub fn rows() -> Vec<Row> {
    let all = Row::new(
        "trace_options",
        "Every option. Write `NAME` to turn one on and `noNAME` to turn it off.",
    )
    .text(|at| {
        lines(ALL.iter().map(|option| {
            format!(
                "{}{}",
                if at.instance().options.has(option.flag) { "" } else { "no" },
                option.name
            )
        }))
    })
    .sets(set);
    let each = ALL.iter().map(|option| {
        Row::new(format!("options/{}", option.name), option.help)
            .line(|at| u8::from(at.instance().options.has(option.flag)))
            .sets(|at, input| input.bit().map(|on| at.instance_mut().set_option(option.flag, on)))
    });
    std::iter::once(all).chain(each).collect()
}

fn set(at: &mut FileContext<'_>, input: &Input<'_>) -> Result<()> {
    let text = input.text()?;
    let changes: Vec<_> = input
        .words()?
        .map(|word| change(word).map_err(|error| error.at_part(text, word)))
        .collect::<Result<_>>()?;
    if changes.is_empty() {
        return Err(Error::invalid(
            "nothing was written; write an option's name, with `no` before it to turn it off",
        ));
    }
    changes.into_iter().for_each(|(flag, on)| at.instance_mut().set_option(flag, on));
    Ok(())
}

fn change(word: &str) -> Result<(Flag, bool)> {
    let lower = word.to_ascii_lowercase();
    let (name, on) = lower.strip_prefix("no").map_or((lower.as_str(), true), |name| (name, false));
    let option = ALL.iter().find(|option| option.name == name);
    option.map(|option| (option.flag, on)).ok_or_else(|| {
        Error::invalid(format!("{} is not an option", Quoted(word)))
            .suggest(name, ALL.iter().map(|option| option.name))
    })
}
