//! The SDK's layers and its reference keep in step with its code.

mod layers;
mod reference;

/// A path from the top of the repository.
fn in_repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
