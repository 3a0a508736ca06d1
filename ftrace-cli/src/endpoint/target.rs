//! Which program and which of its instances a command is meant for.

use std::env::{self, VarError};

use anyhow::{Context, Result, bail, ensure};
use ureq::http::{HeaderValue, Uri};

use super::Endpoint;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Where")]
pub struct Target {
    /// The program's endpoint, as http://host:port
    #[arg(long, global = true, env = "FTRACE_URL", default_value = "http://127.0.0.1:7070")]
    url: String,
    /// Act on this instance; start, stream and record create it if it is missing
    #[arg(short = 'B', long, global = true, value_name = "NAME", value_parser = instance_name)]
    pub instance: Option<String>,
}

impl Target {
    /// The same instance of the program at `url`.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.to_owned(), ..self.clone() }
    }

    /// The top of the tracing directory, after checking that it answers.
    pub fn connect_top(&self) -> Result<Endpoint> {
        let endpoint = Endpoint::new(tracing_url(&self.url)?, authorization()?)?;
        endpoint.check()?;
        Ok(endpoint)
    }

    /// The chosen instance, which has to exist.
    pub fn connect(&self) -> Result<Endpoint> {
        let top = self.connect_top()?;
        let Some(path) = self.instance_path() else { return Ok(top) };
        ensure!(top.exists(&path)?, "there is no {path}; `ftrace stat` lists the instances");
        Ok(top.within(&path))
    }

    pub fn instance_path(&self) -> Option<String> {
        self.instance.as_ref().map(|name| format!("instances/{name}"))
    }
}

fn instance_name(name: &str) -> Result<String> {
    ensure!(!matches!(name, "" | "." | "..") && !name.contains('/'), "give a name, not a path");
    Ok(name.to_owned())
}

/// The address of the tracing directory, ending in a slash.
fn tracing_url(url: &str) -> Result<String> {
    let url = url.trim();
    ensure!(!url.contains('@'), "leave the password out of the address, and set FTRACE_TOKEN");
    let rest = match url.split_once("://") {
        None => url,
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
        Some((scheme, _)) => bail!(
            "{scheme}:// is not supported, only http://; \
             reach a remote program through a tunnel, such as ssh -L"
        ),
    };
    let rest = rest.trim_end_matches('/');
    let full = format!("http://{}/tracing/", rest.strip_suffix("/tracing").unwrap_or(rest));
    let is_valid = |uri: Uri| {
        // A port that is not a number would be taken as port 80.
        let plain = uri.authority().map(|authority| authority.as_str()) == uri.host();
        uri.host().is_some_and(|host| !host.is_empty()) && (plain || uri.port().is_some())
    };
    ensure!(
        !full.contains(['?', '#']) && full.parse().is_ok_and(is_valid),
        "{url:?} is not an address; write it as http://host:port"
    );
    Ok(full)
}

fn authorization() -> Result<Option<HeaderValue>> {
    let token = match env::var("FTRACE_TOKEN") {
        Err(VarError::NotPresent) => return Ok(None),
        token => token.ok().context("FTRACE_TOKEN is not UTF-8")?,
    };
    if token.trim().is_empty() {
        return Ok(None);
    }
    let mut value = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .context("FTRACE_TOKEN holds a control character")?;
    value.set_sensitive(true);
    Ok(Some(value))
}

#[cfg(test)]
mod tests {
    use super::tracing_url;

    #[test]
    fn addresses_are_taken_as_people_type_them() {
        for url in ["h:1", "http://h:1", " HTTP://h:1/ ", "h:1/tracing", "http://h:1/tracing/"] {
            assert_eq!(tracing_url(url).unwrap(), "http://h:1/tracing/");
        }
        assert_eq!(tracing_url("[::1]:1/debug").unwrap(), "http://[::1]:1/debug/tracing/");
    }

    #[test]
    fn other_addresses_are_refused() {
        for url in ["", ":1", "h:x", "h:99999", "a b", "https://h", "u:p@h:1", "h:1/?a"] {
            assert!(tracing_url(url).is_err(), "{url}");
        }
    }
}
