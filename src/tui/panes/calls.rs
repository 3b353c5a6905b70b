//! Tool calls as cells: a headline with the state, over the output. Two panes show them, in more and in less detail.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

use crate::protocol::{
    AskId, Body, CallId, CallResult, Decision, FileDiff, HookRun, Live, Outcome, Record, ToolCall, ToolView,
};
use crate::sys::text::{counted, head, one_line, sanitize, tail};
use crate::tui::export;
use crate::tui::pager::{Cell, Document, Fold, Headline, Look, Pager, Text};
use crate::tui::rows::Ink;

/// How much of a running call's output can be scrolled back through.
const LIVE_BYTES: usize = 64 << 10;
/// How much output of finished calls is kept in all. Older calls keep only their last words.
const KEPT_BYTES: usize = 4 << 20;
const LAST_WORDS_BYTES: usize = 240;
const MAX_TITLE_BYTES: usize = 16 << 10;

pub struct Calls {
    detail: Detail,
    unfinished: HashMap<CallId, Call>,
    asks: HashMap<AskId, Vec<CallId>>,
    /// Oldest first.
    kept: VecDeque<Kept>,
    kept_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// A line a call. Output shows only for slow calls, failures, and commands that the user typed.
    Brief,
    /// Durations, hooks, and the end of every command's output.
    Full,
}

struct Call {
    /// Of the headline. The output is the next.
    cell: usize,
    started: Option<Timestamp>,
    is_asking: bool,
    is_typed: bool,
    files_changed: usize,
}

struct Kept {
    cell: usize,
    bytes: usize,
    text: Arc<str>,
    blob: Option<PathBuf>,
}

impl Calls {
    pub fn new(detail: Detail) -> Self {
        Self { detail, unfinished: HashMap::new(), asks: HashMap::new(), kept: VecDeque::new(), kept_bytes: 0 }
    }

    pub fn apply(&mut self, body: &Body, pager: &mut Pager) {
        let document = &mut pager.document;
        match body {
            Body::Committed(entry) => match &entry.record {
                Record::Reply(reply) => {
                    reply.calls().for_each(|call| self.add(&call.id, &call.name, subject(call), document))
                }
                Record::CallStarted { call, tool, title } => self.start(call, tool, title, entry.at, document),
                Record::Changed { call, files } => {
                    self.unfinished.get_mut(call).into_iter().for_each(|call| call.files_changed += files.len());
                }
                Record::Result(result) => self.finish(result, document),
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

    /// The cells from this one on are gone.
    pub fn forget_from(&mut self, cell: usize) {
        self.unfinished.retain(|_, call| call.cell < cell);
        self.kept.retain(|kept| kept.cell < cell);
        self.kept_bytes = self.kept.iter().map(|kept| kept.bytes).sum();
    }

    fn add(&mut self, id: &CallId, tool: &str, subject: &str, document: &mut Document) {
        let cell = self.push(tool, subject, document);
        let call = Call { cell, started: None, is_asking: false, is_typed: false, files_changed: 0 };
        call.show_state(document);
        self.unfinished.insert(id.clone(), call);
    }

    fn push(&self, name: &str, subject: &str, document: &mut Document) -> usize {
        let above = document.len().checked_sub(2).and_then(|above| document.get(above));
        let follows_call =
            above.is_some_and(|cell| matches!(cell.look, Look::Headline(Headline { mark: Some(_), .. })));
        let headline = Headline { name_bytes: name.len(), ..Headline::quiet(String::new()) };
        let cell = Cell::new(Look::Headline(Headline { ink: Ink::PLAIN, ..headline }), title(name, subject));
        let cell = document.push(cell.spaced(self.detail == Detail::Brief && !follows_call));
        document.push(Cell::new(Look::aside(|_| Ink::MUTED), "").folded(Fold::Hidden));
        cell
    }

    fn start(&mut self, id: &CallId, tool: &str, subject: &str, at: Timestamp, document: &mut Document) {
        let is_typed = !self.unfinished.contains_key(id);
        if is_typed {
            self.add(id, tool, subject, document);
        }
        let Some(call) = self.unfinished.get_mut(id) else { return };
        (call.started, call.is_asking, call.is_typed) = (Some(at), false, call.is_typed || is_typed);
        if !subject.is_empty() {
            document.edit(call.cell).set_text(title(tool, subject));
        }
        document.edit(call.cell + 1).fold = match self.detail {
            Detail::Full => Fold::LastRows(8),
            Detail::Brief if call.is_typed => Fold::LastRows(30),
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

    fn finish(&mut self, result: &CallResult, document: &mut Document) {
        if !self.unfinished.contains_key(&result.call) {
            self.add(&result.call, &result.tool, "", document);
        }
        let Some(call) = self.unfinished.remove(&result.call) else { return };
        let is_command = matches!(result.view, ToolView::Command { .. });
        let mut notes = Vec::from_iter(summary(result));
        notes.extend((result.decision == Some(Decision::AllowedInPart)).then(|| "in part".into()));
        notes.extend(
            (is_command && call.files_changed > 0).then(|| format!("{} changed", counted(call.files_changed, "file"))),
        );
        let is_timed = call.started.is_some() && (self.detail == Detail::Full || result.duration_ms >= 2_000);
        notes.extend(is_timed.then(|| duration(result.duration_ms)));
        // A pipe that hides a failure must not make it look like a pass.
        let is_masked = matches!(result.view, ToolView::Command { failed_in_pipe: Some(_), .. });
        let outcome = if is_masked { Outcome::Failed } else { result.outcome };
        show_outcome(document, call.cell, outcome, notes.join(" · "));

        let cell = document.edit(call.cell + 1);
        cell.fold = match outcome {
            _ if call.is_typed => cell.fold,
            Outcome::Failed if is_command => Fold::LastRows(4),
            Outcome::Done if matches!(result.view, ToolView::Command { exit_code: None, .. }) => Fold::Hidden,
            Outcome::Done if is_command && self.detail == Detail::Full => Fold::LastRows(2),
            Outcome::Failed | Outcome::Denied if result.decision != Some(Decision::Denied) => Fold::FirstRows(2),
            _ => Fold::Hidden,
        };
        let mut bytes = result.text.len();
        match &result.view {
            ToolView::Diff { files }
                if files.iter().any(|file| !file.hunks.is_empty()) && result.outcome == Outcome::Done =>
            {
                let files = files.clone();
                bytes += files.iter().flat_map(|file| &file.hunks).map(|hunk| hunk.lines.len() * 128).sum::<usize>();
                cell.look = Look::aside(patch_ink);
                cell.set_text(Text::Later(Box::new(move || patch(&files))));
            }
            _ => cell.set_text(result.text.clone()),
        }
        self.keep(Kept { cell: call.cell + 1, bytes, text: result.text.clone(), blob: result.blob.clone() }, document);
    }

    fn hook(&mut self, run: &HookRun, document: &mut Document) {
        let cell = self.push(&format!("{} hook", run.event), &run.command, document);
        // A hook that runs after its call can deny nothing.
        let word = if run.outcome == Outcome::Denied { Some("objected") } else { outcome_word(run.outcome) };
        let notes = [word.map(str::to_owned), Some(duration(run.duration_ms))];
        show_outcome(document, cell, run.outcome, notes.into_iter().flatten().collect::<Vec<_>>().join(" · "));
        let (text, output) = (Arc::<str>::from(run.output.as_str()), document.edit(cell + 1));
        output.set_text(text.clone());
        output.fold = if run.outcome == Outcome::Done { Fold::Hidden } else { Fold::FirstRows(2) };
        self.keep(Kept { cell: cell + 1, bytes: text.len(), text, blob: None }, document);
    }

    fn keep(&mut self, kept: Kept, document: &mut Document) {
        if kept.bytes > 2 * LAST_WORDS_BYTES {
            self.kept_bytes += kept.bytes;
            self.kept.push_back(kept);
        }
        while self.kept_bytes > KEPT_BYTES
            && self.kept.len() > 1
            && let Some(Kept { cell, bytes, text, blob }) = self.kept.pop_front()
        {
            self.kept_bytes -= bytes;
            let place = blob.map_or("the session's log".to_owned(), |path| path.display().to_string());
            document.edit(cell).set_text(format!("… the rest is in {place}\n{}", last_lines(&text, LAST_WORDS_BYTES)));
        }
    }
}

impl Call {
    fn show_state(&self, document: &mut Document) {
        let seconds = self.started.map(|started| Timestamp::now().duration_since(started).as_secs());
        let (mark, ink, note) = match seconds {
            _ if self.is_asking => ("?", Ink::WARNING, "waits for you".to_owned()),
            None => ("○", Ink::MUTED, String::new()),
            Some(..1) => ("●", Ink::ACCENT, "running".to_owned()),
            Some(seconds @ ..10) => ("●", Ink::ACCENT, format!("running {seconds}s")),
            Some(seconds) => ("●", Ink::ACCENT, format!("running {}", duration(seconds.unsigned_abs() * 1_000))),
        };
        set_state(document, self.cell, (mark, ink), (note, ink));
        // Output that came and went within a moment would only shake the pane.
        if seconds >= Some(1) && document.get(self.cell + 1).is_some_and(|output| output.fold == Fold::Hidden) {
            document.edit(self.cell + 1).fold = Fold::LastRows(3);
        }
    }
}

fn show_outcome(document: &mut Document, cell: usize, outcome: Outcome, note: String) {
    let (mark, ink) = match outcome {
        Outcome::Done => ("✓", Ink::GOOD),
        Outcome::Failed => ("✗", Ink::ERROR),
        Outcome::Denied => ("⊘", Ink::WARNING),
        Outcome::Interrupted => ("■", Ink::WARNING),
    };
    set_state(document, cell, (mark, ink), (note, if outcome == Outcome::Done { Ink::MUTED } else { ink }));
}

fn set_state(document: &mut Document, cell: usize, mark: (&'static str, Ink), note: (String, Ink)) {
    let is_same =
        |cell: &Cell| matches!(&cell.look, Look::Headline(now) if now.mark == Some(mark.0) && now.note == note.0);
    if !document.get(cell).is_some_and(is_same)
        && let Look::Headline(headline) = &mut document.edit(cell).look
    {
        (headline.mark, headline.mark_ink) = (Some(mark.0), mark.1);
        (headline.note, headline.note_ink) = note;
    }
}

fn summary(result: &CallResult) -> Option<String> {
    match (&result.view, result.outcome) {
        (ToolView::Command { failed_in_pipe: Some(code), .. }, _) => Some(format!("exit {code} ahead of the pipe")),
        (ToolView::Command { exit_code: Some(code), .. }, Outcome::Failed | Outcome::Done) if *code != 0 => {
            Some(format!("exit {code}"))
        }
        (ToolView::Command { exit_code: None, .. }, Outcome::Done) => Some("in the background".into()),
        (ToolView::Text { summary }, Outcome::Done) => Some(one_line(summary, 60)).filter(|line| !line.is_empty()),
        (ToolView::Diff { files }, Outcome::Done) => {
            let (added, removed) = files.iter().fold((0, 0), |sum, file| (sum.0 + file.added, sum.1 + file.removed));
            Some(format!("+{added} -{removed}"))
        }
        (_, outcome) => outcome_word(outcome).map(str::to_owned),
    }
}

fn outcome_word(outcome: Outcome) -> Option<&'static str> {
    match outcome {
        Outcome::Done => None,
        Outcome::Failed => Some("failed"),
        Outcome::Denied => Some("denied"),
        Outcome::Interrupted => Some("interrupted"),
    }
}

/// "40ms", "1.2s", "45s", "3m 05s".
pub fn duration(milliseconds: u64) -> String {
    match (milliseconds, milliseconds / 1_000) {
        (0, _) => "<1ms".into(),
        (1..1_000, _) => format!("{milliseconds}ms"),
        (_, seconds @ 0..10) => format!("{seconds}.{}s", milliseconds % 1_000 / 100),
        (_, seconds @ 0..60) => format!("{seconds}s"),
        (_, seconds @ 0..3_600) => format!("{}m {:02}s", seconds / 60, seconds % 60),
        (_, seconds) => format!("{}h {:02}m", seconds / 3_600, seconds / 60 % 60),
    }
}

/// What a call is about, until its tool says so itself. A refused call never gets that far.
fn subject(call: &ToolCall) -> &str {
    let usual = ["command", "file_path", "pattern", "url", "description"].iter().filter_map(|key| call.input.get(*key));
    usual.chain(call.input.values()).find_map(|value| value.as_str()).unwrap_or_default()
}

fn title(name: &str, subject: &str) -> String {
    format!("{name} {}", head(subject.trim(), MAX_TITLE_BYTES)).trim_end().to_owned()
}

/// The end of `text` within `bytes`, from the start of a line if it has one.
fn last_lines(text: &str, bytes: usize) -> &str {
    let end = tail(text, bytes);
    end.split_once('\n').map(|(_, lines)| lines).filter(|lines| !lines.is_empty()).unwrap_or(end)
}

/// The headline has the name of a single file already.
fn patch(files: &[FileDiff]) -> String {
    let whole: String = files.iter().map(export::patch).collect();
    whole.split_inclusive('\n').skip_while(|line| files.len() == 1 && !line.starts_with("@@")).collect()
}

fn patch_ink(line: &str) -> Ink {
    match line.chars().next() {
        Some('+') => Ink::of(|theme| theme.added),
        Some('-') => Ink::of(|theme| theme.removed),
        Some('@') => Ink::of(|theme| theme.hunk),
        _ => Ink::MUTED,
    }
}
