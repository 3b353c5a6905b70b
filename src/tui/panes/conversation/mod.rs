//! The Conversation pane: the log, and the reply that is streaming, as cells.

use std::collections::VecDeque;

use ratatui::layout::Rect;

use super::calls::{Calls, Detail};
use super::wording;
use crate::protocol::NEW_ERRORS;
use crate::protocol::{Block, Body, Entry, Input, Live, Record, Reply, Seq, Source, Tone, ToolKinds};
use crate::sys::text::{Sanitizer, compact_number};
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::pager::{Cell, CellKind, Fold, Headline, Pager, Text};
use crate::tui::rows::StyleRef;
use crate::tui::text::{Wrap, rows};
use crate::tui::view::{Canvas, InputEvent, Pane, View};
use crate::view::ViewChange;

pub struct Conversation {
    pager: Pager,
    calls: Calls,
    /// The cells of the reply that is streaming. The committed reply reuses them, so the scroll position is kept.
    streaming: VecDeque<(StreamKind, usize)>,
    sanitizer: Sanitizer,
    /// Each turn with its first cell.
    turns: Vec<(Seq, usize)>,
    thoughts: Vec<usize>,
    shows_thoughts: bool,
    /// The headline of the context that was added last.
    context: Option<usize>,
    /// Notices from before the first turn.
    early_notices: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StreamKind {
    Answer,
    Thinking,
}

impl Conversation {
    pub fn new(tools: ToolKinds) -> Self {
        Self {
            pager: Pager::main(),
            calls: Calls::new(Detail::Brief, tools),
            streaming: VecDeque::new(),
            sanitizer: Sanitizer::default(),
            turns: Vec::new(),
            thoughts: Vec::new(),
            shows_thoughts: false,
            context: None,
            early_notices: Vec::new(),
        }
    }
}

impl Pane for Conversation {
    fn apply(&mut self, body: &Body) -> Vec<Effect> {
        match body {
            Body::Committed(entry) => self.commit(entry),
            Body::Live(Live::Text(text)) => self.stream(StreamKind::Answer, text),
            Body::Live(Live::Thinking(text)) => self.stream(StreamKind::Thinking, text),
            Body::Live(Live::Restarted) => self.discard_stream(),
            Body::Live(_) => {}
        }
        self.calls.apply(body, &mut self.pager);
        Vec::new()
    }

    fn follow(&mut self, change: &ViewChange) {
        match change {
            ViewChange::Notice(notice) => self.notice(notice.tone, &notice.text),
            ViewChange::Rewound { from } => self.remove_turns(*from),
            ViewChange::Todos { .. } | ViewChange::Queue { .. } => {}
        }
    }

    fn draw_text(&mut self, canvas: &mut Canvas) -> Option<Vec<Rect>> {
        self.pager.redraw(canvas)
    }

    /// Called only before the first prompt, when there are just a few notices.
    fn wanted_rows(&self, width: u16) -> u16 {
        let columns = usize::from(width.saturating_sub(2).max(1));
        let rows = self
            .early_notices
            .iter()
            .flat_map(|notice| notice.lines())
            .map(|line| rows(line, columns, Wrap::Words).len());
        (rows.sum::<usize>() + self.early_notices.len().saturating_sub(1)).try_into().unwrap_or(u16::MAX)
    }
}

impl View for Conversation {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.calls.tick(&mut self.pager.document);
        self.pager.draw(area, canvas, |_| Vec::new());
    }

    fn actions(&self) -> Vec<Action> {
        self.pager.actions().into_iter().chain((!self.pager.is_typing()).then_some(Action::Thinking)).collect()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        self.pager.hints(&[
            (Action::Accept, "unfold"),
            (Action::Thinking, "thinking"),
            (Action::Source, "diagram source"),
        ])
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        if let InputEvent::Action(Action::Thinking) = input {
            self.shows_thoughts ^= true;
            self.thoughts.iter().for_each(|cell| self.pager.document.set_open(*cell, self.shows_thoughts));
        }
        self.pager.handle(input)
    }
}

impl Conversation {
    fn commit(&mut self, entry: &Entry) {
        match &entry.record {
            Record::TurnStarted => self.turns.push((entry.seq, self.pager.document.len())),
            Record::Input { input, queued } => {
                // Whoever has just sent a prompt wants to see it. One from the queue may come while they read.
                if input.source == Source::User && queued.is_none() {
                    self.pager.follow();
                }
                self.input(input);
            }
            Record::Reply(reply) => self.reply(reply),
            Record::TurnEnded { .. } => self.discard_stream(),
            Record::Compacted { progress, summary, .. } => {
                let progress = progress.clone();
                let summary = summary.clone();
                let text = Text::Lazy(Box::new(move || format!("{summary}\n\n{progress}")));
                let headline = Headline { name_bytes: "Compacted".len(), ..Headline::quiet(String::new()) };
                let body = Cell::new(CellKind::Markdown, text).folded(Fold::Hidden);
                self.section(headline, "Compacted · the model goes on from this; /context edits it", body);
            }
            _ => {}
        }
    }

    fn input(&mut self, input: &Input) {
        let (name, rows, text) = match &input.source {
            Source::User => return self.prompt(input),
            Source::Context { label } if label == NEW_ERRORS => ("New errors".to_owned(), 4, input.text.clone()),
            Source::Context { label } => return self.add_context(label, &input.text),
            Source::Job { id } => (format!("Job {id}"), 3, wording::of_output(&input.text)),
            Source::Mail { sender, .. } => (format!("Message from {sender}"), 8, input.text.clone()),
        };
        let headline =
            Headline { name_bytes: name.len(), mark_style: StyleRef::ACCENT, ..Headline::quiet(String::new()) };
        self.section(
            headline,
            &name,
            Cell::new(CellKind::quoted(|_| StyleRef::PLAIN), text).folded(Fold::FirstRows(rows)),
        );
    }

    fn prompt(&mut self, input: &Input) {
        let kind =
            |style| CellKind::Literal { mark: "❯ ", bar: "  ", margin: StyleRef::ACCENT, style, wrap: Wrap::Words };
        let prompt = Cell::new(kind(|_| StyleRef::of(|theme| theme.prompt)), input.text.clone());
        self.pager.document.push(prompt.spaced(true).folded(Fold::FirstRows(12)));
        for image in &input.images {
            let size = format!("image, {} × {}", image.width, image.height);
            self.pager.document.push(Cell::new(CellKind::quoted(|_| StyleRef::MUTED), size));
        }
    }

    /// Consecutive context inputs share one headline.
    fn add_context(&mut self, label: &str, text: &str) {
        // The hash that tells the versions of a file apart means nothing to a reader.
        let is_hash = |end: &str| end.len() == 6 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
        let label = label.rsplit_once(" #").filter(|(_, end)| is_hash(end)).map_or(label, |(name, _)| name);
        let document = &mut self.pager.document;
        match self.context.filter(|cell| cell + 2 == document.len()) {
            Some(cell) => {
                let labels = format!("{}, {label}", document.text(cell));
                let texts = format!("{}\n\n{text}", document.text(cell + 1).trim_end());
                document.edit(cell).set_text(labels);
                document.edit(cell + 1).set_text(texts);
            }
            None => {
                let body = Cell::new(CellKind::quoted(|_| StyleRef::MUTED), text).folded(Fold::Hidden);
                self.context = Some(self.section(Headline::quiet(String::new()), &format!("Context: {label}"), body));
            }
        }
    }

    /// Returns the headline's cell. The body is the next.
    fn section(&mut self, headline: Headline, title: &str, body: Cell) -> usize {
        let cell = self.pager.document.push(Cell::new(CellKind::Headline(headline), title).spaced(true));
        self.pager.document.push(body);
        cell
    }

    /// Returns the cell that takes the text.
    fn begin(&mut self, stream_kind: StreamKind) -> usize {
        if stream_kind == StreamKind::Answer {
            return self.pager.document.push(Cell::new(CellKind::Markdown, "").spaced(true));
        }
        let body = Cell::new(CellKind::quoted(|_| StyleRef::of(|theme| theme.thinking)), "").folded(Fold::Hidden);
        let cell = self.section(Headline::quiet(String::new()), "Thinking", body) + 1;
        self.pager.document.set_open(cell, self.shows_thoughts);
        self.thoughts.push(cell);
        cell
    }

    fn stream(&mut self, stream_kind: StreamKind, text: &str) {
        let text = self.sanitizer.push(text);
        let cell = match self.streaming.back().copied() {
            Some((last, cell)) if last == stream_kind => cell,
            _ if text.trim().is_empty() => return,
            _ => {
                let cell = self.begin(stream_kind);
                self.streaming.push_back((stream_kind, cell));
                cell
            }
        };
        self.pager.document.append(cell, &text);
        if stream_kind == StreamKind::Thinking {
            let bytes = self.pager.document.text(cell).len();
            self.measure_thought(cell, bytes);
        }
    }

    fn measure_thought(&mut self, cell: usize, bytes: usize) {
        let note = format!("~{} tokens", compact_number(bytes.div_ceil(4) as u64));
        self.pager.document.edit(cell - 1).kind = CellKind::Headline(Headline::quiet(note));
    }

    fn discard_stream(&mut self) {
        self.sanitizer = Sanitizer::default();
        for (_, cell) in self.streaming.drain(..) {
            self.pager.document.group(cell).for_each(|cell| self.pager.document.edit(cell).set_text(""));
        }
    }

    fn reply(&mut self, reply: &Reply) {
        let parts = reply.blocks.iter().filter_map(|block| match block {
            Block::Text { text, .. } => Some((StreamKind::Answer, text.as_str())),
            Block::Thinking { text, .. } => Some((StreamKind::Thinking, text.as_str())),
            Block::Call(_) => None,
        });
        let parts: Vec<_> = parts.filter(|(_, text)| !text.trim().is_empty()).collect();
        for run in parts.chunk_by(|a, b| a.0 == b.0) {
            let stream_kind = run[0].0;
            let text = run.iter().map(|(_, text)| *text).collect::<Vec<_>>().join("\n\n");
            let cell = match self.streaming.pop_front_if(|(streamed, _)| *streamed == stream_kind) {
                Some((_, cell)) => cell,
                None => {
                    self.discard_stream();
                    self.begin(stream_kind)
                }
            };
            if stream_kind == StreamKind::Thinking {
                self.measure_thought(cell, text.len());
            }
            if self.pager.document.text(cell) != text {
                self.pager.document.edit(cell).set_text(text);
            }
        }
        self.discard_stream();
    }

    fn remove_turns(&mut self, from: Seq) {
        self.discard_stream();
        let gone = self.turns.split_off(self.turns.partition_point(|(turn, _)| *turn < from));
        let Some((_, cell)) = gone.first() else { return };
        self.pager.document.truncate(*cell);
        self.calls.forget_from(*cell);
        self.thoughts.retain(|thought| thought < cell);
        self.context = None;
        self.pager.follow();
    }

    fn notice(&mut self, tone: Tone, text: &str) {
        if self.turns.is_empty() {
            self.early_notices.push(text.to_owned());
        }
        let (mark, style): (_, fn(&str) -> StyleRef) = match tone {
            Tone::Plain => ("· ", |_| StyleRef::MUTED),
            Tone::Good => ("✓ ", |_| StyleRef::GOOD),
            Tone::Warning => ("! ", |_| StyleRef::WARNING),
            Tone::Error => ("✗ ", |_| StyleRef::ERROR),
        };
        let kind = CellKind::Literal { mark, bar: "  ", margin: style(""), style, wrap: Wrap::Words };
        self.pager.document.push(Cell::new(kind, text.trim_end()).spaced(true));
    }
}

#[cfg(test)]
mod tests;
