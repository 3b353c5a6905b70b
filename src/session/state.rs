//! An agent's state, derived from its log.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::history::{History, estimate_tokens, spec_tokens};
use crate::protocol::{
    CallId, CallResult, Effort, Entry, Input, Mode, ModelName, Outcome, Record, Reply, SeenFile, Seq, Source, Spend,
    Todo, ToolCall, ToolSpec, ToolView, TurnEnd, Usage, When,
};
use crate::protocol::{Timeline, ToolCatalog, ToolKind};

/// The label of what the user had run or attached with `!` or `@`.
pub const RUN_BY_USER: &str = "run by the user";
/// The label of the note that background jobs ended with the previous process.
pub const JOBS_ENDED: &str = "jobs ended";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    catalog: ToolCatalog,
    // The fields from here to `open_calls` survive a rewind.
    pub last_seq: Seq,
    pub options: Option<SessionOptions>,
    pub queue: Vec<Queued>,
    pub spend: Spend,
    /// The turn that has started and not ended.
    pub turn: Option<Seq>,
    pub last_end: Option<TurnEnd>,
    /// The ids of the mail messages that have entered the queue.
    pub delivered_mail_ids: HashSet<String>,
    /// The command that must pass before a turn ends.
    pub goal: Option<String>,
    /// Calls without a result, in order.
    pub open_calls: Vec<OpenCall>,

    // The fields from here on are the conversation, which a rewind reverts.
    pub system: Arc<str>,
    pub tools: Arc<[ToolSpec]>,
    pub history: History,
    pub turns: Vec<Seq>,
    /// Everything that the user asked for, word for word.
    pub requests: Vec<(Seq, Arc<str>)>,
    pub pinned: Vec<String>,
    pub plan: Option<Arc<str>>,
    pub todos: Vec<Todo>,
    /// Steps since the todo list was last written.
    pub todo_age: u32,
    pub changed_files: BTreeSet<String>,
    /// The files that have changed since the last reply, each with the call that changed it.
    pub step_changes: Vec<(CallId, String)>,
    pub seen: Arc<HashMap<PathBuf, SeenFile>>,
    pub last_reply_at: Option<Timestamp>,
    /// The model may believe that a command of its own runs in the background.
    pub expects_jobs: bool,
    /// Of the last reply.
    last_usage: Usage,
    prefix_tokens: u64,
    /// The service's last token count minus our estimate of the same request.
    token_correction: i64,
}

/// What the user has chosen for an agent.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionOptions {
    pub model: ModelName,
    pub effort: Option<Effort>,
    pub mode: Mode,
    /// If the mode is `review`, nobody chose it, and a later run does not inherit it.
    pub review_by_default: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Queued {
    pub seq: Seq,
    pub input: Input,
    pub when: When,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OpenCall {
    pub id: CallId,
    pub tool: Arc<str>,
    /// It may have had effects.
    pub started: bool,
    /// The call's title, if the user made the call and not the model.
    by_user: Option<String>,
}

impl State {
    pub fn fold(entries: &[Entry], catalog: ToolCatalog) -> Self {
        let mut state = Self { catalog, ..Self::default() };
        let mut live = Timeline::default();
        for entry in entries {
            live.follow(entry);
            live.push(entry.seq, ());
        }
        let live: HashSet<Seq> = live.iter().map(|(seq, ())| *seq).collect();
        for entry in entries {
            if live.contains(&entry.seq) {
                state.apply_to_conversation(entry);
            }
            state.apply_persistent(entry);
        }
        state
    }

    /// Any entry but a rewind, which needs [`State::fold`].
    pub(super) fn apply(&mut self, entry: &Entry) {
        self.apply_to_conversation(entry);
        self.apply_persistent(entry);
    }

    /// What the state would be if these records were appended. None may be a rewind.
    pub fn with_records(&self, records: impl IntoIterator<Item = Record>) -> Self {
        let mut state = self.clone();
        for record in records {
            state.apply(&Entry { seq: state.last_seq + 1, at: Timestamp::UNIX_EPOCH, record });
        }
        state
    }

    /// The estimated usage of the next request. If the service caches, the last request counts as a cache read.
    pub fn expected_usage(&self) -> Usage {
        let last = self.last_usage;
        let prompt = self.context_tokens();
        let cache_read = if last.prompt() > last.input { last.prompt().min(prompt) } else { 0 };
        Usage { input: prompt - cache_read, cache_read, ..Usage::default() }
    }

    /// The size of the next request: the service's last count, adjusted for what has changed since.
    pub fn context_tokens(&self) -> u64 {
        (self.prefix_tokens + self.history.tokens())
            .saturating_add_signed(self.token_correction)
            .max(self.prefix_tokens / 2)
    }

    pub fn prefix_tokens(&self) -> u64 {
        self.prefix_tokens
    }

    fn apply_persistent(&mut self, entry: &Entry) {
        self.last_seq = self.last_seq.max(entry.seq);
        match &entry.record {
            &Record::Configured { ref model, effort, mode, review_by_default } => {
                self.options = Some(SessionOptions { model: model.clone(), effort, mode, review_by_default });
            }
            Record::Queued { input, when } => {
                if let Source::Mail { id, .. } = &input.source {
                    self.delivered_mail_ids.insert(id.clone());
                }
                self.queue.push(Queued { seq: entry.seq, input: input.clone(), when: *when })
            }
            Record::Withdrawn { queued } | Record::Input { queued: Some(queued), .. } => {
                self.queue.retain(|waiting| waiting.seq != *queued);
            }
            Record::TurnStarted => self.turn = Some(entry.seq),
            Record::TurnEnded { end } => {
                (self.turn, self.last_end) = (None, Some(end.clone()));
                self.open_calls.clear();
            }
            Record::Reply(reply) => {
                self.spend.add(&reply.metrics);
                let open = |call: &ToolCall| OpenCall {
                    id: call.id.clone(),
                    tool: call.name.clone(),
                    started: false,
                    by_user: None,
                };
                self.open_calls = reply.calls().map(open).collect();
            }
            Record::Goal { command } => self.goal.clone_from(command),
            Record::Aside(metrics) => self.spend.add(metrics),
            Record::CallStarted { call, tool, title } => match self.open_calls.iter_mut().find(|open| open.id == *call)
            {
                Some(open) => open.started = true,
                None => {
                    let by_user = Some(title.clone());
                    self.open_calls.push(OpenCall { id: call.clone(), tool: tool.clone(), started: true, by_user });
                }
            },
            Record::Result(result) => self.open_calls.retain(|open| open.id != result.call),
            _ => {}
        }
    }

    fn apply_to_conversation(&mut self, entry: &Entry) {
        let seq = entry.seq;
        match &entry.record {
            Record::Prefix { system, tools } => {
                (self.system, self.tools) = (system.clone(), tools.clone());
                self.prefix_tokens = estimate_tokens(system.len()) + tools.iter().map(spec_tokens).sum::<u64>();
                self.history.last_edit = seq;
            }
            Record::TurnStarted => self.turns.push(seq),
            Record::Input { input, .. } => {
                match &input.source {
                    Source::User => self.requests.push((seq, input.text.clone())),
                    Source::Context { label } if label == JOBS_ENDED => self.expects_jobs = false,
                    _ => {}
                }
                self.history.push_input(seq, input.clone(), self.turn);
            }
            Record::Reply(reply) => self.apply_reply(entry, reply),
            Record::Result(result) => self.apply_result(seq, result),
            Record::Changed { call, files } => {
                self.changed_files.extend(files.iter().map(|file| file.path.clone()));
                self.step_changes.extend(files.iter().map(|file| (call.clone(), file.path.clone())));
            }
            Record::Pruned { before } => self.edit_history(seq, |history| history.prune(*before)),
            Record::Compacted { keep_from, progress, summary } => {
                self.edit_history(seq, |history| history.compact(*keep_from, progress.clone(), summary.clone()));
                self.token_correction = 0;
            }
            Record::ImagesDropped => self.edit_history(seq, History::drop_images),
            // They follow the last reply, so no signature covers them.
            Record::Withheld { entries, note } => {
                self.history.withhold(entries, note);
                self.requests.retain(|(seq, _)| !entries.contains(seq));
                // Any file may have been among them, and must not be overwritten unseen.
                Arc::make_mut(&mut self.seen).values_mut().for_each(|seen| seen.shown.clear());
            }
            Record::Unpinned { text } if self.pinned.contains(text) => {
                self.pinned.retain(|pinned| pinned != text);
                self.history.push_input(seq, Input::context("no longer pinned by the user", text.as_str()), None);
            }
            Record::Pinned { text } => {
                self.pinned.push(text.clone());
                self.history.push_input(seq, Input::context("pinned by the user", text.as_str()), None);
            }
            _ => {}
        }
    }

    fn edit_history(&mut self, seq: Seq, change: impl FnOnce(&mut History)) {
        change(&mut self.history);
        self.history.last_edit = seq;
        // An overestimate may have come from text that is now gone.
        self.token_correction = self.token_correction.max(0);
    }

    fn apply_reply(&mut self, entry: &Entry, reply: &Reply) {
        if let Ok(counted @ 1..) = i64::try_from(reply.metrics.usage.prompt()) {
            self.token_correction = counted.saturating_sub_unsigned(self.prefix_tokens + self.history.tokens());
        }
        self.history.push_reply(entry.seq, reply);
        self.last_usage = reply.metrics.usage;
        self.todo_age += 1;
        self.step_changes.clear();
        self.last_reply_at = Some(entry.at);
    }

    fn apply_result(&mut self, seq: Seq, result: &CallResult) {
        for seen in &result.seen {
            // Ranges read from the same version of a file accumulate.
            match Arc::make_mut(&mut self.seen).entry(seen.path.clone()).or_insert_with(|| seen.clone()) {
                known if known.hash == seen.hash => known.add(&seen.shown),
                known => *known = seen.clone(),
            }
        }
        if let ToolView::Checklist { todos } = &result.view {
            (self.todos, self.todo_age) = (todos.clone(), 0);
        }
        self.expects_jobs |=
            result.outcome == Outcome::Done && matches!(result.view, ToolView::Command { exit_code: None, .. });
        let tool = self.catalog.traits(&result.tool);
        if tool.kind == ToolKind::Plan && result.outcome == Outcome::Done {
            self.plan = Some(result.text.clone());
        }
        let open = self.open_calls.iter().find(|open| open.id == result.call);
        match open.and_then(|open| open.by_user.as_ref()) {
            Some(title) => {
                let text = format!("The user ran {} on: {title}\n\n{}", result.tool, result.text);
                let input = Input { images: result.images.clone(), ..Input::context(RUN_BY_USER, text) };
                self.history.push_input(seq, input, self.turn);
            }
            None => self.history.push_result(seq, result, tool),
        }
    }
}
