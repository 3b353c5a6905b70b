//! The permission check: given a tool call's effects and the rules, returns a [`Verdict`].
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
mod evaluation;
mod new_folders;
mod normalize;
mod outside;
mod path_pattern;
mod permit;
mod propose;
mod review;
mod risk;
mod rule;
mod rule_lists;
mod rule_queries;
mod secrets;
mod shell;
#[cfg(test)]
mod tests;
mod try_first;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, bail};

pub use outside::{LoginParts, ProgramStart, StartVerdict, input_files, shell_join};
pub use permit::{CommandReview, Permit, Placement};
pub use risk::is_git_record;
pub use rule::{EDIT_RULE, READ_RULE, RuleError, split_rules};
pub use rule_queries::{DenyRules, RuleMatch};
pub use shell::needs_terminal;

use self::evaluation::Evaluation;
use self::outside::RepositoryBaseline;
use self::rule::Rule;
use self::rule_lists::RuleLists;
use self::secrets::Secrets;
use crate::config::{Config, Paths, PermissionLevel, PermissionSettings, Source};
use crate::protocol::ToolCatalog;
use crate::protocol::{CONFIRMATION_WORD, Confinement, Consent, Effect, Mode, Reason};
use crate::sys::env::Env;
use crate::sys::platform::Platform;
use crate::sys::{paths, text};

pub struct Policy {
    paths: Paths,
    env: Env,
    platform: Platform,
    settings: PermissionSettings,
    secrets: Secrets,
    rules: Mutex<RuleLists>,
    /// Whether a user is present to answer prompts.
    is_attended: bool,
    /// Neither the user nor a skill can add an allow rule.
    only_managed_rules: bool,
    tools: ToolCatalog,
    baseline: RepositoryBaseline,
    /// The ports of this machine that the settings let commands reach. `None` if the whole network is open.
    open_ports: Option<Vec<u16>>,
    /// Returns the ports that the sandbox currently grants, which can change during a session.
    granted_ports: OnceLock<Box<dyn Fn() -> Vec<u16> + Send + Sync>>,
    /// Checkpoints leave out a larger file.
    max_undoable_bytes: u64,
    skipped: Vec<String>,
    untrusted: Vec<String>,
}

pub struct PermissionRequest<'a> {
    pub tool: &'a str,
    pub effects: &'a [Effect],
    pub mode: Mode,
    pub confinement: Confinement,
    /// The calling agent's. A worktree has its own root.
    pub paths: &'a Paths,
    /// A hook's decision. Its allow skips an ordinary prompt, but overrides no deny rule, ask rule or high risk.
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
    /// The narrowest allow rules that would avoid this prompt. Empty if no rule can.
    pub rules: Vec<String>,
    pub risk: Option<String>,
    permit: Permit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FileAccess {
    Read,
    Write,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self> {
        Self::on(Platform::of(&config.env), config)
    }

    fn on(platform: Platform, config: &Config) -> Result<Self> {
        let settings = &config.settings.permissions;
        let paths = &config.paths;
        let mut skipped = Vec::new();
        let mut rules = |key: &str, written: &[String], level: PermissionLevel| {
            let mut rules = Vec::new();
            for (written, source) in config.with_sources(key, written) {
                let shown = text::one_line(written, 120);
                match Rule::parse(written, level, source.to_string(), paths, config.tools) {
                    Ok(rule) => {
                        skipped.extend(rule.caveat.map(|caveat| format!("{source}: {shown}: {caveat}")));
                        rules.push(rule);
                    }
                    Err(RuleError::Malformed(fix))
                        if level != PermissionLevel::Allow || !matches!(source, Source::Foreign(..)) =>
                    {
                        bail!("{source}: cannot read the rule `{shown}` in {key}: {fix}.");
                    }
                    Err(RuleError::Malformed(why) | RuleError::Unsupported(why)) => {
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
            only_managed_rules: config.managed.only_own_rules,
            tools: config.tools,
            baseline: RepositoryBaseline::take(paths),
            open_ports: (!config.settings.sandbox.network).then(|| config.settings.sandbox.ports.clone()),
            granted_ports: OnceLock::new(),
            max_undoable_bytes: config.settings.checkpoints.max_file_mib.saturating_mul(1 << 20),
            secrets: Secrets::new(config, platform)?,
            platform,
            paths: paths.clone(),
            env: config.env.clone(),
            settings: settings.clone(),
            skipped,
            untrusted: config.untrusted.clone(),
        })
    }

    /// Sets whether a user can answer prompts. Without one, nothing runs outside the sandbox.
    pub fn attended(self, is_attended: bool) -> Self {
        Self { is_attended, ..self }
    }

    pub fn follow_granted_ports(&self, granted: impl Fn() -> Vec<u16> + Send + Sync + 'static) {
        let _ = self.granted_ports.set(Box::new(granted));
    }

    /// It may read folders, so call it off the async threads.
    pub fn judge(&self, case: &PermissionRequest) -> Verdict {
        self.judge_with(case, &[])
    }

    /// Like [`Self::judge`], with a skill's allow rules added. Unsupported ones are ignored.
    pub fn judge_with(&self, case: &PermissionRequest, skill_rules: &[String]) -> Verdict {
        self.judge_under(case, skill_rules, DenyRules::default())
    }

    /// Like [`Self::judge_with`], with the deny rules of an agent's or skill's front matter added.
    pub fn judge_under(&self, case: &PermissionRequest, skill_rules: &[String], denied: DenyRules) -> Verdict {
        let mut evaluation = Evaluation::new(self, case);
        for rule in denied.0 {
            Arc::make_mut(&mut evaluation.rules.deny).push(rule);
        }
        let skill_rules = skill_rules
            .iter()
            .flat_map(|written| Rule::parse(written, PermissionLevel::Allow, String::new(), &self.paths, self.tools));
        for rule in skill_rules.filter(|rule| rule.outside_pattern().is_none() && !self.only_managed_rules) {
            Arc::make_mut(&mut evaluation.rules.allow).push(rule);
        }
        evaluation.verdict()
    }

    /// Whether a search may show this file. One that an ask rule covers is left out too, since nobody is asked.
    pub fn may_read(&self, path: &Path) -> bool {
        self.may_read_resolved(path, &paths::resolve(path))
    }

    /// Like [`Self::may_read`], for a caller that knows where the path leads.
    pub fn may_read_resolved(&self, path: &Path, resolved: &Path) -> bool {
        let rules = self.rules();
        let is_barred = |path: &Path| {
            self.hides(path)
                || rules.restrictions().any(|rule| ["Read", "Grep"].iter().any(|tool| self.covers(rule, tool, path)))
        };
        !is_barred(path) && (resolved == path || !is_barred(resolved))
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
        let applies = |path: &Path| rule.matches_path(tool, path, &self.paths);
        applies(path) || original().is_some_and(|original| applies(&original))
    }

    /// The secret and denied paths outside the workspace that are known by name. They need not exist.
    pub fn hidden_paths(&self) -> Vec<PathBuf> {
        let rules = self.rules();
        let denied = rules.deny.iter().filter_map(|rule| rule.path_pattern("Read")).flat_map(|it| it.existing());
        let mut paths: Vec<_> = self.secrets.paths().chain(denied).collect();
        paths.retain(|location| {
            !self.paths.workspace().any(|folder| location.starts_with(folder) || folder.starts_with(location))
        });
        paths.sort();
        paths.dedup();
        paths
    }

    /// Whether commands can reach `port`, or with `None`, any local port.
    fn is_port_open(&self, port: Option<u16>) -> bool {
        let Some(from_settings) = &self.open_ports else { return true };
        let open = self.granted_ports.get().map_or_else(|| from_settings.clone(), |granted| granted());
        port.map_or(!open.is_empty(), |port| open.contains(&port))
    }

    /// Rules that are unsupported or only partly supported, for `doctor`.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }
}

impl PendingApproval {
    /// Whether the call can be tried on an overlay first: not if it is a high risk, is read-only or leaves the sandbox.
    pub fn can_be_tried(&self) -> bool {
        self.risk.is_none() && !self.permit.leaves_sandbox() && !self.permit.read_only()
    }

    /// The permit for a check that the user set. It runs code that the model wrote, so no part leaves the sandbox.
    pub fn into_check_permit(self) -> Permit {
        Permit { placement: Placement::Inside, logins: LoginParts::default(), ..self.permit }
    }

    /// The permit, or `None` if the call is a high risk and the user has not typed the confirmation word.
    pub fn into_permit(self, consent: &Consent) -> Option<Permit> {
        let is_confirmed = consent.confirmation.as_deref().is_some_and(|typed| typed.trim() == CONFIRMATION_WORD);
        (self.risk.is_none() || is_confirmed).then_some(self.permit)
    }
}
