//! The kinds of agent that can be started: two built in, and those that `agents/NAME.md` files define.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::config::{Config, ExtensionDir, Paths};
use crate::protocol::{Effort, Guards, ToolCatalog};
use crate::sys::header::Header;
use crate::sys::{files, paths, text};

const MAX_KINDS: usize = 100;
const MAX_STEM_CHARS: usize = 16;
const KEYS: [&str; 9] =
    ["background", "color", "effort", "isolation", "maxTurns", "memory", "model", "skills", "tools"];
const FLAG: &str = "--agents";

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
    pub in_background: bool,
    pub effort: Option<Effort>,
    /// Those that it starts with.
    pub skills: Vec<String>,
    /// The file that it keeps between runs.
    pub notes: Option<PathBuf>,
    pub colour: Option<String>,
    /// The keys of its header that are not read.
    skipped: Option<String>,
    /// Its hooks and its mode.
    pub guards: Guards,
}

pub struct AgentKinds {
    pub all: Vec<AgentKind>,
    /// The files and hooks that were skipped, each with the reason.
    pub problems: Vec<String>,
    /// What their headers hold and longrein does not use.
    pub skipped: Vec<String>,
}

impl AgentKinds {
    pub const DEFAULT: &str = "general-purpose";

    /// Puts the hooks of the project's agents on the trust prompt. It fails if `--agents` has an unusable one.
    pub fn declare(config: &mut Config) -> Result<()> {
        for (name, definition) in &config.agents {
            ensure!(!is_built_in(name, config.tools), "{FLAG}: {name} is built in; choose another name");
            given(name, definition, &config.paths, &|_| Ok(Vec::new())).with_context(|| format!("{FLAG}: {name}"))?;
        }
        if config.admits_all() {
            return Ok(());
        }
        for (path, dir) in documents(&config.paths).into_iter().filter(|(_, dir)| dir.in_project) {
            if let Ok((mut kind, _)) = read(&path, &dir, &config.paths, &|_| Ok(Vec::new())) {
                config.keep_trusted_hooks(&path, true, &mut kind.guards);
            }
        }
        Ok(())
    }

    /// Of two with one name, that of `--agents` wins, then the project's. Neither replaces a built-in one.
    /// One whose guards fail `check` is skipped; what `check` returns otherwise are warnings.
    pub fn load(config: &Config, check: &dyn Fn(&Guards) -> Result<Vec<String>>) -> Self {
        let mut kinds = Self { all: built_in(config.tools), problems: Vec::new(), skipped: Vec::new() };
        let mut config = config.clone();
        let paths = &config.paths;
        let flagged =
            config.agents.iter().map(|(name, it)| (paths.cwd.join(FLAG), false, given(name, it, paths, check)));
        let filed = documents(paths)
            .into_iter()
            .map(|(path, dir)| (path.clone(), dir.in_project, read(&path, &dir, paths, check)));
        for (path, in_project, found) in flagged.chain(filed).collect::<Vec<_>>() {
            let skipped = format!("Skipped the agent {}", config.paths.shown(&path));
            match found {
                Ok((kind, _)) if is_built_in(&kind.name, config.tools) => {
                    kinds.skipped.push(format!("{}: {} is built in", config.paths.shown(&path), kind.name))
                }
                Ok((kind, _)) if kinds.find(&kind.name).is_ok() => {}
                Ok(_) if kinds.all.len() == MAX_KINDS => {
                    kinds.problems.push(format!("{skipped}: only {MAX_KINDS} agents are loaded"))
                }
                Ok((mut kind, warnings)) => {
                    config.keep_trusted_hooks(&path, in_project, &mut kind.guards);
                    kinds.skipped.extend(kind.skipped.take());
                    kinds.all.push(kind);
                    kinds.problems.extend(warnings);
                }
                Err(error) => kinds.problems.push(format!("{skipped}: {error:#}")),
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

    /// The kind of the sub-agent of this name, if only one kind gives such names.
    pub fn of_agent(&self, name: &str) -> Result<&AgentKind> {
        let stem = name.rsplit_once('-').map_or(name, |(stem, _)| stem);
        let mut kinds = self.all.iter().filter(|kind| name_stem(&kind.name) == stem);
        kinds
            .next()
            .filter(|_| kinds.next().is_none())
            .with_context(|| format!("Give the subagent_type of {name} too."))
    }
}

/// The stem of a sub-agent's name, which is also that of a file and a branch.
pub fn name_stem(agent_type: &str) -> String {
    let word: String = agent_type.chars().take_while(char::is_ascii_alphanumeric).take(MAX_STEM_CHARS).collect();
    if word.is_empty() || word == "general" { "agent".to_owned() } else { word.to_ascii_lowercase() }
}

impl AgentKind {
    pub fn admits(&self, tool: &str) -> bool {
        // `mcp__server` stands for all the tools of that server, and `Task` is the older name of `Agent`.
        let tool = tool.to_ascii_lowercase();
        let names = |listed: &String| {
            let listed = listed.to_ascii_lowercase();
            match listed.split_once('*') {
                Some((start, end)) => {
                    tool.strip_prefix(start.trim_end_matches('.')).is_some_and(|it| it.ends_with(end))
                }
                None if listed == "task" => tool == "agent",
                None => tool.strip_prefix(&listed).is_some_and(|rest| rest.is_empty() || rest.starts_with("__")),
            }
        };
        (self.tools.is_empty() || self.tools.iter().any(names)) && !self.disallowed_tools.iter().any(names)
    }
}

fn built_in(tools: ToolCatalog) -> Vec<AgentKind> {
    let named = |name: &str, description: &str| AgentKind {
        name: name.to_owned(),
        description: description.to_owned(),
        ..AgentKind::default()
    };
    let explore = AgentKind {
        prompt: include_str!("../../assets/prompts/explore.md").to_owned(),
        disallowed_tools: tools.0.iter().filter(|tool| tool.changes_state).map(|tool| tool.name.to_owned()).collect(),
        read_only: true,
        ..named("Explore", "read-only search")
    };
    vec![named(AgentKinds::DEFAULT, "any task"), explore]
}

fn is_built_in(name: &str, tools: ToolCatalog) -> bool {
    built_in(tools).iter().any(|kind| kind.name.eq_ignore_ascii_case(name))
}

/// Each with its folder. A README only describes the folder.
fn documents(paths: &Paths) -> Vec<(PathBuf, ExtensionDir)> {
    let mut found = Vec::new();
    for dir in paths.extension_dirs("agents") {
        found.extend(dir.documents(None).into_iter().map(|path| (path, dir.clone())));
    }
    found.retain(|(path, _)| !path.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme")));
    found
}

type Check<'a> = &'a dyn Fn(&Guards) -> Result<Vec<String>>;

fn read(path: &Path, dir: &ExtensionDir, paths: &Paths, check: Check) -> Result<(AgentKind, Vec<String>)> {
    let content = files::read_text_file(path)?.context("it leads nowhere")?;
    let (kind, warnings) = parse(&content, path, paths, check)?;
    let folders = dir.variables();
    let prompt = paths::fill_in(&kind.prompt, &folders);
    Ok((
        AgentKind {
            name: dir.qualified(&kind.name),
            prompt,
            guards: Guards { folders, ..kind.guards.clone() },
            ..kind
        },
        warnings,
    ))
}

/// A definition in JSON has the keys of a header, and JSON is YAML.
fn given(name: &str, definition: &Value, paths: &Paths, check: Check) -> Result<(AgentKind, Vec<String>)> {
    let prompt = definition["prompt"].as_str().context("it needs a `prompt` in quotes")?;
    let fields =
        definition.as_object().into_iter().flatten().filter(|(key, value)| *key != "prompt" && !value.is_null());
    let header: String = fields.map(|(key, value)| format!("{}: {value}\n", text::one_line(key, 80))).collect();
    let content = format!("---\nname: {}\n{header}---\n{prompt}", Value::from(name));
    let (mut kind, warnings) = parse(&content, &paths.cwd.join(FLAG), paths, check)?;
    if definition["tools"].as_array().is_some_and(Vec::is_empty) {
        kind.disallowed_tools.push("*".to_owned());
    }
    Ok((kind, warnings))
}

/// Also returns warnings.
fn parse(content: &str, path: &Path, paths: &Paths, check: Check) -> Result<(AgentKind, Vec<String>)> {
    let (header, body) = Header::split(content)?;
    // A rule such as `Bash(git *)` names its tool. What that tool may do is for the gate to say.
    let tools = |key| -> Vec<String> {
        let name = |rule: &String| text::normalize_pasted(rule.split('(').next().unwrap_or(rule));
        header.rules(key).iter().map(|rule| name(rule).trim_matches([' ', '"', '\'', '`']).to_owned()).collect()
    };
    let (guards, mut warnings) = paths.read_guards(path, &header)?;
    let disallowed_tools = tools("disallowedTools");
    warnings.extend(check(&Guards { denied: disallowed_tools.clone(), ..guards.clone() })?);
    let max_turns = header
        .word("maxTurns")
        .map(|turns| turns.parse().ok().filter(|turns| *turns > 0).context("maxTurns must be a number above zero"));
    let isolated = match header.word("isolation").as_deref() {
        None | Some("none") => false,
        Some("worktree") => true,
        Some(other) => bail!("isolation is {other:?}, and can only be \"worktree\""),
    };
    let name =
        header.word("name").unwrap_or_else(|| path.file_stem().unwrap_or_default().to_string_lossy().into_owned());
    let notes = match header.word("memory").as_deref() {
        Some("user") => Some(paths.claude.join("agent-memory")),
        Some("project") => Some(paths.root.join(".claude/agent-memory")),
        Some("local") => Some(paths.root.join(".claude/agent-memory-local")),
        _ => None,
    };
    let effort = header.word("effort").and_then(|word| Effort::named(&word));
    let is_understood = |key: &&str| (*key != "effort" || effort.is_some()) && (*key != "memory" || notes.is_some());
    let known: Vec<_> = KEYS.into_iter().filter(is_understood).collect();
    let kind = AgentKind {
        notes: notes.map(|folder| folder.join(name.replace(['/', '.', ':'], "-")).join("MEMORY.md")),
        name,
        effort,
        skills: header.list("skills"),
        colour: header.word("color").map(|word| word.to_lowercase()),
        in_background: header.flag("background").ok().flatten() == Some(true),
        skipped: paths.unread_keys(path, &header, &known),
        description: header.text("description").unwrap_or_default(),
        prompt: body.trim().to_owned(),
        tools: tools("tools"),
        disallowed_tools,
        model: header.word("model").filter(|model| model != "inherit"),
        max_turns: max_turns.transpose()?,
        isolated,
        read_only: false,
        // It is not given the disallowed tools at all, so they need no rule.
        guards: Guards { denied: Vec::new(), ..guards },
    };
    Ok((kind, warnings))
}
