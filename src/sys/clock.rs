//! The time of day, behind a value that tests can set.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use jiff::{Timestamp, ZonedDateTime};

/// The default is the system's clock. Clones of a fixed clock move together.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    fixed: Option<Arc<Mutex<ZonedDateTime>>>,
}

impl Clock {
    /// In the user's time zone.
    pub fn now(&self) -> ZonedDateTime {
        self.fixed.as_ref().map_or_else(ZonedDateTime::now, |fixed| super::lock(fixed).clone())
    }

    /// Needs no time zone, whose first use lists the system's whole database of them.
    pub fn timestamp(&self) -> Timestamp {
        self.fixed.as_ref().map_or_else(Timestamp::now, |fixed| super::lock(fixed).timestamp())
    }

    #[cfg(test)]
    pub fn fixed(at: &str) -> Self {
        Self { fixed: Some(Arc::new(Mutex::new(at.parse().unwrap()))) }
    }
}

pub fn millis_since(start: Instant) -> u64 {
    start.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
