//! The full-screen interface.

mod effect;
mod field;
mod keymap;
mod panes;
mod view;
