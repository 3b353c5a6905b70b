//! Diagnostics go to a file, because the terminal belongs to the interface.

use std::fs;
use std::sync::Mutex;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::Config;
use crate::sys::files;

/// A larger log is rotated at the next start, replacing the previous one.
const MAX_BYTES: u64 = 8 << 20;

/// `LONGREIN_LOG` sets the level. Other crates are never logged, since they may print requests and their keys. If the
/// file cannot be opened, logging is skipped.
pub fn start_logging(config: &Config) {
    let path = config.paths.data.join("longrein.log");
    if fs::metadata(&path).is_ok_and(|found| found.len() > MAX_BYTES) {
        let _ = fs::rename(&path, path.with_extension("log.old"));
    }
    let Ok(file) = files::open_append(&path) else { return };
    let level = config.env.get("LONGREIN_LOG").and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let to_file = tracing_subscriber::fmt::layer().with_writer(Mutex::new(file)).log_internal_errors(false);
    let _ = tracing_subscriber::registry().with(to_file).with(Targets::new().with_target("longrein", level)).try_init();
}
