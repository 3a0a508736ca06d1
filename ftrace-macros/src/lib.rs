//! ftrace-macros
