//! Functions' names: `crate::module::Type::method`, without blanks, generics, hashes or `r#`.

use super::{Name, Site};

/// The listed name of each of `sites`.
pub fn of_all(sites: &[&'static Site]) -> Vec<String> {
    let name = |site: &&Site| match site.info.name {
        Name::Given(name) => name.to_owned(),
        Name::Nested(item) => clean(item().rsplit_once("::").map_or("", |(function, _)| function)),
        Name::Symbol(symbol) => clean(symbol),
    };
    sites.iter().map(name).collect()
}

/// The name of the function whose path or demangled symbol is `raw`.
pub fn clean(raw: &str) -> String {
    raw.replace("::{{closure}}", "")
}
