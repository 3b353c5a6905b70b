//! The full-screen interface.

mod cache;
mod effect;
mod field;
mod highlight;
mod keymap;
mod panes;
mod text;
mod theme;
mod view;
