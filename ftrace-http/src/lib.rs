//! ftrace-http
