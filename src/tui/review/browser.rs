//! Review after the write: all that a turn or the session changed, or that differs from a commit, to read, revert or comment on.
//!
//! It is the dialog of `/diff` and `/review`, and also the body of the Diff pane.

use std::fmt::Write;

use ratatui::layout::{Rect, Size};
use ratatui::text::{Line, Span};

use super::inline_input::InlineInput;
use super::scroller::{Scroller, draw_above};
use crate::protocol::NEW_ERRORS;
use crate::protocol::{AgentId, Compared, DiffScope, FileDiff, Input, Notice, Record, Request, Restore, Source, When};
use crate::sys::text::{counted, sanitize};
use crate::tui::diff::{self, DiffView, LineComment, LineComments, LineRef, label};
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::text::{Wrap, wrap};
use crate::tui::view::{Canvas, InputEvent, Modal, View};

/// What the files are compared with.
#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    Recorded(DiffScope),
    /// A git revision. Its changes may be anybody's, so none can be reverted here.
    Revision(String),
}

impl From<DiffScope> for Base {
    fn from(extent: DiffScope) -> Self {
        Self::Recorded(extent)
    }
}

pub struct ChangeBrowser {
    base: Base,
    /// The revision that Tab leads to.
    revision: String,
    /// What the host compared with, in words.
    compared_with: String,
    diff: DiffView,
    /// What is shown may be out of date.
    stale: bool,
    /// At most one request is in flight. Any invalidations meanwhile cause a single further one.
    fetching: bool,
    /// As a dialog it is always in view, so it does not wait to be drawn before it asks.
    eager: bool,
    failure: Option<String>,
    /// A revert that waits for Enter, and how to name it.
    reverting: Option<(Restore, String)>,
    inline_input: Option<InlineInput<(LineRef, String)>>,
}

impl ChangeBrowser {
    pub fn new(base: Base) -> Self {
        let revision = if let Base::Revision(name) = &base { name.clone() } else { "HEAD".to_owned() };
        let diff = DiffView::by_line();
        Self {
            base,
            revision,
            compared_with: String::new(),
            diff,
            stale: false,
            fetching: false,
            eager: false,
            failure: None,
            reverting: None,
            inline_input: None,
        }
    }

    pub fn files(&self) -> &[FileDiff] {
        self.diff.files()
    }

    pub fn is_stale(&self) -> bool {
        self.stale
    }

    pub fn is_current(&self) -> bool {
        !self.stale && !self.fetching
    }

    pub fn invalidate(&mut self) {
        self.stale = true;
    }

    /// Asks for the changes if they are out of date.
    pub fn refresh(&mut self) -> Vec<Effect> {
        if self.fetching || !self.stale {
            return Vec::new();
        }
        self.stale = false;
        self.fetching = true;
        vec![Effect::Fetch(match &self.base {
            Base::Recorded(extent) => Query::Changes(*extent),
            Base::Revision(name) => Query::Compare(name.clone()),
        })]
    }

    pub fn show_file(&mut self, path: &str) {
        if let Some(file) = self.files().iter().position(|file| file.path == path) {
            self.diff.go_to_file(file);
        }
    }

    fn show(&mut self, base: &Base, changes: anyhow::Result<Vec<FileDiff>>) -> Vec<Effect> {
        self.fetching = false;
        if *base != self.base {
            return self.refresh();
        }
        self.failure = changes.as_ref().err().map(|error| format!("Cannot list the changes: {error:#}"));
        self.diff.replace(changes.unwrap_or_default().into());
        if self.eager { self.refresh() } else { Vec::new() }
    }

    fn can_revert(&self) -> bool {
        matches!(self.base, Base::Recorded(_))
    }

    /// The base that Tab switches to, and the text of its hint.
    fn next_base(&self) -> (Base, &'static str) {
        match self.base {
            Base::Recorded(DiffScope::Turn) => (Base::Recorded(DiffScope::Session), "session"),
            // The pane follows only what the agent changes, and so would fall behind a commit.
            Base::Recorded(DiffScope::Session) if self.eager => (Base::Revision(self.revision.clone()), "against git"),
            _ => (Base::Recorded(DiffScope::Turn), "last turn"),
        }
    }

    fn reload(&mut self) -> Vec<Effect> {
        self.invalidate();
        self.refresh()
    }

    fn ask_to_revert(&mut self, whole_file: bool) {
        let (Some(part), &Base::Recorded(extent)) = (self.diff.part(), &self.base) else { return };
        let shown = self.files()[part.file].clone();
        let hunk = part.hunk.filter(|_| !whole_file && shown.hunks.len() > 1);
        let name = match hunk {
            Some(hunk) => format!("hunk {} of {}", hunk + 1, label(&shown.path)),
            None => label(&shown.path),
        };
        self.reverting = Some((Restore::Part { extent, shown, hunk }, name));
    }

    fn ask_for_comment(&mut self, typed: &str) -> Vec<Effect> {
        let Some((line_ref, quote)) = self.diff.line() else {
            return vec![Effect::Toast(Notice::info("There is no line here to comment on."))];
        };
        let mut field = Field::line(self.diff.notes.get(&line_ref).map_or("", |note| &note.text));
        if !field.is_empty() && !typed.is_empty() {
            field.insert(" ");
        }
        field.insert(typed);
        let label = format!("Comment on line {} of {}:", line_ref.number, label(&line_ref.path));
        self.inline_input = Some(InlineInput::new((line_ref, quote), label, "keep", field));
        Vec::new()
    }

    fn take_comments(&mut self) -> Option<String> {
        let notes = std::mem::take(&mut self.diff.notes);
        (!notes.is_empty()).then(|| prompt(&notes))
    }

    /// Comments that were not sent go to the composer, so that closing loses nothing.
    fn close(&mut self) -> Vec<Effect> {
        [Effect::Close].into_iter().chain(self.take_comments().map(Effect::Draft)).collect()
    }

    fn heading(&self, canvas: &Canvas) -> Line<'static> {
        let theme = canvas.theme;
        if let Some((_, name)) = &self.reverting {
            let key = canvas.keys.label(Action::Accept);
            return Span::styled(format!("Revert {name}? {key} confirms."), theme.warning).into();
        }
        if let Some(failure) = &self.failure {
            return Span::styled(sanitize(failure).into_owned(), theme.error).into();
        }
        let extent = match self.base {
            Base::Recorded(DiffScope::Turn) => "Last turn".to_owned(),
            Base::Recorded(DiffScope::Session) => "Whole session".to_owned(),
            Base::Revision(_) => format!("Against {}", label(&self.compared_with)),
        };
        let mut line = Line::from(Span::styled(format!("{extent} · "), theme.muted));
        line.extend(diff::summary(self.files(), theme));
        let comments = self.diff.notes.len();
        line.extend((comments > 0).then(|| Span::styled(format!(" · {}", counted(comments, "comment")), theme.accent)));
        line
    }
}

/// Whether the recorded changes may differ after this entry. A background job's changes arrive with its completion
/// message.
pub fn may_change_files(record: &Record) -> bool {
    match record {
        Record::Queued { input, .. } => matches!(input.source, Source::Job { .. }),
        // The diffs list these errors.
        Record::Input { input, .. } => matches!(&input.source, Source::Context { label } if label == NEW_ERRORS),
        record => matches!(record, Record::Changed { .. }),
    }
}

/// The comments as one message, each after the line that it is about.
fn prompt(notes: &LineComments) -> String {
    notes.iter().fold("My comments on the changes:".into(), |mut prompt, (line_ref, note)| {
        let removed = if line_ref.removed { " (a removed line)" } else { "" };
        _ = write!(prompt, "\n\n{}:{}{removed}\n> {}\n{}", line_ref.path, line_ref.number, note.quote, note.text);
        prompt
    })
}

impl Modal for ChangeBrowser {
    fn title(&self) -> String {
        "Review".into()
    }

    fn size(&self, available: Size) -> Size {
        available
    }

    fn start(&mut self) -> Vec<Effect> {
        self.eager = true;
        self.reload()
    }

    fn files_changed(&mut self) -> Vec<Effect> {
        self.reload()
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none() && !self.files().is_empty()
    }

    fn save_state(&mut self) {
        self.diff.save_state();
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.diff.restore_state();
        self.reverting = None;
        if self.diff.line().is_none() {
            return self.close().into_iter().chain([Effect::Draft(text.to_owned())]).collect();
        }
        self.ask_for_comment(text)
    }
}

impl View for ChangeBrowser {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        let columns = Scroller::columns(area.width);
        if self.files().is_empty() && self.failure.is_none() {
            let text = match self.is_current() {
                true if self.can_revert() => "No changes. What the agent changes shows here, by whatever tool.".into(),
                true => format!("Nothing differs from {}.", label(&self.compared_with)),
                false => "Looking for changes…".into(),
            };
            let rows = wrap(&Span::styled(text, canvas.theme.muted).into(), columns, Wrap::Words);
            return Scroller::default().draw(&rows, area, canvas);
        }
        let area = draw_above(&wrap(&self.heading(canvas), columns, Wrap::Words), area.height, area, canvas);
        self.diff.draw(area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        use Action::*;
        let mut actions = match &self.inline_input {
            Some(inline_input) => inline_input.actions(),
            None if self.files().is_empty() => vec![Cancel, Switch, Accept],
            None if self.can_revert() => {
                [vec![Cancel, Switch, Accept, Comment, RevertHunk, RevertFile], self.diff.actions()].concat()
            }
            None => [vec![Cancel, Switch, Accept, Comment], self.diff.actions()].concat(),
        };
        // The global handler would close the dialog and lose the comments.
        actions.extend((!self.diff.notes.is_empty()).then_some(Abort));
        actions
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        use Action::*;
        if let Some(inline_input) = &self.inline_input {
            return inline_input.hints();
        }
        if self.reverting.is_some() {
            return vec![(Accept, "revert"), (Cancel, "keep")];
        }
        let mut hints: Vec<_> =
            (!self.diff.notes.is_empty()).then_some((Accept, "send comments")).into_iter().collect();
        if !self.files().is_empty() {
            hints.extend([
                (NextHunk, "next"),
                (RevertHunk, "revert"),
                (RevertFile, "revert file"),
                (Comment, "comment"),
            ]);
        }
        hints.retain(|(action, _)| self.can_revert() || !matches!(action, RevertHunk | RevertFile));
        hints.extend([(Switch, self.next_base().1), (Cancel, "close")]);
        hints.extend((self.files().len() > 1).then_some((NextFile, "next file")));
        hints
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if matches!(input, InputEvent::Action(Action::Abort)) {
            return self.close();
        }
        if self.inline_input.is_some() {
            match InlineInput::handle(&mut self.inline_input, &input) {
                Some(((line_ref, _), text)) if text.is_empty() => _ = self.diff.notes.remove(&line_ref),
                Some(((line_ref, quote), text)) => _ = self.diff.notes.insert(line_ref, LineComment { quote, text }),
                None => {}
            }
            return Vec::new();
        }
        if !matches!(input, InputEvent::Mouse(_))
            && let Some((restore, _)) = self.reverting.take()
        {
            let confirmed = matches!(input, InputEvent::Action(Action::Accept));
            return Vec::from_iter(confirmed.then(|| Effect::Fetch(Query::Restore { restore, leave_out: Vec::new() })));
        }
        match input {
            InputEvent::Action(Action::Cancel) => return self.close(),
            InputEvent::Action(Action::Accept) => {
                let Some(text) = self.take_comments() else { return Vec::new() };
                let submit =
                    Request::Submit { agent: AgentId::lead(), input: Input::user(text), when: When::AfterTurn };
                return vec![Effect::Send(submit), Effect::Close];
            }
            InputEvent::Action(Action::Switch) => {
                self.base = self.next_base().0;
                self.diff.replace(Vec::new().into());
                self.failure = None;
                return self.reload();
            }
            InputEvent::Action(Action::Comment) => return self.ask_for_comment(""),
            InputEvent::Action(Action::RevertHunk) => self.ask_to_revert(false),
            InputEvent::Action(Action::RevertFile) => self.ask_to_revert(true),
            input => self.diff.handle(&input),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        match fetched {
            Fetched::Changes(extent, changes) => self.show(&Base::Recorded(extent), changes),
            Fetched::Compare(revision, compared) => {
                let files = compared.map(|Compared { base, files }| {
                    self.compared_with = base;
                    files
                });
                self.show(&Base::Revision(revision), files)
            }
            Fetched::Restore(outcome) => {
                let notice = match outcome {
                    Ok(_) => Notice::info("Reverted. /redo brings it back."),
                    Err(error) => Notice::error(format!("Not reverted: {error:#}")),
                };
                self.reload().into_iter().chain([Effect::Toast(notice)]).collect()
            }
            _ => Vec::new(),
        }
    }
}
