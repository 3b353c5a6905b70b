//! The question that ends plan mode.

use ratatui::layout::{Rect, Size};

use super::entry::{Entry, comment};
use super::scroller::Scroller;
use super::{answer, full_width};
use crate::protocol::{Answer, AskId, Mode, Notice};
use crate::sys::text::reveal;
use crate::tui::effect::{Effect, Fetched};
use crate::tui::field::Field;
use crate::tui::keymap::Action;
use crate::tui::markdown;
use crate::tui::view::{Canvas, Gesture, Modal, View};

pub struct PlanDialog {
    ask: AskId,
    plan: String,
    edited: bool,
    /// What a plain yes leaves plan mode for.
    mode: Mode,
    scroller: Scroller,
    entry: Option<Entry<()>>,
}

impl PlanDialog {
    pub fn new(ask: AskId, plan: String, mode: Mode) -> Self {
        Self { ask, plan, mode, edited: false, scroller: Scroller::default(), entry: None }
    }

    fn shown(&self) -> String {
        reveal(&self.plan.replace("\r\n", "\n")).into_owned()
    }

    fn ask_for_comment(&mut self, text: &str) {
        self.entry = Some(Entry::new((), "Keep planning. What should change?", "send", Field::line(text)));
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

    fn size(&self, room: Size) -> Size {
        let rows = markdown::height(&self.shown(), Scroller::columns(room.width));
        full_width(room, rows.max(1) + Entry::height(&self.entry))
    }

    fn takes_single_keys(&self) -> bool {
        self.entry.is_none()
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
        let area = Entry::draw(&mut self.entry, area, canvas);
        let rows = markdown::lines(&self.shown(), Scroller::columns(area.width), canvas.theme, canvas.highlighter);
        self.scroller.draw(&rows, area, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        let own = || {
            self.hints().into_iter().map(|hint| hint.0).chain([Action::Peek]).chain(self.scroller.actions()).collect()
        };
        self.entry.as_ref().map_or_else(own, Entry::actions)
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
        self.entry.as_ref().map_or(own.collect(), Entry::hints)
    }

    fn handle(&mut self, gesture: Gesture) -> Vec<Effect> {
        if self.entry.is_some() {
            let said = Entry::handle(&mut self.entry, &gesture);
            return said
                .map(|((), text)| answer(self.ask, Answer::Deny { comment: comment(text) }))
                .unwrap_or_default();
        }
        match gesture {
            Gesture::Action(Action::Allow) => return self.approve(self.mode),
            Gesture::Action(Action::Always) => return self.approve(self.mode.accepting_edits()),
            Gesture::Action(Action::Deny) => return answer(self.ask, Answer::Deny { comment: None }),
            Gesture::Action(Action::EditProposal) => {
                return vec![Effect::Edit { text: self.plan.clone(), name: "plan.md".into() }];
            }
            Gesture::Action(Action::Comment) => self.ask_for_comment(""),
            gesture => self.scroller.handle(&gesture),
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
