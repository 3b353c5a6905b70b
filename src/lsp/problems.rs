//! Errors, and telling the new ones from those that a change has only moved.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use super::Position;
use crate::protocol::FileDiff;
use crate::sys::{lock, paths, text};

const MAX_ERRORS_IN_FILE: usize = 500;
const MAX_MESSAGE_CHARS: usize = 300;
const ERROR_SEVERITY: u64 = 1;

/// An error as a server reports it.
#[derive(Clone, PartialEq)]
pub struct Diagnostic {
    pub start: Position,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub path: PathBuf,
    /// From 1.
    pub line: usize,
    pub message: String,
    /// The text of its line, trimmed. Empty if the file is not open.
    pub code: String,
}

/// Where checks leave the new errors for whoever asked, however late they come.
#[derive(Default)]
pub struct Findings {
    problems: Mutex<Vec<Problem>>,
    /// Has a receiver for each check that is under way.
    checks: watch::Sender<()>,
}

impl Diagnostic {
    /// Warnings and hints are left out. A diagnostic without a severity is an error.
    pub fn errors_in(list: &Value) -> Vec<Self> {
        let is_error = |item: &&Value| item["severity"].as_u64().is_none_or(|severity| severity == ERROR_SEVERITY);
        let error = |item: &Value| {
            let message = item["message"].as_str().or(item["message"]["value"].as_str())?;
            let start = Position::deserialize(&item["range"]["start"]).ok()?;
            Some(Self { start, message: text::one_line(message, MAX_MESSAGE_CHARS) })
        };
        list.as_array().into_iter().flatten().filter(is_error).filter_map(error).take(MAX_ERRORS_IN_FILE).collect()
    }
}

impl Problem {
    pub fn shown(&self, base: &Path) -> String {
        format!("{}:{}: {}", paths::shown(&self.path, base), self.line, self.message)
    }
}

/// Lists each problem with the diff of its file. One in a file that did not change goes with the first diff.
pub fn attach(problems: &[Problem], diffs: &mut [FileDiff], root: &Path) {
    for problem in problems {
        let path = paths::shown(&problem.path, root);
        match diffs.iter().position(|diff| diff.path == path) {
            Some(own) => diffs[own].errors.push(format!("line {}: {}", problem.line, problem.message)),
            None => diffs.iter_mut().take(1).for_each(|first| first.errors.push(problem.shown(root))),
        }
    }
}

impl Findings {
    /// Waits up to `limit` for the checks that are under way.
    pub async fn take(&self, limit: Duration) -> Vec<Problem> {
        if !self.checks.is_closed() && !limit.is_zero() {
            let _ = tokio::time::timeout(limit, self.checks.closed()).await;
        }
        let mut problems = std::mem::take(&mut *lock(&self.problems));
        problems.sort();
        problems.dedup();
        problems
    }

    /// The check counts as under way until this is dropped.
    pub(super) fn begin(&self) -> watch::Receiver<()> {
        self.checks.subscribe()
    }

    pub(super) fn add(&self, problems: &[Problem]) {
        lock(&self.problems).extend_from_slice(problems);
    }
}

/// Those of `after` that match none of `before`. Each old one accounts for one at most: first for one on a line of the
/// same text, and failing that for any in its file with the same message.
pub fn new_problems(before: &[Problem], after: &[Problem]) -> Vec<Problem> {
    let mut old: Vec<&Problem> = before.iter().collect();
    let mut new: Vec<&Problem> = after.iter().collect();
    for needs_same_code in [true, false] {
        new.retain(|problem| {
            let is_same = |it: &&Problem| {
                it.message == problem.message
                    && it.path == problem.path
                    && (!needs_same_code || it.code == problem.code)
            };
            old.iter().position(is_same).map(|index| old.swap_remove(index)).is_none()
        });
    }
    new.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_moved_or_whose_line_was_touched_is_not_new() {
        let problem = |line, message: &str, code: &str| Problem {
            path: "a".into(),
            line,
            message: message.into(),
            code: code.into(),
        };
        let before = [problem(1, "no x", "f(x)"), problem(2, "no y", "g(y)")];
        let after = [problem(1, "no x", "h(x)"), problem(5, "no x", "f(x)"), problem(6, "no y", "g(y, 1)")];
        assert_eq!(new_problems(&before, &after), after[..1]);
    }
}
