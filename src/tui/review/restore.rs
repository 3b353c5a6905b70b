//! The preview before an undo, a redo or a rewind.

use ratatui::layout::{Rect, Size};
use ratatui::text::{Line, Span};

use super::full_width;
use super::inline_input::InlineInput;
use super::rewind::UserPrompt;
use super::scroller::{Scroller, draw_above, hanging};
use crate::protocol::{FileDiff, Notice, Request, Restore, RestorePlan, RestoredFile};
use crate::sys::text::{counted, one_line, sanitize};
use crate::tui::diff::{CheckState, DiffView, Selection, label};
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::keymap::Action;
use crate::tui::theme::Theme;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

const TITLE_CHARS: usize = 40;
/// Of conflicts, and of changes that are not covered, this many are named above the diff.
const MAX_LISTED: usize = 4;

pub struct RestoreDialog {
    restore: Restore,
    /// The prompt to go back to, if this is a rewind.
    rewind: Option<UserPrompt>,
    /// Oldest first, for an undo to name its turn by.
    prompts: Vec<UserPrompt>,
    scope: Scope,
    /// `None` until it has been worked out.
    plan: Option<RestorePlan>,
    diff: DiffView,
    failure: Option<String>,
    restoring: bool,
    inline_input: Option<InlineInput<()>>,
    saved_scope: Scope,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Both,
    Conversation,
    Code,
}

impl RestoreDialog {
    pub fn new(restore: Restore, prompts: Vec<UserPrompt>) -> Self {
        let diff = DiffView::default();
        Self {
            restore,
            rewind: None,
            prompts,
            scope: Scope::Code,
            plan: None,
            diff,
            failure: None,
            restoring: false,
            inline_input: None,
            saved_scope: Scope::Code,
        }
    }

    pub fn rewind(prompt: UserPrompt) -> Self {
        let dialog = Self::new(Restore::Since { turn: prompt.turn }, Vec::new());
        Self { rewind: Some(prompt), scope: Scope::Both, ..dialog }
    }

    fn planned(&mut self, plan: RestorePlan) -> Vec<Effect> {
        if plan.files.is_empty() && plan.not_covered.is_empty() && self.rewind.is_none() {
            return vec![Effect::Close, Effect::Toast(Notice::info(format!("There is nothing to {}.", self.verb())))];
        }
        if plan.files.is_empty() && self.rewind.is_some() {
            self.scope = Scope::Conversation;
        }
        let diffs: Vec<FileDiff> = plan.files.iter().map(annotated).collect();
        let mut selection = Selection::of_files();
        for (index, _) in plan.files.iter().enumerate().filter(|(_, file)| file.unselected.is_some()) {
            selection.toggle_file(index, &diffs);
        }
        self.diff = DiffView::new(diffs.into(), Some(selection));
        self.plan = Some(plan);
        Vec::new()
    }

    fn confirm(&mut self) -> Vec<Effect> {
        if self.scope == Scope::Conversation {
            return self.finish(0);
        }
        if let Some(file) = self.files(true).find(|file| file.conflict.is_some()) {
            let text = format!("Nothing was changed. Leave out {} to restore the rest.", label(&file.diff.path));
            return vec![Effect::Toast(Notice::warning(text))];
        }
        if self.files(true).next().is_none() && !self.diff.files().is_empty() {
            return vec![Effect::Toast(Notice::warning("Every file is left out. Space selects one."))];
        }
        self.restoring = true;
        let leave_out = self.files(false).map(|file| file.diff.path.clone()).collect();
        vec![Effect::Fetch(Query::Restore { restore: self.restore.clone(), leave_out })]
    }

    /// The conversation goes back only once the files have, so that a failure changes neither.
    fn finish(&self, restored: usize) -> Vec<Effect> {
        let mut effects = vec![Effect::Close];
        if let Some(prompt) = self.rewind.as_ref().filter(|_| self.scope != Scope::Code) {
            effects.push(Effect::Send(Request::Rewind { turn: prompt.turn }));
            effects.push(Effect::Draft(prompt.text.to_string()));
        }
        let files = counted(restored, "file");
        effects.push(Effect::Toast(Notice::info(match (self.scope, &self.restore) {
            (Scope::Conversation, _) => "Rewound the conversation. Files are as they were.".into(),
            (Scope::Both, _) => format!("Rewound the conversation and {files}. /redo brings the files back."),
            (Scope::Code, Restore::Redo) => format!("Brought back {files}."),
            (Scope::Code, _) if restored == 0 => "Nothing was restored.".into(),
            (Scope::Code, _) => format!("Restored {files}. /redo takes that back."),
        })));
        effects
    }

    /// The selected files, or the deselected ones.
    fn files(&self, taken: bool) -> impl Iterator<Item = &RestoredFile> {
        let files = self.plan.iter().flat_map(|plan| &plan.files).enumerate();
        files.filter_map(move |(index, file)| {
            let check_state = self.diff.selection.as_ref()?.check_state(index, &file.diff);
            ((check_state != CheckState::None) == taken).then_some(file)
        })
    }

    /// The prompt whose turn an undo takes back, and whether it is the latest.
    fn undone_prompt(&self) -> Option<(&UserPrompt, bool)> {
        let turn = self.plan.as_ref()?.turn?;
        let at = self.prompts.iter().rposition(|prompt| prompt.turn <= turn)?;
        Some((&self.prompts[at], at + 1 == self.prompts.len()))
    }

    fn verb(&self) -> &'static str {
        match self.restore {
            Restore::Redo => "redo",
            Restore::Since { .. } => "rewind",
            Restore::Undo | Restore::UndoWithGit | Restore::Part { .. } => "undo",
        }
    }

    fn shows_diff(&self) -> bool {
        self.scope != Scope::Conversation && !self.diff.files().is_empty()
    }

    fn has_scopes(&self) -> bool {
        self.rewind.is_some() && !self.diff.files().is_empty()
    }

    fn heading_rows(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let row = |marker, text: String, style| {
            hanging(Span::styled(marker, style), Span::styled(text, style).into(), Scroller::columns(width))
        };
        let mut rows = Vec::from_iter(self.has_scopes().then(|| self.scopes(theme)));
        rows.extend(self.failure.iter().flat_map(|failure| row("! ", sanitize(failure).into(), theme.error)));
        let Some(plan) = &self.plan else { return row("", "Comparing files…".into(), theme.muted) };
        if self.scope == Scope::Conversation {
            let text = "This prompt and all after it leave the conversation. No file changes.";
            rows.extend(row("", text.into(), theme.muted));
        } else {
            let text = format!("{} will change as shown.", counted(self.files(true).count(), "file"));
            rows.extend(row("", text, theme.muted));
            rows.extend(plan.other_branch.iter().flat_map(|said| row("! ", label(said), theme.warning)));
            if let Some((_, false)) = self.undone_prompt() {
                let text = "This is an earlier turn. Those after it have nothing to undo.";
                rows.extend(row("! ", text.into(), theme.warning));
            }
            let conflicts = self.files(true).filter_map(|file| Some((&file.diff.path, file.conflict.as_ref()?)));
            let conflicts = conflicts.map(|(path, why)| format!("Conflict in {path}: {why}"));
            rows.extend(first_few(conflicts.collect()).flat_map(|text| row("! ", text, theme.error)));
            if self.files(true).any(|file| file.uncertain) {
                let text = "Uncertain files changed while a command ran. Leave out any that you changed yourself.";
                rows.extend(row("? ", text.into(), theme.warning));
            }
        }
        let uncovered = plan.not_covered.iter().map(|what| format!("Not covered: {what}"));
        rows.extend(first_few(uncovered.collect()).flat_map(|text| row("• ", text, theme.warning)));
        rows
    }

    fn scopes(&self, theme: &Theme) -> Line<'static> {
        let names =
            [(Scope::Both, "Code and conversation"), (Scope::Conversation, "Conversation"), (Scope::Code, "Code")];
        let span = |(scope, name)| match scope == self.scope {
            true => Span::styled(format!("(•) {name}   "), theme.accent.bold()),
            false => Span::raw(format!("( ) {name}   ")),
        };
        names.into_iter().map(span).collect()
    }
}

/// The file's diff, with any conflict or uncertainty added to its notes.
fn annotated(file: &RestoredFile) -> FileDiff {
    let mut diff = file.diff.clone();
    let warning = file.unselected.clone().or_else(|| file.uncertain.then(|| "uncertain".into()));
    diff.notes.splice(..0, file.conflict.iter().map(|_| "conflict".into()).chain(warning));
    diff
}

fn first_few(texts: Vec<String>) -> impl Iterator<Item = String> {
    let others = texts.len().checked_sub(MAX_LISTED).filter(|others| *others > 0);
    texts.into_iter().take(MAX_LISTED).map(|text| label(&text)).chain(others.map(|others| format!("and {others} more")))
}

impl Modal for RestoreDialog {
    fn title(&self) -> String {
        match (&self.rewind, &self.restore) {
            (Some(prompt), _) => format!("Rewind to before \"{}\"?", one_line(&prompt.text, TITLE_CHARS)),
            (None, Restore::Redo) => "Take back the last undo?".into(),
            (None, _) => match self.undone_prompt() {
                Some((prompt, _)) => format!("Undo the changes of \"{}\"?", one_line(&prompt.text, TITLE_CHARS)),
                None => "Undo the last turn's changes?".into(),
            },
        }
    }

    fn size(&self, available: Size) -> Size {
        let diff = if self.shows_diff() { 1 + self.diff.height(available.width, available.height) } else { 0 };
        full_width(
            available,
            self.heading_rows(available.width, &Theme::default()).len()
                + usize::from(diff)
                + InlineInput::height(&self.inline_input),
        )
    }

    fn start(&mut self) -> Vec<Effect> {
        vec![Effect::Fetch(Query::PlanRestore(self.restore.clone()))]
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none() && !self.restoring
    }

    fn save_state(&mut self) {
        self.diff.save_state();
        self.saved_scope = self.scope;
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.diff.restore_state();
        self.scope = self.saved_scope;
        self.inline_input = Some(InlineInput::stray(text));
        Vec::new()
    }
}

impl View for RestoreDialog {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        let mut heading = self.heading_rows(area.width, canvas.theme);
        if !self.shows_diff() {
            return Scroller::default().draw(&heading, area, canvas);
        }
        heading.push(Line::default());
        let reserved = self.diff.height(area.width, area.height);
        let area = draw_above(&heading, reserved, area, canvas);
        self.diff.draw(area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        use Action::*;
        if let Some(inline_input) = &self.inline_input {
            return inline_input.actions();
        }
        if self.restoring {
            return Vec::new();
        }
        let mut actions = vec![Cancel, Deny];
        actions.extend(self.plan.iter().flat_map(|_| [Accept, Allow]));
        actions.extend(self.has_scopes().then_some([Switch, Right, Left]).into_iter().flatten());
        actions.extend(self.shows_diff().then(|| self.diff.actions()).into_iter().flatten());
        actions
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        use Action::*;
        if let Some(inline_input) = &self.inline_input {
            return inline_input.hints();
        }
        let hints = [
            (Accept, self.verb()),
            (Cancel, "cancel"),
            (Switch, "what to rewind"),
            (Toggle, "switch file"),
            (NextHunk, "next"),
        ];
        let actions = self.actions();
        let useful = |action: &Action| match action {
            Toggle => self.diff.files().len() > 1 || self.files(false).next().is_some(),
            NextHunk => self.diff.part_count() > 1,
            _ => true,
        };
        hints.into_iter().filter(|(action, _)| actions.contains(action) && useful(action)).collect()
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if self.inline_input.is_some() {
            return InlineInput::handle_stray(&mut self.inline_input, &input);
        }
        let next = |scope| match scope {
            Scope::Both => Scope::Conversation,
            Scope::Conversation => Scope::Code,
            Scope::Code => Scope::Both,
        };
        match input {
            InputEvent::Action(Action::Cancel | Action::Deny) => return vec![Effect::Close],
            InputEvent::Action(Action::Accept | Action::Allow) => return self.confirm(),
            InputEvent::Action(Action::Switch | Action::Right) => self.scope = next(self.scope),
            InputEvent::Action(Action::Left) => self.scope = next(next(self.scope)),
            input => self.diff.handle(&input),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        match fetched {
            Fetched::PlanRestore(Ok(plan)) => self.planned(plan),
            // The conversation can still go back when the files cannot.
            Fetched::PlanRestore(Err(error)) if self.rewind.is_some() => {
                self.failure = Some(format!("Files cannot be rewound: {error:#}"));
                self.planned(RestorePlan::default())
            }
            Fetched::PlanRestore(Err(error)) => {
                vec![Effect::Close, Effect::Toast(Notice::warning(format!("{error:#}")))]
            }
            Fetched::Restore(Ok(done)) => self.finish(done.files.len()),
            Fetched::Restore(Err(error)) => {
                self.restoring = false;
                self.failure = Some(format!("{error:#}"));
                Vec::new()
            }
            _ => Vec::new(),
        }
    }
}
