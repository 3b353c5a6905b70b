//! Drives a pane in tests, as the application does.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::{Margin, Rect};
use serde_json::{Value, json};

use crate::protocol::{Body, Entry, Live, Seq};
use crate::tui::effect::Effect;
use crate::tui::keymap::{Action, Keymap};
use crate::tui::theme::Theme;
use crate::tui::view::{Canvas, InputEvent, Pane};
use crate::view::AgentView;
use crate::view::highlight::Highlighter;

pub struct PaneHarness<P> {
    pub pane: P,
    pub size: (u16, u16),
    pub focused: bool,
    pub buffer: Buffer,
    pub copied: Vec<String>,
    pub theme: Theme,
    seq: Seq,
    view: AgentView,
    keys: Keymap,
    highlighter: Highlighter,
    woken: mpsc::Receiver<()>,
}

impl Default for super::Conversation {
    fn default() -> Self {
        Self::new(crate::tools::catalog().kinds())
    }
}

impl Default for super::Tools {
    fn default() -> Self {
        Self::new(crate::tools::catalog().kinds())
    }
}

impl<P: Pane + Default> PaneHarness<P> {
    pub fn new(width: u16, height: u16) -> Self {
        let (wake, woken) = mpsc::channel();
        Self {
            pane: P::default(),
            size: (width, height),
            focused: false,
            buffer: Buffer::default(),
            copied: Vec::new(),
            theme: Theme::for_test(),
            seq: 0,
            view: AgentView::default(),
            keys: Keymap::default(),
            highlighter: Highlighter::new(move || wake.send(()).unwrap_or_default()),
            woken,
        }
    }

    /// Takes a record as the log has it, and returns its number.
    pub fn commit(&mut self, mut record: Value) -> Seq {
        self.seq += 1;
        record["seq"] = self.seq.into();
        record["at"] =
            if record["type"] == "call_started" { "2999-01-01T00:00:00Z" } else { "2026-01-01T00:00:00Z" }.into();
        self.apply(&Body::Committed(Arc::new(serde_json::from_value::<Entry>(record).unwrap())));
        self.seq
    }

    pub fn live(&mut self, live: Live) {
        self.apply(&Body::Live(live));
    }

    fn apply(&mut self, body: &Body) {
        self.pane.apply(body);
        self.view.apply(body, Instant::now()).iter().for_each(|change| self.pane.follow(change));
    }

    /// Starts a turn, and returns its number.
    pub fn prompt(&mut self, text: &str) -> Seq {
        let turn = self.commit(json!({"type": "turn_started"}));
        self.commit(json!({"type": "input", "input": {"source": {"from": "user"}, "text": text}}));
        turn
    }

    pub fn reply(&mut self, blocks: Value) {
        self.commit(json!({"type": "reply", "blocks": blocks, "stop": "finished", "model": "a/b", "usage": {}, "duration_ms": 1}));
    }

    pub fn say(&mut self, text: &str) {
        self.reply(json!([{"type": "text", "text": text}]));
    }

    pub fn ask_for(&mut self, id: &str, tool: &str, subject: &str) {
        self.reply(json!([{"type": "call", "id": id, "name": tool, "input": {"subject": subject}}]));
    }

    pub fn start(&mut self, id: &str, tool: &str, title: &str) {
        self.ask_for(id, tool, title);
        self.commit(json!({"type": "call_started", "call": id, "tool": tool, "title": title}));
    }

    pub fn finish(&mut self, id: &str, outcome: &str, text: &str, view: Value) {
        self.commit(json!({
            "type": "result", "call": id, "tool": "Tool", "outcome": outcome, "text": text, "view": view, "duration_ms": 1250
        }));
    }

    /// A command from start to end.
    pub fn run(&mut self, command: &str, code: i32, output: &str) {
        self.start(command, "Bash", command);
        self.finish(
            command,
            if code == 0 { "done" } else { "failed" },
            output,
            json!({"shape": "command", "exit_code": code}),
        );
    }

    pub fn screen(&mut self) -> String {
        self.buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        let area = self.buffer.area;
        let Self { buffer, theme, highlighter, keys, pane, focused, .. } = &mut *self;
        let mut canvas = Canvas { buffer, theme, highlighter, keys, focused: *focused, caret: None };
        pane.draw(if area.width > 2 { area.inner(Margin::new(1, 0)) } else { area }, &mut canvas);
        let row = |y| {
            let next = |x: &u16| Some(x + self.buffer[(*x, y)].cell_width()).filter(|x| *x < area.width);
            let row: String = std::iter::successors(Some(0), next).map(|x| self.buffer[(x, y)].symbol()).collect();
            row.trim_end().to_owned()
        };
        (0..area.height).map(row).collect::<Vec<_>>().join("\n").trim_end().to_owned()
    }

    /// The screen after a worker has had something to add.
    pub fn screen_when_woken(&mut self) -> String {
        self.screen();
        self.woken.recv_timeout(Duration::from_secs(120)).unwrap();
        self.screen()
    }

    /// The cell at which `text` starts on the screen.
    pub fn find(&mut self, text: &str) -> (u16, u16) {
        let screen = self.screen();
        let found =
            screen.lines().zip(0..).find_map(|(row, y)| Some((row.split_once(text)?.0.chars().count() as u16, y)));
        found.unwrap_or_else(|| panic!("no {text:?} in\n{screen}"))
    }

    pub fn act(&mut self, action: Action) {
        self.dispatch(InputEvent::Action(action));
    }

    /// Focuses the pane, and presses each key. `\n` is Enter.
    pub fn press(&mut self, keys: &str) {
        self.focused = true;
        for key in keys.chars().map(|c| KeyEvent::from(if c == '\n' { KeyCode::Enter } else { KeyCode::Char(c) })) {
            self.dispatch(self.keys.resolve(key, &self.pane.actions()));
        }
    }

    pub fn mouse(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) {
        self.dispatch(InputEvent::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
    }

    /// A click, if both are the same.
    pub fn drag(&mut self, from: (u16, u16), to: (u16, u16)) {
        self.mouse(MouseEventKind::Down(MouseButton::Left), from);
        if from != to {
            self.mouse(MouseEventKind::Drag(MouseButton::Left), to);
        }
        self.mouse(MouseEventKind::Up(MouseButton::Left), to);
    }

    fn dispatch(&mut self, input: InputEvent) {
        self.screen();
        for effect in self.pane.handle(input) {
            if let Effect::Copy(text) = effect {
                self.copied.push(text);
            }
        }
    }
}
