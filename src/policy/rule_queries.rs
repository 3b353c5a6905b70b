//! Uses of rules other than the permission check: a hook's `if`, deny rules in front matter, and which tools to offer.

use anyhow::{Result, bail};

use super::command_pattern::{CommandPattern, Match};
use super::evaluation::forms;
use super::rule::{Rule, RuleError};
use super::shell::{self, PartKind};
use super::{PermissionRequest, Policy, Verdict};
use crate::config::{Paths, PermissionLevel};
use crate::protocol::{Confinement, Effect, Mode, ToolCall};
use crate::sys::{paths, text};

/// How much of a call a rule matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleMatch {
    No,
    /// As a deny rule it would stop the call, but as an allow rule it would not let it through.
    Part,
    Whole,
}

/// The deny rules in an agent's or skill's front matter, which apply to one agent only.
#[derive(Clone, Default)]
pub struct DenyRules(pub(super) Vec<Rule>);

impl DenyRules {
    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }
}

impl Policy {
    /// Whether a deny rule refuses every call of this tool.
    pub fn denies_tool(&self, tool: &str) -> bool {
        self.rules().deny.iter().any(|rule| rule.matches_tool(tool) || rule.matches_tool(self.governing(tool)))
    }

    /// Whether a deny rule keeps every command in the sandbox.
    pub fn denies_leaving_sandbox(&self) -> bool {
        self.rules().deny.iter().any(|rule| rule.matches_tool(super::rule::OUTSIDE))
    }

    /// The deny and ask rules that are about something that does not exist here.
    pub fn unenforced(&self) -> Vec<String> {
        let rules = self.rules();
        let is_in_force = |written: &&String| rules.restrictions().any(|it| it.written == written.trim());
        let written = self.settings.deny.iter().chain(&self.settings.ask);
        written.filter(|written| !is_in_force(written)).map(|written| text::one_line(written, 80)).collect()
    }

    /// Parses deny rules, skipping those for tools that do not exist here.
    pub fn deny_rules(&self, written: &[String], source: &str) -> Result<DenyRules> {
        let mut rules = Vec::new();
        for written in written {
            match Rule::parse(written, PermissionLevel::Deny, source.to_owned(), &self.paths, self.tools) {
                Ok(rule) => rules.push(rule),
                Err(RuleError::Malformed(fix)) => {
                    bail!("cannot read the rule `{}`: {fix}", text::one_line(written, 120))
                }
                Err(RuleError::Unsupported(_)) => {}
            }
        }
        Ok(DenyRules(rules))
    }

    pub fn tool_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.tools.names()
    }

    /// The tool whose path rules hold for this one.
    fn governing<'a>(&self, tool: &'a str) -> &'a str {
        self.tools.traits(tool).path_rules_of.unwrap_or(tool)
    }

    /// The built-in tools that a rule can match a call of.
    pub fn tools_governed_by(&self, written: &str) -> Result<Vec<&'static str>, RuleError> {
        let rule = Rule::parse(written, PermissionLevel::Deny, String::new(), &self.paths, self.tools)?;
        let is_governed = |tool: &&str| {
            [*tool, self.governing(tool)].iter().any(|it| rule.tool() == *it || rule.path_pattern(it).is_some())
        };
        Ok(self.tool_names().filter(is_governed).collect())
    }

    /// It may read folders, so call it off the async threads.
    pub fn fit(&self, written: &str, call: &ToolCall, paths: &Paths, confinement: Confinement) -> RuleMatch {
        let parse = |level| Rule::parse(written, level, String::new(), &self.paths, self.tools).ok();
        let Some(wide) = parse(PermissionLevel::Deny) else { return RuleMatch::No };
        let (is_part, is_whole) = match (wide.command_pattern(), argument(call, "command")) {
            (Some(pattern), Some(command)) if &*call.name == "Bash" => {
                let effects = [Effect::Exec {
                    command: command.to_owned(),
                    cwd: paths.cwd.clone(),
                    exported: Vec::new(),
                    unconfined: false,
                }];
                let case = PermissionRequest {
                    tool: "Bash",
                    effects: &effects,
                    mode: Mode::Default,
                    confinement,
                    paths,
                    hook: None,
                };
                let is_part = self.may_run(pattern, command, paths);
                (is_part, is_part && matches!(self.judge_with(&case, &[written.to_owned()]), Verdict::Allow(_)))
            }
            _ => {
                let is_whole = parse(PermissionLevel::Allow)
                    .is_some_and(|narrow| matches_call(&narrow, call, self.governing(&call.name), paths, false));
                (matches_call(&wide, call, self.governing(&call.name), paths, true), is_whole)
            }
        };
        match (is_part, is_whole) {
            (false, _) => RuleMatch::No,
            (true, false) => RuleMatch::Part,
            (true, true) => RuleMatch::Whole,
        }
    }

    /// Whether `command` may run something that matches `pattern`. A part that cannot be analysed counts as a match.
    fn may_run(&self, pattern: &CommandPattern, command: &str, paths: &Paths) -> bool {
        let fits = |part: &shell::Part| match &part.kind {
            PartKind::Run(run) => pattern.restricts(run, run.program()) != Match::No,
            PartKind::Pipeline(written) => pattern.restricts_whole(written),
            PartKind::Opaque(_) | PartKind::Unparsable(_) => true,
            _ => false,
        };
        pattern.restricts_whole(command)
            || shell::parts(command, &paths.cwd, &paths.home, &self.env, &[]).iter().any(fits)
    }
}

fn argument<'a>(call: &'a ToolCall, name: &str) -> Option<&'a str> {
    call.input.get(name)?.as_str().map(str::trim).filter(|value| !value.is_empty())
}

/// With `include_unresolved`, a path is matched as written too, and not only with links resolved.
fn matches_call(rule: &Rule, call: &ToolCall, governing: &str, paths: &Paths, include_unresolved: bool) -> bool {
    let tool = &*call.name;
    let tools = [tool, governing];
    let name = match tool {
        "Agent" => Some(argument(call, "subagent_type").unwrap_or("general-purpose").to_owned()),
        "Skill" => argument(call, "skill").map(|name| name.trim_start_matches('/').to_owned()),
        "WebFetch" => argument(call, "url").and_then(host_of),
        _ => None,
    };
    let path = paths.absolute(
        ["file_path", "notebook_path", "filePath", "path"].iter().find_map(|name| argument(call, name)).unwrap_or("."),
    );
    let spellings = if include_unresolved { forms(&path) } else { vec![paths::resolve(&path)] };
    tools.iter().any(|tool| rule.matches_tool(tool))
        || name.is_some_and(|name| rule.matches_name(tool, &name))
        || spellings.iter().any(|path| tools.iter().any(|tool| rule.matches_path(tool, path, paths)))
}

fn host_of(address: &str) -> Option<String> {
    let address = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
    Some(reqwest::Url::parse(&address).ok()?.host_str()?.trim_end_matches('.').to_owned())
}
