//! The dialogs in which the user judges something: an agent's questions, the changes so far, and restores.

mod approval;
mod blocked;
mod browser;
mod choices;
mod command;
mod entry;
mod plan;
mod restore;
mod rewind;
mod scroller;
#[cfg(test)]
mod tests;

use ratatui::layout::{Rect, Size};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use self::approval::{ApprovalDialog, Revising};
use self::blocked::BlockedDialog;
pub use self::browser::{Base, Browser, may_change_files};
use self::choices::ChoicesDialog;
pub use self::entry::Entry;
use self::plan::PlanDialog;
use self::restore::RestoreDialog;
pub use self::rewind::Prompt;
use self::rewind::PromptPicker;
use super::answering::KeyRole;
use super::diff::label;
use super::effect::{Effect, Fetched};
use super::keymap::Action;
use super::view::{Canvas, Gesture, Modal, View};
use crate::protocol::{AgentId, Answer, Ask, AskId, Mode, Question, Request, Restore};

/// Makes the dialog for each question, and remembers what must outlive one.
#[derive(Default)]
pub struct Questions {
    revising: Revising,
    pub mode: Mode,
    pub mode_after_plan: Mode,
}

impl Questions {
    pub fn open(&self, agent: AgentId, ask: &Ask) -> Box<dyn Modal> {
        let dialog: Box<dyn Modal> = match ask.question.clone() {
            Question::Approval(approval) => {
                Box::new(ApprovalDialog::new(ask, approval, self.revising.clone(), self.mode))
            }
            Question::Plan { plan } => Box::new(PlanDialog::new(ask.id, plan, self.mode_after_plan)),
            Question::Choices { choices } => Box::new(ChoicesDialog::new(ask.id, choices)),
            Question::Blocked { command, what, grant, then } => {
                Box::new(BlockedDialog::new(ask.id, command, what, grant, then))
            }
        };
        Box::new(Asked { agent, dialog, folded: false })
    }
}

/// `/diff` and `/review`.
pub fn changes(base: impl Into<Base>) -> Box<dyn Modal> {
    Box::new(Browser::new(base.into()))
}

/// `prompts` are oldest first.
pub fn undo(restore: Restore, prompts: Vec<Prompt>) -> Box<dyn Modal> {
    Box::new(RestoreDialog::new(restore, prompts))
}

pub fn redo() -> Box<dyn Modal> {
    Box::new(RestoreDialog::new(Restore::Redo, Vec::new()))
}

/// `prompts` are oldest first.
pub fn rewind(prompts: Vec<Prompt>) -> Box<dyn Modal> {
    Box::new(PromptPicker::new(prompts))
}

/// What every question has: the name of who asks, and a way to fold it down to read what is behind it.
struct Asked {
    agent: AgentId,
    dialog: Box<dyn Modal>,
    folded: bool,
}

impl Modal for Asked {
    fn title(&self) -> String {
        let title = self.dialog.title();
        if self.agent.is_lead() { title } else { format!("{} asks: {title}", label(self.agent.as_str())) }
    }

    fn size(&self, room: Size) -> Size {
        if self.folded { Size::new(room.width, 1) } else { self.dialog.size(room) }
    }

    fn takes_single_keys(&self) -> bool {
        self.dialog.takes_single_keys()
    }

    fn key_role(&self, gesture: &Gesture) -> KeyRole {
        if self.folded { KeyRole::of(gesture) } else { self.dialog.key_role(gesture) }
    }

    fn save_state(&mut self) {
        self.dialog.save_state();
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.folded = false;
        self.dialog.take_text(text)
    }
}

impl View for Asked {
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

    fn handle(&mut self, gesture: Gesture) -> Vec<Effect> {
        match gesture {
            Gesture::Action(action) if self.folded || action == Action::Peek => self.folded = !self.folded,
            _ if self.folded => {}
            gesture => return self.dialog.handle(gesture),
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
fn full_width(room: Size, rows: usize) -> Size {
    Size::new(room.width, rows.min(room.height.into()) as u16)
}
