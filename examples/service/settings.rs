//! The command line.

const USAGE: &str = "\
usage: service [ENDPOINT] [--listen ADDRESS] [--no-load]
  ENDPOINT          where the tracing directory is served (127.0.0.1:7070)
  --listen ADDRESS  where the shop itself is served (a free port on 127.0.0.1)
  --no-load         make no load, so that another tool can
It runs as with FTRACE=always_on, unless that variable is set.";

pub struct Settings {
    pub endpoint: String,
    pub listen: String,
    pub load: bool,
}

impl Settings {
    pub fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self, &'static str> {
        let (mut endpoint, mut listen, mut load) = (None, "127.0.0.1:0".to_owned(), true);
        while let Some(argument) = arguments.next() {
            match argument.as_str() {
                "--no-load" => load = false,
                "--listen" => listen = arguments.next().ok_or(USAGE)?,
                _ if argument.contains(':') && endpoint.is_none() => endpoint = Some(argument),
                _ => return Err(USAGE),
            }
        }
        Ok(Self { endpoint: endpoint.unwrap_or_else(|| "127.0.0.1:7070".into()), listen, load })
    }
}
