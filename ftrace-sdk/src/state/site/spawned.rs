//! The site of all work that is linked to the call that spawned it.
//!
//! It is not a function of the program, so it is in no list and no filter can select it.

use super::{Info, Listed, Name, Site, SiteId};

/// The one id that the list of sites never gives out.
const ID: SiteId = SiteId::SPAWNED;
const NAME: &str = "spawned";

const fn site() -> Site {
    Site::new(Info { name: Name::Given(NAME), ..super::UNLISTED_SPAN })
}

static SITE: Site = site();
pub static SPAWNED: Listed = Listed { id: ID, function: ID, name: NAME, site: &SITE };
/// For work that no traced call spawned. It is never on.
pub static UNLINKED: Site = site();
