//! `sessions`, `models` and `config`.

use jiff::tz::TimeZone;

use super::{CliResult, Failure, print};
use crate::config::Config;
use crate::policy::Policy;
use crate::protocol::ModelChoice;
use crate::provider::{self, Models};
use crate::session::Sessions;
use crate::sys::text::counted;

pub fn sessions(config: &Config, json: bool) -> CliResult {
    let sessions: Vec<_> = Sessions::of(&config.paths.project).list().collect();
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

pub async fn models(config: &Config, refresh: bool, json: bool) -> CliResult {
    if refresh {
        let count = provider::refresh_catalog(config).await?;
        print::warning(&format!("fetched the limits and prices of {}.", counted(count, "model")));
    }
    let mut choices = Models::new(config).map_err(Failure::Usage)?.choices();
    choices.retain(|choice| choice.ready);
    let local = provider::discover_local(config).await;
    let local: Vec<_> = local.into_iter().filter(|it| choices.iter().all(|known| known.name != it.name)).collect();
    choices.extend(local);
    if json {
        let entry = |it: &ModelChoice| serde_json::json!({ "name": it.name, "note": it.note });
        print::json(&choices.iter().map(entry).collect::<Vec<_>>())?;
    } else if choices.is_empty() {
        print::line("No model can be used yet. Set a key such as ANTHROPIC_API_KEY, or start a local server.")?;
    } else {
        print::table(&choices.into_iter().map(|choice| [choice.name.to_string(), choice.note]).collect::<Vec<_>>())?;
    }
    Ok(0)
}

pub fn settings(config: &Config, json: bool) -> CliResult {
    // A rule that would stop a session from starting must not look as if it were in force.
    Policy::new(config).map_err(Failure::Usage)?;
    config.warnings.iter().for_each(|warning| print::warning(warning));
    if !config.untrusted.is_empty() {
        let grants = counted(config.untrusted.len(), "grant");
        print::warning(&format!("this folder is not trusted, so the list lacks {grants}. Add --trust to see them."));
    }
    let listing = config.listing();
    if json {
        print::json(&listing)?;
    } else {
        let rows: Vec<_> = listing.into_iter().map(|each| [each.key, each.spelt, each.source]).collect();
        print::table(&rows)?;
    }
    Ok(0)
}
