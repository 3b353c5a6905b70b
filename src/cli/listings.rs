//! `sessions`, `config` and `doctor`.

use jiff::tz::TimeZone;

use super::{Failure, Outcome, print};
use crate::config::Config;
use crate::host::{Audience, Project};
use crate::policy::Policy;
use crate::protocol::{Row, Tone};
use crate::provider::Models;
use crate::session::Sessions;

pub fn sessions(config: &Config, json: bool) -> Outcome {
    let sessions: Vec<_> = Sessions::of(&config.places.project).list().collect();
    if json {
        print::json(&sessions)?;
    } else if sessions.is_empty() {
        print::line("This project has no sessions yet.")?;
    } else {
        let rows = sessions.into_iter().map(|session| {
            let updated = session.updated.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
            [
                session.id.to_string(),
                updated,
                session.damage.map_or(session.title, |damage| format!("(damaged) {damage}")),
            ]
        });
        print::table(&rows.collect::<Vec<_>>())?;
    }
    Ok(0)
}

pub fn settings(config: &Config, json: bool) -> Outcome {
    // A rule that would stop a session from starting must not look as if it were in force.
    Policy::new(config).map_err(Failure::Usage)?;
    let listing = config.listing();
    if json {
        print::json(&listing)?;
    } else {
        let rows: Vec<_> = listing.into_iter().map(|each| [each.key, each.value, each.source]).collect();
        print::table(&rows)?;
    }
    Ok(0)
}

pub async fn doctor(config: Config, json: bool) -> Outcome {
    let project = Models::new(&config).and_then(|models| Project::new(config, models, Audience::Script, None, None));
    let project = project.map_err(Failure::Usage)?;
    let report = project.doctor(None).await;
    project.shut_down().await;
    if json {
        let check = |row: &Row| serde_json::json!({ "section": row.section, "check": row.label, "status": row.tone, "detail": row.value });
        print::json(&report.rows.iter().map(check).collect::<Vec<_>>())?;
    } else {
        print::report(&report)?;
    }
    Ok(report.rows.iter().any(|row| row.tone == Tone::Error).into())
}
