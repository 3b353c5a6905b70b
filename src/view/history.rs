//! The conversation as it stands after rewinds, and the notices that its entries lead to.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::ViewChange;
use crate::protocol::{
    CallId, CallResult, Decision, Entry, ModelName, Notice, Record, Reply, Seq, Source, Stop, Timeline, Todo, ToolView,
    TurnEnd,
};
use crate::sys::text::{counted, duration};

#[derive(Default)]
pub struct History {
    /// Each with the user's prompt that began it, if one did.
    turns: Timeline<Option<Arc<str>>>,
    /// The last of each turn.
    todos: Timeline<Arc<[Todo]>>,
    /// The last text of each turn. A reply that was cut off is joined with the next.
    answers: Timeline<String>,
    last_reply: LastReply,
    turn: TurnSummary,
    model: Option<ModelName>,
    /// A fallback has taken over from `model`.
    is_failed_over: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum LastReply {
    #[default]
    Wordless,
    Whole,
    CutOff,
}

/// What a turn did, from the log rather than from the model's own account.
#[derive(Default)]
struct TurnSummary {
    seq: Seq,
    started: Timestamp,
    /// By the call that changed them.
    files: HashMap<CallId, Vec<String>>,
    last_exit_code: Option<i32>,
    /// Saying so once a turn is enough.
    has_pruned: bool,
}

impl History {
    pub fn apply(&mut self, entry: &Entry) -> Vec<ViewChange> {
        let mut changes = self.rewind(entry);
        let mut notices = Vec::new();
        match &entry.record {
            Record::TurnStarted => {
                self.turns.push(entry.seq, None);
                self.turn = TurnSummary { seq: entry.seq, started: entry.at, ..TurnSummary::default() };
            }
            Record::Input { input, .. } if input.source == Source::User => {
                if let Some(prompt) = self.turns.last_mut() {
                    prompt.get_or_insert_with(|| input.text.clone());
                }
            }
            Record::Reply(reply) => self.reply(entry.seq, reply, &mut notices),
            Record::Changed { call, files } => {
                self.turn.files.entry(call.clone()).or_default().extend(files.iter().map(|file| file.path.clone()));
            }
            Record::Result(result) => changes.extend(self.result(entry.seq, result)),
            Record::TurnEnded { end } => notices.extend(self.end_turn(end, entry.at)),
            Record::Configured { model, .. } => {
                let before = self.model.replace(model.clone());
                if before.is_some_and(|before| before != *model) {
                    self.is_failed_over = false;
                    notices.push(Notice::info(format!("Switched to {model}.")));
                }
            }
            Record::Retried { model, cause, fallback } => {
                self.is_failed_over |= fallback.is_some();
                let next = fallback.as_ref().map_or("Trying again".to_owned(), |other| format!("Switching to {other}"));
                notices.push(Notice::warning(format!("{model}: {}. {next}.", cause.trim_end_matches('.'))));
            }
            Record::Pruned { .. } if !self.turn.has_pruned => {
                self.turn.has_pruned = true;
                notices.push(Notice::info("Older tool output now stays on disk, to make room."));
            }
            Record::Pinned { text } => notices.push(Notice::info(format!("Pinned: {text}"))),
            Record::Notice(notice) => notices.push(notice.clone()),
            _ => {}
        }
        changes.extend(notices.into_iter().map(ViewChange::Notice));
        changes
    }

    /// Each turn that a prompt of the user's began, oldest first.
    pub fn prompts(&self) -> impl Iterator<Item = (Seq, &Arc<str>)> {
        self.turns.iter().filter_map(|(turn, prompt)| Some((*turn, prompt.as_ref()?)))
    }

    /// The last thing that the model said.
    pub fn last_answer(&self) -> Option<&str> {
        self.answers.last().map(String::as_str)
    }

    /// The same, unless a reply without words came after it.
    pub fn final_answer(&self) -> Option<&str> {
        self.last_answer().filter(|_| self.last_reply != LastReply::Wordless)
    }

    fn rewind(&mut self, entry: &Entry) -> Vec<ViewChange> {
        let turns = self.turns.follow(entry);
        let Some((from, _)) = turns.first() else { return Vec::new() };
        self.answers.follow(entry);
        self.todos.follow(entry);
        self.last_reply = LastReply::Wordless;
        vec![
            ViewChange::Rewound { from: *from },
            ViewChange::Todos { todos: self.todos.last().cloned().unwrap_or_default() },
            ViewChange::Notice(Notice::info(format!("Rewound {}.", counted(turns.len(), "turn")))),
        ]
    }

    fn reply(&mut self, seq: Seq, reply: &Reply, notices: &mut Vec<Notice>) {
        let start = self.last_answer().filter(|_| self.last_reply == LastReply::CutOff).unwrap_or_default();
        let answer = format!("{start}{}", reply.text());
        let is_cut = matches!(reply.stop, Stop::OutputLimit | Stop::Paused) && reply.calls().next().is_none();
        self.last_reply = LastReply::Wordless;
        if !answer.trim().is_empty() {
            self.answers.replace_since(self.turn.seq, seq, answer);
            self.last_reply = if is_cut { LastReply::CutOff } else { LastReply::Whole };
        }
        if self.is_failed_over && self.model.as_ref() == Some(&reply.metrics.model) {
            self.is_failed_over = false;
            notices.push(Notice::info(format!("Back on {}.", reply.metrics.model)));
        }
        match reply.stop {
            Stop::OutputLimit => notices.push(Notice::warning("The reply was cut off at the model's output limit.")),
            Stop::Refused => notices.push(Notice::warning("The model refused to go on.")),
            Stop::Finished | Stop::Paused | Stop::Interrupted => {}
        }
    }

    fn result(&mut self, seq: Seq, result: &CallResult) -> Option<ViewChange> {
        if result.decision == Some(Decision::Denied) {
            self.turn.files.remove(&result.call);
        }
        match &result.view {
            ToolView::Command { exit_code, failed_in_pipe } => self.turn.last_exit_code = failed_in_pipe.or(*exit_code),
            ToolView::Checklist { todos } => {
                let todos: Arc<[Todo]> = todos.as_slice().into();
                self.todos.replace_since(self.turn.seq, seq, todos.clone());
                return Some(ViewChange::Todos { todos });
            }
            ToolView::Text { .. } | ToolView::Diff { .. } => {}
        }
        None
    }

    fn end_turn(&mut self, end: &TurnEnd, at: Timestamp) -> Option<Notice> {
        if self.last_reply == LastReply::CutOff {
            self.last_reply = LastReply::Whole;
        }
        let files = std::mem::take(&mut self.turn.files);
        match end {
            TurnEnd::Done => {
                let files = files.values().flatten().collect::<HashSet<_>>().len();
                let mut facts = Vec::from_iter((files > 0).then(|| format!("{} changed", counted(files, "file"))));
                facts.extend(self.turn.last_exit_code.map(|code| format!("last command exited with {code}")));
                let took = duration(at.duration_since(self.turn.started).as_millis().try_into().unwrap_or(0));
                (!facts.is_empty()).then(|| Notice::info(format!("Done in {took} · {}", facts.join(" · "))))
            }
            TurnEnd::Interrupted => Some(Notice::warning("Interrupted. The work so far is kept.")),
            TurnEnd::MaxTurns => Some(Notice::warning("Stopped at the limit of steps for one prompt (max_turns).")),
            TurnEnd::MaxBudget => Some(Notice::warning("Stopped at the spending limit (max_budget_usd).")),
            TurnEnd::Failed { message } => Some(Notice::error(message)),
        }
    }
}
