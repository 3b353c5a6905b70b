//! The order of the layers.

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

/// The command line's part in the settings.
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

        let users = [paths.home.join(".claude/settings.json"), paths.config.join(USER_FILE)];
        for path in &users {
            let found = config.read(path)?;
            config.take(found, &paths.cwd)?;
        }
        let mut projects = Vec::new();
        for folder in [&paths.root].into_iter().chain((paths.cwd != paths.root).then_some(&paths.cwd)) {
            for path in PROJECT_FILES.map(|name| folder.join(name)).iter().filter(|path| !users.contains(path)) {
                projects.extend(config.read(path)?.into_iter().map(|assignment| (assignment, folder)));
            }
        }
        // After the files: another instance vouches for a rule before it writes it, so none can look untrusted.
        if !overrides.trust {
            config.trust = Trust::recall(&paths)?;
            config.trusted = config.trust.is_given();
        }
        for (assignment, folder) in projects {
            if config.lets_folder_set(&assignment) {
                config.take(vec![assignment], folder)?;
            }
        }
        config.take(own::variables(&config.env)?, &paths.cwd)?;
        for (flag, key, value) in &overrides.flags {
            let key = key.split('.').map(str::to_owned).collect();
            config.take(own::value(key, value.clone(), &Source::Flag(flag))?, &paths.cwd)?;
        }
        for pair in &overrides.set {
            config.take(own::set(pair)?, &paths.cwd)?;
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

    fn lets_folder_set(&mut self, assignment: &Assignment) -> bool {
        if assignment.is_at("permissions.secret_exceptions") {
            let yours = self.paths.shown(&self.paths.config.join(USER_FILE));
            self.warnings
                .push(format!("{}: secret_exceptions was ignored. It counts only in {yours}.", assignment.source));
            return false;
        }
        trust::is_harmless(assignment, &self.assignments) || self.admit(&trust::grant_of(assignment))
    }

    /// `base` is where a relative folder is looked for.
    fn take(&mut self, assignments: Vec<Assignment>, base: &Path) -> Result<()> {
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
