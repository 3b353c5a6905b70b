//! What works, what does not, and how to mend it.

use super::language_servers;
use super::project::{Audience, Project};
use crate::config::{self, AgentRunner, RunnerKind};
use crate::protocol::{Confinement, ModelName, Notice, Report, Row, Tone};
use crate::sys::{self, files, text};
use crate::tools::names::TOOL_CALL;

impl Project {
    /// `model` is the one in use, if there is a session.
    pub async fn doctor(&self, model: Option<&ModelName>) -> Report {
        let (models, sandbox, extensions, servers, memory) = tokio::join!(
            self.model_rows(model),
            self.sandbox_rows(),
            self.extensions.doctor(),
            self.extensions.servers.doctor(),
            self.memory.doctor(),
        );
        let installed = self.language_servers.clone();
        let languages = sys::blocking(move || language_servers::doctor(&installed)).await;
        let settings = self.settings_rows();
        let storage = self.storage_rows();
        let terminal = self.terminal_rows();
        let rows = [models, sandbox, settings, extensions, servers, languages, storage, memory, terminal].concat();
        Report { title: "Doctor".to_owned(), rows, empty: String::new() }
    }

    /// What the user is told at the start without asking.
    pub(super) fn warnings(&self) -> Vec<Notice> {
        let mut warnings = self.settings_warnings();
        // A hook may be a guard, so one that will not run is not left for `doctor` to find.
        warnings.extend_from_slice(self.hooks.skipped());
        if let unenforced @ [_, ..] = self.policy.unenforced().as_slice() {
            let rules = unenforced.join(", ");
            warnings.push(format!("These deny or ask rules match nothing here: {rules}. `longrein doctor` says why."));
        }
        if let waiting @ [_, ..] = self.config.waiting_plugins().as_slice() {
            let names = text::listed(waiting.iter().map(|plugin| plugin.id.clone()), 5);
            warnings.push(format!(
                "These plugins of Claude Code's are not used yet: {names}. `longrein plugin add NAME` takes one."
            ));
        }
        if !self.config.untrusted.is_empty() {
            let hint = match self.audience {
                Audience::Person | Audience::Editor => "Start longrein again to be asked, or pass --trust",
                Audience::Script | Audience::Program => "Pass --trust, or trust it once in the interface",
            };
            let grants = self.config.untrusted.join("; ");
            warnings.push(format!("This folder is not trusted, so these were ignored: {grants}. {hint}."));
        }
        let shortfall = match (self.config.settings.sandbox.runner, self.runner.confinement()) {
            (RunnerKind::Direct, _) | (_, Confinement::Full | Confinement::Container) => None,
            // Seatbelt is the most that a Mac has, and it reports a failed self-test at first use.
            (runner, Confinement::Partial) if runner == RunnerKind::Seatbelt || cfg!(target_os = "macos") => None,
            (_, Confinement::Partial) => {
                Some("The sandbox is partial here: it cannot protect files inside the workspace, so more is asked.")
            }
            (_, Confinement::None) => Some("Commands run without a sandbox here."),
        };
        warnings.extend(
            shortfall.map(|shortfall| format!("{shortfall} `longrein doctor` prints the steps to the full sandbox.")),
        );
        warnings.extend(self.spelling_gap());
        warnings.into_iter().map(Notice::warning).collect()
    }

    /// Linux ties a mount to one spelling of a name, and the sandbox guards files in the workspace with mounts.
    fn spelling_gap(&self) -> Option<String> {
        let uses_mounts = matches!(self.runner.confinement(), Confinement::Full | Confinement::Container);
        let mut folders = self.config.paths.workspace().filter(|_| uses_mounts);
        let folder = folders.find(|folder| sys::spelling::is_ignored_in(folder))?;
        Some(format!(
            "{} is on a drive that ignores case, so a program in the sandbox can open a hidden or protected file by \
             spelling its name differently. Move the project to a Linux file system to close that gap.",
            folder.display()
        ))
    }

    fn settings_warnings(&self) -> Vec<String> {
        let disabled = self.config.with_sources("tools.disabled", &self.config.settings.tools.disabled);
        let misspelt = disabled.filter(|(name, _)| !name.starts_with("mcp__")).filter_map(|(name, source)| {
            let tools = self.config.tools.names().chain([TOOL_CALL]);
            let (meant, _) = config::nearest(name, tools).filter(|(meant, _)| meant != name)?;
            Some(format!(
                "{source}: there is no tool `{}` to disable. Did you mean `{meant}`?",
                text::one_line(name, 80)
            ))
        });
        self.config.warnings.iter().cloned().chain(misspelt).collect()
    }

    async fn model_rows(&self, in_use: Option<&ModelName>) -> Vec<Row> {
        let chosen = self.config.settings.model.as_ref().filter(|_| in_use.is_none());
        match chosen.map(|written| self.models.resolve(written)).transpose() {
            Ok(chosen) => self.models.doctor(in_use.or(chosen.as_ref())).await,
            Err(error) => vec![Row::new("Models", "Model", format!("{error:#}")).with_tone(Tone::Error)],
        }
    }

    async fn sandbox_rows(&self) -> Vec<Row> {
        let settings = &self.config.settings;
        let runner = self.runner.clone();
        let failure = |label: &str, value: String| Row::new("Sandbox", label, value).with_tone(Tone::Error);
        let mut rows = sys::blocking(move || runner.doctor()).await;
        if let Some(Err(error)) = settings.permissions.mode.map(|mode| self.usable_mode(mode)) {
            rows.push(failure("Mode", error.to_string()));
        }
        rows.extend(self.spelling_gap().map(|gap| Row::new("Sandbox", "Drive", gap).with_tone(Tone::Warning)));
        if settings.agents.runner == AgentRunner::Docker {
            let faults = match self.container() {
                Ok(container) => {
                    let rows = sys::blocking(move || container.doctor()).await;
                    rows.into_iter().filter(|row| row.tone == Tone::Error).map(|row| row.value).collect()
                }
                Err(error) => vec![format!("{error:#}")],
            };
            rows.extend(faults.into_iter().map(|fault| failure("Agents' containers", fault)));
        }
        rows
    }

    fn settings_rows(&self) -> Vec<Row> {
        let config = &self.config;
        let warning = |label: &str, value: String| Row::new("Settings", label, value).with_tone(Tone::Warning);
        let read = "all read; `longrein config` shows each value and its source";
        let mut rows = vec![Row::new("Settings", "Files", read).with_tone(Tone::Good)];
        rows.extend(self.settings_warnings().into_iter().map(|line| warning("Ignored", line)));
        let untrusted =
            config.untrusted.iter().map(|grant| format!("{grant}; accept the trust prompt, or pass --trust"));
        rows.extend(untrusted.map(|line| warning("Not trusted", line)));
        let skipped = config.skipped.iter().chain(self.policy.skipped()).chain(self.hooks.skipped());
        rows.extend(skipped.map(|line| Row::new("Settings", "Skipped", line)));
        let kinds = self.agent_kinds();
        rows.extend(kinds.problems.into_iter().map(|line| warning("Agents", line)));
        rows.extend(kinds.skipped.into_iter().map(|line| Row::new("Settings", "Skipped", line)));
        rows.extend(
            config
                .plugins
                .iter()
                .map(|plugin| Row::new("Settings", format!("Plugin {}", plugin.id), plugin.state.words())),
        );
        rows
    }

    fn storage_rows(&self) -> Vec<Row> {
        let paths = &self.config.paths;
        let row = |label: &str, value: String| Row::new("Storage", label, value);
        let folder = &paths.project;
        let shown = paths.shown(&paths.project);
        let mut rows = vec![match files::create_private_dir(folder).and_then(|()| tempfile::tempfile_in(folder)) {
            Ok(_) => row("Sessions", shown).with_tone(Tone::Good),
            Err(error) => {
                let fix = format!("cannot write in {shown}: {error}. Mend that, or set XDG_DATA_HOME");
                row("Sessions", fix).with_tone(Tone::Error)
            }
        }];
        if sys::paths::programs("git", self.config.env.get("PATH").unwrap_or_default()).next().is_none() {
            rows.push(
                row("Worktrees", "they need git, which is not on PATH; install it".to_owned()).with_tone(Tone::Warning),
            );
        }
        rows
    }

    fn terminal_rows(&self) -> Vec<Row> {
        let env = &self.config.env;
        let row = |label: &str, value: &str| Row::new("Terminal", label, value);
        let kind = match env.get("TERM") {
            None | Some("dumb") => {
                row("Type", "TERM names no full-screen terminal; set it, or use -p").with_tone(Tone::Warning)
            }
            Some(term) => row("Type", term).with_tone(Tone::Good),
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| env.get(name)).unwrap_or("C");
        let text = if locale.to_ascii_lowercase().replace('-', "").contains("utf8") {
            row("Locale", locale).with_tone(Tone::Good)
        } else {
            let fix = format!("{locale} is not UTF-8; if borders look wrong, set LANG=C.UTF-8");
            row("Locale", &fix).with_tone(Tone::Warning)
        };
        vec![kind, text]
    }
}
