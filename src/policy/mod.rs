//! The gate: effects and rules in, a verdict out.
//!
//! Each effect, and each part of a command, goes through the same steps, and the strictest result is the verdict:
//!
//! 1. Secrets, deny rules and plan mode refuse.
//! 2. Ask rules and high risks ask, whatever else is allowed.
//! 3. Allow rules let through.
//! 4. What is left falls to the mode and to the default for its class.
//!
//! The gate looks at the file system, to follow links and patterns, but changes nothing. It sees what a command says,
//! not what a program then does: that is the sandbox's job.

mod command_pattern;
mod commands;
mod path_pattern;
mod propose;
mod risk;
mod rule;
mod secrets;
mod shell;
#[cfg(test)]
mod tests;
mod trial;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, bail};

pub use risk::is_git_record;
pub use rule::{TOOLS, split_rules};

use self::rule::{Flaw, Rule};
use self::secrets::Secrets;
use self::trial::Trial;
use crate::config::{Config, PermissionSettings, Places, Source, Stance};
use crate::protocol::{CONFIRMATION_WORD, Confinement, Consent, Effect, Mode, Reason, Report, Row, Tone};
use crate::sys::env::Env;
use crate::sys::{self, paths, text};

pub struct Policy {
    places: Places,
    env: Env,
    settings: PermissionSettings,
    secrets: Secrets,
    deny: Vec<Rule>,
    ask: Vec<Rule>,
    /// It grows when the user answers "always".
    allow: Mutex<Arc<Vec<Rule>>>,
    skipped: Vec<String>,
    untrusted: Vec<String>,
}

pub struct Case<'a> {
    pub tool: &'a str,
    pub effects: &'a [Effect],
    pub mode: Mode,
    pub confinement: Confinement,
    /// The calling agent's. A worktree has its own root.
    pub places: &'a Places,
    /// A hook's word. Its allow answers an ordinary question, but no deny rule, ask rule or risk.
    pub hook: Option<Stance>,
}

#[derive(Debug)]
pub enum Verdict {
    Allow(Permit),
    Ask(Doubt),
    /// For the model: why, and what to do instead.
    Deny(String),
}

#[derive(Debug)]
pub struct Doubt {
    pub reasons: Vec<Reason>,
    /// The narrowest rules that would spare this question. Empty if no rule can.
    pub rules: Vec<String>,
    pub risk: Option<String>,
    permit: Permit,
}

/// Proof that the gate let a call through. Only this module can make one.
#[derive(Debug)]
pub struct Permit {
    read_only: bool,
    review: CommandReview,
}

/// How the user gets to see what a command changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandReview {
    None,
    /// It runs on the real files, and what is rejected is taken back.
    After,
    /// It runs on an overlay if that works, and otherwise as for `After`.
    TryFirst,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self> {
        let (settings, places) = (&config.settings.permissions, &config.places);
        let mut skipped = Vec::new();
        let mut rules = |key: &str, written: &[String], stance: Stance| {
            let mut rules = Vec::new();
            for (written, source) in config.with_sources(key, written) {
                let shown = text::one_line(written, 120);
                match Rule::parse(written, stance, source.to_string(), places) {
                    Ok(rule) => {
                        skipped.extend(rule.caveat.map(|caveat| format!("{source}: {shown}: {caveat}")));
                        rules.push(rule);
                    }
                    Err(Flaw::Malformed(fix)) if stance != Stance::Allow || !matches!(source, Source::Foreign(..)) => {
                        bail!("{source}: cannot read the rule `{shown}` in {key}: {fix}.");
                    }
                    Err(Flaw::Malformed(why) | Flaw::Unsupported(why)) => {
                        skipped.push(format!("{source}: {shown}: {why}"))
                    }
                }
            }
            Ok(rules)
        };
        Ok(Self {
            deny: rules("permissions.deny", &settings.deny, Stance::Deny)?,
            ask: rules("permissions.ask", &settings.ask, Stance::Ask)?,
            allow: Mutex::new(Arc::new(rules("permissions.allow", &settings.allow, Stance::Allow)?)),
            secrets: Secrets::new(config)?,
            places: places.clone(),
            env: config.env.clone(),
            settings: settings.clone(),
            skipped,
            untrusted: config.untrusted.clone(),
        })
    }

    /// It may read folders, so call it off the async threads.
    pub fn judge(&self, case: &Case) -> Verdict {
        self.judge_with(case, &[])
    }

    /// The same, with further allow rules that a skill has lent. Those that mean nothing here are passed over.
    pub fn judge_with(&self, case: &Case, lent: &[String]) -> Verdict {
        let mut trial = Trial::new(self, case);
        for rule in lent.iter().flat_map(|written| Rule::parse(written, Stance::Allow, String::new(), &self.places)) {
            Arc::make_mut(&mut trial.allow).push(rule);
        }
        trial.verdict()
    }

    /// Whether a search may show this file. One that an ask rule covers is left out too, since nobody is asked.
    pub fn may_read(&self, path: &Path) -> bool {
        let is_barred = |path: &Path| {
            let mut rules = self.deny.iter().chain(&self.ask);
            self.hides(path) || rules.any(|rule| ["Read", "Grep"].iter().any(|tool| self.covers(rule, tool, path)))
        };
        !is_barred(path) && !is_barred(&paths::resolve(path))
    }

    /// Whether a path is secret or denied, by its name alone.
    pub fn hides(&self, resolved: &Path) -> bool {
        self.secrets.holds(resolved) || self.deny.iter().any(|rule| self.covers(rule, "Read", resolved))
    }

    /// A rule about a file of the project is also about its copy in any worktree.
    fn covers(&self, rule: &Rule, tool: &str, path: &Path) -> bool {
        let original = || {
            let mut below = path.strip_prefix(&self.places.project).ok()?.strip_prefix("worktrees").ok()?.components();
            below.next().map(|_name| self.places.root.join(below.as_path()))
        };
        let is_about = |path: &Path| rule.is_about_path(tool, path, &self.places);
        is_about(path) || original().is_some_and(|original| is_about(&original))
    }

    /// The secret and denied paths outside the workspace that are known by name. They need not exist.
    pub fn hidden_places(&self) -> Vec<PathBuf> {
        let denied = self.deny.iter().filter_map(|rule| rule.path_pattern("Read")).flat_map(|it| it.existing());
        let mut places: Vec<_> = self.secrets.places().chain(denied).collect();
        places.retain(|place| {
            !self.places.workspace().any(|folder| place.starts_with(folder) || folder.starts_with(place))
        });
        places.sort();
        places.dedup();
        places
    }

    /// Adds all of the rules for this process, or none of them.
    pub fn allow(&self, rules: &[String]) -> Result<()> {
        let parse = |written: &String| {
            Rule::parse(written, Stance::Allow, "added in this session".to_owned(), &self.places).map_err(|flaw| {
                let (Flaw::Malformed(why) | Flaw::Unsupported(why)) = flaw;
                anyhow!("cannot use the rule `{}`: {why}", text::one_line(written, 120))
            })
        };
        let added = rules.iter().map(parse).collect::<Result<Vec<_>>>()?;
        Arc::make_mut(&mut sys::lock(&self.allow)).extend(added);
        Ok(())
    }

    /// Rules that mean nothing here, or less than they say, for `doctor`.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    pub fn report(&self) -> Report {
        let allow = sys::lock(&self.allow).clone();
        let mut rows = Vec::new();
        for (section, rules) in [("Deny", &self.deny), ("Ask", &self.ask), ("Allow", &*allow)] {
            rows.extend(rules.iter().map(|rule| Row::new(section, text::reveal(&rule.written), &rule.source)));
        }
        let PermissionSettings { read, write, exec, secret_exceptions, .. } = &self.settings;
        for (class, stance) in [("read", read), ("write", write), ("exec", exec)] {
            rows.push(Row::new("Without a rule", class, format!("{stance:?}").to_lowercase()));
        }
        rows.extend(self.places.workspace().map(|folder| Row::new("Workspace", folder.to_string_lossy(), "")));
        rows.extend(secret_exceptions.iter().map(|path| Row::new("Not secret", path, "")));
        let warning = |section: &str, line: &String| Row { tone: Tone::Warning, ..Row::new(section, line, "") };
        rows.extend(self.untrusted.iter().map(|line| warning("Ignored until the folder is trusted", line)));
        rows.extend(self.skipped.iter().map(|line| warning("Not understood", line)));
        Report { title: "Permissions".to_owned(), rows, empty: String::new() }
    }
}

impl Doubt {
    /// `None` if the call is a high risk and the user has not typed the word.
    pub fn settle(self, consent: &Consent) -> Option<Permit> {
        let is_confirmed = consent.confirmation.as_deref().is_some_and(|typed| typed.trim() == CONFIRMATION_WORD);
        (self.risk.is_none() || is_confirmed).then_some(self.permit)
    }
}

impl Permit {
    /// For a command that the user typed.
    pub fn for_user() -> Self {
        Self { read_only: false, review: CommandReview::None }
    }

    /// In plan mode the runner makes the workspace read-only as well.
    pub fn read_only(&self) -> bool {
        self.read_only
    }

    pub fn review(&self) -> CommandReview {
        self.review
    }
}
