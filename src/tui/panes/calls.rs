//! Tool calls as cells: a headline with the state, over the output. Two panes show them, each its own part.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use super::call_row::{last_lines, outcome_word, patch, patch_style, set_state, show_outcome, subject, summary, title};
use super::lookups::Lookups;
use super::wording;
use crate::protocol::{
    AskId, Body, CallId, CallResult, Decision, HookRun, Live, Outcome, Record, Reply, ToolKind, ToolKinds, ToolView,
};
use crate::sys::text::{counted, duration, sanitize, tail};
use crate::tui::pager::{Cell, CellKind, Document, Fold, Headline, Pager, Text};
use crate::tui::rows::StyleRef;

/// How much of a running call's output can be scrolled back through.
const LIVE_BYTES: usize = 64 << 10;
/// How much output of finished calls is kept in all. Older calls keep only their last lines.
const KEPT_BYTES: usize = 4 << 20;
const TAIL_BYTES: usize = 240;

pub struct Calls {
    detail: Detail,
    tools: ToolKinds,
    unfinished: HashMap<CallId, Call>,
    asks: HashMap<AskId, Vec<CallId>>,
    /// Oldest first.
    kept: VecDeque<RetainedOutput>,
    kept_bytes: usize,
    lookups: Option<Lookups>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Every call, in as few rows as will do. Output shows only for slow calls, failures, and commands that the user typed.
    Brief,
    /// The output of the calls that ran and have any, with durations, and hooks.
    Full,
}

struct Call {
    /// The headline's cell. The output is in the next.
    cell: usize,
    started: Option<Timestamp>,
    is_asking: bool,
    is_user_command: bool,
    is_lookup: bool,
    /// The result of a lookup that has ended before the one above it.
    early_result: Option<Box<CallResult>>,
    files_changed: usize,
    /// How many finished edits of the same file share its row.
    joined: usize,
}

struct RetainedOutput {
    cell: usize,
    bytes: usize,
    text: Arc<str>,
    blob: Option<PathBuf>,
}

impl Calls {
    pub fn new(detail: Detail, tools: ToolKinds) -> Self {
        Self {
            detail,
            tools,
            unfinished: HashMap::new(),
            asks: HashMap::new(),
            kept: VecDeque::new(),
            kept_bytes: 0,
            lookups: None,
        }
    }

    pub fn apply(&mut self, body: &Body, pager: &mut Pager) {
        let document = &mut pager.document;
        match body {
            Body::Committed(entry) => match &entry.record {
                Record::Reply(reply) if self.detail == Detail::Brief => self.announce(reply, document),
                Record::CallStarted { tool, .. } if self.detail == Detail::Full && !has_output(self.tools.of(tool)) => {
                }
                Record::CallStarted { call, tool, title } => self.start(call, tool, title, entry.at, document),
                Record::Changed { call, files } => {
                    self.unfinished.get_mut(call).into_iter().for_each(|call| call.files_changed += files.len());
                }
                Record::Result(result) => self.finish_in_order(result, document),
                Record::Hook(run) if self.detail == Detail::Full => self.hook(run, document),
                _ => {}
            },
            Body::Live(Live::Output { call, text }) => self.stream(call, text, pager),
            Body::Live(Live::Asked(ask)) => {
                self.asks.insert(ask.id, ask.calls.clone());
                self.set_asking(&ask.calls, true, document);
            }
            Body::Live(Live::Settled(ask)) => {
                let calls = self.asks.remove(ask).unwrap_or_default();
                self.set_asking(&calls, false, document);
            }
            Body::Live(_) => {}
        }
    }

    /// Brings the clocks of running calls up to date.
    pub fn tick(&self, document: &mut Document) {
        self.unfinished.values().filter(|call| call.started.is_some()).for_each(|call| call.show_state(document));
    }

    pub fn running(&self) -> usize {
        self.unfinished.values().filter(|call| call.started.is_some()).count()
    }

    /// Forgets the calls from this cell on, after the document was truncated.
    pub fn forget_from(&mut self, cell: usize) {
        self.unfinished.retain(|_, call| call.cell < cell);
        self.lookups = None;
        self.kept.retain(|kept| kept.cell < cell);
        self.kept_bytes = self.kept.iter().map(|kept| kept.bytes).sum();
    }

    /// Adjacent edits are written together, so those of one file share a row.
    fn announce(&mut self, reply: &Reply, document: &mut Document) {
        let mut edited = HashMap::new();
        for call in reply.calls() {
            let push = |document: &mut Document| self.push(&call.name, subject(call), document);
            let cell = if self.tools.of(&call.name) == ToolKind::Edit {
                *edited.entry(subject(call)).or_insert_with(|| push(document))
            } else {
                edited.clear();
                push(document)
            };
            self.add(&call.id, cell, document);
        }
    }

    fn add(&mut self, id: &CallId, cell: usize, document: &mut Document) {
        let call = Call {
            cell,
            started: None,
            is_asking: false,
            is_user_command: false,
            is_lookup: false,
            early_result: None,
            files_changed: 0,
            joined: 0,
        };
        call.show_state(document);
        self.unfinished.insert(id.clone(), call);
    }

    fn push(&self, name: &str, subject: &str, document: &mut Document) -> usize {
        let above = document.len().checked_sub(2).and_then(|above| document.get(above));
        let follows_call =
            above.is_some_and(|cell| matches!(cell.kind, CellKind::Headline(Headline { mark: Some(_), .. })));
        let headline = Headline { name_bytes: name.len(), ..Headline::quiet(String::new()) };
        let cell = Cell::new(CellKind::Headline(Headline { style: StyleRef::PLAIN, ..headline }), title(name, subject));
        let cell = document.push(cell.spaced(self.detail == Detail::Brief && !follows_call));
        document.push(Cell::new(CellKind::quoted(|_| StyleRef::MUTED), "").folded(Fold::Hidden));
        cell
    }

    fn start(&mut self, id: &CallId, tool: &str, subject: &str, at: Timestamp, document: &mut Document) {
        let is_new = !self.unfinished.contains_key(id);
        if is_new {
            self.add(id, self.push(tool, subject, document), document);
        }
        let is_user_command = is_new && self.detail == Detail::Brief && !is_lookup(self.tools.of(tool));
        let Some(call) = self.unfinished.get_mut(id) else { return };
        call.started = Some(at);
        call.is_lookup = self.detail == Detail::Brief && is_lookup(self.tools.of(tool));
        call.is_asking = false;
        call.is_user_command = call.is_user_command || is_user_command;
        if !subject.is_empty() {
            let cell = document.edit(call.cell);
            cell.set_text(title(tool, subject));
            if let CellKind::Headline(headline) = &mut cell.kind {
                headline.name_bytes = tool.len();
            }
        }
        document.edit(call.cell + 1).fold = match self.detail {
            Detail::Full => Fold::LastRows(8),
            Detail::Brief if call.is_user_command => Fold::LastRows(30),
            Detail::Brief => Fold::Hidden,
        };
        call.show_state(document);
    }

    fn stream(&self, id: &CallId, text: &str, pager: &mut Pager) {
        let Some(cell) = self.unfinished.get(id).map(|call| call.cell + 1) else { return };
        pager.document.append(cell, &sanitize(tail(text, LIVE_BYTES)));
        let all = pager.document.text(cell);
        if all.len() > 2 * LIVE_BYTES {
            let dropped = all.len() - last_lines(all, LIVE_BYTES).len();
            pager.drop_start(cell, dropped);
        }
    }

    fn set_asking(&mut self, ids: &[CallId], is_asking: bool, document: &mut Document) {
        for id in ids {
            if let Some(call) = self.unfinished.get_mut(id) {
                call.is_asking = is_asking;
                call.show_state(document);
            }
        }
    }

    /// Lookups run together and end in any order, but fold into one row only from the top down.
    fn finish_in_order(&mut self, result: &CallResult, document: &mut Document) {
        let Some(mut cell) = self.unfinished.get(&result.call).filter(|call| call.is_lookup).map(|call| call.cell)
        else {
            return self.finish(result, document);
        };
        if self.unfinished.values().any(|above| above.is_lookup && above.cell + 2 == cell)
            && let Some(call) = self.unfinished.get_mut(&result.call)
        {
            call.early_result = Some(Box::new(result.clone()));
            return;
        }
        self.finish(result, document);
        while let Some(next) = self
            .unfinished
            .values_mut()
            .find(|below| below.cell == cell + 2)
            .and_then(|below| below.early_result.take())
        {
            cell += 2;
            self.finish(&next, document);
        }
    }

    /// The call with the row that is to show its result. `None` if a later edit of the same file reports for it.
    fn take_finished(&mut self, result: &CallResult, document: &mut Document) -> Option<Call> {
        if !self.unfinished.contains_key(&result.call) && self.detail == Detail::Brief {
            self.add(&result.call, self.push(&result.tool, "", document), document);
        }
        let mut call = self.unfinished.remove(&result.call)?;
        let Some(later) = self.unfinished.values_mut().find(|other| other.cell == call.cell) else { return Some(call) };
        later.joined += std::mem::take(&mut call.joined);
        let was_batched = call.started.is_some() || result.decision.is_some() || result.outcome == Outcome::Interrupted;
        if was_batched && !matches!(result.view, ToolView::Diff { .. }) {
            later.joined += 1;
            return None;
        }
        let shared = document.text(call.cell).split_once(' ').map_or("", |(_, subject)| subject).to_owned();
        Some(Call { cell: self.push(&result.tool, &shared, document), ..call })
    }

    fn finish(&mut self, result: &CallResult, document: &mut Document) {
        let Some(call) = self.take_finished(result, document) else { return };
        let is_command = matches!(result.view, ToolView::Command { .. });
        let mut notes = Vec::from_iter(summary(result));
        notes.extend((call.joined > 0).then(|| counted(call.joined + 1, "edit")));
        notes.extend((result.decision == Some(Decision::AllowedInPart)).then(|| "in part".into()));
        let is_reverted = is_command && result.decision == Some(Decision::Denied);
        notes.extend(is_reverted.then(|| "changes taken back".into()));
        notes.extend(
            (is_command && !is_reverted && call.files_changed > 0)
                .then(|| format!("{} changed", counted(call.files_changed, "file"))),
        );
        let is_timed = call.started.is_some() && (self.detail == Detail::Full || result.duration_ms >= 2_000);
        notes.extend(is_timed.then(|| duration(result.duration_ms)));
        // A pipe that hides a failure must not make it look like a pass.
        let is_masked = matches!(result.view, ToolView::Command { failed_in_pipe: Some(_), .. });
        let outcome = if is_masked { Outcome::Failed } else { result.outcome };
        let note = notes.join(" · ");
        show_outcome(document, call.cell, outcome, note.clone());
        if self.detail == Detail::Brief
            && outcome == Outcome::Done
            && is_lookup(self.tools.of(&result.tool))
            && let Some(list) =
                Lookups::add(&mut self.lookups, call.cell, (&result.tool, self.tools.of(&result.tool)), &note, document)
        {
            let replaced = self.kept.pop_back_if(|kept| kept.cell == list);
            self.kept_bytes -= replaced.map_or(0, |kept| kept.bytes);
            return;
        }

        let cell = document.edit(call.cell + 1);
        cell.fold = match outcome {
            _ if call.is_user_command => cell.fold,
            _ if self.detail == Detail::Full && is_command => Fold::LastRows(8),
            _ if self.detail == Detail::Full => Fold::FirstRows(3),
            Outcome::Failed if is_command => Fold::LastRows(4),
            Outcome::Failed | Outcome::Denied => Fold::FirstRows(2),
            _ => Fold::Hidden,
        };
        let text = wording::of_result(result, self.tools.of(&result.tool));
        let mut bytes = text.len();
        match &result.view {
            ToolView::Diff { files }
                if files.iter().any(|file| !file.hunks.is_empty()) && result.outcome == Outcome::Done =>
            {
                let files = files.clone();
                bytes += files
                    .iter()
                    .flat_map(|file| &file.hunks)
                    .map(|hunk| hunk.lines.len() * 128 + hunk.preceding.bytes())
                    .sum::<usize>();
                cell.kind = CellKind::quoted(patch_style);
                cell.set_text(Text::Lazy(Box::new(move || patch(&files))));
            }
            _ => cell.set_text(text.clone()),
        }
        self.keep(RetainedOutput { cell: call.cell + 1, bytes, text, blob: result.blob.clone() }, document);
    }

    fn hook(&mut self, run: &HookRun, document: &mut Document) {
        let cell = self.push(&format!("{} hook", run.event), &run.command, document);
        // A hook that runs after its call can deny nothing.
        let word = if run.outcome == Outcome::Denied { Some("objected") } else { outcome_word(run.outcome) };
        let notes = [word.map(str::to_owned), Some(duration(run.duration_ms))];
        show_outcome(document, cell, run.outcome, notes.into_iter().flatten().collect::<Vec<_>>().join(" · "));
        let text = Arc::<str>::from(run.output.as_str());
        let output = document.edit(cell + 1);
        output.set_text(text.clone());
        output.fold = if run.outcome == Outcome::Done { Fold::Hidden } else { Fold::FirstRows(2) };
        self.keep(RetainedOutput { cell: cell + 1, bytes: text.len(), text, blob: None }, document);
    }

    fn keep(&mut self, kept: RetainedOutput, document: &mut Document) {
        if kept.bytes > 2 * TAIL_BYTES {
            self.kept_bytes += kept.bytes;
            self.kept.push_back(kept);
        }
        while self.kept_bytes > KEPT_BYTES
            && self.kept.len() > 1
            && let Some(RetainedOutput { cell, bytes, text, blob }) = self.kept.pop_front()
        {
            self.kept_bytes -= bytes;
            let location = blob.map_or("the session's log".to_owned(), |path| path.display().to_string());
            document.edit(cell).set_text(format!("… the rest is in {location}\n{}", last_lines(&text, TAIL_BYTES)));
        }
    }
}

impl Call {
    fn show_state(&self, document: &mut Document) {
        let seconds = self.started.map(|started| Timestamp::now().duration_since(started).as_secs());
        let (mark, style, note) = match seconds {
            _ if self.is_asking => ("?", StyleRef::WARNING, "waits for you".to_owned()),
            None => ("○", StyleRef::MUTED, String::new()),
            Some(..1) => ("●", StyleRef::ACCENT, "running".to_owned()),
            Some(seconds @ ..10) => ("●", StyleRef::ACCENT, format!("running {seconds}s")),
            Some(seconds) => ("●", StyleRef::ACCENT, format!("running {}", duration(seconds.unsigned_abs() * 1_000))),
        };
        set_state(document, self.cell, (mark, style), (note, style));
        // Output shows only after a second, so that quick calls do not make the pane flicker.
        if seconds >= Some(1) && document.get(self.cell + 1).is_some_and(|output| output.fold == Fold::Hidden) {
            document.edit(self.cell + 1).fold = Fold::LastRows(3);
        }
    }
}

fn is_lookup(kind: ToolKind) -> bool {
    matches!(kind, ToolKind::Read | ToolKind::Search)
}

/// Whether the Tools pane lists this kind. The other panes already show everything about the rest.
fn has_output(kind: ToolKind) -> bool {
    !matches!(kind, ToolKind::Read | ToolKind::Edit | ToolKind::Todos | ToolKind::Plan | ToolKind::Question)
}
