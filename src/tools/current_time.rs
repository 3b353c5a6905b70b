//! The date and time, here or elsewhere.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use async_trait::async_trait;
use jiff::ZonedDateTime;
use jiff::tz::{Offset, TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::ToolSpec;
use crate::protocol::ToolTraits;
use crate::sys::clock::Clock;
use crate::sys::text;
use crate::tools::Definition;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits::named("CurrentTime"),
    build: |services| Some(Arc::new(CurrentTime::new(services.clock.clone()))),
};

pub struct CurrentTime {
    clock: Clock,
}

impl CurrentTime {
    pub fn new(clock: Clock) -> Self {
        Self { clock }
    }
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    /// Such as Asia/Tokyo
    timezone: Option<String>,
    utc_offset_hours: Option<f64>,
}

#[async_trait]
impl Tool for CurrentTime {
    fn spec(&self) -> ToolSpec {
        spec_of::<Parameters>(
            DEFINITION.traits.name,
            "The date and time, in the user's time zone unless another is given.",
        )
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let now = in_requested_zone(self.clock.now(), &parse_arguments(arguments)?)?;
        let zone = now.time_zone().iana_name().map_or_else(|| now.strftime("UTC%:z").to_string(), str::to_owned);
        let time = now.strftime("%Y-%m-%dT%H:%M:%S%:z, %A").to_string();
        Ok(Prepared::ready(&zone, Output::new(&time, format!("{time} ({zone})"))))
    }
}

/// A zone's name wins over an offset, since it knows of summer time.
fn in_requested_zone(now: ZonedDateTime, parameters: &Parameters) -> Result<ZonedDateTime> {
    let name = parameters.timezone.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let zone = match (name, parameters.utc_offset_hours) {
        (Some(name), _) => TimeZone::get(name).map_err(|_| {
            let name = text::one_line(name, 80);
            anyhow!("There is no time zone `{name}`. Give a name such as Europe/Paris, or utc_offset_hours alone.")
        })?,
        (None, Some(hours)) => {
            ensure!((-12.0..=14.0).contains(&hours), "Give utc_offset_hours from -12 to 14, such as 5.5.");
            TimeZone::fixed(Offset::from_seconds((hours * 60.0).round() as i32 * 60)?)
        }
        (None, None) => return Ok(now),
    };
    Ok(now.with_time_zone(zone))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_moves_to_the_zone_asked_for() {
        let cases = [
            (None, None, "12-31 23:30 +00:00"),
            (None, Some(5.75), "01-01 05:15 +05:45"),
            (None, Some(-3.5), "12-31 20:00 -03:30"),
            (Some("UTC"), Some(9.0), "12-31 23:30 +00:00"),
            (None, Some(99.0), "from -12 to 14"),
            (Some("Mars/Olympus"), None, "no time zone `Mars/Olympus`"),
        ];
        for (timezone, utc_offset_hours, expected) in cases {
            let parameters = Parameters { timezone: timezone.map(str::to_owned), utc_offset_hours };
            let told = match in_requested_zone(Clock::fixed("2026-12-31T23:30Z[UTC]").now(), &parameters) {
                Ok(time) => time.strftime("%m-%d %H:%M %:z").to_string(),
                Err(error) => error.to_string(),
            };
            assert!(told.contains(expected), "{told}");
        }
    }
}
