//! The rule language: `Tool` or `Tool(specifier)`.

use std::path::Path;

use super::command_pattern::{CommandPattern, Wildcard};
use super::normalize;
use super::path_pattern::PathPattern;
use super::shell::in_list;
use crate::config::{self, Paths, PermissionLevel};
use crate::protocol::ToolCatalog;
use crate::sys::text;

const MAX_RULE_BYTES: usize = 8192;

/// The rules of these names are about reading and writing files, whichever tool does it.
pub const READ_RULE: &str = "Read";
pub const EDIT_RULE: &str = "Edit";

/// Not a tool: rules of this name are about the parts of a command that run outside the sandbox.
pub const OUTSIDE: &str = "Outside";

/// Tools of other agents whose names would otherwise be reported as typos of ours.
const OTHER_AGENTS_TOOLS: &str = "LS TaskGet TaskStop";

#[derive(Clone)]
pub struct Rule {
    pub written: String,
    pub source: String,
    /// A note for the user if the rule is only partly supported.
    pub caveat: Option<&'static str>,
    tool: String,
    restricts: bool,
    scope: Scope,
}

#[derive(Clone)]
enum Scope {
    Whole,
    Command(CommandPattern),
    Path(PathPattern),
    /// The spellings of a host, a type of agent or a skill, in lower case.
    Name(Vec<Wildcard>),
}

pub enum RuleError {
    /// With the fix.
    Malformed(String),
    /// Well formed, but about something that does not exist here.
    Unsupported(String),
}

impl Rule {
    pub fn parse(
        written: &str,
        level: PermissionLevel,
        source: String,
        paths: &Paths,
        tools: ToolCatalog,
    ) -> Result<Self, RuleError> {
        let malformed = |fix: &str| RuleError::Malformed(fix.to_owned());
        let written = written.trim();
        if written.len() > MAX_RULE_BYTES {
            return Err(malformed("it is longer than 8 KiB; use a `*`"));
        }
        let restricts = level != PermissionLevel::Allow;
        let bare = if restricts { normalize::without_wrapping(written) } else { written };
        let (tool, specifier) = match bare.split_once('(') {
            Some((tool, rest)) => {
                (tool.trim_end(), Some(rest.strip_suffix(')').ok_or_else(|| malformed("end it with `)`"))?.trim()))
            }
            None => (bare, None),
        };
        let typed = text::normalize_pasted(tool);
        let tool = if restricts { typed.trim() } else { tool };
        if tool.is_empty() || !tool.chars().all(|c| c.is_ascii_alphanumeric() || "_-*.".contains(c)) {
            return Err(malformed("write one rule as Tool or Tool(what), such as Bash(git push *)"));
        }
        if restricts {
            normalize::check_form(tool, specifier).map_err(RuleError::Malformed)?;
        }
        let tool = match tool {
            "Task" => "Agent",
            "apply_patch" => EDIT_RULE,
            "NotebookEdit" if specifier.is_some() => EDIT_RULE,
            other => other,
        };
        check_name(tool, tools)?;
        let names = |written: &str| match restricts {
            true => normalize::name_variants(written).map_err(RuleError::Malformed),
            false => Ok(vec![written.to_lowercase()]),
        };
        let mut caveat = None;
        let scope = match (tool, specifier) {
            (_, Some("")) => {
                return Err(RuleError::Malformed(format!("the brackets are empty; for every use write {tool}")));
            }
            (_, Some(pattern)) if is_second_rule(pattern, tools) => {
                return Err(malformed("give each rule quotes of its own"));
            }
            (OUTSIDE, None | Some("*")) if level == PermissionLevel::Allow => {
                return Err(malformed("name a program and its subcommand, as in Outside(gh pr list *)"));
            }
            (_, None) | (OUTSIDE | "Bash" | "WebFetch" | "Agent" | "Skill", Some("*")) => Scope::Whole,
            ("Bash" | OUTSIDE, Some(pattern)) => {
                let variants =
                    if restricts { normalize::command_variants(pattern, &paths.home) } else { Ok(Vec::new()) };
                let pattern = CommandPattern::new(&pattern.replace('\u{a0}', " ")).map_err(malformed)?;
                Scope::Command(pattern.with_variants(&variants.map_err(RuleError::Malformed)?))
            }
            ("Read" | "Edit" | "Write" | "Grep" | "Glob", Some(pattern)) => {
                if pattern.starts_with('!') {
                    return Err(RuleError::Unsupported("a rule cannot make an exception to another".to_owned()));
                }
                if matches!(pattern.trim_start_matches('/').as_bytes(), [_, b':', b'/' | b'\\', ..]) {
                    return Err(RuleError::Unsupported("it names a drive of Windows".to_owned()));
                }
                Scope::Path(PathPattern::new(pattern, restricts, paths).map_err(RuleError::Malformed)?)
            }
            ("WebFetch", Some(specifier)) => {
                let host = specifier.strip_prefix("domain:").map(str::trim);
                let hosts = names(host.unwrap_or_default()).ok();
                let hosts = hosts.filter(|hosts| hosts.iter().all(|it| !it.is_empty() && !it.contains(['/', ' '])));
                let hosts = hosts.ok_or_else(|| malformed("write it as WebFetch(domain:example.com)"))?;
                let spellings = |host: &String| match restricts {
                    true => normalize::host_variants(host),
                    false => vec![host.trim_end_matches('.').to_owned()],
                };
                Scope::Name(hosts.iter().flat_map(spellings).map(|host| Wildcard::new(&host)).collect())
            }
            ("Agent", Some(kinds)) => Scope::Name(names(kinds)?.iter().map(|kind| Wildcard::new(kind)).collect()),
            ("Skill", Some(patterns)) => {
                let mut spellings = Vec::new();
                for pattern in names(patterns)? {
                    let pattern = pattern.trim_start_matches('/');
                    let (name, arguments) = pattern.split_once(' ').unwrap_or((pattern, "*"));
                    if arguments.trim() != "*" {
                        caveat =
                            Some("a skill's arguments are not compared, so the rule holds for every use of the skill");
                    }
                    // `review:*` is the skill with any arguments, and also those in the folder `review`.
                    spellings.extend([name].into_iter().chain(name.strip_suffix(":*")).map(Wildcard::new));
                }
                Scope::Name(spellings)
            }
            _ if level == PermissionLevel::Allow => {
                return Err(RuleError::Unsupported(format!("{tool} takes nothing in brackets")));
            }
            _ => {
                caveat = Some("this tool takes nothing in brackets, so the rule holds for every use of it");
                Scope::Whole
            }
        };
        Ok(Self { written: written.to_owned(), source, caveat, tool: tool.to_owned(), restricts, scope })
    }

    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// Whether it is about every use of the tool.
    pub fn matches_tool(&self, tool: &str) -> bool {
        let is_its_server = self.tool.strip_prefix("mcp__").is_some_and(|server| {
            !server.contains("__") && tool.strip_prefix(&self.tool).is_some_and(|rest| rest.starts_with("__"))
        });
        let is_named = self.tool == tool || (self.tool.contains('*') && Wildcard::new(&self.tool).matches(tool));
        matches!(self.scope, Scope::Whole)
            && (is_named || is_its_server || (self.restricts && normalize::names_tool(&self.tool, tool)))
    }

    pub fn matches_name(&self, tool: &str, name: &str) -> bool {
        let fits = |pattern: &Wildcard| pattern.matches(&name.to_lowercase());
        self.tool == tool && matches!(&self.scope, Scope::Name(patterns) if patterns.iter().any(fits))
    }

    pub fn matches_path(&self, tool: &str, path: &Path, paths: &Paths) -> bool {
        self.path_pattern(tool).is_some_and(|pattern| pattern.matches(path, paths))
    }

    /// `Write(path)` is another spelling of `Edit(path)`.
    pub fn path_pattern(&self, tool: &str) -> Option<&PathPattern> {
        match &self.scope {
            Scope::Path(pattern) if self.tool == tool || (self.tool == "Write" && tool == "Edit") => Some(pattern),
            _ => None,
        }
    }

    pub fn command_pattern(&self) -> Option<&CommandPattern> {
        match &self.scope {
            Scope::Command(pattern) if self.tool != OUTSIDE => Some(pattern),
            _ => None,
        }
    }

    pub fn outside_pattern(&self) -> Option<&CommandPattern> {
        match &self.scope {
            Scope::Command(pattern) if self.tool == OUTSIDE => Some(pattern),
            _ => None,
        }
    }

    /// As a message cites it.
    pub fn citation(&self) -> String {
        format!("{} ({})", self.written, self.source)
    }
}

/// A typo in a tool's name would silently disable a deny rule, so it is an error, unlike a tool that we lack.
fn check_name(tool: &str, tools: ToolCatalog) -> Result<(), RuleError> {
    if tools.has(tool)
        || tool == OUTSIDE
        || tool.contains('*')
        || tool.strip_prefix("mcp__").is_some_and(|server| !server.is_empty())
    {
        return Ok(());
    }
    match config::nearest(tool, tools.names().chain([OUTSIDE])) {
        _ if tool.to_lowercase().starts_with("mcp") => {
            Err(RuleError::Malformed("write it as mcp__SERVER__TOOL".to_owned()))
        }
        Some((meant, distance)) if distance <= 1 + tool.len() / 8 && !in_list(OTHER_AGENTS_TOOLS, tool) => {
            Err(RuleError::Malformed(format!("there is no tool `{tool}`; write `{meant}`")))
        }
        _ => Err(RuleError::Unsupported(format!("there is no tool `{tool}` here"))),
    }
}

/// Finds `Bash(a), Bash(b)` written as one rule.
fn is_second_rule(specifier: &str, tools: ToolCatalog) -> bool {
    let next = specifier.split_once(')').and_then(|(_, rest)| rest.trim_start_matches([',', ' ']).split_once('('));
    next.is_some_and(|(tool, _)| tools.has(tool))
}

/// Splits a flag's value at the commas and spaces outside brackets.
pub fn split_rules(list: &str) -> Vec<String> {
    let mut open = 0_usize;
    let rules = list.split(|c: char| {
        open = if c == ')' { open.saturating_sub(1) } else { open + usize::from(c == '(') };
        open == 0 && (c == ',' || c.is_whitespace())
    });
    rules.filter(|rule| !rule.is_empty()).map(str::to_owned).collect()
}
