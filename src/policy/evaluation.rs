//! Evaluates one call: the tool, its files and its other effects. `commands` does the same for a command line.

use std::path::{Component, Path, PathBuf};

use super::rule::Rule;
use super::rule_lists::RuleLists;
use super::shell::Span;
use super::{
    CommandReview, FileAccess, LoginParts, PendingApproval, PermissionRequest, Permit, Placement, Policy, Verdict,
    propose, risk,
};
use crate::config::PermissionLevel;
use crate::protocol::{Confinement, Effect, Mode, Reason};
use crate::sys::{paths, text};

/// The most reasons, and the most proposed rules, that one prompt shows.
const MAX_REASONS: usize = 12;

/// An error is a refusal, worded for the model.
pub type CheckResult = Result<(), String>;

pub struct Evaluation<'a> {
    pub policy: &'a Policy,
    pub case: &'a PermissionRequest<'a>,
    pub rules: RuleLists,
    /// The case's, unless the command is to run outside the sandbox.
    pub confinement: Confinement,
    /// The part of the command that is being judged.
    pub span: Option<Span>,
    /// An allow rule without wildcards matches the current part. Only such a rule can allow a high risk.
    pub has_exact_rule: bool,
    pub review: CommandReview,
    pub placement: Placement,
    pub logins: LoginParts,
    reasons: Vec<Reason>,
    /// The rules to offer for "always". `None` once a part needs approval that no rule could give.
    proposals: Option<Vec<String>>,
    risk: Option<String>,
}

/// Each has a default in the settings.
#[derive(Clone, Copy)]
pub enum PermissionClass {
    Read,
    Write,
    Exec,
}

/// An action that no rule matches.
pub struct UnmatchedAction {
    pub class: PermissionClass,
    /// Whether the class's default or the mode allows it.
    pub allowed_by_default: bool,
    pub reason: Reason,
    pub proposal: Option<String>,
}

impl<'a> Evaluation<'a> {
    pub fn new(policy: &'a Policy, case: &'a PermissionRequest<'a>) -> Self {
        Self {
            policy,
            case,
            rules: policy.rules(),
            confinement: case.confinement,
            span: None,
            has_exact_rule: false,
            review: CommandReview::None,
            placement: Placement::Inside,
            logins: LoginParts::new(policy, case),
            reasons: Vec::new(),
            proposals: Some(Vec::new()),
            risk: None,
        }
    }

    pub fn verdict(mut self) -> Verdict {
        let result = self.call();
        self.conclude(result)
    }

    pub fn conclude(self, result: CheckResult) -> Verdict {
        let read_only = self.case.mode == Mode::Plan;
        let permit = Permit { read_only, review: self.review, placement: self.placement, logins: self.logins };
        match result {
            Err(refusal) => Verdict::Deny(refusal),
            Ok(()) if self.reasons.is_empty() => Verdict::Allow(permit),
            Ok(()) if self.case.mode == Mode::DontAsk => {
                let reasons: Vec<_> = self.reasons.iter().map(|reason| reason.text.as_str()).collect();
                Verdict::Deny(format!(
                    "Refused: this needs approval, and dontAsk mode never asks. {} Use what is allowed, or tell the user \
                     what you need.",
                    reasons.join(" ")
                ))
            }
            Ok(()) => {
                let rules = self.proposals.unwrap_or_default();
                Verdict::Ask(PendingApproval { reasons: self.reasons, rules, risk: self.risk, permit })
            }
        }
    }

    fn call(&mut self) -> CheckResult {
        let PermissionRequest { tool, effects, hook, .. } = *self.case;
        self.restrict(tool, |rule| rule.matches_tool(tool))?;
        match hook {
            Some(PermissionLevel::Deny) => {
                return Err(format!("Refused: a hook of the user's forbids this. {NO_WAY_AROUND}"));
            }
            Some(PermissionLevel::Ask) => self.require_approval("A hook wants you to decide.".to_owned()),
            _ => {}
        }
        for effect in effects {
            self.span = None;
            self.has_exact_rule = false;
            match effect {
                Effect::Read(path) => self.file(FileAccess::Read, path)?,
                Effect::Write(path) => self.file(FileAccess::Write, path)?,
                Effect::Exec { command, cwd, exported, unconfined } => {
                    if *unconfined && self.confinement != Confinement::None {
                        self.leave_sandbox()?;
                    }
                    self.command(command, cwd, exported)?;
                }
                Effect::Fetch { host } => {
                    let host = host.trim_end_matches('.');
                    let applies = |rule: &Rule| rule.matches_tool("WebFetch") || rule.matches_name("WebFetch", host);
                    self.outside(&format!("fetching from {host}"), format!("WebFetch(domain:{host})"), applies)?;
                }
                Effect::WebSearch => {
                    self.outside("searching the web", tool.to_owned(), |rule| rule.matches_tool(tool))?;
                }
                Effect::McpResource { server } => {
                    let whole = format!("mcp__{server}");
                    // Only a rule for all of a server fits a name that no tool has.
                    let applies = |rule: &Rule| rule.matches_tool(&format!("{whole}__ ")) || rule.matches_tool(tool);
                    self.outside(&format!("reading the resources of {server}"), tool.to_owned(), applies)?;
                }
                Effect::Mcp { server, tool: name } => {
                    let full = format!("mcp__{server}__{name}");
                    self.refuse_in_plan("a server's tool may change something")?;
                    let applies = |rule: &Rule| rule.matches_tool(&full) || rule.matches_tool(tool);
                    self.outside(&format!("the tool {name} of the server {server}"), tool.to_owned(), applies)?;
                }
                Effect::Skill { name } => {
                    self.restrict(&format!("the skill {name}"), |rule| rule.matches_name("Skill", name))?;
                }
                Effect::Spawn { agent_type } => {
                    self.restrict(&format!("the agent {agent_type}"), |rule| rule.matches_name("Agent", agent_type))?;
                }
            }
        }
        Ok(())
    }

    /// Checks a network or MCP effect, which neither undo nor the sandbox covers.
    fn outside(&mut self, what: &str, proposal: String, applies: impl Fn(&Rule) -> bool) -> CheckResult {
        self.restrict(what, &applies)?;
        if self.rules.allow.iter().any(applies) {
            return Ok(());
        }
        let allowed_by_default = self.policy.settings.exec == PermissionLevel::Allow;
        let reason = Reason::new(format!("No rule allows {what}."));
        self.request(UnmatchedAction {
            class: PermissionClass::Exec,
            allowed_by_default,
            reason,
            proposal: Some(proposal),
        })
    }

    fn file(&mut self, access: FileAccess, path: &Path) -> CheckResult {
        self.restrict_path(access, path)?;
        if self.rules.allow.iter().any(|rule| rule.matches_tool(self.case.tool)) {
            return Ok(());
        }
        self.file_request(access, path).map_or(Ok(()), |request| self.request(request))
    }

    /// Applies the secret, deny, ask and risk checks to the path, both as written and with links resolved.
    pub fn restrict_path(&mut self, access: FileAccess, path: &Path) -> CheckResult {
        let paths = self.case.paths;
        let tool = self.case.tool;
        let mut forms = forms(path);
        forms.extend(Some(paths.temp.resolve(path)).filter(|located| !forms.contains(located)));
        for form in forms {
            let shown = self.shown(&form);
            self.refuse_secret(&form)?;
            let applies = |rule: &Rule, name: &str| rule.matches_tool(name) || rule.matches_path(name, &form, paths);
            if access == FileAccess::Read {
                let what = format!("reading {shown}");
                self.restrict(&what, |rule| applies(rule, "Read") || rule.matches_path(tool, &form, paths))?;
                continue;
            }
            let what = format!("changing {shown}");
            self.refuse(&what, |rule| rule.matches_path("Read", &form, paths))?;
            self.restrict(&what, |rule| applies(rule, "Edit"))?;
            if self.span.is_none() || !self.has_read_only_workspace() || !risk::is_scratch(&form, paths) {
                self.refuse_in_plan(&format!("this would change {shown}"))?;
            }
            let mut patterns = self.rules.allow.iter().filter_map(|rule| rule.path_pattern("Edit"));
            if let Some(risk) = risk::write_risk(&form, paths)
                && !patterns.any(|pattern| pattern.is_exactly(&form))
            {
                self.risk(&format!("{risk} ({shown})"));
            }
        }
        Ok(())
    }

    pub fn refuse_secret(&self, path: &Path) -> CheckResult {
        // A Python environment is often a folder called `.env`.
        if !self.policy.secrets.holds(path) || (path.ends_with(".env") && path.is_dir()) {
            return Ok(());
        }
        Err(format!(
            "Refused: {} looks like it holds secrets, and is off limits in every mode. Carry on without it. If it holds \
             none, the user can list it under permissions.secret_exceptions in their own settings.",
            self.shown(path)
        ))
    }

    /// `None` if a rule allows it.
    pub fn file_request(&self, access: FileAccess, path: &Path) -> Option<UnmatchedAction> {
        let resolved = self.case.paths.temp.resolve(path);
        let paths = self.case.paths;
        let settings = &self.policy.settings;
        let name = if access == FileAccess::Read { "Read" } else { "Edit" };
        let allows = |rule: &Rule| {
            rule.matches_tool(name) || [name, self.case.tool].iter().any(|it| rule.matches_path(it, &resolved, paths))
        };
        if self.rules.allow.iter().any(allows) {
            return None;
        }
        let is_inside = paths.workspace().any(|folder| resolved.starts_with(folder));
        let (class, verb, allowed_by_default) = match access {
            FileAccess::Read if self.is_own_output(&resolved) => return None,
            FileAccess::Read => (PermissionClass::Read, "reading", settings.read == PermissionLevel::Allow),
            FileAccess::Write => {
                let accepts = self.case.mode == Mode::AcceptEdits || self.is_sandboxed();
                (PermissionClass::Write, "changing", settings.write == PermissionLevel::Allow || accepts)
            }
        };
        let is_scratch = paths.temp.holds(&resolved);
        let suffix = if is_inside { "" } else { ", which is outside the workspace" };
        let text = format!("No rule allows {verb} {}{suffix}.", self.shown(&resolved));
        let reason = Reason { is_routine: is_inside, ..Reason::new(text) };
        let proposal = propose::for_path(access, &resolved, paths);
        Some(UnmatchedAction {
            class,
            allowed_by_default: is_scratch || allowed_by_default && is_inside,
            reason,
            proposal,
        })
    }

    /// The long output of this project's own calls, which results tell the model to read.
    fn is_own_output(&self, path: &Path) -> bool {
        let inside = path.strip_prefix(self.policy.paths.project.join("sessions"));
        inside.is_ok_and(|inside| inside.components().nth(1) == Some(Component::Normal("blobs".as_ref())))
    }

    pub fn is_sandboxed(&self) -> bool {
        self.case.mode == Mode::Sandboxed && self.confinement == Confinement::Full
    }

    pub fn refuse(&self, what: &str, applies: impl Fn(&Rule) -> bool) -> CheckResult {
        match self.rules.deny.iter().find(|rule| applies(rule)) {
            Some(rule) => Err(format!("Refused: the deny rule {} forbids {what}. {NO_WAY_AROUND}", rule.citation())),
            None => Ok(()),
        }
    }

    /// Applies the deny rules, then the ask rules.
    pub fn restrict(&mut self, what: &str, applies: impl Fn(&Rule) -> bool) -> CheckResult {
        self.refuse(what, &applies)?;
        if let Some(rule) = self.rules.ask.iter().find(|rule| applies(rule)).map(Rule::citation) {
            self.require_approval(format!("The rule {rule} asks about {what}."));
        }
        Ok(())
    }

    /// Whether the runner keeps a command from changing the workspace in plan mode.
    pub fn has_read_only_workspace(&self) -> bool {
        self.case.mode == Mode::Plan && self.confinement != Confinement::None
    }

    pub fn refuse_in_plan(&self, why: &str) -> CheckResult {
        if self.case.mode != Mode::Plan {
            return Ok(());
        }
        Err(format!(
            "Refused: plan mode changes nothing, and {why}. Go on with tools and commands that only read, then present \
             your plan with ExitPlanMode."
        ))
    }

    /// Applies the mode and the class's default to an action that no rule matches.
    pub fn request(&mut self, request: UnmatchedAction) -> CheckResult {
        let UnmatchedAction { class, allowed_by_default, reason, proposal } = request;
        let settings = &self.policy.settings;
        let (key, default) = match class {
            PermissionClass::Read => ("read", settings.read),
            PermissionClass::Write => ("write", settings.write),
            PermissionClass::Exec => ("exec", settings.exec),
        };
        if default == PermissionLevel::Deny {
            return Err(format!("Refused: permissions.{key} is \"deny\". {} {NO_WAY_AROUND}", reason.text));
        }
        if self.span.is_some() && !matches!(class, PermissionClass::Read) {
            self.review_after();
        }
        if !allowed_by_default
            && self.case.mode != Mode::BypassPermissions
            && self.case.hook != Some(PermissionLevel::Allow)
        {
            self.ask(reason, proposal);
        }
        Ok(())
    }

    /// Asks in every mode, whatever is allowed.
    pub fn require_approval(&mut self, reason: String) {
        self.ask(Reason::new(reason), None);
    }

    pub fn risk(&mut self, what: &str) {
        if !self.has_exact_rule {
            let text = format!("This {} {what}.", if self.span.is_some() { "command" } else { "call" });
            self.risk.get_or_insert_with(|| text.clone());
            self.require_approval(text);
        }
    }

    pub fn ask(&mut self, reason: Reason, proposal: Option<String>) {
        match (&mut self.proposals, proposal) {
            (Some(rules), Some(rule)) if rules.contains(&rule) => {}
            (Some(rules), Some(rule)) if rules.len() < MAX_REASONS => rules.push(rule),
            _ => self.proposals = None,
        }
        let reason = Reason { text: text::reveal(&reason.text).into_owned(), span: self.span, ..reason };
        // Routine reasons must not crowd out one that matters.
        let alike = self.reasons.iter().filter(|other| other.is_routine == reason.is_routine).count();
        if alike < MAX_REASONS && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
    }

    pub fn shown(&self, path: &Path) -> String {
        text::head(&paths::shown(path, &self.case.paths.cwd), 300).replace('\0', "…")
    }
}

const NO_WAY_AROUND: &str = "Do not try another way to the same end; carry on without it, or tell the user.";

/// The path as written, and with links resolved if that differs.
pub fn forms(path: &Path) -> Vec<PathBuf> {
    let mut forms = vec![paths::absolute(path, Path::new("/"), Path::new("/")), paths::resolve(path)];
    forms.dedup();
    forms
}
