//! The Diff pane: the change that is being asked about, or else all that the last turn or the session changed.

use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use crate::protocol::{Approval, AskId, Body, CallId, DiffScope, FileDiff, Live, Preview, Question, Record, ToolView};
use crate::tui::diff::{self, DiffView};
use crate::tui::effect::{Effect, Fetched};
use crate::tui::keymap::Action;
use crate::tui::review::{Base, ChangeBrowser, may_change_files};
use crate::tui::view::{Canvas, InputEvent, Pane, View};

pub struct DiffPane {
    changes: ChangeBrowser,
    proposal: Option<Proposal>,
    /// The file that changed last, which the pane goes to unless the user is reading it.
    latest: Option<String>,
    focused: bool,
}

/// Kept after it is answered, until the written changes have been fetched, so that the pane does not flash.
struct Proposal {
    ask: AskId,
    calls: Vec<CallId>,
    diff: DiffView,
    answered: bool,
    /// Its calls are over.
    finished: bool,
}

impl Default for DiffPane {
    fn default() -> Self {
        Self {
            changes: ChangeBrowser::new(Base::Recorded(DiffScope::Turn)),
            proposal: None,
            latest: None,
            focused: false,
        }
    }
}

impl DiffPane {
    fn note(&mut self, record: &Record) {
        let over = |proposal: &&mut Proposal| match record {
            Record::Result(result) => proposal.calls.contains(&result.call),
            record => matches!(record, Record::TurnEnded { .. }),
        };
        if let Some(proposal) = self.proposal.as_mut().filter(over) {
            proposal.finished = true;
            self.changes.invalidate();
        }
        let changed = match record {
            Record::Changed { files, .. } => files.first().map(|file| &file.path),
            Record::Result(result) => match &result.view {
                ToolView::Diff { files } => files.first().map(|file| &file.path),
                _ => None,
            },
            _ => None,
        };
        if changed.is_some() || may_change_files(record) {
            self.latest = changed.cloned();
            self.changes.invalidate();
        }
    }

    fn files(&self) -> &[FileDiff] {
        self.proposal.as_ref().map_or(self.changes.files(), |proposal| proposal.diff.files())
    }
}

impl Pane for DiffPane {
    fn apply(&mut self, body: &Body) -> Vec<Effect> {
        match body {
            Body::Committed(entry) => self.note(&entry.record),
            Body::Live(Live::Asked(ask)) => {
                if let Question::Approval(Approval { preview: Preview::Changes { files, .. }, .. }) = &ask.question
                    && !files.is_empty()
                {
                    let calls = ask.calls.clone();
                    let diff = DiffView::new(files.clone(), None);
                    self.proposal = Some(Proposal { ask: ask.id, calls, diff, answered: false, finished: false });
                }
            }
            Body::Live(Live::Settled(ask)) => {
                self.proposal.iter_mut().for_each(|proposal| proposal.answered |= proposal.ask == *ask);
            }
            Body::Live(_) => {}
        }
        Vec::new()
    }

    /// The number of files, which is known only while the pane shows. Hidden, a dot says that there is something new.
    fn badge(&self) -> String {
        match self.files() {
            _ if self.changes.is_stale() => "•".into(),
            [] => String::new(),
            files => files.len().to_string(),
        }
    }

    fn drawn(&mut self) -> Vec<Effect> {
        self.changes.refresh()
    }

    fn files_restored(&mut self) -> Vec<Effect> {
        self.changes.invalidate();
        Vec::new()
    }
}

impl View for DiffPane {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.focused = canvas.focused;
        let Some(proposal) = &mut self.proposal else { return self.changes.draw(area, canvas) };
        let [heading, body] = Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        let style = if proposal.answered { canvas.theme.muted } else { canvas.theme.warning };
        let mut line = Line::from(Span::styled(" Proposed · ", style));
        line.extend(diff::summary(proposal.diff.files(), canvas.theme));
        line.render(heading, canvas.buffer);
        proposal.diff.draw(body, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        match &self.proposal {
            Some(proposal) => [vec![Action::Cancel], proposal.diff.actions()].concat(),
            None => self.changes.actions(),
        }
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        if self.proposal.is_some() {
            vec![(Action::NextHunk, "next"), (Action::Cancel, "close")]
        } else {
            self.changes.hints()
        }
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        match (&mut self.proposal, input) {
            (None, input) => return self.changes.handle(input),
            (Some(_), InputEvent::Action(Action::Cancel)) => return vec![Effect::Close],
            (Some(proposal), input) => proposal.diff.handle(&input),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        let effects = self.changes.receive(fetched);
        if self.changes.is_current() {
            self.proposal.take_if(|proposal| proposal.finished);
            if let Some(path) = self.latest.take().filter(|_| !self.focused) {
                self.changes.show_file(&path);
            }
        }
        effects
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::protocol::{Ask, ChangeKind, ChangedFile, Entry, TurnEnd};
    use crate::tui::diff::tests::{file, painted, text_of};

    fn commit(pane: &mut DiffPane, record: Record) {
        let entry = Entry { seq: 1, at: jiff::Timestamp::UNIX_EPOCH, record };
        assert!(pane.apply(&Body::Committed(Arc::new(entry))).is_empty(), "a hidden pane asks for nothing");
    }

    fn change(pane: &mut DiffPane) {
        let files = vec![ChangedFile { path: "f".into(), kind: ChangeKind::Modified }];
        commit(pane, Record::Changed { call: CallId::new("call"), files });
    }

    fn screen(pane: &mut DiffPane) -> String {
        text_of(&painted(50, 8, |area, canvas| pane.draw(area, canvas)))
    }

    #[test]
    fn any_number_of_changes_during_a_request_add_up_to_one_more() {
        let mut pane = DiffPane::default();
        assert!(pane.drawn().is_empty());
        change(&mut pane);
        assert_eq!(pane.drawn().len(), 1);
        for _ in 0..3 {
            change(&mut pane);
            assert!(pane.drawn().is_empty());
        }
        for requests in [1, 0] {
            pane.receive(Fetched::Changes(DiffScope::Turn, Ok(vec![file("f", "a\n", "b\n")])));
            assert_eq!(pane.drawn().len(), requests);
        }
        assert_eq!(pane.badge(), "1");
    }

    #[test]
    fn a_proposal_shows_until_what_was_written_is_known() {
        let mut pane = DiffPane::default();
        let files = [file("f", "a\n", "proposed\n")].into();
        let preview = Preview::Changes { files, proposals: Vec::new(), groups: Vec::new(), output: None };
        let question = Question::Approval(Approval {
            tool: "".into(),
            title: String::new(),
            preview,
            reasons: Vec::new(),
            rules: Vec::new(),
            risk: None,
            can_try: false,
        });
        pane.apply(&Body::Live(Live::Asked(Arc::new(Ask { id: 1, calls: Vec::new(), question }))));
        pane.apply(&Body::Live(Live::Settled(1)));
        commit(&mut pane, Record::TurnEnded { end: TurnEnd::Done });
        assert!(screen(&mut pane).contains("+ proposed"));

        pane.drawn();
        pane.receive(Fetched::Changes(DiffScope::Turn, Ok(Vec::new())));
        assert!(screen(&mut pane).contains("No changes"));
    }
}
