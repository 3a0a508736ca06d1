//! A callsite's names, changed so that they are valid in filters, paths and expressions.

use tracing_core::Metadata;

/// `text` with `_` for all but letters and digits.
fn word(text: &str) -> String {
    let text = text.strip_prefix("r#").unwrap_or(text);
    text.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect()
}

/// `target::name`.
pub fn function(span: &Metadata<'_>) -> String {
    let segments = span.target().split("::").chain(span.name().split("::"));
    segments.map(word).collect::<Vec<_>>().join("::")
}

/// The first segment of the target, which is a crate's name as a rule.
pub fn system(event: &Metadata<'_>) -> String {
    word(event.target().split("::").next().unwrap_or_default())
}

/// The event's own name, or else the end of its target and its line: `on_request_80`.
pub fn event(event: &Metadata<'_>) -> String {
    // The macros name an event after its file and line.
    if !event.name().starts_with("event ") {
        return word(event.name());
    }
    let module = word(event.target().rsplit("::").next().unwrap_or_default());
    format!("{module}_{}", event.line().unwrap_or(0))
}

/// The fields' names, with `_` added to one that is `taken` or that an earlier one has.
pub fn fields(callsite: &Metadata<'_>, most: usize, taken: &[&str]) -> Vec<&'static str> {
    let mut names = Vec::new();
    for field in callsite.fields().iter().take(most) {
        let mut name = word(field.name());
        while taken.contains(&name.as_str()) || names.contains(&name.as_str()) {
            name.push('_');
        }
        names.push(if name == field.name() { field.name() } else { name.leak() });
    }
    names
}
