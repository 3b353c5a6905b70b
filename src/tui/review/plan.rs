//! The question that ends plan mode.

use ratatui::layout::{Rect, Size};

use super::inline_input::{InlineInput, comment};
use super::scroller::Scroller;
use super::{answer, full_width};
use crate::protocol::{Answer, AskId, Mode, Notice};
use crate::sys::text::reveal;
use crate::tui::effect::{Effect, Fetched};
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::markdown;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

pub struct PlanDialog {
    ask: AskId,
    plan: String,
    edited: bool,
    /// The mode that a plain approval switches to.
    mode: Mode,
    scroller: Scroller,
    inline_input: Option<InlineInput<()>>,
}

impl PlanDialog {
    pub fn new(ask: AskId, plan: String, mode: Mode) -> Self {
        Self { ask, plan, mode, edited: false, scroller: Scroller::default(), inline_input: None }
    }

    fn shown(&self) -> String {
        reveal(&self.plan.replace("\r\n", "\n")).into_owned()
    }

    fn ask_for_comment(&mut self, text: &str) {
        self.inline_input = Some(InlineInput::new((), "Keep planning. What should change?", "send", Field::line(text)));
    }

    fn approve(&self, mode: Mode) -> Vec<Effect> {
        answer(self.ask, Answer::Plan { plan: self.plan.clone(), mode })
    }
}

impl Modal for PlanDialog {
    fn title(&self) -> String {
        format!(
            "Go ahead with {} plan, in {} mode?",
            if self.edited { "your edited" } else { "this" },
            self.mode.name()
        )
    }

    fn size(&self, available: Size) -> Size {
        let rows = markdown::height(&self.shown(), Scroller::columns(available.width));
        full_width(available, rows.max(1) + InlineInput::height(&self.inline_input))
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none()
    }

    fn save_state(&mut self) {
        self.scroller.save_state();
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.scroller.restore_state();
        self.ask_for_comment(text);
        Vec::new()
    }
}

impl View for PlanDialog {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        let rows = markdown::lines(&self.shown(), Scroller::columns(area.width), canvas.theme, canvas.highlighter);
        self.scroller.draw(&rows, area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        let own = || {
            self.hints().into_iter().map(|hint| hint.0).chain([Action::Peek]).chain(self.scroller.actions()).collect()
        };
        self.inline_input.as_ref().map_or_else(own, InlineInput::actions)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        use Action::*;
        let own = [
            (Allow, "yes"),
            (
                Always,
                if self.mode == Mode::Review { "yes, and stop reviewing changes" } else { "yes, auto-accept edits" },
            ),
            (Deny, "no"),
            (Comment, "comment"),
            (EditProposal, "edit"),
        ];
        let asks_about_edits = matches!(self.mode, Mode::Default | Mode::Review);
        let own = own.into_iter().filter(|(action, _)| *action != Always || asks_about_edits);
        self.inline_input.as_ref().map_or(own.collect(), InlineInput::hints)
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if self.inline_input.is_some() {
            let said = InlineInput::handle(&mut self.inline_input, &input);
            return said
                .map(|((), text)| answer(self.ask, Answer::Deny { comment: comment(text) }))
                .unwrap_or_default();
        }
        match input {
            InputEvent::Action(Action::Allow) => return self.approve(self.mode),
            InputEvent::Action(Action::Always) => return self.approve(self.mode.accepting_edits()),
            InputEvent::Action(Action::Deny) => return answer(self.ask, Answer::Deny { comment: None }),
            InputEvent::Action(Action::EditProposal) => {
                return vec![Effect::Edit { text: self.plan.clone(), name: "plan.md".into() }];
            }
            InputEvent::Action(Action::Comment) => self.ask_for_comment(""),
            input => self.scroller.handle(&input),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        match fetched {
            Fetched::Edited(plan) if plan.trim().is_empty() => {
                return vec![Effect::Toast(Notice::warning("The file was empty, so the plan is as it was."))];
            }
            Fetched::Edited(plan) if plan.trim_end() != self.plan.trim_end() => (self.plan, self.edited) = (plan, true),
            _ => {}
        }
        Vec::new()
    }
}
