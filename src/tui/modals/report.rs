//! Shows any [`Report`]: sections of rows with bars, details that open, and things that can be done with a row.

use std::collections::BTreeSet;
use std::ops::Range;

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::layout::{Rect, Size};
use ratatui::text::{Line, Span};

use super::{SCROLLING, TextPrompt, draw_rows, movement, paragraphs};
use crate::protocol::{Notice, Report, ReportKind, Row, RowAction};
use crate::sys::text::one_line;
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::key_debouncer::KeyRole;
use crate::tui::keymap::Action;
use crate::tui::text;
use crate::tui::theme::Theme;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

const WIDTH: u16 = 100;
const BAR_WIDTH: usize = 16;

#[derive(Default)]
pub struct ReportView {
    /// Where the report comes from, if it is the host's.
    source: Option<Query>,
    report: Report,
    /// The row under the cursor. There is one only if some row can be opened or acted on.
    cursor: Option<usize>,
    opened: BTreeSet<usize>,
    editing: Option<(RowAction, TextPrompt)>,
    top: usize,
    page: u16,
    /// The screen rows that each row took in the last frame.
    spans: Vec<Range<usize>>,
}

impl ReportView {
    pub fn of(topic: ReportKind) -> Self {
        Self::fetched_by(Query::Report(topic), format!("{topic:?}"))
    }

    /// `title` is shown until the report has been fetched.
    pub fn fetched_by(query: Query, title: String) -> Self {
        let report = Report { title, rows: Vec::new(), empty: "Looking…".into() };
        Self { source: Some(query), ..Self::fixed(report) }
    }

    pub fn fixed(report: Report) -> Self {
        Self { report, ..Self::default() }
    }

    fn current(&self) -> Option<&Row> {
        self.report.rows.get(self.cursor?)
    }

    /// The width of the labels' column.
    fn column(&self, width: u16) -> usize {
        let widths = self.report.rows.iter().filter(|row| !row.value.is_empty()).map(|row| text::width(&row.label));
        widths.max().unwrap_or(0).min(usize::from(width) * 2 / 5)
    }

    /// Every row is laid out, since a report is short. Without a `theme`, only the number of lines counts.
    fn lay_out(&self, width: u16, theme: Option<&Theme>) -> (Vec<Line<'static>>, Vec<Range<usize>>) {
        let style = |pick: &dyn Fn(&Theme) -> ratatui::style::Style| theme.map(pick).unwrap_or_default();
        let mut lines = Vec::new();
        let mut spans = Vec::new();
        let column = self.column(width);
        let indented = |indent: usize, text: &str| {
            let rows = paragraphs(text, width.saturating_sub(indent as u16).max(1));
            rows.into_iter().map(move |row| Line::from([vec![Span::raw(" ".repeat(indent))], row.spans].concat()))
        };
        let mut section = "";
        for (index, row) in self.report.rows.iter().enumerate() {
            let start = lines.len();
            if std::mem::replace(&mut section, &row.section) != row.section {
                lines.extend((index > 0).then(Line::default));
                lines.extend(
                    paragraphs(section, width).into_iter().map(|line| line.style(style(&|theme| theme.heading))),
                );
            }
            let current = self.cursor == Some(index);
            let marker = match &row.detail {
                _ if current => "› ",
                Some(_) if !self.opened.contains(&index) => "+ ",
                _ => "  ",
            };
            let label = one_line(&row.label, 2_000);
            let tone = style(&|theme| theme.tone(row.tone));
            let mut head = Line::from(Span::styled(marker, style(&|theme| theme.accent)));
            // A label too long for its column is never cut: it gets rows of its own.
            let first = lines.len();
            if text::width(&label) > column {
                lines.extend(indented(2, &label).map(|line| line.style(tone)));
                lines[first].spans[0] = std::mem::replace(&mut head.spans[0], Span::raw(" ".repeat(column + 4)));
            } else {
                head.push_span(format!("{label}{}", " ".repeat(column + 2 - text::width(&label))));
            }
            if let Some(share) = row.share {
                let filled = (share.clamp(0.0, 1.0) * BAR_WIDTH as f32).ceil() as usize;
                head.push_span(Span::styled("█".repeat(filled), style(&|theme| theme.accent)));
                head.push_span(Span::styled("░".repeat(BAR_WIDTH - filled) + " ", style(&|theme| theme.border)));
            }
            if lines.len() == first || !row.value.is_empty() || row.share.is_some() {
                let mut value: Vec<_> = indented(head.width(), &row.value).map(|line| line.style(tone)).collect();
                value[0].spans.splice(..1, head.spans);
                lines.extend(value);
            }
            if current {
                lines[first].style = lines[first].style.patch(style(&|theme| theme.selection));
            }
            if let Some(detail) = row.detail.as_ref().filter(|_| self.opened.contains(&index)) {
                lines.extend(indented(4, detail));
            }
            spans.push(start..lines.len());
        }
        if lines.is_empty() {
            lines = paragraphs(&self.report.empty, width);
        }
        (lines, spans)
    }

    /// Moves the cursor, but scrolls through a row that reaches out of sight before leaving it.
    fn shift(&mut self, by: isize) {
        let shown = self.top..self.top + usize::from(self.page);
        let last = self.spans.len().saturating_sub(1);
        match self.cursor.and_then(|cursor| Some((cursor, self.spans.get(cursor)?))) {
            Some((cursor, span)) if by == 1 && span.end < shown.end || by == -1 && span.start >= shown.start => {
                let to = cursor.saturating_add_signed(by).min(last);
                let span = &self.spans[to];
                self.top = self.top.max((span.end + 1).saturating_sub(self.page.into())).min(span.start);
                self.cursor = Some(to);
            }
            Some((cursor, _)) => {
                let total = self.spans.last().map_or(0, |span| span.end);
                let top = self.top.saturating_add_signed(by).min(total.saturating_sub(self.page.into()));
                let within = |line: usize| self.spans.iter().position(|span| span.end > line).unwrap_or(last);
                let moved = if top == self.top { cursor.saturating_add_signed(by) } else { cursor };
                self.cursor = Some(moved.clamp(within(top), within(top + usize::from(self.page.max(1)) - 1)));
                self.top = top;
            }
            None => self.top = self.top.saturating_add_signed(by),
        }
    }

    fn take_offer(&mut self, key: char) -> Vec<Effect> {
        let Some(offer) = self.current().and_then(|row| row.offers.iter().find(|offer| offer.key == key)).cloned()
        else {
            return Vec::new();
        };
        if let RowAction::OpenTranscript { agent } = &offer.act {
            return vec![Effect::Close, Effect::Run(format!("/watch {agent}"))];
        }
        if let RowAction::OpenTerminal { id } = &offer.act {
            return vec![Effect::Close, Effect::Run(format!("/terminal {id}"))];
        }
        match offer.draft {
            Some(draft) => self.editing = Some((offer.act, TextPrompt::text(offer.label, &draft))),
            None => {
                // The listing would hide the review that a merge raises.
                let close = matches!(offer.act, RowAction::Merge { .. }).then_some(Effect::Close);
                return close
                    .into_iter()
                    .chain([Effect::Fetch(Query::RowAction { act: offer.act, text: None })])
                    .collect();
            }
        }
        Vec::new()
    }

    fn has_offers(&self) -> bool {
        self.report.rows.iter().any(|row| !row.offers.is_empty())
    }
}

impl Modal for ReportView {
    fn title(&self) -> String {
        self.editing.as_ref().map_or_else(|| self.report.title.clone(), |(_, prompt)| prompt.title())
    }

    fn size(&self, available: Size) -> Size {
        let width = available.width.min(WIDTH);
        let rows = self.lay_out(width, None).0.len() + if self.has_offers() { 2 } else { 0 };
        self.editing
            .as_ref()
            .map_or(Size::new(width, rows.min(available.height.into()) as u16), |(_, prompt)| prompt.size(available))
    }

    fn start(&mut self) -> Vec<Effect> {
        self.source.clone().map(Effect::Fetch).into_iter().collect()
    }

    fn takes_single_keys(&self) -> bool {
        self.editing.is_none() && self.has_offers()
    }

    fn key_role(&self, input: &InputEvent) -> KeyRole {
        let is_offered = |key| self.current().is_some_and(|row| row.offers.iter().any(|offer| offer.key == key));
        match input {
            InputEvent::Key(key) if key.code.as_char().is_some_and(is_offered) => KeyRole::Answer,
            input => KeyRole::of(input),
        }
    }

    fn take_text(&mut self, text: &str) -> Vec<Effect> {
        vec![Effect::Close, Effect::Draft(text.to_owned())]
    }
}

impl View for ReportView {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        if let Some((_, prompt)) = &mut self.editing {
            return prompt.draw(area, canvas);
        }
        let lines;
        (lines, self.spans) = self.lay_out(area.width, Some(canvas.theme));
        self.page = if self.has_offers() && area.height > 2 { area.height - 2 } else { area.height };
        draw_rows(&lines, &mut self.top, Rect { height: self.page, ..area }, canvas);
        let offers = self.current().into_iter().flat_map(|row| &row.offers).flat_map(|offer| {
            let words = format!(" {}   ", one_line(&offer.label, 60));
            [Span::styled(offer.key.to_string(), canvas.theme.key), Span::styled(words, canvas.theme.muted)]
        });
        canvas.buffer.set_line(area.x, area.bottom() - 1, &offers.collect(), area.width);
    }

    fn actions(&self) -> Vec<Action> {
        let own = || [[Action::Cancel, Action::Accept].as_slice(), &SCROLLING].concat();
        self.editing.as_ref().map_or_else(own, |(_, prompt)| prompt.actions())
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        if let Some((_, prompt)) = &self.editing {
            return prompt.hints();
        }
        let details = self.current().and_then(|row| row.detail.as_ref()).map(|_| (Action::Accept, "details"));
        [(Action::Cancel, "close")].into_iter().chain(details).collect()
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if let Some((act, prompt)) = &mut self.editing {
            let effects = prompt.handle(input);
            if !matches!(effects.as_slice(), [Effect::Close]) {
                return effects;
            }
            let query = prompt.answer.take().map(|text| Query::RowAction { act: act.clone(), text: Some(text) });
            self.editing = None;
            return query.map(Effect::Fetch).into_iter().collect();
        }
        match (&input, self.cursor) {
            (InputEvent::Action(Action::Cancel), _) | (InputEvent::Action(Action::Accept), None) => {
                return vec![Effect::Close];
            }
            (InputEvent::Action(Action::Accept), Some(row)) => _ = self.opened.remove(&row) || self.opened.insert(row),
            (InputEvent::Key(key), _) => {
                if let (KeyCode::Char(c), KeyModifiers::NONE) = (key.code, key.modifiers) {
                    return self.take_offer(c);
                }
            }
            _ => self.shift(movement(&input, self.page)),
        }
        Vec::new()
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        match (fetched, &mut self.editing) {
            (Fetched::Report(report), _) => {
                let first = report.rows.iter().position(|row| row.detail.is_some() || !row.offers.is_empty());
                self.cursor = first.map(|first| self.cursor.unwrap_or(first).min(report.rows.len() - 1));
                self.report = report;
                self.spans = Vec::new();
                Vec::new()
            }
            (Fetched::RowAction(result), _) => {
                let notice = result.map_or_else(|error| Notice::error(format!("{error:#}")), Notice::info);
                std::iter::once(Effect::Toast(notice)).chain(self.start()).collect()
            }
            (other, Some((_, prompt))) => prompt.receive(other),
            _ => Vec::new(),
        }
    }
}
