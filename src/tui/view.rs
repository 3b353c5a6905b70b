//! The traits of panes and modals. They hold their own state, take input, and return effects.

use crossterm::event::{KeyEvent, MouseEvent};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};

use super::effect::{Effect, Fetched};
use super::key_debouncer::KeyRole;
use super::keymap::{Action, Keymap};
use super::theme::Theme;
use crate::protocol::Body;
use crate::view::ViewChange;
use crate::view::highlight::Highlighter;

/// A part of the screen that can have the keyboard.
pub trait View {
    /// Draws into `area`, which is blank and never empty, but may be a single cell.
    fn draw(&mut self, area: Rect, canvas: &mut Canvas);

    /// The actions that it takes just now. A key arrives as the first of these that it is bound to.
    fn actions(&self) -> Vec<Action>;

    /// The actions worth showing, most important first, each with a word or two.
    fn hints(&self) -> Vec<(Action, &'static str)>;

    fn handle(&mut self, input: InputEvent) -> Vec<Effect>;

    /// Takes the result of an [`Effect::Fetch`] or [`Effect::Edit`] of its own.
    fn receive(&mut self, _fetched: Fetched) -> Vec<Effect> {
        Vec::new()
    }
}

/// One of the four panes. Its border, title and badge are drawn for it.
pub trait Pane: View {
    /// Takes every event of its agent, in order. Thousands come at once on resume, so layout waits for `draw`.
    fn apply(&mut self, body: &Body) -> Vec<Effect>;

    /// Takes a change that the last event caused in the agent's view.
    fn follow(&mut self, _change: &ViewChange) {}

    /// Draws its text anew where it was last drawn, and returns what has changed. `None` asks for a whole frame.
    fn draw_text(&mut self, _canvas: &mut Canvas) -> Option<Vec<Rect>> {
        None
    }

    /// A few characters beside the title, such as "2/5".
    fn badge(&self) -> String {
        String::new()
    }

    /// How many rows would show all of it, for a pane that is sized to fit.
    fn wanted_rows(&self, _width: u16) -> u16 {
        u16::MAX
    }

    /// Called after each frame in which it was drawn, for work that only a pane in view needs.
    fn drawn(&mut self) -> Vec<Effect> {
        Vec::new()
    }

    /// An undo, a redo or a rewind has changed files.
    fn files_restored(&mut self) -> Vec<Effect> {
        Vec::new()
    }
}

/// A dialog over the panes. Its border, title and hints are drawn for it.
pub trait Modal: View {
    fn title(&self) -> String;

    /// The size that it would like inside its border, given the `available` space.
    fn size(&self, available: Size) -> Size;

    /// Whether the panes behind it show what is being chosen, and so must not be dimmed or covered.
    fn is_previewing(&self) -> bool {
        false
    }

    /// Called once, as it opens.
    fn start(&mut self) -> Vec<Effect> {
        Vec::new()
    }

    /// An agent has changed files while it is open.
    fn files_changed(&mut self) -> Vec<Effect> {
        Vec::new()
    }

    /// Whether it gets every key as it is, even those that would quit or suspend.
    fn takes_all_keys(&self) -> bool {
        false
    }

    /// Whether a single character could answer it just now. Only then are the next three methods called.
    fn takes_single_keys(&self) -> bool {
        false
    }

    fn key_role(&self, input: &InputEvent) -> KeyRole {
        KeyRole::of(input)
    }

    /// Called when a burst of keys begins, so that [`Self::take_text`] can undo it.
    fn save_state(&mut self) {}

    /// The burst is the start of a text. Returns to the saved state, and opens a field that holds the text.
    fn take_text(&mut self, _text: &str) -> Vec<Effect> {
        Vec::new()
    }
}

#[derive(Clone, Debug)]
pub enum InputEvent {
    Action(Action),
    /// An action for a text field. A view without one ignores it.
    Edit(Action),
    /// A key that is bound to neither.
    Key(KeyEvent),
    /// With LF line ends, and sanitised.
    Paste(String),
    /// In screen coordinates. A drag stays with the view in which it began, also outside its area.
    Mouse(MouseEvent),
}

/// What a view draws on and with.
pub struct Canvas<'a> {
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
    pub highlighter: &'a Highlighter,
    pub keys: &'a Keymap,
    /// Whether the view has the keyboard.
    pub focused: bool,
    /// Where the terminal's cursor goes. Set by a view that is taking text.
    pub caret: Option<Position>,
}
