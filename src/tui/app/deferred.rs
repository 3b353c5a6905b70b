//! Commands that were typed during a turn and must wait for its end. They stay in sight, and outlast an interrupt.

use std::collections::VecDeque;

use super::{App, Damage, slash};
use crate::protocol::{Input, Request, When};

#[derive(Default)]
pub struct Deferred {
    /// Oldest first.
    pub entries: VecDeque<Waiting>,
    /// The last turn did not end well, so they wait for the user's word.
    pub is_paused: bool,
}

pub enum Waiting {
    /// A line that starts with `!` or `/`.
    Command(String),
    /// Queued behind a command, whose outcome it may be about.
    Prompt(Input),
}

impl Waiting {
    pub fn text(&self) -> &str {
        match self {
            Self::Command(line) => line,
            Self::Prompt(input) => &input.text,
        }
    }
}

impl App {
    pub(super) fn defer(&mut self, waiting: Waiting) {
        self.deferred.entries.push_back(waiting);
        self.pace.damage(Damage::All);
    }

    pub(super) fn run_shell(&mut self, command: &str) {
        if self.session.lead.state.is_busy() {
            return self.defer(Waiting::Command(format!("!{command}")));
        }
        self.send(Request::Shell { command: command.to_owned() });
        self.follow_conversation();
    }

    /// Starts what is due, up to the first entry that sets the session to work.
    pub(super) fn run_deferred(&mut self) {
        while !self.deferred.is_paused
            && self.session.caught_up
            && !self.session.lead.state.is_busy()
            && let Some(first) = self.deferred.entries.front()
            && !self.must_wait(first.text())
            && let Some(first) = self.deferred.entries.pop_front()
        {
            self.pace.damage(Damage::All);
            match first {
                Waiting::Prompt(input) => return self.send_prompt(input, When::Steer),
                Waiting::Command(line) => {
                    if let Some(command) = line.strip_prefix('!') {
                        return self.run_shell(command);
                    }
                    self.run_command(&line);
                    if slash::need_of(&line) != slash::Need::Nothing {
                        return;
                    }
                }
            }
        }
    }

    /// Whether a slash command cannot run just now.
    pub(super) fn must_wait(&self, line: &str) -> bool {
        match slash::need_of(line) {
            slash::Need::Nothing => false,
            slash::Need::LeadAtRest => self.session.lead.state.is_busy(),
            slash::Need::AllAtRest | slash::Need::User => self.is_busy(),
        }
    }

    /// Puts the newest back in the draft, if there is any.
    pub(super) fn recall_deferred(&mut self) -> bool {
        match self.deferred.entries.pop_back() {
            Some(Waiting::Command(line)) => self.composer.prepend(&line, &[]),
            Some(Waiting::Prompt(input)) => self.composer.prepend(&input.text, &input.images),
            None => return false,
        }
        self.pace.damage(Damage::All);
        true
    }
}
