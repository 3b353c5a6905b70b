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
mod guards;
mod meaning;
mod new_folders;
mod outside;
mod path_pattern;
mod permit;
mod propose;
mod review;
mod risk;
mod rule;
mod rule_lists;
mod secrets;
mod shell;
#[cfg(test)]
mod tests;
mod trial;
mod try_first;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, bail};

pub use guards::{DenyRules, Fit};
pub use outside::{Clearance, Logins, Start, input_files, spelt};
pub use permit::{CommandReview, Permit, Placement};
pub use risk::is_git_record;
pub use rule::{EDIT_RULE, Flaw, READ_RULE, split_rules};
pub use shell::needs_terminal;

use self::outside::Baseline;
use self::rule::Rule;
use self::rule_lists::RuleLists;
use self::secrets::Secrets;
use self::trial::Evaluation;
use crate::config::{Config, Paths, PermissionLevel, PermissionSettings, Source};
use crate::protocol::ToolCatalog;
use crate::protocol::{CONFIRMATION_WORD, Confinement, Consent, Effect, Mode, Reason};
use crate::sys::env::Env;
use crate::sys::{paths, text};

pub struct Policy {
    paths: Paths,
    env: Env,
    settings: PermissionSettings,
    secrets: Secrets,
    rules: Mutex<RuleLists>,
    /// Whether anybody can be asked.
    is_attended: bool,
    tools: ToolCatalog,
    baseline: Baseline,
    /// The ports of this machine that the settings let commands reach. `None` if the whole network is open.
    open_ports: Option<Vec<u16>>,
    /// Asks the sandbox, whose grants change during a session.
    granted_ports: OnceLock<Box<dyn Fn() -> Vec<u16> + Send + Sync>>,
    /// Checkpoints leave out a larger file.
    max_undoable_bytes: u64,
    skipped: Vec<String>,
    untrusted: Vec<String>,
}

pub struct Case<'a> {
    pub tool: &'a str,
    pub effects: &'a [Effect],
    pub mode: Mode,
    pub confinement: Confinement,
    /// The calling agent's. A worktree has its own root.
    pub paths: &'a Paths,
    /// A hook's word. Its allow answers an ordinary question, but no deny rule, ask rule or risk.
    pub hook: Option<PermissionLevel>,
}

#[derive(Debug)]
pub enum Verdict {
    Allow(Permit),
    Ask(PendingApproval),
    /// For the model: why, and what to do instead.
    Deny(String),
}

#[derive(Debug)]
pub struct PendingApproval {
    pub reasons: Vec<Reason>,
    /// The narrowest rules that would spare this question. Empty if no rule can.
    pub rules: Vec<String>,
    pub risk: Option<String>,
    permit: Permit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self> {
        let (settings, paths) = (&config.settings.permissions, &config.paths);
        let mut skipped = Vec::new();
        let mut rules = |key: &str, written: &[String], stance: PermissionLevel| {
            let mut rules = Vec::new();
            for (written, source) in config.with_sources(key, written) {
                let shown = text::one_line(written, 120);
                match Rule::parse(written, stance, source.to_string(), paths, config.tools) {
                    Ok(rule) => {
                        skipped.extend(rule.caveat.map(|caveat| format!("{source}: {shown}: {caveat}")));
                        rules.push(rule);
                    }
                    Err(Flaw::Malformed(fix))
                        if stance != PermissionLevel::Allow || !matches!(source, Source::Foreign(..)) =>
                    {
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
            rules: Mutex::new(RuleLists {
                deny: Arc::new(rules("permissions.deny", &settings.deny, PermissionLevel::Deny)?),
                ask: Arc::new(rules("permissions.ask", &settings.ask, PermissionLevel::Ask)?),
                allow: Arc::new(rules("permissions.allow", &settings.allow, PermissionLevel::Allow)?),
            }),
            is_attended: false,
            tools: config.tools,
            baseline: Baseline::take(paths),
            open_ports: (!config.settings.sandbox.network).then(|| config.settings.sandbox.ports.clone()),
            granted_ports: OnceLock::new(),
            max_undoable_bytes: config.settings.checkpoints.max_file_mib.saturating_mul(1 << 20),
            secrets: Secrets::new(config)?,
            paths: paths.clone(),
            env: config.env.clone(),
            settings: settings.clone(),
            skipped,
            untrusted: config.untrusted.clone(),
        })
    }

    /// Only with somebody to ask does anything leave the sandbox.
    pub fn attended(self, is_attended: bool) -> Self {
        Self { is_attended, ..self }
    }

    pub fn follow_granted_ports(&self, granted: impl Fn() -> Vec<u16> + Send + Sync + 'static) {
        let _ = self.granted_ports.set(Box::new(granted));
    }

    /// It may read folders, so call it off the async threads.
    pub fn judge(&self, case: &Case) -> Verdict {
        self.judge_with(case, &[])
    }

    /// The same, with further allow rules that a skill has lent. Those that mean nothing here are passed over.
    pub fn judge_with(&self, case: &Case, lent: &[String]) -> Verdict {
        self.judge_under(case, lent, DenyRules::default())
    }

    /// The same, with the deny rules of a header as well.
    pub fn judge_under(&self, case: &Case, lent: &[String], denied: DenyRules) -> Verdict {
        let mut trial = Evaluation::new(self, case);
        for rule in denied.0 {
            Arc::make_mut(&mut trial.rules.deny).push(rule);
        }
        let lent = lent
            .iter()
            .flat_map(|written| Rule::parse(written, PermissionLevel::Allow, String::new(), &self.paths, self.tools));
        for rule in lent.filter(|rule| rule.outside_pattern().is_none()) {
            Arc::make_mut(&mut trial.rules.allow).push(rule);
        }
        trial.verdict()
    }

    /// Whether a search may show this file. One that an ask rule covers is left out too, since nobody is asked.
    pub fn may_read(&self, path: &Path) -> bool {
        let rules = self.rules();
        let is_barred = |path: &Path| {
            self.hides(path)
                || rules.limits().any(|rule| ["Read", "Grep"].iter().any(|tool| self.covers(rule, tool, path)))
        };
        !is_barred(path) && !is_barred(&paths::resolve(path))
    }

    /// Whether a path is secret or denied, by its name alone.
    pub fn hides(&self, resolved: &Path) -> bool {
        self.secrets.holds(resolved) || self.denies(resolved)
    }

    pub fn denies(&self, resolved: &Path) -> bool {
        self.rules().deny.iter().any(|rule| self.covers(rule, "Read", resolved))
    }

    /// A rule about a file of the project is also about its copy in any worktree.
    fn covers(&self, rule: &Rule, tool: &str, path: &Path) -> bool {
        let original = || {
            let mut below = path.strip_prefix(&self.paths.project).ok()?.strip_prefix("worktrees").ok()?.components();
            below.next().map(|_name| self.paths.root.join(below.as_path()))
        };
        let is_about = |path: &Path| rule.is_about_path(tool, path, &self.paths);
        is_about(path) || original().is_some_and(|original| is_about(&original))
    }

    /// The secret and denied paths outside the workspace that are known by name. They need not exist.
    pub fn hidden_places(&self) -> Vec<PathBuf> {
        let rules = self.rules();
        let denied = rules.deny.iter().filter_map(|rule| rule.path_pattern("Read")).flat_map(|it| it.existing());
        let mut paths: Vec<_> = self.secrets.paths().chain(denied).collect();
        paths.retain(|place| {
            !self.paths.workspace().any(|folder| place.starts_with(folder) || folder.starts_with(place))
        });
        paths.sort();
        paths.dedup();
        paths
    }

    /// With no `port`, whether any is.
    fn is_port_open(&self, port: Option<u16>) -> bool {
        let Some(from_settings) = &self.open_ports else { return true };
        let open = self.granted_ports.get().map_or_else(|| from_settings.clone(), |granted| granted());
        port.map_or(!open.is_empty(), |port| open.contains(&port))
    }

    /// Rules that mean nothing here, or less than they say, for `doctor`.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }
}

impl PendingApproval {
    /// An overlay has no way out of the sandbox, and a risk is not made safe by it.
    pub fn can_be_tried(&self) -> bool {
        self.risk.is_none() && !self.permit.leaves_sandbox() && !self.permit.read_only()
    }

    /// `None` if the call is a high risk and the user has not typed the word.
    pub fn settle(self, consent: &Consent) -> Option<Permit> {
        let is_confirmed = consent.confirmation.as_deref().is_some_and(|typed| typed.trim() == CONFIRMATION_WORD);
        (self.risk.is_none() || is_confirmed).then_some(self.permit)
    }
}
