//! What works, what does not, and how to mend it.

use super::project::{Audience, Project};
use crate::config::RunnerKind;
use crate::protocol::{Confinement, ModelName, Notice, Report, Row, Tone};
use crate::sys::{self, files};

impl Project {
    /// `model` is the one in use, if there is a session.
    pub async fn doctor(&self, model: Option<&ModelName>) -> Report {
        let mut rows = Vec::new();
        let chosen = match (model, &self.config.settings.model) {
            (Some(model), _) => Some(model.clone()),
            (None, Some(written)) => {
                let failed =
                    |error: &anyhow::Error| rows.push(toned(Tone::Error, "Model", written, format!("{error:#}")));
                self.models.resolve(written).inspect_err(failed).ok()
            }
            (None, None) => self.models.default_model(),
        };
        rows.extend(self.models.doctor(chosen.as_ref()).await);
        let runner = self.runner.clone();
        rows.extend(sys::blocking(move || runner.doctor()).await);
        rows.extend(self.settings_rows());
        rows.extend(self.knowledge.doctor().await);
        rows.push(self.storage_row());
        rows.extend(self.memory.doctor().await);
        rows.extend(self.terminal_rows());
        Report { title: "Doctor".to_owned(), rows, empty: String::new() }
    }

    /// What the user is told at the start without asking.
    pub(super) fn warnings(&self) -> Vec<Notice> {
        let mut warnings = self.config.warnings.clone();
        // A hook may be a guard, so one that will not run is not left for `doctor` to find.
        warnings.extend_from_slice(self.hooks.skipped());
        if !self.config.untrusted.is_empty() {
            let way_out = match self.audience {
                Audience::Person => "Start longrein again to be asked, or pass --trust",
                Audience::Script => "Pass --trust, or trust it once in the interface",
            };
            let grants = self.config.untrusted.join("; ");
            warnings.push(format!("This folder is not trusted, so these were ignored: {grants}. {way_out}."));
        }
        match (self.config.settings.sandbox.runner, self.runner.confinement()) {
            (RunnerKind::Direct, _) | (_, Confinement::Full | Confinement::Container) => {}
            (_, Confinement::Partial) => warnings.push("The sandbox is partial here: it cannot protect files inside the workspace. `longrein doctor` says why.".to_owned()),
            (_, Confinement::None) => warnings.push("Commands run without a sandbox here. `longrein doctor` says why.".to_owned()),
        }
        warnings.into_iter().map(Notice::warning).collect()
    }

    fn settings_rows(&self) -> Vec<Row> {
        let config = &self.config;
        let mut rows =
            vec![toned(Tone::Good, "Settings", "files", "all read; `longrein config` shows each value and its source")];
        rows.extend(config.warnings.iter().map(|warning| toned(Tone::Warning, "Settings", "warning", warning)));
        let untrusted = |grant: &String| {
            toned(
                Tone::Warning,
                "Settings",
                "not trusted",
                format!("{grant}; accept the trust prompt, or pass --trust"),
            )
        };
        rows.extend(config.untrusted.iter().map(untrusted));
        let skipped = config.skipped.iter().chain(self.policy.skipped()).chain(self.hooks.skipped());
        rows.extend(skipped.map(|line| Row::new("Settings", "skipped", line)));
        rows
    }

    fn storage_row(&self) -> Row {
        let folder = &self.config.places.project;
        match files::create_private_dir(folder).and_then(|()| tempfile::tempfile_in(folder)) {
            Ok(_) => toned(Tone::Good, "Storage", "sessions", folder.display().to_string()),
            Err(error) => {
                let fix = format!("cannot write in {}: {error}. Mend that, or set XDG_DATA_HOME", folder.display());
                toned(Tone::Error, "Storage", "sessions", fix)
            }
        }
    }

    fn terminal_rows(&self) -> [Row; 2] {
        let env = &self.config.env;
        let kind = match env.get("TERM") {
            None | Some("dumb") => {
                toned(Tone::Warning, "Terminal", "type", "TERM names no full-screen terminal; set it, or use -p")
            }
            Some(term) => toned(Tone::Good, "Terminal", "type", term),
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| env.get(name)).unwrap_or("C");
        let text = if locale.to_ascii_lowercase().replace('-', "").contains("utf8") {
            toned(Tone::Good, "Terminal", "locale", locale)
        } else {
            toned(
                Tone::Warning,
                "Terminal",
                "locale",
                format!("{locale} is not UTF-8; if borders look wrong, set LANG=C.UTF-8"),
            )
        };
        [kind, text]
    }
}

fn toned(tone: Tone, section: &str, label: &str, value: impl Into<String>) -> Row {
    Row { tone, ..Row::new(section, label, value) }
}
