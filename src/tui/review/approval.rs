//! The approval: exactly what a call will do, and the ways to say yes, no, or yes to a part.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use ratatui::layout::{Constraint, Layout, Position, Rect, Size};
use ratatui::text::{Line, Span};

use super::inline_input::{InlineInput, comment};
use super::scroller::{Scroller, hanging};
use super::{answer, command, full_width};
use crate::protocol::{
    Answer, Approval, Ask, AskId, CONFIRMATION_WORD, CallId, Consent, FileDiff, MERGE, Mode, Notice, Preview, REVIEW,
    Request,
};
use crate::sys::text::{counted, one_line, sanitize};
use crate::tui::diff::{self, DiffView, Part, Selection, label};
use crate::tui::effect::{Effect, Fetched};
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::text::{Wrap, clip_start, wrap};
use crate::tui::theme::Theme;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

/// From this width on, a tried command's output stands beside its changes instead of above them.
const BESIDE_FROM: u16 = 130;
const TITLE_CHARS: usize = 34;
const MERGE_TITLE_CHARS: usize = 100;

/// Carries the user's selection from the dialog that sent an edited proposal to the one that shows the new diff.
pub type SharedRevision = Rc<RefCell<Option<Revision>>>;

pub struct Revision {
    calls: Vec<CallId>,
    files: Arc<[FileDiff]>,
    selection: Selection,
    file: usize,
}

pub struct ApprovalDialog {
    ask: AskId,
    calls: Vec<CallId>,
    approval: Approval,
    /// Empty unless there are changes to show.
    diff: DiffView,
    /// Scrolls the command, the text, or what a tried command printed.
    text: Scroller,
    text_area: Rect,
    /// The scroll keys go to the output rather than the changes.
    reading_output: bool,
    inline_input: Option<InlineInput<Purpose>>,
    /// The file whose proposal is in the user's editor.
    editing: usize,
    shared_revision: SharedRevision,
    /// The session's permission mode when the question was asked.
    mode: Mode,
}

enum Purpose {
    Deny,
    LeaveOut(Part),
    Rules,
    Confirm { rules: Vec<String> },
}

impl ApprovalDialog {
    pub fn new(ask: &Ask, approval: Approval, shared_revision: SharedRevision, mode: Mode) -> Self {
        let mut diff = DiffView::default();
        let mut text = Scroller::default();
        if let Preview::Changes { files, groups, .. } = &approval.preview {
            let before = shared_revision.borrow_mut().take_if(|revision| revision.calls == ask.calls);
            let selection = before.as_ref().map(|before| before.selection.carry_over(&before.files, files));
            diff = DiffView::new(files.clone(), Some(selection.unwrap_or_else(|| Selection::new(groups.clone()))));
            diff.go_to_file(before.map_or(0, |before| before.file));
            text = Scroller::at_end();
        }
        let calls = ask.calls.clone();
        let text_area = Rect::ZERO;
        let reading_output = false;
        let inline_input = None;
        let editing = 0;
        Self {
            ask: ask.id,
            calls,
            approval,
            diff,
            text,
            text_area,
            reading_output,
            inline_input,
            editing,
            shared_revision,
            mode,
        }
    }

    fn handle_action(&mut self, action: Action) -> Option<Vec<Effect>> {
        let inline_input = match action {
            Action::Allow => return Some(self.allow(Vec::new(), None)),
            Action::AcceptEdits => {
                let accept = Effect::Send(Request::SetMode(self.mode.accepting_edits()));
                return Some([accept].into_iter().chain(self.allow(Vec::new(), None)).collect());
            }
            Action::Deny => return Some(answer(self.ask, Answer::Deny { comment: None })),
            Action::Try => return Some(answer(self.ask, Answer::Try)),
            Action::EditProposal => return Some(self.edit()),
            Action::Switch => {
                self.reading_output = !self.reading_output;
                return Some(Vec::new());
            }
            Action::Always => {
                let rules = Field::lines(&sanitize(&self.approval.rules.join("\n")));
                InlineInput::new(
                    Purpose::Rules,
                    "Always allow in this project (one rule a line):",
                    "save and allow",
                    rules,
                )
            }
            Action::Comment => match self.left_out_part() {
                Some((part, said)) => InlineInput::new(
                    Purpose::LeaveOut(part),
                    "Why is this part left out?",
                    "keep comment",
                    Field::line(said),
                ),
                None => InlineInput::denial(Purpose::Deny, ""),
            },
            _ => return None,
        };
        self.inline_input = Some(inline_input);
        Some(Vec::new())
    }

    fn entered(&mut self, purpose: Purpose, text: String) -> Vec<Effect> {
        match purpose {
            Purpose::Deny => answer(self.ask, Answer::Deny { comment: comment(text) }),
            Purpose::LeaveOut(part) => {
                self.diff.selection.get_or_insert_default().reject(part, comment(text));
                Vec::new()
            }
            Purpose::Rules => {
                self.allow(text.lines().map(str::trim).filter(|rule| !rule.is_empty()).map(Into::into).collect(), None)
            }
            Purpose::Confirm { rules } if text == CONFIRMATION_WORD => self.allow(rules, Some(text)),
            Purpose::Confirm { rules } => {
                self.allow(rules, None);
                vec![Effect::Toast(Notice::warning(format!("Not allowed yet: the word is \"{CONFIRMATION_WORD}\".")))]
            }
        }
    }

    /// Allows the call, or for a high-risk one first asks for the confirmation word.
    fn allow(&mut self, rules: Vec<String>, confirmation: Option<String>) -> Vec<Effect> {
        if self.approval.risk.is_some() && confirmation.is_none() {
            let label = format!("Type \"{CONFIRMATION_WORD}\" to go ahead:");
            self.inline_input = Some(InlineInput::new(Purpose::Confirm { rules }, label, "allow", Field::line("")));
            return Vec::new();
        }
        let rejected = self.diff.selection.as_ref().map(Selection::rejections).unwrap_or_default();
        answer(self.ask, Answer::Allow(Consent { rejected, rules, confirmation }))
    }

    fn edit(&mut self) -> Vec<Effect> {
        let Some((file, text)) = self.diff.part().and_then(|part| Some((part.file, self.proposal(part.file)?))) else {
            return Vec::new();
        };
        let name = self.diff.files()[file].path.rsplit('/').next().unwrap_or_default().to_owned();
        let effect = Effect::Edit { text: text.to_owned(), name };
        self.editing = file;
        vec![effect]
    }

    fn proposal(&self, file: usize) -> Option<&str> {
        let Preview::Changes { proposals, .. } = &self.approval.preview else { return None };
        proposals.get(file)?.as_deref()
    }

    /// The part under the cursor with its comment, if it is switched off.
    fn left_out_part(&self) -> Option<(Part, &str)> {
        let part = self.diff.part()?;
        let selection = self.diff.selection.as_ref()?;
        (!selection.is_selected(part)).then(|| (part, selection.comment(part).unwrap_or_default()))
    }

    /// Whether the acceptEdits mode would have spared this question.
    fn is_plain_edit(&self) -> bool {
        let Approval { preview, reasons, .. } = &self.approval;
        let is_routine = !reasons.is_empty() && reasons.iter().all(|reason| reason.is_routine);
        is_routine && matches!(preview, Preview::Changes { output: None, .. })
    }

    fn is_already_written(&self) -> bool {
        self.approval.tool == REVIEW
    }

    fn has_changes(&self) -> bool {
        !self.diff.files().is_empty()
    }

    /// The command or text, or a tried command with what it printed.
    fn text_rows(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let columns = Scroller::columns(width);
        let reasons = &self.approval.reasons;
        match &self.approval.preview {
            Preview::Command { command, .. } => command::exact("$ ", command, reasons, columns, theme),
            Preview::Text { text } => command::exact("  ", text, &[], columns, theme),
            Preview::Changes { output: None, .. } => Vec::new(),
            Preview::Changes { output: Some(output), .. } => {
                let output = sanitize(output.trim_end());
                let printed = if output.is_empty() { Span::styled("(no output)", theme.muted) } else { output.into() };
                let mut rows = command::exact("$ ", &self.approval.title, &[], columns, theme);
                rows.extend(wrap(&printed.into(), columns, Wrap::Anywhere));
                rows
            }
        }
    }

    /// What stays in view under the preview: the risk, the reasons, and what each answer will do.
    fn footer_rows(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let columns = Scroller::columns(width);
        let approval = &self.approval;
        let mut rows = Vec::new();
        if let Some(risk) = &approval.risk {
            let text = Span::styled(format!("High risk: {}", label(risk)), theme.error.bold());
            rows.extend(hanging(Span::styled("! ", theme.error.bold()), text.into(), columns));
        }
        let note = |text: String| hanging(Span::raw("  "), Span::styled(label(&text), theme.muted).into(), columns);
        rows.extend(command::reasons(approval, columns, theme));
        match &approval.preview {
            Preview::Changes { .. } => return [rows, wrap(&self.summary_line(theme), columns, Wrap::Words)].concat(),
            Preview::Command { cwd, .. } => {
                let available = columns.saturating_sub("  Runs in ".len());
                rows.extend(note(format!("Runs in {}", clip_start(&label(&cwd.to_string_lossy()), available))));
            }
            Preview::Text { .. } => {}
        }
        if !approval.rules.is_empty() && self.inline_input.is_none() {
            rows.extend(note(format!("Always would allow {}", approval.rules.join(", "))));
        }
        rows
    }

    fn summary_line(&self, theme: &Theme) -> Line<'static> {
        if !self.has_changes() {
            return Span::styled("No file changes.", theme.muted).into();
        }
        let mut line = Line::from(diff::summary(self.diff.files(), theme));
        let parts = self.diff.part_count();
        let left_out = self.diff.selection.as_ref().map_or(0, Selection::left_out);
        if left_out > 0 {
            let taken = format!(" · {} of {} selected", parts - left_out, counted(parts, "change"));
            line.push_span(Span::styled(taken, theme.warning));
        }
        let state = if self.is_already_written() { " · already in your files" } else { " · nothing is written yet" };
        line.push_span(Span::styled(state, theme.muted));
        line.extend(self.diff.has_more_below().then(|| Span::styled(" · ↓ more", theme.warning)));
        line
    }

    /// The widths of the text and of the changes.
    fn widths(&self, width: u16) -> (u16, u16) {
        let tried = matches!(self.approval.preview, Preview::Changes { output: Some(_), .. });
        if tried && self.has_changes() && width >= BESIDE_FROM {
            (width / 3, width - width / 3)
        } else {
            (width, width)
        }
    }

    /// Divides `area` between the text and the changes.
    fn areas(&self, area: Rect, text_rows: usize) -> [Rect; 2] {
        let (text_width, diff_width) = self.widths(area.width);
        if text_width < area.width {
            return Layout::horizontal([text_width, diff_width]).areas(area);
        }
        // Long output yields to the changes, but fills what they leave.
        let spare = area.height - self.diff.height(diff_width, area.height);
        let height = text_rows.min(spare.max(area.height / 3).into()) as u16;
        Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(area)
    }
}

impl Modal for ApprovalDialog {
    fn title(&self) -> String {
        let tool = label(&self.approval.tool);
        match &self.approval.preview {
            Preview::Command { .. } => "Run this command?".into(),
            Preview::Text { .. } => format!("Allow {tool}?"),
            Preview::Changes { .. } if self.is_already_written() => {
                format!("`{}` ran. Keep its changes?", one_line(&self.approval.title, TITLE_CHARS))
            }
            Preview::Changes { output: Some(_), .. } => {
                format!("Tried `{}` on a copy. Keep the result?", one_line(&self.approval.title, TITLE_CHARS))
            }
            Preview::Changes { .. } if self.approval.tool == MERGE => {
                format!("Merge into your files? {}", one_line(&self.approval.title, MERGE_TITLE_CHARS))
            }
            Preview::Changes { .. } if self.diff.part_count() == 1 => "Apply this change?".into(),
            Preview::Changes { .. } => "Apply these changes?".into(),
        }
    }

    fn size(&self, available: Size) -> Size {
        let theme = Theme::default();
        let (text_width, diff_width) = self.widths(available.width);
        let text = self.text_rows(text_width, &theme).len();
        let diff = self.diff.height(diff_width, available.height).into();
        let preview = if text_width < available.width { text.max(diff) } else { text + diff };
        full_width(
            available,
            preview + 1 + self.footer_rows(available.width, &theme).len() + InlineInput::height(&self.inline_input),
        )
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none()
    }

    fn save_state(&mut self) {
        self.diff.save_state();
        self.text.save_state();
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.diff.restore_state();
        self.text.restore_state();
        self.inline_input = Some(InlineInput::denial(Purpose::Deny, text));
        Vec::new()
    }
}

impl View for ApprovalDialog {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        let text = self.text_rows(self.widths(area.width).0, canvas.theme);
        // A long footer gives way to a preview that needs the room.
        let preview_rows = text.len() + usize::from(self.diff.height(area.width, area.height));
        let spare = usize::from(area.height).saturating_sub(preview_rows + 1).max((area.height / 3).into());
        let footer_height = self.footer_rows(area.width, canvas.theme).len().min(spare) as u16;
        let gap = u16::from(area.height > footer_height + 1);
        let heights = [Constraint::Fill(1), Constraint::Length(gap), Constraint::Length(footer_height)];
        let [preview, _, footer] = Layout::vertical(heights).areas(area);

        let [text_area, diff_area] = self.areas(preview, text.len());
        self.text_area = text_area;
        self.text.draw(&text, text_area, canvas);
        self.diff.draw(diff_area, canvas);
        // Only now is it known whether the diff goes on below.
        Scroller::default().draw(&self.footer_rows(area.width, canvas.theme), footer, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        if let Some(inline_input) = &self.inline_input {
            return inline_input.actions();
        }
        let offered = [
            (Action::Always, !self.approval.rules.is_empty()),
            (Action::AcceptEdits, self.is_plain_edit()),
            (Action::Try, self.approval.can_try),
            (Action::EditProposal, self.diff.part().is_some_and(|part| self.proposal(part.file).is_some())),
            (Action::Switch, self.has_changes() && (self.text.overflows() || self.reading_output)),
        ];
        let mut actions = vec![Action::Allow, Action::Deny, Action::Comment, Action::Peek];
        actions.extend(offered.into_iter().filter_map(|(action, offered)| offered.then_some(action)));
        actions.extend(if self.has_changes() && !self.reading_output {
            self.diff.actions()
        } else {
            self.text.actions()
        });
        actions
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        if let Some(inline_input) = &self.inline_input {
            return inline_input.hints();
        }
        let several = self.diff.part_count() > 1;
        let left_out = self.left_out_part().is_some();
        let files = self.diff.files().len();
        let (yes, no) = match self.has_changes() {
            _ if self.is_already_written() => ("keep", "take back"),
            true => ("apply", "deny"),
            false => ("allow", "deny"),
        };
        let accept_all = match self.mode {
            Mode::Review => "apply, and stop reviewing changes",
            _ => "apply, and stop asking about edits",
        };
        let hints = [
            (Action::Allow, yes, true),
            (Action::Deny, no, true),
            (Action::NextHunk, "next", several),
            (Action::Toggle, if left_out { "take" } else { "leave out" }, several || left_out),
            (Action::Try, "try first", true),
            (Action::Comment, if left_out { "say why" } else { "comment" }, true),
            (Action::EditProposal, "edit", true),
            (Action::AcceptEdits, accept_all, true),
            (Action::Always, "always", true),
            (Action::Switch, if self.reading_output { "changes" } else { "output" }, true),
            (Action::ToggleFile, "whole file", self.diff.part_count() > files),
            (Action::NextFile, "next file", files > 1),
            (Action::Split, "layout", true),
        ];
        let actions = self.actions();
        let shown = hints.into_iter().filter(|(action, _, useful)| *useful && actions.contains(action));
        shown.map(|(action, word, _)| (action, word)).collect()
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if self.inline_input.is_some() {
            let entered = InlineInput::handle(&mut self.inline_input, &input);
            return entered.map(|(purpose, text)| self.entered(purpose, text)).unwrap_or_default();
        }
        if let InputEvent::Action(action) = input
            && let Some(effects) = self.handle_action(action)
        {
            return effects;
        }
        let for_text = match &input {
            InputEvent::Mouse(mouse) => self.text_area.contains(Position::new(mouse.column, mouse.row)),
            _ => self.reading_output,
        };
        if for_text || !self.has_changes() {
            self.text.handle(&input);
        } else {
            self.diff.handle(&input);
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        let (Fetched::Edited(text), file) = (fetched, self.editing) else { return Vec::new() };
        if self.proposal(file) == Some(&text) {
            return vec![Effect::Toast(Notice::info("The proposal is unchanged."))];
        }
        let files = self.diff.files().clone();
        let selection = self.diff.selection.clone().unwrap_or_default();
        self.shared_revision.replace(Some(Revision { calls: self.calls.clone(), files, selection, file }));
        answer(self.ask, Answer::Revise { file, text })
    }
}
