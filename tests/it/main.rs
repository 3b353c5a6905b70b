//! Drives the built program from outside.

// Tells clippy that helpers are test code too, where unwrapping is fine.
#![cfg(test)]

mod architecture;
mod compaction;
mod edits;
mod headless;
mod providers;
mod review;
mod rig;
mod sessions;
pub mod support;
mod tour;
mod transcript;
