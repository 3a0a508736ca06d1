//! ftrace-sdk
