//! Drives the built program from outside.

// Tells clippy that helpers are test code too, where unwrapping is fine.
#![cfg(test)]

mod acp;
mod agents;
mod architecture;
mod command_line;
mod compaction;
mod composer;
mod dashboard;
mod doctor;
mod edits;
mod endurance;
mod guard;
mod headless;
mod hooks;
mod instructions;
mod jobs;
mod mcp;
mod memory;
mod outside;
mod permissions;
mod providers;
mod refusals;
mod released;
mod review;
mod review_mode;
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
