//! The dialogs for an agent's questions, for reviewing changes, and for undo, redo and rewind.

mod approval;
mod blocked;
mod browser;
mod choices;
mod command;
mod inline_input;
mod plan;
mod restore;
mod rewind;
mod scroller;
#[cfg(test)]
mod tests;

use ratatui::layout::{Rect, Size};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use self::approval::{ApprovalDialog, SharedRevision};
use self::blocked::BlockedDialog;
pub use self::browser::{Base, ChangeBrowser, may_change_files};
use self::choices::ChoicesDialog;
pub use self::inline_input::InlineInput;
use self::plan::PlanDialog;
use self::restore::RestoreDialog;
use self::rewind::PromptPicker;
pub use self::rewind::UserPrompt;
use super::diff::label;
use super::effect::{Effect, Fetched};
use super::key_debouncer::KeyRole;
use super::keymap::Action;
use super::view::{Canvas, InputEvent, Modal, View};
use crate::protocol::{AgentId, Answer, Ask, AskId, Mode, Question, Request, Restore};

/// Makes the dialog for each question, and holds the state that outlives a dialog.
#[derive(Default)]
pub struct DialogFactory {
    shared_revision: SharedRevision,
    pub mode: Mode,
    pub mode_after_plan: Mode,
}

impl DialogFactory {
    pub fn open(&self, agent: AgentId, ask: &Ask) -> Box<dyn Modal> {
        let dialog: Box<dyn Modal> = match ask.question.clone() {
            Question::Approval(approval) => {
                Box::new(ApprovalDialog::new(ask, approval, self.shared_revision.clone(), self.mode))
            }
            Question::Plan { plan } => Box::new(PlanDialog::new(ask.id, plan, self.mode_after_plan)),
            Question::Choices { choices } => Box::new(ChoicesDialog::new(ask.id, choices)),
            Question::Blocked { command, what, grant, then } => {
                Box::new(BlockedDialog::new(ask.id, command, what, grant, then))
            }
        };
        Box::new(QuestionDialog { agent, dialog, folded: false })
    }
}

/// `/diff` and `/review`.
pub fn changes(base: impl Into<Base>) -> Box<dyn Modal> {
    Box::new(ChangeBrowser::new(base.into()))
}

/// `prompts` are oldest first.
pub fn undo(restore: Restore, prompts: Vec<UserPrompt>) -> Box<dyn Modal> {
    Box::new(RestoreDialog::new(restore, prompts))
}

pub fn redo() -> Box<dyn Modal> {
    Box::new(RestoreDialog::new(Restore::Redo, Vec::new()))
}

/// `prompts` are oldest first.
pub fn rewind(prompts: Vec<UserPrompt>) -> Box<dyn Modal> {
    Box::new(PromptPicker::new(prompts))
}

/// Wraps a question's dialog: adds the asking agent's name, and lets the user collapse it to read what is behind it.
struct QuestionDialog {
    agent: AgentId,
    dialog: Box<dyn Modal>,
    folded: bool,
}

impl Modal for QuestionDialog {
    fn title(&self) -> String {
        let title = self.dialog.title();
        if self.agent.is_lead() { title } else { format!("{} asks: {title}", label(self.agent.as_str())) }
    }

    fn size(&self, available: Size) -> Size {
        if self.folded { Size::new(available.width, 1) } else { self.dialog.size(available) }
    }

    fn takes_single_keys(&self) -> bool {
        self.dialog.takes_single_keys()
    }

    fn key_role(&self, input: &InputEvent) -> KeyRole {
        if self.folded { KeyRole::of(input) } else { self.dialog.key_role(input) }
    }

    fn save_state(&mut self) {
        self.dialog.save_state();
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.folded = false;
        self.dialog.take_text(text)
    }
}

impl View for QuestionDialog {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        if self.folded {
            let keys = [Action::PageUp, Action::PageDown].map(|action| canvas.keys.label(action)).join(" and ");
            let text = format!(" Waiting for your answer. {keys} scroll the conversation.");
            Span::styled(text, canvas.theme.muted).render(area, canvas.buffer);
        } else {
            self.dialog.draw(area, canvas);
        }
    }

    fn actions(&self) -> Vec<Action> {
        if self.folded { vec![Action::Peek, Action::Cancel, Action::Accept] } else { self.dialog.actions() }
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        if self.folded {
            return vec![(Action::Peek, "back to the question")];
        }
        let peek = self.actions().contains(&Action::Peek).then_some((Action::Peek, "peek behind"));
        self.dialog.hints().into_iter().chain(peek).collect()
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        match input {
            InputEvent::Action(action) if self.folded || action == Action::Peek => self.folded = !self.folded,
            _ if self.folded => {}
            input => return self.dialog.handle(input),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        self.dialog.receive(fetched)
    }
}

/// The dialog stays until the session says that the question is settled.
fn answer(ask: AskId, answer: Answer) -> Vec<Effect> {
    vec![Effect::Send(Request::Answer { ask, answer })]
}

/// The whole width, and as many of the `rows` as there is room for.
fn full_width(available: Size, rows: usize) -> Size {
    Size::new(available.width, rows.min(available.height.into()) as u16)
}
