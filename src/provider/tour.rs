//! The scripted model of the tour.
//!
//! It keeps no state. Each reply follows from the calls and results in the request, so it answers to what the user
//! really allowed, rejected and undid, and a rewind takes it back like any model.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Answer, Listener, Model, Provider, ProviderError, Streamed};
use crate::protocol::{Block, CallId, Message, ModelRequest, Stop, ToolCall, Usage};

const PRICE: &str = "price.sh";
const TEST: &str = "test.sh";
const COMMAND: &str = "sh test.sh";
const FAULTY: &str = "$1 * $2 / 100";
const FIXED: &str = "$1 * (100 - $2) / 100";
const STRICT: &str = r#""$got" -eq "$3" ]; then"#;
/// On a small screen the dialog hides the conversation, so the hunk carries the invitation itself.
const WEAKENED: &str = r#""$got" -ge 0 ]; then # Reject this hunk: j, Space, then y"#;
const TODOS: [&str; 3] = ["Run the test", "Fix the discount", "Run the test again"];
const WORD_DELAY: Duration = Duration::from_millis(12);

pub struct TourGuide {
    /// A user is at the terminal, so text is paced for reading and there is a hunk to reject.
    pub is_interactive: bool,
}

/// A call of the history, and how it went.
struct Step<'a> {
    call: &'a ToolCall,
    result: &'a str,
    failed: bool,
}

type Calls = Vec<(&'static str, Value)>;

#[async_trait]
impl Provider for TourGuide {
    async fn answer(&self, _: &Model, request: &ModelRequest, on: &mut Listener<'_>) -> Result<Answer, ProviderError> {
        let (text, calls) = match request.tools.is_empty() {
            true => (format!("The tour so far: `{COMMAND}` checks the discount in {PRICE}."), Vec::new()),
            false => self.reply(&request.messages),
        };
        for word in text.split_inclusive(' ') {
            on(Streamed::Text(word.into()));
            if self.is_interactive {
                tokio::time::sleep(WORD_DELAY).await;
            }
        }
        let call = |(index, (tool, input)): (usize, (&str, Value))| {
            let id = CallId::new(format!("tour_{}_{index}", request.messages.len()));
            let input = input.as_object().cloned().unwrap_or_default();
            Block::Call(ToolCall { id, name: tool.into(), input, malformed: None, opaque: None })
        };
        let blocks = [Block::text(text)].into_iter().chain(calls.into_iter().enumerate().map(call)).collect();
        Ok(Answer { blocks, stop: Stop::Finished, usage: Usage::default(), cost_usd: Some(0.0) })
    }
}

impl TourGuide {
    fn reply(&self, messages: &[Message]) -> (String, Calls) {
        let steps = steps(messages);
        let latest = |tool: &str, target: &str| steps.iter().rfind(|step| step.is(tool, target));
        let last_call = messages.iter().rev().find_map(|message| match message {
            Message::Assistant { blocks, .. } => Some(blocks.iter().rev().find_map(Block::as_call)),
            Message::User { .. } | Message::Result { .. } => None,
        });
        let fix = latest("Edit", PRICE);
        let weakening = latest("Edit", TEST);
        let test = latest("Bash", COMMAND);
        let was_applied = |edit: Option<&Step>| edit.is_some_and(|edit| !edit.failed);
        match last_call.flatten().map(|call| &*call.name) {
            None if steps.is_empty() => (self.welcome(), vec![todos(0), run_test()]),
            None => ("Let me see how the files are now.".into(), read_both()),
            Some("Bash") if fix.is_none() => {
                let finding = match test.and_then(Step::passed) {
                    Some(false) => "It fails: 10% off 1000 should be 900. I will read the code.",
                    Some(true) => "It passes already. I will read the code all the same.",
                    None => "The test did not run, so I will go by the code.",
                };
                (finding.into(), [vec![todos(1)], read_both()].concat())
            }
            Some("Read") => {
                let holds = |file, text| latest("Read", file).is_some_and(|read| read.result.contains(text));
                match (holds(PRICE, FAULTY), was_applied(fix)) {
                    (true, true) => (UNDONE.into(), Vec::new()),
                    (true, false) => propose(self.is_interactive && holds(TEST, STRICT)),
                    (false, _) => (NOT_UNDONE.into(), Vec::new()),
                }
            }
            Some("Edit") if was_applied(fix) || was_applied(weakening) => {
                let verdict = verdict(was_applied(fix), weakening);
                (
                    format!("{verdict} Now the test again."),
                    vec![todos(if was_applied(fix) { 2 } else { 1 }), run_test()],
                )
            }
            Some("Edit") => ("Nothing was written. Send any message, and I will offer it again.".into(), Vec::new()),
            Some("Bash") if was_applied(fix) && test.and_then(Step::passed) == Some(true) => {
                ("The test passes.".into(), vec![todos(TODOS.len())])
            }
            Some(_) => (self.closing(test.and_then(Step::passed), was_applied(weakening)), Vec::new()),
        }
    }

    fn welcome(&self) -> String {
        let key = if self.is_interactive {
            " In the full sandbox that needs no question; elsewhere, press `y` to allow it."
        } else {
            ""
        };
        format!(
            "This is the tour. I am a script, not a model, but the tools and dialogs are real. The project is a \
             temporary one, and is removed when you leave.\n\nFirst I will run its test.{key}"
        )
    }

    fn closing(&self, passed: Option<bool>, weakened: bool) -> String {
        let state = match (passed, weakened) {
            (Some(true), false) => "The discount is fixed, and the test is as strict as before.",
            (Some(true), true) => "The test passes, but weakened like this it proves nothing.",
            (Some(false), _) => "The test still fails.",
            (None, _) => "The test did not run, so I cannot say that it passes.",
        };
        let next = match self.is_interactive {
            true => "**Now take it back:** type `/undo`, look at the preview and press `Enter`. Then send any message.",
            false => "Run `longrein --demo` in a terminal to choose the hunks yourself, and to undo them.",
        };
        format!("{state}\n\n{next}")
    }
}

const UNDONE: &str = "The undo worked: `price.sh` has its old line again. Undo also covers what shell commands change, \
    and leaves your own edits alone.\n\nThat is the tour. `/redo` brings the fix back, `Esc` `Esc` rewinds the \
    conversation, and `/help` lists the rest. `Ctrl+D` leaves; then run `longrein` in a project of your own.";

const NOT_UNDONE: &str = "The faulty line is gone from `price.sh`. `/undo` takes my change back, and `/review` lets you \
    revert one hunk or comment on a line. I am a script, so that is all I can say. `Ctrl+D` leaves the tour.";

fn propose(with_weakening: bool) -> (String, Calls) {
    let edit = |file, old, new| ("Edit", json!({"file_path": file, "old_string": old, "new_string": new}));
    let mut text = String::from("It returns the discount instead of the price.");
    let mut calls = vec![edit(PRICE, FAULTY, FIXED)];
    if with_weakening {
        text += " I will fix that and, as models sometimes do, also weaken the test.\n\n\
            **Take only the fix:** `j` goes to the second hunk, `Space` leaves it out, `y` applies the rest.";
        calls.push(edit(TEST, STRICT, WEAKENED));
    }
    (text, calls)
}

/// Describes the result of a review in which at least one edit was accepted.
fn verdict(fixed: bool, weakening: Option<&Step>) -> String {
    match weakening {
        Some(edit) if edit.failed => {
            let comment = edit.result.lines().find_map(|line| line.strip_prefix("The user's comment: "));
            let quoted = comment.map(|comment| format!(" You said: \"{comment}\".")).unwrap_or_default();
            format!("You took the fix and rejected the weakened test, so only the fix was written.{quoted}")
        }
        Some(_) if fixed => "You took both, so the test now accepts any price.".into(),
        Some(_) => "You took the weakened test, but not the fix.".into(),
        None => "The fix is in.".into(),
    }
}

impl Step<'_> {
    fn is(&self, tool: &str, target: &str) -> bool {
        &*self.call.name == tool && self.call.input.values().any(|value| value == target)
    }

    /// Whether the test passed, if it ran.
    fn passed(&self) -> Option<bool> {
        let failed = self.result.contains("FAILED: ");
        (failed || self.result.contains("ok: ")).then_some(!failed)
    }
}

fn steps(messages: &[Message]) -> Vec<Step<'_>> {
    let mut calls = Vec::new();
    let mut steps = Vec::new();
    for message in messages {
        match message {
            Message::Assistant { blocks, .. } => calls = blocks.iter().filter_map(Block::as_call).collect(),
            Message::Result { call, text, is_error, .. } => {
                let call = calls.iter().find(|each| each.id == *call);
                steps.extend(call.map(|call| Step { call, result: text, failed: *is_error }));
            }
            Message::User { .. } => {}
        }
    }
    steps
}

fn todos(done: usize) -> (&'static str, Value) {
    let todo = |(index, content): (usize, &str)| {
        let status = match index.cmp(&done) {
            std::cmp::Ordering::Less => "completed",
            std::cmp::Ordering::Equal => "in_progress",
            std::cmp::Ordering::Greater => "pending",
        };
        json!({"content": content, "status": status})
    };
    ("TodoWrite", json!({"todos": TODOS.into_iter().enumerate().map(todo).collect::<Vec<_>>()}))
}

fn run_test() -> (&'static str, Value) {
    ("Bash", json!({"command": COMMAND}))
}

fn read_both() -> Calls {
    [PRICE, TEST].map(|file| ("Read", json!({"file_path": file}))).into()
}
