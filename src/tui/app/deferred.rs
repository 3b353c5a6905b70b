//! Commands that were typed during a turn and must wait for its end. They stay visible, and survive an interrupt.

use std::collections::VecDeque;

use super::{App, Damage, slash};
use crate::protocol::{Input, Request, When};

#[derive(Default)]
pub struct Deferred {
    /// Oldest first.
    pub entries: VecDeque<DeferredInput>,
    /// The last turn failed or was interrupted, so nothing runs until the user presses Enter.
    pub is_paused: bool,
}

pub enum DeferredInput {
    /// A line that starts with `!` or `/`.
    Command(String),
    /// Queued behind a command, whose outcome it may be about.
    Prompt(Input),
}

impl DeferredInput {
    pub fn text(&self) -> &str {
        match self {
            Self::Command(line) => line,
            Self::Prompt(input) => &input.text,
        }
    }
}

impl App {
    pub(super) fn defer(&mut self, waiting: DeferredInput) {
        self.deferred.entries.push_back(waiting);
        self.frames.damage(Damage::All);
    }

    pub(super) fn run_shell(&mut self, command: &str) {
        if self.session.lead.state.is_busy() {
            return self.defer(DeferredInput::Command(format!("!{command}")));
        }
        self.send(Request::Shell { command: command.to_owned() });
        self.follow_conversation();
    }

    /// Runs the entries that can run now, up to the first that makes the session busy.
    pub(super) fn run_deferred(&mut self) {
        while !self.deferred.is_paused
            && self.session.caught_up
            && !self.session.lead.state.is_busy()
            && let Some(first) = self.deferred.entries.front()
            && !self.must_wait(first.text())
            && let Some(first) = self.deferred.entries.pop_front()
        {
            self.frames.damage(Damage::All);
            match first {
                DeferredInput::Prompt(input) => return self.send_prompt(input, When::Steer),
                DeferredInput::Command(line) => {
                    if let Some(command) = line.strip_prefix('!') {
                        return self.run_shell(command);
                    }
                    self.run_command(&line);
                    if slash::requirement_of(&line) != slash::Requirement::Nothing {
                        return;
                    }
                }
            }
        }
    }

    /// Whether a slash command cannot run just now.
    pub(super) fn must_wait(&self, line: &str) -> bool {
        match slash::requirement_of(line) {
            slash::Requirement::Nothing => false,
            slash::Requirement::LeadIdle => self.session.lead.state.is_busy(),
            slash::Requirement::AllIdle | slash::Requirement::AllIdleNow => self.is_busy(),
        }
    }

    /// Puts the newest back in the draft, if there is any.
    pub(super) fn recall_deferred(&mut self) -> bool {
        match self.deferred.entries.pop_back() {
            Some(DeferredInput::Command(line)) => self.composer.prepend(&line, &[]),
            Some(DeferredInput::Prompt(input)) => self.composer.prepend(&input.text, &input.images),
            None => return false,
        }
        self.frames.damage(Damage::All);
        true
    }
}
