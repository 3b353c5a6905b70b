//! `sessions`, `models` and `config`.

use jiff::tz::TimeZone;

use super::{CliResult, Failure, print};
use crate::client::live;
use crate::config::{Config, Paths};
use crate::policy::Policy;
use crate::protocol::{LiveSession, ModelChoice, SessionId, SessionState, SessionSummary};
use crate::provider::{self, Models};
use crate::session::Sessions;
use crate::sys::text::{counted, head};

#[derive(serde::Serialize)]
struct WithState<'a> {
    #[serde(flatten)]
    summary: &'a SessionSummary,
    state: SessionState,
}

pub fn live_sessions(paths: &Paths, json: bool) -> CliResult {
    let sessions: Vec<_> = live::list(paths).into_iter().map(|it| it.session).collect();
    if json {
        let entry = |it: &LiveSession| serde_json::json!({ "id": it.id, "title": it.title, "cwd": it.cwd, "state": it.state, "cost_usd": it.spend.cost_usd() });
        print::json(&sessions.iter().map(entry).collect::<Vec<_>>())?;
    } else if sessions.is_empty() {
        print::line("No session is live. `longrein --bg PROMPT` starts one in the background.")?;
    } else {
        let row = |it: LiveSession| {
            let id = head(it.id.as_str(), 8).to_owned();
            [id, it.state.words().to_owned(), it.spend.to_string(), it.cwd.display().to_string(), it.title]
        };
        print::table(&sessions.into_iter().map(row).collect::<Vec<_>>())?;
    }
    Ok(0)
}

pub fn sessions(config: &Config, json: bool) -> CliResult {
    let sessions: Vec<_> = Sessions::of(&config.paths.project).list().collect();
    let live = live::list(&config.paths);
    let state = |id: &SessionId| live.iter().find(|it| it.session.id == *id).map(|it| it.session.state);
    if json {
        let entries = sessions
            .iter()
            .map(|summary| WithState { summary, state: state(&summary.id).unwrap_or(SessionState::Closed) });
        print::json(&entries.collect::<Vec<_>>())?;
    } else if sessions.is_empty() {
        print::line("This project has no sessions yet.")?;
    } else {
        let rows = sessions.into_iter().map(|session| {
            let updated = session.updated.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string();
            let state = state(&session.id).map(|state| format!("({}) ", state.words())).unwrap_or_default();
            let title = session.damage.map_or(session.title, |damage| format!("(damaged) {damage}"));
            [session.id.to_string(), updated, state + &title]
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
