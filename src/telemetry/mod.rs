//! What longrein records about its own running.

mod log_file;
mod otlp;

pub use log_file::start_logging;
pub use otlp::Tracer;
