//! Loads the settings layers in order of precedence.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use toml::Value;

use super::SettingSource;
use super::assignment::{self, Assignment, Source};
use super::file::{LOCAL_FILE, USER_FILE, read_text};
use super::trust::{self, Trust};
use super::{Config, Paths, claude, credentials, managed, own};
use crate::protocol::{GUARD_EVENTS, ToolCatalog};
use crate::sys::env::Env;
use crate::sys::{json, paths, text};

const PROJECT_FILES: [(SettingSource, &str); 4] = [
    (SettingSource::Project, ".claude/settings.json"),
    (SettingSource::Project, ".longrein/config.toml"),
    (SettingSource::Local, ".claude/settings.local.json"),
    (SettingSource::Local, LOCAL_FILE),
];
pub(super) const SETTINGS_FLAG: &str = "--settings";

/// Settings given on the command line.
#[derive(Clone, Default)]
pub struct Overrides {
    /// The `KEY=VALUE` of each `--set`.
    pub set: Vec<String>,
    /// A flag, the dotted key that it stands for, and its value.
    pub flags: Vec<(&'static str, &'static str, Value)>,
    /// Each `--settings`: a file in Claude Code's format, or that JSON itself.
    pub settings: Vec<String>,
    /// The only sources to read, besides the user's `config.toml` and managed ones.
    pub sources: Option<Vec<SettingSource>>,
    pub trust: bool,
    /// The tools that rules and hooks can name.
    pub tools: ToolCatalog,
}

impl Config {
    pub fn load(cwd: &Path, env: Env, overrides: &Overrides) -> Result<Self> {
        let paths = Paths { sources: overrides.sources.clone(), ..Paths::find(cwd, &env)? };
        let mut config = Self { tools: overrides.tools, ..Self::empty(paths.clone(), env) };
        config.credentials = credentials::load(&paths)?;

        let user_files = [
            paths.home.join(".claude/settings.json"),
            paths.claude.join("settings.json"),
            paths.config.join(USER_FILE),
        ];
        let [usual, theirs, ours] = &user_files;
        if paths.reads(SettingSource::User) {
            // Moving Claude Code's folder drops no guard.
            let mut found = if usual == theirs { Vec::new() } else { config.read(usual)? };
            found.retain(is_guard);
            found.extend(config.read(theirs)?);
            config.apply(found, &paths.cwd)?;
        }
        let found = config.read(ours)?;
        config.apply(found, &paths.cwd)?;
        let mut projects = Vec::new();
        for folder in [&paths.root].into_iter().chain((paths.cwd != paths.root).then_some(&paths.cwd)) {
            let files =
                PROJECT_FILES.iter().filter(|(source, _)| paths.reads(*source)).map(|(_, name)| folder.join(name));
            for path in files.filter(|path| !user_files.contains(path)) {
                projects.extend(config.read(&path)?.into_iter().map(|assignment| (assignment, folder)));
            }
        }
        // Read trust after the files. Another process records trust for a rule before it saves the rule, so in this
        // order no saved rule appears untrusted.
        if !overrides.trust {
            config.trust = Trust::load(&paths)?;
            config.trusted = config.trust.is_accepted();
        }
        for (assignment, folder) in projects {
            if !config.is_ours_already(&assignment) && config.is_allowed_from_project(&assignment) {
                config.apply(vec![assignment], folder)?;
            }
        }
        let (defaults, binding) = managed::read(&mut config)?;
        config.apply(defaults, &paths.cwd)?;
        for given in &overrides.settings {
            let found = config.read_given(given)?;
            config.apply(found, &paths.cwd)?;
        }
        config.apply(own::variables(&config.env)?, &paths.cwd)?;
        for (flag, key, value) in &overrides.flags {
            let key = key.split('.').map(str::to_owned).collect();
            config.apply(own::value(key, value.clone(), &Source::Flag(flag))?, &paths.cwd)?;
        }
        for pair in &overrides.set {
            config.apply(own::set(pair)?, &paths.cwd)?;
        }
        config.drop_what_managed_settings_forbid();
        config.apply(binding, &paths.cwd)?;
        config.settings =
            assignment::fold(&config.assignments).try_into().context("the settings do not fit together")?;
        if config.settings.env.get("PATH").is_some_and(|path| path.contains("$PATH") || path.contains("${PATH}")) {
            config.settings.env.remove("PATH");
            config
                .warnings
                .push("`env.PATH` was ignored: $PATH is not filled in there. Write the whole list.".to_owned());
        }
        config.env = config.env.with(config.settings.env.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        Ok(config)
    }

    fn read(&mut self, path: &Path) -> Result<Vec<Assignment>> {
        let Some(content) = read_text(path, &self.paths)? else { return Ok(Vec::new()) };
        let name = self.paths.shown(path);
        if path.extension().is_some_and(|extension| extension == "toml") {
            return own::file(&name, &content);
        }
        self.import(&name, &content)
    }

    fn read_given(&mut self, given: &str) -> Result<Vec<Assignment>> {
        let content = match given.trim_start().starts_with('{') {
            true => given.to_owned(),
            false => read_text(&self.paths.absolute(given), &self.paths)?
                .with_context(|| format!("{SETTINGS_FLAG}: there is no file {}", text::one_line(given, 200)))?,
        };
        json::object(&content).context(SETTINGS_FLAG)?;
        self.import(SETTINGS_FLAG, &content)
    }

    fn import(&mut self, name: &str, content: &str) -> Result<Vec<Assignment>> {
        let found = claude::file(name, content)?.with_read_denials(&self.paths);
        self.skipped.extend(found.skipped);
        self.warnings.extend(found.warnings);
        Ok(found.assignments)
    }

    /// A value in a file of ours beats one in a file of Claude Code's, at any level. The mode follows the levels.
    fn is_ours_already(&self, theirs: &Assignment) -> bool {
        matches!(theirs.source, Source::Foreign(..))
            && !assignment::is_additive(&theirs.key)
            && !theirs.is_at("permissions.mode")
            && self.assignments.iter().any(|ours| ours.key == theirs.key && matches!(ours.source, Source::File(..)))
    }

    fn is_allowed_from_project(&mut self, assignment: &Assignment) -> bool {
        if assignment.is_at("permissions.secret_exceptions") {
            let user_file = self.paths.shown(&self.paths.config.join(USER_FILE));
            self.warnings
                .push(format!("{}: secret_exceptions was ignored. It counts only in {user_file}.", assignment.source));
            return false;
        }
        trust::is_harmless(assignment, &self.assignments) || self.admit(&trust::grant_of(assignment))
    }

    /// Relative `add_dirs` entries are resolved against `base`.
    fn apply(&mut self, assignments: Vec<Assignment>, base: &Path) -> Result<()> {
        for assignment in assignments {
            if let Some(written) = assignment.value.as_str().filter(|_| assignment.is_at("add_dirs")) {
                self.add_folder(paths::absolute(written, base, &self.paths.home), &assignment.source)?;
            }
            self.assignments.push(assignment);
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: PathBuf, source: &Source) -> Result<()> {
        let resolved = paths::resolve(&folder);
        if !resolved.is_dir() {
            let problem = format!("{source}: {} is not a folder", text::reveal(&folder.to_string_lossy()));
            if matches!(source, Source::Flag(_)) {
                bail!("{problem}. Create it, or check the spelling.");
            }
            self.warnings.push(format!("{problem}, so it was left out."));
        } else if !self.paths.workspace().any(|known| known == resolved) {
            self.paths.extra.push(resolved);
        }
        Ok(())
    }
}

fn is_guard(assignment: &Assignment) -> bool {
    assignment.is_at("permissions.deny")
        || assignment.is_at("permissions.ask")
        || GUARD_EVENTS.iter().any(|event| assignment.is_at(&format!("hooks.{event}")))
}
