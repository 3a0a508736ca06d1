//! ftrace-ring
