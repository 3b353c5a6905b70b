//! Drives the built program from outside.

// Tells clippy that helpers are test code too, where unwrapping is fine.
#![cfg(test)]

mod acp;
mod agents;
mod architecture;
mod claude_code;
mod command_line;
mod compaction;
mod composer;
mod dashboard;
mod desktop;
mod detached;
mod doctor;
mod documents;
mod edits;
mod endurance;
mod export;
mod finishing;
mod guard;
mod headless;
mod hooks;
mod instructions;
mod job_terminals;
mod jobs;
mod language_servers;
mod mcp;
mod memory;
mod outside;
mod patch;
mod permissions;
mod programs;
mod providers;
mod refusals;
mod released;
mod remote;
mod review;
mod review_mode;
mod rig;
mod sandbox;
mod screen;
mod services;
mod sessions;
mod settings;
mod shell;
mod skills;
mod small_models;
mod spelling;
pub mod support;
mod terminal;
mod tools;
mod tour;
mod traces;
mod transcript;
mod undo;
mod web;
mod web_search;
