//! Drives the built program from outside.

// Tells clippy that helpers are test code too, where unwrapping is fine.
#![cfg(test)]

mod acp;
mod agents;
mod architecture;
mod compaction;
mod composer;
mod dashboard;
mod edits;
mod endurance;
mod guard;
mod headless;
mod instructions;
mod jobs;
mod mcp;
mod memory;
mod providers;
mod review;
mod rig;
mod sandbox;
mod screen;
mod sessions;
mod settings;
mod shell;
mod skills;
pub mod support;
mod terminal;
mod tools;
mod tour;
mod traces;
mod transcript;
mod undo;
mod web;
