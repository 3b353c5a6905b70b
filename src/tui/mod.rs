//! The full-screen interface.

mod cache;
mod diff;
mod effect;
mod field;
mod highlight;
mod keymap;
mod markdown;
mod pager;
mod panes;
mod review;
mod rows;
mod text;
mod theme;
mod view;
