//! The question that follows when the sandbox has stopped a command.

use ratatui::layout::{Constraint, Layout, Rect, Size};
use ratatui::text::{Line, Span};

use super::inline_input::{InlineInput, comment};
use super::scroller::{Scroller, hanging};
use super::{answer, command, full_width};
use crate::protocol::{AfterGrant, Answer, AskId, Grant};
use crate::tui::diff::label;
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::theme::Theme;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

pub struct BlockedDialog {
    ask: AskId,
    command: String,
    what: String,
    grant: Option<Grant>,
    then: AfterGrant,
    scroller: Scroller,
    inline_input: Option<InlineInput<()>>,
}

impl BlockedDialog {
    pub fn new(ask: AskId, command: String, what: String, grant: Option<Grant>, then: AfterGrant) -> Self {
        Self { ask, command, what, grant, then, scroller: Scroller::default(), inline_input: None }
    }

    fn command_rows(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        command::exact("$ ", &self.command, &[], Scroller::columns(width), theme)
    }

    fn footer_rows(&self, width: u16, theme: &Theme) -> Vec<Line<'static>> {
        let notes = self.grant.iter().map(|grant| self.then.describe_grant(grant));
        let notes = notes.chain(self.then.describe_unconfined().map(str::to_owned));
        let blocked =
            (Span::styled("! ", theme.warning), Span::styled(format!("Blocked: {}", label(&self.what)), theme.warning));
        let notes = notes.map(|note| (Span::styled("• ", theme.muted), Span::raw(label(&note))));
        let rows = [blocked].into_iter().chain(notes);
        rows.flat_map(|(marker, text)| hanging(marker, text.into(), Scroller::columns(width))).collect()
    }
}

impl Modal for BlockedDialog {
    fn title(&self) -> String {
        "The sandbox blocked this command".into()
    }

    fn size(&self, available: Size) -> Size {
        let theme = Theme::default();
        let rows =
            self.command_rows(available.width, &theme).len() + 1 + self.footer_rows(available.width, &theme).len();
        full_width(available, rows + InlineInput::height(&self.inline_input))
    }

    fn takes_single_keys(&self) -> bool {
        self.inline_input.is_none()
    }

    fn save_state(&mut self) {
        self.scroller.save_state();
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        self.scroller.restore_state();
        self.inline_input = Some(InlineInput::denial((), text));
        Vec::new()
    }
}

impl View for BlockedDialog {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let area = InlineInput::draw(&mut self.inline_input, area, canvas);
        let footer = self.footer_rows(area.width, canvas.theme);
        let height = footer.len().min(area.height.saturating_sub(2).into()) as u16;
        let [above, below] = Layout::vertical([Constraint::Fill(1), Constraint::Length(height)]).areas(area);
        self.scroller.draw(&self.command_rows(area.width, canvas.theme), above, canvas);
        Scroller::default().draw(&footer, below, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        let own = || self.hints().into_iter().map(|hint| hint.0).chain([Action::Peek]).chain(self.scroller.actions());
        self.inline_input.as_ref().map_or_else(|| own().collect(), InlineInput::actions)
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        let grants = self.grant.iter().flat_map(|_| [(Action::Allow, "allow once"), (Action::Always, "always")]);
        let unconfined = self.then.describe_unconfined().map(|_| (Action::Unconfined, "run unconfined"));
        let others = unconfined.into_iter().chain([(Action::Deny, "deny"), (Action::Comment, "comment")]);
        self.inline_input.as_ref().map_or_else(|| grants.chain(others).collect(), InlineInput::hints)
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        let given = match input {
            _ if self.inline_input.is_some() => InlineInput::handle(&mut self.inline_input, &input)
                .map(|((), text)| Answer::Deny { comment: comment(text) }),
            InputEvent::Action(Action::Allow) => Some(Answer::Grant { always: false }),
            InputEvent::Action(Action::Always) => Some(Answer::Grant { always: true }),
            InputEvent::Action(Action::Unconfined) => Some(Answer::Unconfined),
            InputEvent::Action(Action::Deny) => Some(Answer::Deny { comment: None }),
            InputEvent::Action(Action::Comment) => {
                self.inline_input = Some(InlineInput::denial((), ""));
                None
            }
            input => {
                self.scroller.handle(&input);
                None
            }
        };
        given.map(|given| answer(self.ask, given)).unwrap_or_default()
    }
}
