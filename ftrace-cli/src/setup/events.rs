//! `-e`, and the `-f` and `-R` that belong to the `-e` before them.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, Error};

pub struct Event {
    /// As `set_event` takes it.
    pub pattern: String,
    pub filter: Option<String>,
    pub triggers: Vec<String>,
}

pub struct Events(pub Vec<Event>);

impl clap::Args for Events {
    fn augment_args(command: Command) -> Command {
        let arg = |name, short, value| {
            Arg::new(name).long(name).short(short).value_name(value).action(ArgAction::Append)
        };
        command.args([
            arg("event", 'e', "EVENT").help("Record an event: system:event, a system, or all"),
            arg("filter", 'f', "FILTER").help("Record the last -e only if, say, 'rows > 5'"),
            arg("trigger", 'R', "TRIGGER").help("Add a trigger to the last -e, such as stacktrace"),
        ])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Events {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut given = Vec::new();
        for name in ["event", "filter", "trigger"] {
            let places = matches.indices_of(name).into_iter().flatten();
            let values = matches.get_many::<String>(name).into_iter().flatten();
            given.extend(places.zip(values).map(|(place, value)| (place, name, value.clone())));
        }
        given.sort();

        let mut events: Vec<Event> = Vec::new();
        for (_, name, value) in given {
            match (name, events.last_mut()) {
                ("event", _) => {
                    let pattern = if value == "all" { "*:*".to_owned() } else { value };
                    events.push(Event { pattern, filter: None, triggers: Vec::new() });
                }
                ("trigger", Some(event)) => event.triggers.push(value),
                (_, Some(event)) => {
                    event.filter = Some(match event.filter.take() {
                        Some(earlier) => format!("({earlier}) && ({value})"),
                        None => value,
                    });
                }
                (_, None) => {
                    let message =
                        format!("the {name} {value:?} needs an -e before it; -l chooses functions");
                    return Err(Error::raw(ErrorKind::MissingRequiredArgument, message));
                }
            }
        }
        Ok(Self(events))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|events| *self = events)
    }
}
