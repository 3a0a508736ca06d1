//! Gives instrumented functions their names and their sites.

use std::collections::HashMap;
use std::ptr;

use super::table::{FrameKind, Function, Instrumented};
use crate::state::site::name::Parsed;
use crate::state::site::{self, Info, Name, SITES, Site};
use crate::sys::stack::{image, symbols};

/// How an instrumented function is recorded.
enum Role {
    /// Not at all.
    Unlisted,
    /// By the site that `#[traced]` gave it.
    Traced(&'static Site),
    Hooked(&'static Site),
}

/// The sites of `#[traced]` functions, by their names and traits.
type TracedSites = HashMap<String, &'static Site>;

/// Lists the program's sites, with one more for each of `found` that needs it.
pub fn list(found: &[Instrumented], symbols: &[image::Function]) -> Vec<Function> {
    let identify = |site| Some((site::name::function_of(site)?.with_trait(), site));
    let traced: TracedSites = SITES.iter().filter_map(identify).collect();
    let roles: Vec<Role> = found.iter().map(|function| role(function, symbols, &traced)).collect();
    let hooked = |role: &Role| if let Role::Hooked(site) = *role { Some(site) } else { None };
    site::add_linked(&roles.iter().filter_map(hooked).collect::<Vec<_>>());

    let mut ids: Vec<_> =
        site::all().map(|listed| (ptr::from_ref(listed.site), listed.id)).collect();
    ids.sort_unstable();
    let id = |site| Some(ids[ids.binary_search_by_key(&ptr::from_ref(site), |it| it.0).ok()?].1);
    let function = |(found, role): (&Instrumented, &Role)| Function {
        code: found.code.clone(),
        opcode: found.opcode,
        site: hooked(role),
        id: match *role {
            Role::Unlisted => None,
            Role::Traced(site) | Role::Hooked(site) => id(site),
        },
    };
    found.iter().zip(&roles).map(function).collect()
}

fn role(function: &Instrumented, symbols: &[image::Function], traced: &TracedSites) -> Role {
    let address = function.code.start;
    let from = symbols.partition_point(|symbol| symbol.address < address);
    // Functions whose code came out the same are merged, and have a symbol each.
    let aliases = symbols.iter().skip(from).take_while(|symbol| symbol.address == address);
    for symbol in aliases.filter(|_| function.frame == FrameKind::Ordinary) {
        let path = symbol.demangled();
        let parsed = Parsed::new(&path);
        if symbols::is_own(&path, &parsed.name) {
            continue;
        }
        if !traced.is_empty()
            && let Some(site) = traced.get(&parsed.clone().with_trait())
        {
            return Role::Traced(site);
        }
        return Role::Hooked(Box::leak(Box::new(site(&path, parsed, address))));
    }
    Role::Unlisted
}

fn site(path: &str, Parsed { name, of_trait }: Parsed<'_>, address: usize) -> Site {
    let keep = |text: &str| -> &'static str { Box::leak(text.into()) };
    let name = keep(&name);
    Site::new(Info {
        name: Name::Symbol(name, of_trait.map(|(of_trait, at)| (keep(of_trait), at))),
        module: module_of_impl(path).map_or_else(|| module_in(name), keep),
        file: "",
        line: 0,
        address,
        args: &[],
        has_retval: false,
        is_async: false,
        is_root: false,
        by: None,
    })
}

/// The module of an impl block, which the legacy scheme includes if it differs from the type's.
fn module_of_impl(path: &str) -> Option<&str> {
    let (module, rest) = path.split_once('<')?;
    let module = module.strip_suffix("::").filter(|_| rest.starts_with("impl "))?;
    Some(module.trim_end_matches("::_"))
}

/// What comes before a function's own name, or before its type's.
fn module_in(name: &str) -> &str {
    let mut end = 0;
    for (at, _) in name.match_indices(':').step_by(2) {
        end = at;
        if name.get(at + 2..).is_some_and(|rest| rest.starts_with(char::is_uppercase)) {
            break;
        }
    }
    &name[..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_module_comes_from_the_path() {
        for (path, module) in [
            ("app::db::open", "app::db"),
            ("app::db::open::{{closure}}", "app::db"),
            ("<app::db::Pool<T> as core::ops::Drop>::drop", "app::db"),
            ("app::io::<impl core::fmt::Debug for app::db::Pool>::fmt", "app::io"),
            ("app::_::<impl serde::Serialize for app::Db>::serialize", "app"),
            ("main", ""),
        ] {
            assert_eq!(site(path, Parsed::new(path), 1).info.module, module, "of {path}");
        }
    }
}
