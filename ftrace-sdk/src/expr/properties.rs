//! Seeded comparisons with a plain evaluator and a plain matcher.
