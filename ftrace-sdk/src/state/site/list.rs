//! The list of all sites. Those that share a name are one *function* to filters and listings.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex, PoisonError};

use super::{SPAWNED, Site, SiteId, name};
use crate::state::registry::Registry;

/// The sites that `#[traced]` made, gathered by the linker.
#[allow(unsafe_code)]
#[linkme::distributed_slice]
pub static SITES: [Site];

static LIST: Registry<Listed> = Registry::new();
static FUNCTIONS: LazyLock<Mutex<HashMap<&'static str, Vec<SiteId>>>> =
    LazyLock::new(Mutex::default);

/// A site that has its id and its name.
pub struct Listed {
    pub id: SiteId,
    /// The first site of this name, which stands for them all.
    pub function: SiteId,
    pub name: &'static str,
    pub site: &'static Site,
}

pub fn get(id: SiteId) -> Option<&'static Listed> {
    LIST.get(id.0 as usize).or_else(|| (id == SPAWNED.id).then_some(&SPAWNED))
}

pub fn count() -> usize {
    LIST.len()
}

/// Every site, by id.
pub fn all() -> impl Iterator<Item = &'static Listed> + Clone {
    LIST.iter()
}

/// One site for each name, in the order of `available_filter_functions`.
pub fn functions() -> impl Iterator<Item = &'static Listed> + Clone {
    all().filter(|listed| listed.id == listed.function)
}

/// The sites that share the name of `function`.
pub fn sites_of(function: SiteId) -> Vec<&'static Listed> {
    let functions = FUNCTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    let sites = get(function).and_then(|listed| functions.get(listed.name));
    sites.into_iter().flatten().filter_map(|&id| get(id)).collect()
}

/// Lists the sites that were linked into the program, in one run with `others`. Runs once.
pub fn add_linked(others: &[&'static Site]) {
    add(&SITES.iter().chain(others.iter().copied()).collect::<Vec<_>>());
}

/// Lists `sites` in the order of their names. Any that the list has no room for stay off.
pub fn add(sites: &[&'static Site]) {
    let mut named: Vec<_> = name::of_all(sites).into_iter().zip(sites).collect();
    named.sort_by(|a, b| a.0.cmp(&b.0));
    let mut functions = FUNCTIONS.lock().unwrap_or_else(PoisonError::into_inner);
    functions.reserve(named.len());
    for (name, &site) in named {
        let name: &'static str = name.leak();
        LIST.push(|id| {
            let id = SiteId(id);
            let sites = functions.entry(name).or_default();
            sites.push(id);
            Listed { id, function: sites[0], name, site }
        });
    }
}
