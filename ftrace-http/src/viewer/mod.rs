//! The viewer: one page for browsers, which knows the tracer only through its files.

use std::hash::{BuildHasher, RandomState};

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_SECURITY_POLICY, VARY};
use axum::response::{Html, IntoResponse, Response};

const PAGE: &str = include_str!("page.html");

const STYLES: &[&str] = &[
    include_str!("style/theme.css"),
    include_str!("style/elements.css"),
    include_str!("style/layout.css"),
    include_str!("style/views.css"),
];

/// JavaScript modules, each after those that it imports. They are joined into one, so no two may
/// declare the same name, and an import cannot rename.
const MODULES: &[&str] = &[
    include_str!("script/dom.js"),
    include_str!("script/format.js"),
    include_str!("script/list.js"),
    include_str!("script/place.js"),
    include_str!("script/files.js"),
    include_str!("script/curl.js"),
    include_str!("script/footer.js"),
    include_str!("script/settings.js"),
    include_str!("script/actions.js"),
    include_str!("script/views.js"),
    include_str!("script/controls/recording.js"),
    include_str!("script/controls/instances.js"),
    include_str!("script/controls/functions.js"),
    include_str!("script/controls/triggers.js"),
    include_str!("script/controls/downloads.js"),
    include_str!("script/timeline/read.js"),
    include_str!("script/timeline/trace.js"),
    include_str!("script/timeline/scene.js"),
    include_str!("script/timeline/palette.js"),
    include_str!("script/timeline/draw.js"),
    include_str!("script/timeline/overview.js"),
    include_str!("script/timeline/search.js"),
    include_str!("script/timeline/input.js"),
    include_str!("script/timeline/details.js"),
    include_str!("script/timeline/view.js"),
    include_str!("script/calls/parse.js"),
    include_str!("script/calls/view.js"),
    include_str!("script/profile/parse.js"),
    include_str!("script/profile/view.js"),
    include_str!("script/main.js"),
];

/// Whether the client asks for HTML by name, as a browser does for its address bar.
pub fn is_wanted(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(ACCEPT).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|range| {
        let mut parts = range.split(';').map(str::trim);
        parts.next().is_some_and(|kind| kind.eq_ignore_ascii_case("text/html"))
            && !parts.any(|part| part.strip_prefix("q=").is_some_and(|q| q.parse() == Ok(0.0)))
    })
}

/// With `needs_token`, the curl commands that the page shows send one.
pub fn page(needs_token: bool) -> Response {
    let keys = RandomState::new();
    let nonce = format!("{:016x}{:016x}", keys.hash_one(0), keys.hash_one(1));
    // Trusted types with no policy make every use of innerHTML and its kin an error.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let (style, script) = (STYLES.concat(), script());
    let page = PAGE
        .replacen("<body>", if needs_token { "<body data-token>" } else { "<body>" }, 1)
        .replacen("<!-- style -->", &format!("<style nonce={nonce}>\n{style}</style>"), 1)
        .replacen(
            "<!-- script -->",
            &format!("<script type=module nonce={nonce}>\n{script}</script>"),
            1,
        );
    ([(CONTENT_SECURITY_POLICY, policy), (VARY, "Accept".to_owned())], Html(page)).into_response()
}

/// All modules, less their imports.
fn script() -> String {
    let mut script = String::new();
    let mut is_import = false;
    for line in MODULES.iter().flat_map(|module| module.lines()) {
        if is_import || line.starts_with("import ") {
            is_import = !line.ends_with(';');
        } else {
            script.extend([line, "\n"]);
        }
    }
    script
}
