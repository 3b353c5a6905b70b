//! Validating configured hooks, so that each one either can run or is reported to the user.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::matcher::Matcher;
use crate::config::{Config, Source};
use crate::protocol::{GUARD_EVENTS, Guards, HookCommand, HookGroup, OnFailure};
use crate::sys::text;

const DEFAULT_TIMEOUT_SECONDS: f64 = 60.0;
/// The user is waiting to get their terminal back.
const SESSION_END_TIMEOUT_SECONDS: f64 = 5.0;
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;
const TOOL_EVENTS: [&str; 4] = ["PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure"];

/// What hooks need to know of tools and permission rules.
pub trait Rules {
    /// The names of the built-in tools.
    fn tools(&self) -> Vec<&'static str>;

    /// The built-in tools whose calls `rule` can match.
    fn tools_of(&self, rule: &str) -> Result<Vec<&'static str>, HookError>;
}

/// Why a hook would never run.
pub enum HookError {
    /// It is written wrongly. The text says how to fix it.
    Malformed(String),
    /// It is for something that does not exist here.
    Unsupported(String),
}

pub struct Hook {
    pub(super) event: String,
    pub(super) matcher: Matcher,
    pub(super) spec: HookCommand,
    pub(super) timeout: Duration,
    pub(super) source: String,
    /// Those of the skill or plugin that defines it, by variable.
    pub(super) folders: Vec<(&'static str, PathBuf)>,
}

#[derive(Default)]
pub struct HookSet {
    pub hooks: Vec<Arc<Hook>>,
    /// A line for each hook that was left out, or that is unlikely ever to run.
    pub skipped: Vec<String>,
}

struct HookSource {
    source: String,
    /// Another agent may read it too, so only a mistake in a guard is an error.
    is_shared: bool,
    folders: Vec<(&'static str, PathBuf)>,
}

impl HookSet {
    pub(super) fn of_settings(config: &Config, rules: &dyn Rules) -> Result<Self> {
        let mut set = Self::default();
        for (event, groups) in &config.settings.hooks {
            for (group, source) in config.with_sources(&format!("hooks.{event}"), groups) {
                let is_shared = matches!(source, Source::Foreign(..));
                set.add(
                    event,
                    group,
                    &HookSource { source: source.to_string(), is_shared, folders: Vec::new() },
                    rules,
                )?;
            }
        }
        for guards in &config.more_hooks {
            let more = Self::of_header(guards, false, rules)?;
            set.hooks.extend(more.hooks);
            set.skipped.extend(more.skipped);
        }
        Ok(set)
    }

    /// For a sub-agent, `Stop` in a header means its own stop.
    pub fn of_header(guards: &Guards, is_for_child: bool, rules: &dyn Rules) -> Result<Self> {
        let mut set = Self::default();
        let origin = HookSource { source: guards.file.clone(), is_shared: true, folders: guards.folders.clone() };
        for (event, group) in &guards.hooks {
            if is_for_child && event == "Stop" {
                set.add("SubagentStop", &HookGroup { matcher: String::new(), ..group.clone() }, &origin, rules)?;
            } else {
                set.add(event, group, &origin, rules)?;
            }
        }
        Ok(set)
    }

    fn add(&mut self, event: &str, group: &HookGroup, origin: &HookSource, rules: &dyn Rules) -> Result<()> {
        for spec in &group.hooks {
            let source = &origin.source;
            let is_guard = GUARD_EVENTS.contains(&event) && !spec.is_background();
            match Hook::new(event, &group.matcher, spec, origin, rules) {
                Ok(hook) => {
                    if hook.is_tool_hook() && hook.matcher.is_unlikely_to_match(&rules.tools()) {
                        let matcher = text::one_line(&hook.matcher.shown(), 80);
                        self.skipped.push(format!(
                            "{source}: the matcher `{matcher}` fits no built-in tool's name; \
                             start one for MCP tools with `mcp__`, and give the hook a command or a path as its `if`"
                        ));
                    }
                    self.hooks.push(Arc::new(hook));
                }
                Err(HookError::Malformed(fix)) if is_guard || !origin.is_shared => bail!("{source}: {fix}."),
                Err(HookError::Malformed(why) | HookError::Unsupported(why)) => {
                    self.skipped.push(format!("{source}: {why}"))
                }
            }
        }
        self.skipped.dedup();
        Ok(())
    }
}

impl Hook {
    fn new(
        event: &str,
        matcher: &str,
        spec: &HookCommand,
        origin: &HookSource,
        rules: &dyn Rules,
    ) -> Result<Self, HookError> {
        let default = if event == "SessionEnd" { SESSION_END_TIMEOUT_SECONDS } else { DEFAULT_TIMEOUT_SECONDS };
        let seconds = spec.timeout.unwrap_or(default);
        if spec.command.trim().is_empty() || seconds.is_nan() || seconds <= 0.0 {
            return Err(HookError::Malformed("a hook needs a command, and a timeout above 0 if it has one".to_owned()));
        }
        let parsed = match event {
            "Stop" | "UserPromptSubmit" => Ok(Matcher::All),
            _ if TOOL_EVENTS.contains(&event) => Matcher::of_tools(matcher, rules),
            _ => Matcher::new(matcher),
        };
        let hook = Self {
            event: event.to_owned(),
            matcher: parsed.map_err(|flaw| flaw.about("the matcher", matcher))?,
            spec: spec.clone(),
            timeout: Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS)),
            source: origin.source.clone(),
            folders: origin.folders.clone(),
        };
        if let Some(rule) = hook.condition() {
            hook.check_condition(rule, rules).map_err(|flaw| flaw.about("the hook's `if`", rule))?;
        }
        Ok(hook)
    }

    fn check_condition(&self, rule: &str, rules: &dyn Rules) -> Result<(), HookError> {
        if !self.is_tool_hook() {
            return Err(HookError::Unsupported(format!("{} is not about a call", self.event)));
        }
        match rules.tools_of(rule)?.as_slice() {
            tools @ [tool, ..] if !tools.iter().any(|tool| self.matcher.matches(tool)) => {
                Err(HookError::Malformed(format!("the matcher leaves out `{tool}`; add it there")))
            }
            _ => Ok(()),
        }
    }

    /// The permission rule that a call must match.
    pub fn condition(&self) -> Option<&str> {
        self.spec.condition.as_deref().filter(|rule| !rule.trim().is_empty())
    }

    pub fn is_tool_hook(&self) -> bool {
        TOOL_EVENTS.contains(&self.event.as_str())
    }

    pub fn is_background(&self) -> bool {
        self.spec.is_background()
    }

    /// Never true for a stop event, where a hook that always fails would keep the agent running.
    pub(super) fn blocks_on_failure(&self) -> bool {
        self.spec.on_failure == Some(OnFailure::Block) && !self.is_background() && !self.event.ends_with("Stop")
    }

    pub fn status_message(&self) -> Option<&str> {
        self.spec.status_message.as_deref()
    }

    /// Where it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether running one makes running the other needless.
    pub(super) fn is_duplicate_of(&self, other: &Self) -> bool {
        let identity = |hook: &Self| {
            let spec = HookCommand { condition: None, timeout: None, status_message: None, ..hook.spec.clone() };
            (spec, hook.folders.clone())
        };
        identity(self) == identity(other)
    }

    /// The command with its arguments, for people.
    pub(super) fn shown(&self) -> String {
        let is_plain = |word: &str| !word.is_empty() && !word.contains(char::is_whitespace);
        let args = self.spec.args.iter().flatten();
        let args = args.map(|word| if is_plain(word) { format!(" {word}") } else { format!(" {word:?}") });
        self.spec.command.clone() + &args.collect::<String>()
    }
}

impl HookError {
    fn about(self, field: &str, written: &str) -> Self {
        let lead = format!("{field} `{}` can never match", text::one_line(&text::reveal(written), 80));
        match self {
            Self::Malformed(fix) => Self::Malformed(format!("{lead}: {fix}")),
            Self::Unsupported(why) => Self::Unsupported(format!("{lead}: {why}")),
        }
    }
}
