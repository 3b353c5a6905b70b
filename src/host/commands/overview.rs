//! What a user wants to know of the session itself: `/status`, `/config`, its title and its jobs.

use anyhow::Result;
use tokio::sync::watch;

use crate::config::{self, Source};
use crate::host::Handle;
use crate::protocol::{Confinement, Mode, Report, Row, RunningJob, SessionSummary, Tone};
use crate::sys::{self, text};

const RECENT_SESSIONS: usize = 3;

impl Handle {
    /// The mode that a new session of the interface gets when none is set.
    pub fn default_mode(&self) -> Mode {
        self.0.project.interface_mode()
    }

    /// The last few besides this one.
    pub async fn recent_sessions(&self) -> Vec<SessionSummary> {
        let (sessions, own) = (self.0.project.sessions.clone(), self.session_id().clone());
        sys::blocking(move || {
            let others = sessions.folders().into_iter().filter(|folder| folder.id != own);
            others
                .filter_map(|folder| folder.summary())
                .filter(|it| it.damage.is_none())
                .take(RECENT_SESSIONS)
                .collect()
        })
        .await
    }

    pub fn running_jobs(&self) -> watch::Receiver<Vec<RunningJob>> {
        self.0.services.jobs.watch_running()
    }

    pub async fn rename(&self, title: &str) -> Result<()> {
        let folder = self.0.services.folder.clone();
        let title = self.0.services.keys.withhold(title).into_owned();
        sys::blocking(move || folder.set_title(&title)).await
    }

    /// Has the model answer from the conversation so far, which keeps neither the question nor the answer.
    pub async fn ask_aside(&self, question: &str) -> Result<String> {
        self.0.lead.ask_aside(question).await
    }

    pub async fn status_report(&self) -> Report {
        let (places, status) = (&self.config().places, self.0.lead.status());
        let folder = self.0.services.folder.clone();
        let title = sys::blocking(move || folder.title().or_else(|| Some(folder.summary()?.title))).await;
        let (sandbox, tone) = match status.confinement {
            Confinement::Full => ("on", Tone::Plain),
            Confinement::Container => ("in a container", Tone::Plain),
            Confinement::Partial => ("partial; /doctor says how to get the full one", Tone::Warning),
            Confinement::None => ("none; /doctor says why", Tone::Warning),
        };
        let [used, window] = [status.context_used, status.context_window].map(text::compact_number);
        let mut rows = vec![
            Row::new("Session", "Title", title.unwrap_or_else(|| "none yet; /rename gives one".to_owned())),
            Row::new("Session", "Id", self.session_id().as_str()),
            Row::new("Session", "Version", concat!("longrein ", env!("CARGO_PKG_VERSION"))),
            Row::new("Workspace", "Folder", places.cwd.to_string_lossy()),
        ];
        rows.extend(self.branch().await.map(|branch| Row::new("Workspace", "Branch", branch)));
        rows.extend(places.extra.iter().map(|extra| Row::new("Workspace", "Added folder", extra.to_string_lossy())));
        rows.extend([
            Row::new("Workspace", "Mode", status.mode.name()),
            Row::new("Workspace", "Sandbox", sandbox).toned(tone),
            Row::new("Model", "Name", status.model.as_str()),
            Row::new("Model", "Effort", status.effort.map_or("auto", |effort| effort.name())),
            Row::new("Model", "Context", format!("{used} of {window} tokens")),
            Row::new("Model", "Cost", status.spend.to_string()),
        ]);
        rows.extend(self.0.services.jobs.running().into_iter().map(|job| Row::new("Running", job, "")));
        Report { title: "Status".to_owned(), rows, empty: String::new() }
    }

    pub fn config_report(&self) -> Report {
        let by_default = Source::Default.to_string();
        let mut listed = self.config().listing();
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
    pub async fn save_setting(&self, key: String, written: &str) -> Result<String> {
        let value = written.parse().unwrap_or_else(|_| toml::Value::from(written));
        let places = self.config().places.clone();
        let file = places.shown(&places.config.join("config.toml"));
        let news = format!(
            "Saved {key} = {value} in {file}. It holds from the next start, unless a project or a flag sets it."
        );
        sys::blocking(move || config::save_user_setting(&places, &key, value)).await.map(|()| news)
    }
}
