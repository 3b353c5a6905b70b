//! The foot of the screen: a toast, the queue, the composer with its hints, and the status line.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{App, Origin};
use crate::protocol::{Activity, Tone, When};
use crate::sys::text::{one_line, sanitize};
use crate::tui::composer::Composer;
use crate::tui::keymap::Action;
use crate::tui::text::{Wrap, clip_line, wrap};
use crate::tui::{status, ui};

const MAX_QUEUE_ROWS: usize = 3;
const MAX_TOAST_ROWS: usize = 4;

impl App {
    pub(super) fn queue_lines(&self, width: u16) -> Vec<Line<'static>> {
        let theme = &self.ui.theme;
        let label = |when| if when == When::Steer { " Next step  " } else { " Queued     " };
        let prompts = self.session.lead.state.queue.iter().map(|waiting| (label(waiting.when), &*waiting.input.text));
        let commands = self.deferred.entries.iter().map(|waiting| (label(When::AfterTurn), waiting.text()));
        let queue: Vec<_> = prompts.chain(commands).collect();
        let earlier = queue.len().saturating_sub(MAX_QUEUE_ROWS);
        let more = (earlier > 0).then(|| Line::styled(format!(" and {earlier} before these"), theme.muted));
        let lines = queue.iter().skip(earlier).map(|(when, text)| {
            let line = Line::from(vec![Span::styled(*when, theme.muted), Span::raw(one_line(text, 400))]);
            clip_line(&line, width.saturating_sub(2).into())
        });
        more.into_iter().chain(lines).collect()
    }

    pub(super) fn toast_lines(&self, width: u16) -> Vec<Line<'static>> {
        let Some(toast) = &self.toast else { return Vec::new() };
        let theme = &self.ui.theme;
        let sign = if matches!(toast.tone, Tone::Warning | Tone::Error) { "! " } else { "" };
        let line = Line::from(Span::styled(format!("{sign}{}", sanitize(&toast.text)), theme.tone(toast.tone)));
        wrap(&line, width.saturating_sub(2).max(1).into(), Wrap::Words).into_iter().take(MAX_TOAST_ROWS).collect()
    }

    /// Returns the caret, if the draft has the keyboard.
    pub(super) fn draw_composer(&mut self, inner: Rect, has_borders: bool, buffer: &mut Buffer) -> Option<Position> {
        let area = self.areas.composer;
        let focused = self.keyboard_focus() == Origin::Composer;
        let theme = &self.ui.theme;
        let lead = &self.session.lead.state;
        if has_borders {
            self.ui.border(area, focused, buffer);
            let others = self.session.others.iter();
            let subagents = others.filter_map(|(id, agent)| {
                Some((id.as_str(), status::agent_style(agent.state.status.as_deref(), theme), agent.state.doing()?))
            });
            let subagents: Vec<_> = subagents.collect();
            let activity = match self.session.dialogs.len() {
                0 => status::activity(&lead.activity, self.busy_for().unwrap_or_default(), &subagents, theme),
                _ if self.dialog().is_none() => Line::styled(
                    format!("A question is waiting: {} leads back to it", self.ui.keys.label(Action::Cancel)),
                    theme.warning,
                ),
                1 => Line::styled("Waiting for your answer", theme.muted),
                count => Line::styled(format!("Waiting for {count} answers"), theme.muted),
            };
            // The workspace line may take what the activity leaves, and at least two fifths.
            let columns = usize::from(area.width);
            let workspace = self.workspace_line(columns.saturating_sub(activity.width() + 8).max(columns * 2 / 5));
            let width = (workspace.width() as u16 + 4).min(area.width);
            ui::label(&activity, Rect { width: area.width - width + 1, ..area }, area.y, buffer);
            ui::label(&workspace, Rect { x: area.right() - width, width, ..area }, area.y, buffer);
            if focused {
                self.ui.hints_in_border(&self.composer_hints(), area, buffer);
            }
            let mouse_off = (self.ui.config.settings.ui.mouse && !self.mouse).then_some("mouse off");
            let watching = Some(&self.session.watched)
                .filter(|id| !id.is_lead())
                .map(|id| format!("watching {}", one_line(id.as_str(), 40)));
            let labels = [
                watching.as_deref(),
                self.session.info.is_demo.then_some("scripted tour"),
                lead.has_goal.then_some("goal"),
                self.composer.vim_mode(),
                mouse_off,
            ];
            let labels: Vec<_> = labels.into_iter().flatten().collect();
            let line = status::line(lead.status.as_deref(), &labels, (area.width - 2).into(), theme);
            buffer.set_line(1, area.bottom(), &line, area.width - 2);
            for (y, line) in (area.bottom() + 1..buffer.area.bottom()).zip(&self.custom_status.lines) {
                buffer.set_line(1, y, line, area.width - 2);
            }
        }
        let placeholder = match () {
            _ if !focused || self.dialog().is_some() => "",
            _ if lead.is_busy() => "Type to steer the agent",
            _ => "Describe a task; @ for files, / for commands, ! for the shell",
        };
        self.areas.draft = Composer::text_area(inner);
        let mut canvas = self.ui.canvas(buffer, focused);
        if !inner.is_empty() {
            self.composer.draw(inner, &mut canvas, placeholder);
        }
        canvas.caret
    }

    fn composer_hints(&self) -> Vec<(Action, &'static str)> {
        use Action::*;
        let lead = &self.session.lead.state;
        let empty = self.composer.is_empty();
        let has_queue = !lead.queue.is_empty() || !self.deferred.entries.is_empty();
        let mut hints = match (lead.is_busy(), empty) {
            _ if self.composer.completion.is_open() => vec![(Complete, "complete"), (Interrupt, "close")],
            _ if !self.session.watched.is_lead() => vec![(Interrupt, "back to the lead")],
            _ if self.dialog().is_some() => vec![(Interrupt, "interrupt")],
            _ if self.composer.is_shell_command() => vec![(Submit, "run in the shell"), (Newline, "new line")],
            (true, true) if lead.activity == Activity::Working => {
                vec![(Interrupt, "interrupt"), (Background, "command to the background")]
            }
            (true, true) => vec![(Interrupt, "interrupt")],
            (true, false) => vec![(Submit, "steer"), (Complete, "queue"), (Interrupt, "interrupt")],
            (false, true) if has_queue => vec![(Submit, "go on with the queue")],
            (false, true) => vec![(Palette, "commands"), (NextMode, "mode"), (History, "history"), (Search, "search")],
            (false, false) => vec![(Submit, "send"), (Newline, "new line"), (Editor, "editor")],
        };
        hints.extend((empty && has_queue).then_some((Previous, "edit queued")));
        hints.extend(self.composer.has_chip().then_some((ExpandPaste, "expand paste")));
        hints.extend(self.layout.enlarged.then_some((Enlarge, "shrink")));
        hints
    }
}
