//! User-configured commands that run on lifecycle events. `event` builds a hook's input, and `reply` parses its output.
//!
//! Hooks are the user's and not the model's, so they run outside the gate and the sandbox.

mod background;
mod event;
mod hook;
mod matcher;
mod process;
mod reply;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures_util::future::join_all;
use serde_json::{Map, Value};

pub use event::{Caller, HookEvent};
pub use hook::{Hook, HookError, HookSet, Rules};

use self::background::Background;
use crate::config::{Config, PermissionLevel};
use crate::protocol::{CallResult, HookRun, Notice, Outcome, Program, Report, Row, SessionId, Tone};
use crate::sys::env::Env;
use crate::sys::process::Supervised;
use crate::sys::{lock, text};

pub struct Hooks {
    /// The hooks from the settings.
    set: HookSet,
    project: PathBuf,
    home: PathBuf,
    env: Env,
    program: Option<Arc<dyn Program>>,
    untrusted: Vec<String>,
    /// The `once` hooks that have run, by session.
    already_run: Mutex<HashSet<(SessionId, String)>>,
    background: Mutex<HashMap<SessionId, Background>>,
    /// Processes that hooks left running. They are killed when the session ends.
    lingering: Mutex<Vec<Supervised>>,
}

/// A hook that is about to run.
pub struct PendingHook {
    pub hook: Arc<Hook>,
    /// False if its `if` matches only a part of the call. It may then block the call, but not allow it.
    pub may_allow: bool,
}

/// The combined result of the hooks of one event.
#[derive(Debug, Default)]
pub struct HookOutcome {
    pub runs: Vec<HookRun>,
    pub notices: Vec<Notice>,
    /// Why the action is blocked. After a tool call or at a stop, feedback for the model.
    pub block: Option<String>,
    /// Why the whole turn must end.
    pub halt: Option<String>,
    /// The strictest permission decision of any hook.
    pub permission: Option<PermissionLevel>,
    /// Arguments to use in place of the model's.
    pub input: Option<Map<String, Value>>,
    /// What the model gets in place of the tool's output.
    pub output: Option<String>,
    pub context: Vec<String>,
}

impl Hooks {
    pub fn new(config: &Config, rules: &dyn Rules) -> Result<Self> {
        Ok(Self {
            set: HookSet::of_settings(config, rules)?,
            project: config.paths.root.clone(),
            home: config.paths.home.clone(),
            env: config.env.clone(),
            program: config.program.clone(),
            untrusted: config.untrusted.iter().filter(|line| line.starts_with("hooks.")).cloned().collect(),
            already_run: Mutex::default(),
            background: Mutex::default(),
            lingering: Mutex::default(),
        })
    }

    /// The hooks from the settings and from `more` whose event and matcher fit. The caller tests each one's `if`.
    pub fn matching(&self, caller: &Caller, event: &HookEvent<'_>, more: &[Arc<Hook>]) -> Vec<PendingHook> {
        let already_run = lock(&self.already_run);
        let hooks = self.set.hooks.iter().chain(more).filter(|hook| {
            hook.event == event.name()
                && event.subject().is_none_or(|subject| hook.matcher.matches(subject))
                && !(hook.spec.once && already_run.contains(&once_key(caller, hook)))
        });
        hooks.map(|hook| PendingHook { hook: hook.clone(), may_allow: true }).collect()
    }

    /// Runs the hooks of an event that belongs to no agent's turn. It waits for `async` hooks too.
    pub async fn run(&self, caller: &Caller, event: HookEvent<'_>) -> HookOutcome {
        let running = self.run_pending(self.matching(caller, &event, &[]), caller, &event);
        if matches!(event, HookEvent::SessionEnd { .. }) {
            return tokio::join!(running, self.end_background(&caller.session)).0;
        }
        running.await
    }

    /// Runs hooks concurrently, each distinct command once. Dropping the future kills them.
    pub async fn run_pending(&self, due: Vec<PendingHook>, caller: &Caller, event: &HookEvent<'_>) -> HookOutcome {
        let mut outcome = HookOutcome::default();
        if due.is_empty() {
            return outcome;
        }
        let due = distinct(due);
        let launch = self.launch(caller, event);
        let results = join_all(due.iter().map(|it| self.start(&it.hook, &launch))).await;
        for (due, mut finished) in due.iter().zip(results) {
            // Each hook may redact different text, so the later one runs again on the earlier one's output.
            if let (HookEvent::PostToolUse(call, result), Some(earlier)) = (event, &outcome.output)
                && reply::replaces_output(&finished, call)
            {
                let result = CallResult { text: earlier.as_str().into(), ..(*result).clone() };
                finished = self.start(&due.hook, &self.launch(caller, &HookEvent::PostToolUse(call, &result))).await;
            }
            if outcome.add(due, event, finished) == Outcome::Done {
                self.mark_as_run(caller, &due.hook);
            }
        }
        outcome
    }

    fn mark_as_run(&self, caller: &Caller, hook: &Hook) {
        if hook.spec.once {
            lock(&self.already_run).insert(once_key(caller, hook));
        }
    }

    /// Hooks that cannot run here, for the start and for `doctor`.
    pub fn skipped(&self) -> &[String] {
        &self.set.skipped
    }

    pub fn report(&self) -> Report {
        let row = |hook: &Arc<Hook>| {
            let command = text::reveal(&hook.shown()).into_owned();
            let facts = [
                Some(format!("From {}. It has {} s.", hook.source, hook.timeout.as_secs_f64())),
                hook.condition().map(|rule| format!("Only for {}.", text::reveal(rule))),
                hook.is_background().then(|| "It runs in the background.".to_owned()),
                hook.blocks_on_failure().then(|| "If it fails, it blocks.".to_owned()),
                hook.spec.once.then(|| "Once in a session.".to_owned()),
            ];
            let detail = format!("{command}\n\n{}", facts.into_iter().flatten().collect::<Vec<_>>().join(" "));
            Row { detail: Some(detail), ..Row::new(&hook.event, hook.matcher.shown(), text::one_line(&command, 200)) }
        };
        let warning = |section: &str, line: &String| Row { tone: Tone::Warning, ..Row::new(section, line, "") };
        let mut rows: Vec<Row> = self.set.hooks.iter().map(row).collect();
        rows.extend(self.untrusted.iter().map(|line| warning("Ignored until the folder is trusted", line)));
        rows.extend(self.set.skipped.iter().map(|line| warning("Not understood", line)));
        let empty = "No hooks. Add them under [[hooks.EVENT]] in .longrein/config.toml, or in .claude/settings.json.";
        Report { title: "Hooks".to_owned(), rows, empty: empty.to_owned() }
    }
}

fn distinct(all: Vec<PendingHook>) -> Vec<PendingHook> {
    let mut kept: Vec<PendingHook> = Vec::new();
    for due in all {
        match kept.iter_mut().find(|earlier| earlier.hook.is_duplicate_of(&due.hook)) {
            Some(earlier) => earlier.may_allow |= due.may_allow,
            None => kept.push(due),
        }
    }
    kept
}

fn once_key(caller: &Caller, hook: &Hook) -> (SessionId, String) {
    (caller.session.clone(), format!("{} {} {}", hook.event, hook.matcher.shown(), hook.shown()))
}
