//! The manual keeps in step with the code, and its links resolve.

mod layers;
mod links;
mod reference;

/// A path from the top of the repository.
fn in_repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
