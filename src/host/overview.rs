//! What a user wants to know of the session itself: `/status`, `/config` and its title.

use std::path::PathBuf;

use anyhow::Result;

use super::revision;
use super::session::Session;
use crate::config::{self, Paths, Source};
use crate::protocol::{Confinement, Inventory, Report, Row, SessionSummary, Tone};
use crate::session::Sessions;
use crate::sys::env::Env;
use crate::sys::{self, text};

const RECENT_SESSIONS: usize = 3;

/// The last few besides this one.
pub async fn recent_sessions(session: &Session) -> Vec<SessionSummary> {
    let sessions = session.project.sessions.clone();
    let own = session.id().clone();
    sys::blocking(move || {
        let others = sessions.folders().into_iter().filter(|folder| folder.id != own);
        others.filter_map(|folder| folder.summary()).filter(|it| it.damage.is_none()).take(RECENT_SESSIONS).collect()
    })
    .await
}

pub async fn rename(session: &Session, title: &str) -> Result<String> {
    let folder = session.services.folder.clone();
    let title = session.services.redactor.redact(title).into_owned();
    sys::blocking(move || folder.set_title(&title).map(|()| format!("This session is now called \"{title}\"."))).await
}

pub async fn sessions(session: &Session) -> Vec<SessionSummary> {
    let config = session.project.config.clone();
    sys::blocking(move || crate::session::resumable(&config.paths)).await
}

pub async fn sessions_in(env: Env, folder: Option<PathBuf>) -> Result<Vec<SessionSummary>> {
    sys::blocking(move || {
        let paths = Paths::find(folder.as_deref().unwrap_or("/".as_ref()), &env)?;
        let projects = paths.stored_projects().filter(|project| folder.is_none() || *project == paths.project);
        let mut found: Vec<_> =
            projects.flat_map(|it| Sessions::of(&it).folders()).filter_map(|it| it.summary()).collect();
        found.retain(|session| session.damage.is_none() && (folder.is_none() || session.cwd == paths.cwd));
        found.sort_by_key(|session| std::cmp::Reverse(session.updated));
        Ok(found)
    })
    .await
}

/// It waits for servers no longer than a first request would.
pub async fn inventory(session: &Session) -> Box<Inventory> {
    let project = &session.project;
    let (skills, servers) = tokio::join!(project.extensions.skills(), project.extensions.servers.ready());
    let servers: Vec<_> = servers.iter().map(|server| server.summary()).collect();
    let is_enabled = project.enabled_tools();
    let built_in = project.config.tools.names().map(str::to_owned);
    let tools = built_in.chain(servers.iter().flat_map(|server| server.tools.clone()));
    let kinds = &session.supervisor.spawner.kinds().all;
    Box::new(Inventory {
        tools: tools.filter(|tool| is_enabled(tool) && !project.policy.denies_tool(tool)).collect(),
        servers,
        commands: project.extensions.commands(),
        skills: skills.for_model().map(|skill| skill.name.clone()).collect(),
        agents: kinds.iter().map(|kind| (kind.name.clone(), kind.description.clone())).collect(),
        plugins: project.config.paths.plugins.iter().map(|plugin| (plugin.name.clone(), plugin.root.clone())).collect(),
        output_style: project.config.settings.output_style.clone(),
    })
}

pub async fn status_report(session: &Session) -> Report {
    let paths = &session.project.config.paths;
    let status = session.lead.status();
    let folder = session.services.folder.clone();
    let title = sys::blocking(move || folder.title().or_else(|| Some(folder.summary()?.title))).await;
    let (sandbox, tone) = match status.confinement {
        Confinement::Full => ("on", Tone::Plain),
        Confinement::Container => ("in a container", Tone::Plain),
        Confinement::Partial => ("partial; /doctor says what it lacks", Tone::Warning),
        Confinement::None => ("none; /doctor says why", Tone::Warning),
    };
    let [used, window] = [status.context_used, status.context_window].map(text::compact_number);
    let mut rows = vec![
        Row::new("Session", "Title", title.unwrap_or_else(|| "none yet; /rename gives one".to_owned())),
        Row::new("Session", "Id", session.id().as_str()),
        Row::new("Session", "Version", concat!("longrein ", env!("CARGO_PKG_VERSION"))),
        Row::new("Workspace", "Folder", paths.cwd.to_string_lossy()),
    ];
    rows.extend(revision::branch(session).await.map(|branch| Row::new("Workspace", "Branch", branch)));
    rows.extend(paths.extra.iter().map(|extra| Row::new("Workspace", "Added folder", extra.to_string_lossy())));
    rows.extend([
        Row::new("Workspace", "Mode", status.mode.name()),
        Row::new("Workspace", "Sandbox", sandbox).with_tone(tone),
        Row::new("Model", "Name", status.model.as_str()),
        Row::new("Model", "Effort", status.effort.map_or("auto", |effort| effort.name())),
        Row::new("Model", "Context", format!("{used} of {window} tokens")),
        Row::new("Model", "Cost", status.spend.to_string()),
    ]);
    rows.extend(session.services.jobs.running().into_iter().map(|job| Row::new("Running", job, "")));
    Report { title: "Status".to_owned(), rows, empty: String::new() }
}

pub fn config_report(session: &Session) -> Report {
    let by_default = Source::Default.to_string();
    let mut listed = session.project.config.listing();
    listed.sort_by_key(|setting| setting.source == by_default);
    let rows = listed.into_iter().map(|setting| {
        let section = if setting.source == by_default { "Defaults".to_owned() } else { setting.source };
        Row::new(section, setting.key, setting.spelt)
    });
    Report {
        title: "Settings in force · /config KEY VALUE saves one".to_owned(),
        rows: rows.collect(),
        empty: String::new(),
    }
}

/// `written` is read as TOML, or else as a string.
pub async fn save_setting(session: &Session, key: String, written: &str) -> Result<String> {
    let value = written.parse().unwrap_or_else(|_| toml::Value::from(written));
    let paths = session.project.config.paths.clone();
    let file = paths.shown(&paths.config.join("config.toml"));
    let message =
        format!("Saved {key} = {value} in {file}. It holds from the next start, unless a project or a flag sets it.");
    sys::blocking(move || config::save_user_setting(&paths, &key, value)).await.map(|()| message)
}
