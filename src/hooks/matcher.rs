//! Which tools, or other subjects, a group of hooks is for.

use regex::Regex;
use regex_syntax::hir::{Class, Hir, HirKind};

use super::{HookError, Rules};
use crate::sys::text;

#[derive(Clone)]
pub(super) enum Matcher {
    All,
    Names(Vec<String>),
    Pattern(Regex),
}

impl Matcher {
    pub fn new(written: &str) -> Result<Self, HookError> {
        let plain = text::normalize_pasted(written);
        let plain = text::unquoted(plain.trim());
        if matches!(plain, "" | "*") {
            return Ok(Self::All);
        }
        if plain.chars().all(|c| c.is_alphanumeric() || "_-|,'\" ".contains(c)) {
            let names = plain.split(['|', ',']).map(|name| name.trim_matches([' ', '"', '\'']));
            return Ok(Self::Names(names.filter(|name| !name.is_empty()).map(str::to_owned).collect()));
        }
        let pattern = plain.split('|').map(str::trim).collect::<Vec<_>>().join("|");
        Regex::new(&pattern).map(Self::Pattern).map_err(|_| {
            HookError::Malformed("it is neither names joined by | nor a regex, which cannot look ahead here".to_owned())
        })
    }

    /// For the events that are about a call. It refuses a matcher that cannot match what it names.
    pub fn of_tools(written: &str, rules: &dyn Rules) -> Result<Self, HookError> {
        let tools = rules.tools();
        let plain = text::normalize_pasted(written);
        alternatives(&plain).try_for_each(|alternative| check_not_a_rule(alternative.trim(), &tools))?;
        match Self::new(written)? {
            Self::All => Ok(Self::All),
            Self::Names(names) => {
                let names: Vec<_> = names.iter().flat_map(|name| name.split_whitespace()).map(str::to_owned).collect();
                check_names(&names, &tools, rules).map(|()| Self::Names(names))
            }
            Self::Pattern(pattern) => check_pattern(&pattern, &tools).map(|()| Self::Pattern(pattern)),
        }
    }

    pub fn matches(&self, subject: &str) -> bool {
        // A patch reaches hooks as these, so a hook for it would otherwise never run.
        let is_patch = matches!(subject, "Edit" | "Write") && self.names("apply_patch");
        is_patch || self.fits(subject)
    }

    fn names(&self, tool: &str) -> bool {
        self.shown().to_lowercase().contains(tool) && self.fits(tool)
    }

    fn fits(&self, subject: &str) -> bool {
        match self {
            Self::All => true,
            Self::Names(names) => names.iter().any(|name| is_name_of(name, subject)),
            Self::Pattern(pattern) => pattern.is_match(subject) || (subject == "Agent" && names_task(pattern)),
        }
    }

    /// Whether it is a regex that fits no built-in tool and shows no sign of being for MCP tools.
    /// It could still match inside the name of one, so its hook is kept.
    pub fn is_unlikely_to_match(&self, tools: &[&str]) -> bool {
        let Self::Pattern(pattern) = self else { return false };
        !tools.iter().any(|tool| self.matches(tool)) && !alternatives(pattern.as_str()).any(may_be_for_mcp)
    }

    pub fn shown(&self) -> String {
        match self {
            Self::All => "*".to_owned(),
            Self::Names(names) => names.join("|"),
            Self::Pattern(pattern) => pattern.to_string(),
        }
    }
}

/// `Task` is the older name of the `Agent` tool. As in rules, `mcp__server` stands for all the tools of that server.
fn is_name_of(name: &str, subject: &str) -> bool {
    let server = subject.strip_prefix("mcp__").and_then(|rest| rest.split_once("__")).map(|(server, _)| server);
    name.eq_ignore_ascii_case(subject)
        || (name.eq_ignore_ascii_case("Task") && subject == "Agent")
        || server.is_some_and(|server| name.trim_end_matches('_').eq_ignore_ascii_case(&format!("mcp__{server}")))
}

fn names_task(pattern: &Regex) -> bool {
    pattern.as_str().split(['|', '(', ')', '^', '$']).any(|word| word == "Task") && pattern.is_match("Task")
}

/// Splits at each `|` outside brackets.
fn alternatives(pattern: &str) -> impl Iterator<Item = &str> {
    let mut open = 0_usize;
    pattern.split(move |c| {
        open = if c == ')' { open.saturating_sub(1) } else { open + usize::from(c == '(') };
        open == 0 && c == '|'
    })
}

/// `Bash(git *)` is a valid regex too, but one that no tool's name matches.
fn check_not_a_rule(alternative: &str, tools: &[&str]) -> Result<(), HookError> {
    let alternative = alternative.trim_start_matches(['^', '"', '\'']);
    let name = alternative.split(['(', ':', '\\', '.', '[']).next().unwrap_or_default().trim();
    let Some(tool) = tools.iter().find(|tool| name != alternative && tool.eq_ignore_ascii_case(name)) else {
        return Ok(());
    };
    if Regex::new(alternative).is_ok_and(|pattern| tools.iter().any(|tool| pattern.is_match(tool))) {
        return Ok(());
    }
    Err(HookError::Malformed(format!(
        "a matcher is tried on the tool's name alone; write `{tool}`, and give the hook the rule as its `if`"
    )))
}

fn check_names(names: &[String], tools: &[&str], rules: &dyn Rules) -> Result<(), HookError> {
    let mut can_match = false;
    for name in names {
        let is_known = tools.iter().any(|tool| is_name_of(name, tool));
        match rules.tools_of(name) {
            Err(HookError::Unsupported(_)) if !is_known => {}
            Err(mistake) if !is_known => return Err(mistake),
            _ => can_match = true,
        }
    }
    if can_match { Ok(()) } else { Err(HookError::Unsupported("there is no such tool here".to_owned())) }
}

fn check_pattern(pattern: &Regex, tools: &[&str]) -> Result<(), HookError> {
    let written = pattern.as_str();
    let mut after_dollars = written.split('$').skip(1);
    if written.contains('%') || after_dollars.any(|rest| rest.starts_with(|c: char| c.is_alphabetic() || c == '{')) {
        return Err(HookError::Malformed("variables are not replaced in a matcher; write the tools' names".to_owned()));
    }
    if written.contains(['"', '\'']) || (written.contains("MCP__") && !written.contains("(?i")) {
        return Err(HookError::Malformed("write names without quotes, and a server's as mcp__SERVER__TOOL".to_owned()));
    }
    let for_built_in = alternatives(written).filter(|it| !may_be_for_mcp(it));
    for word in for_built_in.flat_map(|it| it.split(|c: char| !c.is_alphanumeric())) {
        if let Some(tool) = tools.iter().find(|tool| tool.eq_ignore_ascii_case(word) && !pattern.is_match(tool))
            && *tool != word
        {
            return Err(HookError::Malformed(format!("`{word}` is not the name of a tool; write `{tool}`")));
        }
    }
    let needed = regex_syntax::parse(written).ok().and_then(|hir| needed_by_an_alternative(&hir));
    // As a regex, `src/**` makes its slash optional.
    if let Some(needed) = needed.or(written.contains("/*").then_some('/')) {
        return Err(HookError::Malformed(format!(
            "it is tried on the tool's name alone, and no name has {needed:?}; write names joined by |, \
             and give the hook a path or a command as its `if`, such as Edit(*.py)"
        )));
    }
    let is_tool = |name: &str| tools.contains(&name);
    if alternatives(written).any(|it| it.split('+').filter(|name| is_tool(name)).count() > 1) {
        return Err(HookError::Malformed("join names with |, not +".to_owned()));
    }
    Ok(())
}

/// Which tools the servers have is not known yet, and a pattern with an open start may be for those.
fn may_be_for_mcp(alternative: &str) -> bool {
    alternative.contains("mcp")
        || alternative.contains("__")
        || alternative.trim_start_matches(['^', '(']).starts_with('.')
}

/// A character that no tool's name has, and without which one of the outermost alternatives cannot match.
fn needed_by_an_alternative(hir: &Hir) -> Option<char> {
    match hir.kind() {
        HirKind::Alternation(branches) => branches.iter().find_map(needed_by_an_alternative),
        HirKind::Capture(group) => needed_by_an_alternative(&group.sub),
        HirKind::Concat(parts) => {
            let unanchored: Vec<_> = parts.iter().filter(|part| !matches!(part.kind(), HirKind::Look(_))).collect();
            if let [only] = unanchored[..] { needed_by_an_alternative(only) } else { needed_by(hir) }
        }
        _ => needed_by(hir),
    }
}

/// A character that no tool's name has, if every match has such a one.
fn needed_by(hir: &Hir) -> Option<char> {
    let is_in_names = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    match hir.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().find(|c| !is_in_names(*c)),
        HirKind::Class(Class::Unicode(class)) => {
            let mut ascii = class.iter().flat_map(|range| range.start()..=range.end().min('z'));
            if ascii.any(is_in_names) { None } else { class.iter().next().map(|range| range.start()) }
        }
        HirKind::Repetition(repetition) if repetition.min > 0 => needed_by(&repetition.sub),
        HirKind::Capture(group) => needed_by(&group.sub),
        HirKind::Concat(parts) => parts.iter().find_map(needed_by),
        HirKind::Alternation(branches) => branches.iter().map(needed_by).collect::<Option<Vec<_>>>()?.pop(),
        _ => None,
    }
}
