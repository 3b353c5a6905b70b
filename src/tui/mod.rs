//! The full-screen interface.
//!
//! `driver` runs the loop between the `terminal` and the session. `app` holds the state, and routes input to views:
//! the `composer`, the `panes`, and the dialogs of `modals` and `review`. Views answer with an `effect` and do no I/O.

mod app;
mod clipboard;
mod composer;
mod diff;
mod driver;
mod editor;
mod effect;
mod exit_summary;
mod export;
mod fetch;
mod field;
mod fuzzy;
mod key_debouncer;
mod keymap;
mod layout;
mod markdown;
mod modals;
mod pager;
mod panes;
mod review;
mod rows;
mod screen;
mod status;
mod terminal;
mod text;
mod theme;
mod ui;
mod view;

pub use driver::ExitInfo;
pub use screen::{Screen, SetUp};
