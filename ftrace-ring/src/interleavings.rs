//! The portable writer under loom.
