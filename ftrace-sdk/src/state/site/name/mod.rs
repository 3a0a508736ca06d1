//! Functions' names: `crate::module::Type::method`, without blanks, generics, hashes or `r#`.

use std::collections::HashMap;

use ftrace_format::render::escape;

use super::{Name, Site};
pub use crate::sys::stack::name::Parsed;

/// The listed name of each of `sites`. A trait is named only where it tells two of them apart.
pub fn of_all(sites: &[&'static Site]) -> Vec<String> {
    let parse = |site: &&Site| match site.info.name {
        Name::Given(name) | Name::Renamed(name, _) => {
            // Lists print names unescaped, so that a filter can be given what they print.
            Parsed { name: name.replace(escape::is_needed, "_"), of_trait: None }
        }
        Name::Nested(item) => Parsed::new(around(item())),
        Name::Symbol(name, of_trait) => Parsed { name: name.to_owned(), of_trait },
    };
    distinguish(sites.iter().map(parse).collect())
}

/// The function that `#[traced]` put `site` in, whatever it is listed as.
#[cfg(feature = "mcount")]
#[allow(dead_code, reason = "only some platforms have the whole-program hook")]
pub fn function_of(site: &Site) -> Option<Parsed<'static>> {
    match site.info.name {
        Name::Nested(item) | Name::Renamed(_, item) => Some(Parsed::new(around(item()))),
        Name::Given(_) | Name::Symbol(..) => None,
    }
}

/// The name of the function whose path or demangled symbol is `raw`.
pub fn clean(raw: &str) -> String {
    Parsed::new(raw).name
}

/// The path of the function that `item` is nested in.
pub fn around(item: &str) -> &str {
    item.rsplit_once("::").map_or(item, |(function, _)| function)
}

fn distinguish(all: Vec<Parsed<'_>>) -> Vec<String> {
    let mut first_of_name = HashMap::with_capacity(all.len());
    let firsts: Vec<usize> = (all.iter().enumerate())
        .map(|(index, parsed)| *first_of_name.entry(parsed.name.as_str()).or_insert(index))
        .collect();
    let mut collides = vec![false; all.len()];
    for (parsed, &first) in all.iter().zip(&firsts) {
        collides[first] |= parsed.trait_name() != all[first].trait_name();
    }
    (all.into_iter().zip(firsts))
        .map(|(parsed, first)| if collides[first] { parsed.with_trait() } else { parsed.name })
        .collect()
}

#[cfg(test)]
mod tests;
