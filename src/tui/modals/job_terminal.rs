//! A job's terminal, with the user at its keyboard.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::{Position, Rect, Size};
use ratatui::text::Line;

use super::{WIDTH, draw_rows, paragraphs};
use crate::protocol::{Request, TerminalKey, TerminalScreen};
use crate::sys::text::{one_line, sanitize};
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::keymap::Action;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

const TITLE_CHARS: usize = 40;
const MIN_ROWS: usize = 8;
const MAX_COLUMNS: u16 = 100;

pub struct JobTerminal {
    /// `None` stands for the latest job that has a terminal.
    job: Option<String>,
    screen: Option<Result<TerminalScreen, String>>,
    /// What was typed before the first screen came, which names the job.
    early_keys: Vec<TerminalKey>,
}

impl JobTerminal {
    pub fn new(job: Option<String>) -> Self {
        Self { job, screen: None, early_keys: Vec::new() }
    }

    fn send(&mut self, key: TerminalKey) -> Vec<Effect> {
        self.early_keys.push(key);
        self.flush()
    }

    fn flush(&mut self) -> Vec<Effect> {
        let Some(Ok(screen)) = &self.screen else { return Vec::new() };
        self.early_keys.drain(..).map(|key| Effect::Send(Request::Type { job: screen.job.clone(), key })).collect()
    }
}

impl Modal for JobTerminal {
    fn title(&self) -> String {
        match &self.screen {
            Some(Ok(TerminalScreen { job, title, is_running, .. })) => {
                let state = if *is_running { "you have the keyboard; Ctrl+] leaves" } else { "ended" };
                format!("Job {job}: {} · {state}", one_line(title, TITLE_CHARS))
            }
            _ => "Terminal".to_owned(),
        }
    }

    fn size(&self, available: Size) -> Size {
        let (width, rows) = match &self.screen {
            Some(Ok(screen)) => (MAX_COLUMNS, used_rows(screen).max(MIN_ROWS)),
            Some(Err(failure)) => (WIDTH, paragraphs(failure, available.width.min(WIDTH)).len()),
            None => (WIDTH, 1),
        };
        Size::new(available.width.min(width), rows.min(available.height.into()) as u16)
    }

    fn start(&mut self) -> Vec<Effect> {
        vec![Effect::Fetch(Query::Terminal { job: self.job.clone(), after: 0 })]
    }

    fn takes_all_keys(&self) -> bool {
        self.screen.as_ref().is_none_or(|screen| screen.as_ref().is_ok_and(|screen| screen.is_running))
    }
}

impl View for JobTerminal {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let screen = match &self.screen {
            Some(Ok(screen)) => screen,
            Some(Err(failure)) => return draw_rows(&paragraphs(failure, area.width), &mut 0, area, canvas),
            None => return,
        };
        // A small window shows the part around the cursor.
        let last = screen.cursor.map_or(used_rows(screen), |(row, _)| usize::from(row) + 1);
        let top = last.saturating_sub(area.height.into());
        for (text, row) in screen.rows.iter().skip(top).zip(area.rows()) {
            canvas.buffer.set_line(row.x, row.y, &Line::raw(sanitize(text)), row.width);
        }
        let caret = screen.cursor.map(|(row, column)| Position::new(area.x + column, area.y + row - top as u16));
        canvas.caret = caret.filter(|caret| screen.is_running && area.contains(*caret));
    }

    fn actions(&self) -> Vec<Action> {
        vec![Action::Cancel, Action::Accept]
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        Vec::from_iter((!self.takes_all_keys()).then_some((Action::Cancel, "close")))
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        match input {
            InputEvent::Action(_) => vec![Effect::Close],
            _ if !self.takes_all_keys() => Vec::new(),
            InputEvent::Key(KeyEvent { code: KeyCode::Char(']'), modifiers: KeyModifiers::CONTROL, .. }) => {
                vec![Effect::Close]
            }
            InputEvent::Key(key) => terminal_key(key).map(|key| self.send(key)).unwrap_or_default(),
            InputEvent::Paste(text) => self.send(TerminalKey::Text(text.replace('\n', "\r"))),
            InputEvent::Edit(_) | InputEvent::Mouse(_) => Vec::new(),
        }
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        let Fetched::Terminal(screen) = fetched else { return Vec::new() };
        let running = screen.as_ref().ok().filter(|screen| screen.is_running);
        let next = running.map(|screen| Query::Terminal { job: Some(screen.job.clone()), after: screen.version });
        self.screen = Some(screen.map_err(|error| format!("{error:#}")));
        self.flush().into_iter().chain(next.map(Effect::Fetch)).collect()
    }
}

fn used_rows(screen: &TerminalScreen) -> usize {
    let written = screen.rows.iter().rposition(|row| !row.trim().is_empty());
    written.max(screen.cursor.map(|(row, _)| row.into())).map_or(0, |last| last + 1)
}

fn terminal_key(KeyEvent { code, modifiers, .. }: KeyEvent) -> Option<TerminalKey> {
    Some(TerminalKey::Named(match code {
        KeyCode::Char(c) if modifiers.contains(KeyModifiers::CONTROL) => format!("C-{c}"),
        KeyCode::Char(c) if modifiers.contains(KeyModifiers::ALT) => format!("M-{c}"),
        KeyCode::Char(c) => return Some(TerminalKey::Text(c.to_string())),
        KeyCode::F(number @ 1..=10) => format!("F{number}"),
        KeyCode::Enter
        | KeyCode::Tab
        | KeyCode::BackTab
        | KeyCode::Esc
        | KeyCode::Backspace
        | KeyCode::Delete
        | KeyCode::Up
        | KeyCode::Down
        | KeyCode::Left
        | KeyCode::Right
        | KeyCode::Home
        | KeyCode::End
        | KeyCode::PageUp
        | KeyCode::PageDown => format!("{code:?}"),
        _ => return None,
    }))
}
