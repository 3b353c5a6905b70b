//! What longrein records about its own running.

mod log_file;

pub use log_file::start_logging;
