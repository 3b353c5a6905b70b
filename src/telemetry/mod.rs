//! The diagnostic log and OpenTelemetry traces.

mod log_file;
mod otlp;

pub use log_file::start_logging;
pub use otlp::Tracer;
