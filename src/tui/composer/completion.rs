//! Suggestions for the word at the caret: a slash command at the start of the draft, or a file after `@`.

use ratatui::layout::Rect;
use ratatui::text::Span;

use crate::protocol::CustomCommand;
use crate::sys::text::one_line;
use crate::tui::effect::Query;
use crate::tui::field::Field;
use crate::tui::view::Canvas;
use crate::tui::{fuzzy, text, ui};

const MAX_FILES: usize = 50;

#[derive(Clone)]
pub struct Suggestion {
    /// What it puts in the draft, with its `/` or `@`.
    pub word: String,
    pub arguments: String,
    pub note: String,
}

#[derive(Default)]
pub struct Completion {
    built_in: Vec<Suggestion>,
    custom: Vec<Suggestion>,
    files: Vec<String>,
    /// The word that is being completed, up to the caret.
    word: String,
    /// The trigger, `/` or `@`, whose candidates were last fetched. They are fetched again for each word.
    asked: Option<char>,
    dismissed: bool,
    shown: Vec<Suggestion>,
    cursor: usize,
    top: usize,
}

impl Completion {
    pub fn new(built_in: Vec<Suggestion>) -> Self {
        Self { built_in, ..Self::default() }
    }

    /// The built-in commands, then those of skills and servers.
    pub fn commands(&self) -> impl Iterator<Item = &Suggestion> {
        self.built_in.iter().chain(&self.custom)
    }

    pub fn is_open(&self) -> bool {
        self.current().is_some()
    }

    pub fn current(&self) -> Option<&Suggestion> {
        self.shown.get(self.cursor).filter(|_| !self.dismissed)
    }

    /// Whether Enter should take the suggestion. A word that merely has the same letters somewhere must not run a
    /// command, and a path that is typed out needs no completing.
    pub fn should_accept_on_enter(&self) -> bool {
        let typed_out = self.shown.iter().any(|suggestion| suggestion.word == self.word);
        self.current().is_some_and(|current| {
            self.cursor > 0 || (!typed_out && (self.word.starts_with('@') || current.word.starts_with(&self.word)))
        })
    }

    /// Updates the suggestions for the draft. At the start of a word, returns the query for its candidates.
    pub fn update(&mut self, field: &Field) -> Option<Query> {
        let word = word_at_caret(field);
        if word != self.word {
            self.dismissed = false;
            self.refresh(field);
        }
        let starts_command = field.area.lines()[0].starts_with('/').then_some('/');
        let kind = word.chars().next().or(starts_command);
        let fresh = std::mem::replace(&mut self.asked, kind) != kind;
        kind.filter(|_| fresh).map(|kind| if kind == '@' { Query::Files } else { Query::Commands })
    }

    /// As [`Self::update`], but keeps the list closed: for a draft that was recalled and not typed.
    pub fn update_quietly(&mut self, field: &Field) -> Option<Query> {
        let query = self.update(field);
        self.dismissed = true;
        query
    }

    pub fn set_files(&mut self, mut files: Vec<String>, field: &Field) {
        // Among equal matches, the shorter path is the likelier one.
        files.sort_by_key(String::len);
        self.files = files;
        self.refresh(field);
    }

    pub fn set_commands(&mut self, commands: Vec<CustomCommand>, field: &Field) {
        let new = |command: &Suggestion| self.built_in.iter().all(|known| known.word != command.word);
        self.custom = commands.iter().map(Suggestion::from).filter(new).collect();
        self.refresh(field);
    }

    pub fn step(&mut self, up: bool) {
        self.cursor = (self.cursor + if up { self.shown.len() - 1 } else { 1 }) % self.shown.len();
    }

    pub fn accept(&mut self, field: &mut Field) {
        if let Some(suggestion) = self.current() {
            let space = if suggestion.word.ends_with('/') { "" } else { " " };
            field.replace_back(self.word.chars().count(), &format!("{}{space}", suggestion.word));
        }
    }

    /// Returns whether it was open.
    pub fn dismiss(&mut self) -> bool {
        let was_open = self.is_open();
        self.dismissed = true;
        was_open
    }

    pub fn close(&mut self) {
        self.word = String::new();
        self.shown = Vec::new();
        self.asked = None;
    }

    pub fn rows(&self) -> usize {
        if self.is_open() { self.shown.len() } else { 0 }
    }

    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.top = ui::follow(self.top, self.cursor, area.height);
        let available = usize::from(area.width.saturating_sub(2));
        let label = |suggestion: &Suggestion| {
            let whole = one_line(&format!("{} {}", suggestion.word, suggestion.arguments), 1_000);
            text::clip_start(&whole, available).into_owned()
        };
        let column = self.shown.iter().map(|suggestion| text::width(&label(suggestion))).max().unwrap_or(0);
        let column = if self.word.starts_with('/') { column.min(available / 2) } else { column };
        for ((index, suggestion), row) in self.shown.iter().enumerate().skip(self.top).zip(area.rows()) {
            let note = Span::styled(suggestion.note.as_str(), canvas.theme.muted);
            ui::list_row(canvas, row, index == self.cursor, label(suggestion).into(), column, note);
        }
    }

    fn refresh(&mut self, field: &Field) {
        self.word = word_at_caret(field).to_owned();
        self.cursor = 0;
        self.top = 0;
        self.shown = if let Some(query) = self.word.strip_prefix('@') {
            let found = fuzzy::rank(query, self.files.iter().map(String::as_str));
            found.into_iter().take(MAX_FILES).map(|index| mention(&self.files[index])).collect()
        } else if let Some(query) = self.word.strip_prefix('/') {
            let commands: Vec<_> = self.commands().collect();
            let found = fuzzy::rank(query, commands.iter().map(|command| command.word.as_str()));
            let mut found: Vec<_> = found.into_iter().map(|index| commands[index].clone()).collect();
            found.sort_by_key(|command| (command.word != self.word, !command.word.starts_with(&self.word)));
            found
        } else {
            Vec::new()
        };
    }
}

impl From<&CustomCommand> for Suggestion {
    fn from(command: &CustomCommand) -> Self {
        Self {
            word: format!("/{}", one_line(&command.name, 200)),
            arguments: one_line(command.argument_hint.as_deref().unwrap_or_default(), 60),
            note: one_line(&command.description, 200),
        }
    }
}

fn mention(path: &str) -> Suggestion {
    let path = crate::sys::text::sanitize(path);
    let word = if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") };
    Suggestion { word, arguments: String::new(), note: String::new() }
}

/// Empty unless it can be completed.
fn word_at_caret(field: &Field) -> &str {
    let before = field.around_caret().0;
    let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
    let opens_draft = word.len() == before.len() && field.area.cursor().0 == 0;
    if word.starts_with('@') || (opens_draft && word.starts_with('/')) { word } else { "" }
}
