//! A coding agent for the terminal. `docs/architecture.md` describes the layers.
//!
//! The command line is the interface. This crate exports [`run`] and nothing else.

mod acp;
mod agent;
mod cli;
mod client;
mod config;
mod context;
mod dashboard;
mod gateway;
mod headless;
mod hooks;
mod host;
mod lsp;
mod mcp;
mod memory;
mod policy;
mod protocol;
mod provider;
mod sandbox;
mod session;
mod skills;
mod sys;
mod tasks;
mod team;
mod telemetry;
mod tools;
mod tui;
mod view;
mod workspace;
mod worktree;

/// Runs longrein with this process's arguments and environment, and returns its exit code.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
