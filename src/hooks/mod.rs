//! The user's own commands, run at set moments. `moment` writes what a hook is told, and `reply` reads what it says.
//!
//! Hooks are the user's and not the model's, so they run outside the gate and the sandbox.

mod moment;
mod process;
mod reply;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::join_all;
use regex::Regex;
use serde_json::{Map, Value};

pub use moment::{Caller, Moment};

use crate::config::{Config, Source, Stance};
use crate::protocol::{HookRun, Notice, Report, Row, Tone};
use crate::sys::env::Env;
use crate::sys::process::Supervised;
use crate::sys::text;

const DEFAULT_SECONDS: f64 = 60.0;
/// The user is waiting to get their terminal back.
const SESSION_END_SECONDS: f64 = 5.0;
const MAX_SECONDS: f64 = 3600.0;

pub struct Hooks {
    hooks: Vec<Hook>,
    project: PathBuf,
    home: PathBuf,
    env: Env,
    skipped: Vec<String>,
    untrusted: Vec<String>,
    /// What hooks left running in the background. It ends with the session.
    lingering: Mutex<Vec<Supervised>>,
}

struct Hook {
    event: String,
    matcher: Matcher,
    command: String,
    /// With these, `command` is a program and no shell reads it.
    args: Option<Vec<String>>,
    timeout: Duration,
    source: String,
}

impl Hook {
    /// The command with its arguments, for people.
    fn shown(&self) -> String {
        let is_plain = |word: &str| !word.is_empty() && !word.contains(char::is_whitespace);
        let args = self.args.iter().flatten();
        let args = args.map(|word| if is_plain(word) { format!(" {word}") } else { format!(" {word:?}") });
        self.command.clone() + &args.collect::<String>()
    }
}

/// What the hooks of one moment said, together.
#[derive(Debug, Default)]
pub struct Heard {
    pub runs: Vec<HookRun>,
    pub notices: Vec<Notice>,
    /// Why the thing must not happen. After a tool or at a stop, what the model must hear.
    pub block: Option<String>,
    /// Why the whole turn must end.
    pub halt: Option<String>,
    /// The strictest.
    pub stance: Option<Stance>,
    /// Arguments to use in place of the model's.
    pub input: Option<Map<String, Value>>,
    pub context: Vec<String>,
}

impl Hooks {
    pub fn new(config: &Config) -> Result<Self> {
        let (mut hooks, mut skipped) = (Vec::new(), Vec::new());
        for (event, groups) in &config.settings.hooks {
            for (group, source) in config.with_sources(&format!("hooks.{event}"), groups) {
                let flaw = |what: String| match source {
                    Source::Foreign(..) => Ok(format!("{source}: {what}")),
                    _ => bail!("{source}: {what}."),
                };
                let Some(matcher) = Matcher::new(&group.matcher) else {
                    let shown = text::one_line(&group.matcher, 80);
                    skipped.push(flaw(format!("the matcher `{shown}` is neither names joined by | nor a regex"))?);
                    continue;
                };
                for hook in &group.hooks {
                    let default = if event == "SessionEnd" { SESSION_END_SECONDS } else { DEFAULT_SECONDS };
                    let seconds = hook.timeout.unwrap_or(default);
                    if hook.command.trim().is_empty() || seconds.is_nan() || seconds <= 0.0 {
                        skipped.push(flaw("a hook needs a command, and a timeout above 0 if it has one".to_owned())?);
                        continue;
                    }
                    hooks.push(Hook {
                        event: event.clone(),
                        matcher: matcher.clone(),
                        command: hook.command.clone(),
                        args: hook.args.clone(),
                        timeout: Duration::from_secs_f64(seconds.min(MAX_SECONDS)),
                        source: source.to_string(),
                    });
                }
            }
        }
        Ok(Self {
            hooks,
            project: config.places.root.clone(),
            home: config.places.home.clone(),
            env: config.env.clone(),
            skipped,
            untrusted: config.untrusted.iter().filter(|line| line.starts_with("hooks.")).cloned().collect(),
            lingering: Mutex::default(),
        })
    }

    /// Runs the matching hooks side by side, each command once. Dropping the future kills them.
    pub async fn run(&self, caller: &Caller, moment: Moment<'_>) -> Heard {
        let due = self.due(&moment);
        let mut heard = Heard::default();
        if !due.is_empty() {
            let input = moment.input(caller, &self.home).to_string() + "\n";
            let endings = join_all(due.iter().map(|hook| self.start(hook, caller, &input, moment.env_file()))).await;
            due.iter().zip(endings).for_each(|(hook, ending)| heard.add(hook, &moment, ending));
        }
        heard
    }

    pub fn is_due(&self, moment: &Moment<'_>) -> bool {
        !self.due(moment).is_empty()
    }

    fn due(&self, moment: &Moment<'_>) -> Vec<&Hook> {
        let mut due: Vec<&Hook> = Vec::new();
        for hook in self.hooks.iter().filter(|hook| hook.event == moment.name()) {
            let matches = moment.subject().is_none_or(|subject| hook.matcher.matches(subject));
            if matches && !due.iter().any(|earlier| earlier.command == hook.command && earlier.args == hook.args) {
                due.push(hook);
            }
        }
        due
    }

    /// Hooks of other agents' files that cannot run here, for `doctor`.
    pub fn skipped(&self) -> &[String] {
        &self.skipped
    }

    pub fn report(&self) -> Report {
        let row = |hook: &Hook| {
            let (command, seconds) = (text::reveal(&hook.shown()).into_owned(), hook.timeout.as_secs_f64());
            let detail = format!("{command}\n\nFrom {}. It has {seconds} s.", hook.source);
            Row { detail: Some(detail), ..Row::new(&hook.event, hook.matcher.shown(), text::one_line(&command, 200)) }
        };
        let warning = |section: &str, line: &String| Row { tone: Tone::Warning, ..Row::new(section, line, "") };
        let mut rows: Vec<Row> = self.hooks.iter().map(row).collect();
        rows.extend(self.untrusted.iter().map(|line| warning("Ignored until the folder is trusted", line)));
        rows.extend(self.skipped.iter().map(|line| warning("Not understood", line)));
        let empty = "No hooks. Add them under [[hooks.EVENT]] in .longrein/config.toml, or in .claude/settings.json.";
        Report { title: "Hooks".to_owned(), rows, empty: empty.to_owned() }
    }
}

#[derive(Clone)]
enum Matcher {
    All,
    Names(String),
    Pattern(Regex),
}

impl Matcher {
    fn new(written: &str) -> Option<Self> {
        match written.trim() {
            "" | "*" => Some(Self::All),
            names if names.chars().all(|c| c.is_alphanumeric() || "_-|, ".contains(c)) => {
                Some(Self::Names(names.to_owned()))
            }
            pattern => Regex::new(pattern).ok().map(Self::Pattern),
        }
    }

    /// `Task` is the older name of the `Agent` tool.
    fn matches(&self, subject: &str) -> bool {
        match self {
            Self::All => true,
            Self::Names(names) => names
                .split(['|', ','])
                .map(str::trim)
                .any(|name| name == subject || (name, subject) == ("Task", "Agent")),
            Self::Pattern(pattern) => pattern.is_match(subject),
        }
    }

    fn shown(&self) -> &str {
        match self {
            Self::All => "*",
            Self::Names(names) => names,
            Self::Pattern(pattern) => pattern.as_str(),
        }
    }
}
