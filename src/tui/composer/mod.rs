//! The draft of the next prompt.

mod attachments;
mod completion;
pub mod history;
mod vim;

use std::path::PathBuf;

use attachments::Attachments;
use completion::Completion;
pub use completion::Suggestion;
use history::History;
use ratatui::layout::Rect;
use vim::Vim;

use super::effect::{Effect, Fetched, Query};
use super::field::Field;
use super::keymap::Action;
use super::view::{Canvas, InputEvent};
use crate::config::Paths;
use crate::protocol::{Image, Input, Notice};
use crate::sys::text::sanitize;

pub struct Composer {
    pub field: Field,
    pub history: History,
    pub completion: Completion,
    attachments: Attachments,
    vim: Option<Vim>,
    paths: Paths,
}

impl Composer {
    /// `commands` are the built-in slash commands.
    pub fn new(paths: Paths, commands: Vec<Suggestion>, vim: bool) -> Self {
        Self {
            field: Field::lines(""),
            history: History::default(),
            completion: Completion::new(commands),
            attachments: Attachments::default(),
            vim: vim.then(Vim::default),
            paths,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.field.is_empty()
    }

    /// The draft with its pastes in full.
    pub fn text(&self) -> String {
        self.attachments.expand(&self.field.text())
    }

    /// `None` while an image is still being read.
    pub fn input(&self) -> Option<Input> {
        let images = self.attachments.images(&self.field.text())?;
        let text = self.text();
        Some(Input { images, pasted: self.attachments.pasted_in(&text), ..Input::user(text.trim_end()) })
    }

    /// Empties the draft, and returns what it held if that is new to the history.
    pub fn clear(&mut self) -> Option<String> {
        let text = self.text();
        self.field = Field::lines("");
        self.attachments = Attachments::default();
        self.completion.close();
        self.vim = self.vim.take().map(|_| Vim::default());
        self.history.add(text.trim_end())
    }

    /// Puts text, and the images that it names, before the draft.
    pub fn prepend(&mut self, text: &str, images: &[Image]) {
        let text = self.attachments.reattach(&sanitize(text), images);
        let rest = self.field.text();
        self.field.set(&if rest.is_empty() { text } else { format!("{text}\n{rest}") });
    }

    /// Returns whether vim keys are on now.
    pub fn toggle_vim(&mut self) -> bool {
        self.vim = if self.vim.is_some() { None } else { Some(Vim::default()) };
        self.vim.is_some()
    }

    pub fn vim_mode(&self) -> Option<&'static str> {
        self.vim.as_ref().map(Vim::label)
    }

    /// Whether vim is in normal or visual mode, where letters are commands.
    pub fn is_vim_command_mode(&self) -> bool {
        self.vim.as_ref().is_some_and(|vim| !vim.is_inserting())
    }

    pub fn is_shell_command(&self) -> bool {
        self.field.area.lines()[0].starts_with('!')
    }

    pub fn has_chip(&self) -> bool {
        self.attachments.first_paste(&self.field.text()).is_some()
    }

    /// Returns whether Esc was consumed, by closing the suggestions or leaving a vim mode.
    pub fn escape(&mut self) -> bool {
        self.completion.dismiss() || self.vim.as_mut().is_some_and(|vim| vim.escape(&mut self.field))
    }

    /// Turns a backslash before the caret into a new line.
    pub fn continue_line(&mut self) -> bool {
        let continued = self.field.around_caret().0.ends_with('\\');
        if continued {
            self.field.replace_back(1, "\n");
        }
        continued
    }

    pub fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        let mut effects = Vec::new();
        match input {
            InputEvent::Key(_) | InputEvent::Edit(_) | InputEvent::Mouse(_) => self.edit(&input),
            InputEvent::Paste(text) => effects.extend(self.paste(text)),
            InputEvent::Action(Action::Newline) => self.edit(&InputEvent::Edit(Action::Newline)),
            InputEvent::Action(Action::Complete) => self.completion.accept(&mut self.field),
            InputEvent::Action(action @ (Action::Previous | Action::Next)) => {
                return self.step(action == Action::Previous);
            }
            InputEvent::Action(Action::Editor) => {
                return vec![Effect::Edit { text: self.text(), name: "prompt.md".into() }];
            }
            InputEvent::Action(Action::PasteImage) => effects.extend(self.attach(None)),
            InputEvent::Action(Action::ExpandPaste) => {
                let draft = self.field.text();
                if let Some((chip, text)) = self.attachments.first_paste(&draft) {
                    self.field.set(&draft.replacen(chip, text, 1));
                }
            }
            InputEvent::Action(_) => {}
        }
        effects.extend(self.completion.update(&self.field).map(Effect::Fetch));
        effects
    }

    pub fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        match fetched {
            Fetched::Edited(text) => self.field.set(sanitize(&text).trim_end()),
            Fetched::History(prompts) => self.history.loaded(prompts),
            Fetched::Files(files) => self.completion.set_files(files, &self.field),
            Fetched::Commands(commands) => self.completion.set_commands(commands, &self.field),
            Fetched::Picture(picture) => {
                let mut effects = Vec::new();
                if let Some((chip, written, error)) = self.attachments.finish_loading(picture) {
                    self.field.set(&self.field.text().replacen(&chip, &written, 1));
                    effects.push(Effect::Toast(Notice::error(format!("{error:#}"))));
                }
                effects.extend(self.attachments.next_to_load().map(|path| Effect::Fetch(Query::Picture(path))));
                return effects;
            }
            _ => {}
        }
        Vec::new()
    }

    pub fn draw(&mut self, area: Rect, canvas: &mut Canvas, placeholder: &str) {
        let style = if self.is_shell_command() { canvas.theme.warning } else { canvas.theme.accent };
        canvas.buffer.set_stringn(area.x, area.y, "›", area.width.into(), style);
        self.field.draw(Self::text_area(area), canvas, placeholder);
    }

    /// What is left of `area` beside the prompt sign.
    pub fn text_area(area: Rect) -> Rect {
        Rect { x: area.x + 2, width: area.width.saturating_sub(2), ..area }
    }

    fn edit(&mut self, input: &InputEvent) {
        let chips = self.attachments.chips();
        if let Some(vim) = &mut self.vim {
            vim.chips = chips.iter().map(ToString::to_string).collect();
            if vim.handle(input, &mut self.field) {
                return;
            }
        }
        self.field.handle_around(input, &chips);
    }

    fn paste(&mut self, text: String) -> Option<Effect> {
        // After @, ! or a slash command, a path is meant as a path.
        let as_text = self.field.around_caret().0.ends_with('@') || self.field.area.lines()[0].starts_with(['!', '/']);
        match attachments::image_paths(&text, &self.paths) {
            Some(paths) if !as_text => paths.into_iter().fold(None, |first, path| first.or(self.attach(Some(path)))),
            _ => {
                self.field.insert(&self.attachments.paste(text));
                None
            }
        }
    }

    /// From a file, or else the clipboard. Images are read one at a time, so only the first starts a read.
    fn attach(&mut self, path: Option<PathBuf>) -> Option<Effect> {
        let idle = self.attachments.next_to_load().is_none();
        self.field.insert(&format!("{} ", self.attachments.expect_image(path.clone())));
        idle.then_some(Effect::Fetch(Query::Picture(path)))
    }

    /// Up or down: in the suggestions, in the draft, and from its edge in the history.
    fn step(&mut self, up: bool) -> Vec<Effect> {
        let (first, last) = self.field.caret_at_edges();
        let draft = self.field.text();
        if self.completion.is_open() {
            self.completion.step(up);
        } else if !(self.history.is_showing(&draft) || if up { first } else { last }) {
            self.edit(&InputEvent::Edit(if up { Action::Previous } else { Action::Next }));
        } else if let Some(prompt) = self.history.step(up, draft) {
            self.field.set(&prompt);
            return self.completion.update_quietly(&self.field).map(Effect::Fetch).into_iter().collect();
        }
        Vec::new()
    }
}
