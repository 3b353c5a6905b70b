//! The full-screen interface.

mod cache;
mod effect;
mod field;
mod highlight;
mod keymap;
mod markdown;
mod pager;
mod panes;
mod rows;
mod text;
mod theme;
mod view;
