//! Loads the settings layers in order of precedence.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use toml::Value;

use super::assignment::{self, Assignment, Source};
use super::file::{LOCAL_FILE, USER_FILE, read_text};
use super::trust::{self, Trust};
use super::{Config, Paths, claude, credentials, own};
use crate::protocol::ToolCatalog;
use crate::sys::env::Env;
use crate::sys::{paths, text};

const PROJECT_FILES: [&str; 4] =
    [".claude/settings.json", ".longrein/config.toml", ".claude/settings.local.json", LOCAL_FILE];

/// Settings given on the command line.
#[derive(Clone, Default)]
pub struct Overrides {
    /// The `KEY=VALUE` of each `--set`.
    pub set: Vec<String>,
    /// A flag, the dotted key that it stands for, and its value.
    pub flags: Vec<(&'static str, &'static str, Value)>,
    pub trust: bool,
    /// The tools that rules and hooks can name.
    pub tools: ToolCatalog,
}

impl Config {
    pub fn load(cwd: &Path, env: Env, overrides: &Overrides) -> Result<Self> {
        let paths = Paths::find(cwd, &env)?;
        let mut config = Self { tools: overrides.tools, ..Self::empty(paths.clone(), env) };
        config.credentials = credentials::load(&paths)?;

        let user_files = [paths.home.join(".claude/settings.json"), paths.config.join(USER_FILE)];
        for path in &user_files {
            let found = config.read(path)?;
            config.apply(found, &paths.cwd)?;
        }
        let mut projects = Vec::new();
        for folder in [&paths.root].into_iter().chain((paths.cwd != paths.root).then_some(&paths.cwd)) {
            for path in PROJECT_FILES.map(|name| folder.join(name)).iter().filter(|path| !user_files.contains(path)) {
                projects.extend(config.read(path)?.into_iter().map(|assignment| (assignment, folder)));
            }
        }
        // Read trust after the files. Another process records trust for a rule before it saves the rule, so in this
        // order no saved rule appears untrusted.
        if !overrides.trust {
            config.trust = Trust::load(&paths)?;
            config.trusted = config.trust.is_accepted();
        }
        for (assignment, folder) in projects {
            if config.is_allowed_from_project(&assignment) {
                config.apply(vec![assignment], folder)?;
            }
        }
        config.apply(own::variables(&config.env)?, &paths.cwd)?;
        for (flag, key, value) in &overrides.flags {
            let key = key.split('.').map(str::to_owned).collect();
            config.apply(own::value(key, value.clone(), &Source::Flag(flag))?, &paths.cwd)?;
        }
        for pair in &overrides.set {
            config.apply(own::set(pair)?, &paths.cwd)?;
        }
        config.settings =
            assignment::fold(&config.assignments).try_into().context("the settings do not fit together")?;
        Ok(config)
    }

    fn read(&mut self, path: &Path) -> Result<Vec<Assignment>> {
        let Some(content) = read_text(path, &self.paths)? else { return Ok(Vec::new()) };
        let name = self.paths.shown(path);
        if path.extension().is_some_and(|extension| extension == "toml") {
            return own::file(&name, &content);
        }
        let found = claude::file(&name, &content)?;
        self.skipped.extend(found.skipped);
        self.warnings.extend(found.warnings);
        Ok(found.assignments)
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
