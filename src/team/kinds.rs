//! The kinds of agent that can be started: two built in, and those that `agents/NAME.md` files define.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::config::Places;
use crate::sys::files;
use crate::sys::header::Header;

const MAX_KINDS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentKind {
    pub name: String,
    pub description: String,
    /// Added to the system prompt.
    pub prompt: String,
    /// If there are any, the only tools that it may have.
    pub tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub model: Option<String>,
    pub max_turns: Option<u32>,
    pub isolated: bool,
    pub read_only: bool,
}

pub struct AgentKinds {
    pub all: Vec<AgentKind>,
    /// Files that were skipped, each with the reason.
    pub problems: Vec<String>,
}

impl AgentKinds {
    pub const DEFAULT: &str = "general-purpose";

    /// Of two with one name, the project's wins over the user's. Neither replaces a built-in one.
    pub fn load(places: &Places) -> Self {
        let mut kinds = Self { all: built_in(), problems: Vec::new() };
        for path in places.shelves("agents").iter().flat_map(|shelf| shelf.documents(None)) {
            match read(&path) {
                Ok(kind) if kinds.find(&kind.name).is_ok() => {}
                Ok(_) if kinds.all.len() == MAX_KINDS => {
                    kinds.problems.push(format!("{}: only {MAX_KINDS} agents are loaded", places.shown(&path)))
                }
                Ok(kind) => kinds.all.push(kind),
                Err(error) => kinds.problems.push(format!("{}: {error:#}", places.shown(&path))),
            }
        }
        kinds
    }

    pub fn find(&self, name: &str) -> Result<&AgentKind> {
        self.all.iter().find(|kind| kind.name.eq_ignore_ascii_case(name)).with_context(|| {
            let names: Vec<_> = self.all.iter().map(|kind| kind.name.as_str()).collect();
            format!("Unknown subagent_type {name:?}. Use one of: {}.", names.join(", "))
        })
    }
}

impl AgentKind {
    pub fn admits(&self, tool: &str) -> bool {
        // `mcp__server` and `mcp__server__*` stand for all the tools of that server.
        let names = |listed: &String| {
            let listed = listed.trim_end_matches("__*");
            listed == "*" || listed == tool || tool.strip_prefix(listed).is_some_and(|rest| rest.starts_with("__"))
        };
        (self.tools.is_empty() || self.tools.iter().any(names)) && !self.disallowed_tools.iter().any(names)
    }
}

fn built_in() -> Vec<AgentKind> {
    let named = |name: &str, description: &str| AgentKind {
        name: name.to_owned(),
        description: description.to_owned(),
        ..AgentKind::default()
    };
    let explore = AgentKind {
        prompt: include_str!("../../assets/prompts/explore.md").to_owned(),
        disallowed_tools: ["Write", "Edit", "Agent", "Job", "TaskCreate", "TaskUpdate", "Memory"]
            .map(String::from)
            .into(),
        read_only: true,
        ..named("Explore", "read-only search")
    };
    vec![named(AgentKinds::DEFAULT, "any task"), explore]
}

fn read(path: &Path) -> Result<AgentKind> {
    let text = files::read_typed(path)?.context("it leads nowhere")?;
    let (header, body) = Header::split(&text)?;
    // A rule such as `Bash(git *)` names its tool. What that tool may do is for the gate to say.
    let tools =
        |key| header.rules(key).iter().map(|rule| rule.split('(').next().unwrap_or(rule).trim().to_owned()).collect();
    let max_turns = header
        .word("maxTurns")
        .map(|turns| turns.parse().ok().filter(|turns| *turns > 0).context("maxTurns must be a number above zero"));
    let isolated = match header.word("isolation").as_deref() {
        None | Some("none") => false,
        Some("worktree") => true,
        Some(other) => bail!("isolation is {other:?}, and can only be \"worktree\""),
    };
    Ok(AgentKind {
        name: header
            .word("name")
            .unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned()),
        description: header.text("description").unwrap_or_default(),
        prompt: body.trim().to_owned(),
        tools: tools("tools"),
        disallowed_tools: tools("disallowedTools"),
        model: header.word("model").filter(|model| model != "inherit"),
        max_turns: max_turns.transpose()?,
        isolated,
        read_only: false,
    })
}
