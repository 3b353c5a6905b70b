//! What becomes of the draft: a prompt, queued input, a shell command or a slash command.

use crossterm::event::{KeyEvent, KeyModifiers};

use super::deferred::DeferredInput;
use super::{App, Damage, Origin, Task, slash};
use crate::protocol::{AgentId, Input, Request, When};
use crate::tui::keymap::Action::{self, *};
use crate::tui::layout::PaneId;
use crate::tui::modals::pickers;
use crate::tui::view::InputEvent;

impl App {
    pub(super) fn composer_actions(&self, key: KeyEvent) -> Vec<Action> {
        let mut actions = vec![Submit, Complete, Newline, Previous, Next, Editor, PasteImage, ExpandPaste];
        // Vim has Ctrl+R for redo. Plain Home, End and letters belong to the text.
        actions.extend((!self.composer.is_vim_command_mode()).then_some(History));
        actions.extend([Top, Bottom].into_iter().filter(|_| key.modifiers.contains(KeyModifiers::CONTROL)));
        actions
    }

    pub(super) fn compose(&mut self, input: InputEvent) {
        let suggesting = self.composer.completion.is_open();
        match input {
            InputEvent::Action(Submit) if self.composer.continue_line() => {}
            InputEvent::Action(Submit) if self.composer.completion.should_accept_on_enter() => {
                let current = self.composer.completion.current();
                let runs =
                    current.is_some_and(|it| it.word.starts_with('/') && !it.arguments.starts_with(|c| c != '['));
                self.edit_draft(InputEvent::Action(Complete));
                if runs {
                    self.submit(When::Steer);
                }
            }
            InputEvent::Action(Submit) => self.submit(When::Steer),
            InputEvent::Action(Complete) if !suggesting && self.session.lead.state.is_busy() => {
                self.submit(When::AfterTurn)
            }
            InputEvent::Action(Previous) if self.composer.is_empty() && (self.recall_deferred() || self.recall()) => {}
            InputEvent::Action(History) => self.open(Box::new(pickers::history(self.composer.history.newest_first()))),
            InputEvent::Action(action @ (Top | Bottom)) => self.run_action(action),
            input => self.edit_draft(input),
        }
    }

    fn edit_draft(&mut self, input: InputEvent) {
        let effects = self.composer.handle(input);
        self.perform(Origin::Composer, effects);
    }

    /// Text from a pane is inserted at the caret, as typing. Other text goes before the draft.
    pub(super) fn draft(&mut self, origin: Origin, text: String) {
        self.layout.set_focus(None);
        if matches!(origin, Origin::Pane(_)) {
            self.edit_draft(InputEvent::Paste(text));
        } else {
            self.composer.prepend(&text, &[]);
            self.edit_draft(InputEvent::Paste(String::new()));
        }
    }

    /// A prompt from the command line is taken as if it had been typed.
    pub(super) fn first_prompt(&mut self, text: &str) {
        self.composer.prepend(text, &[]);
        // The host knows the custom commands, and says so if this is none of them.
        match self.composer.input().filter(|_| text.starts_with('/') && slash::find(text).is_none()) {
            Some(input) => {
                self.clear_draft();
                self.send_prompt(input, When::Steer);
            }
            None => self.submit(When::Steer),
        }
    }

    fn submit(&mut self, when: When) {
        let Some(input) = self.composer.input() else { return self.show_info("The image is still being read.") };
        let text = input.text.clone();
        let custom = |word| self.composer.completion.commands().any(|command| command.word == word);
        // Only a visible `!` or `/` makes a command, not one at the start of a collapsed paste.
        let line = if self.composer.field.text().starts_with(['!', '/']) { &*text } else { "" };
        if text.is_empty() {
            // After an interrupt the queue is paused, and Enter on an empty draft resumes it.
            if let Some(first) = self.session.lead.state.queue.first().filter(|_| !self.session.lead.state.is_busy()) {
                let queued = first.seq;
                let input = first.input.clone();
                self.send(Request::Withdraw { agent: AgentId::lead(), queued });
                self.send_prompt(input, When::Steer);
            } else {
                self.deferred.is_paused = false;
                self.run_deferred();
            }
        } else if let Some(command) = line.strip_prefix('!').map(str::trim) {
            if !command.is_empty() {
                self.clear_draft();
                self.run_shell(command);
            }
        } else if slash::find(line).is_some() {
            self.clear_draft();
            match when {
                When::AfterTurn if slash::requirement_of(line) != slash::Requirement::AllIdleNow => {
                    self.defer(DeferredInput::Command(line.to_owned()))
                }
                _ => self.run_command(line),
            }
        } else if let Some(word) = slash::word_of(line).filter(|word| !custom(*word)) {
            let known = self.composer.completion.commands().map(|command| command.word.as_str());
            let nearest = known.min_by_key(|known| strsim::damerau_levenshtein(known, word)).unwrap_or("/help");
            self.show_error(format!(
                "There is no command {word}; the nearest is {nearest}. To send it as text, start with a space."
            ));
        } else if when == When::AfterTurn && !self.deferred.entries.is_empty() {
            self.clear_draft();
            self.defer(DeferredInput::Prompt(input));
        } else {
            self.clear_draft();
            self.send_prompt(input, when);
        }
    }

    pub(super) fn send_prompt(&mut self, input: Input, when: When) {
        self.send(Request::Submit { agent: AgentId::lead(), input, when });
        self.follow_conversation();
    }

    pub(super) fn follow_conversation(&mut self) {
        self.watch(AgentId::lead());
        self.dispatch(Origin::Pane(PaneId::Conversation), InputEvent::Action(Bottom));
    }

    /// What is cleared stays in the history, so it is never lost.
    pub(super) fn clear_draft(&mut self) {
        self.tasks.extend(self.composer.clear().map(Task::Remember));
        self.frames.damage(Damage::All);
    }

    /// Takes back the newest queued input, if there is any. It reaches the draft only if the agent has not taken it.
    fn recall(&mut self) -> bool {
        let Some(queued) = self.session.lead.state.queue.last().map(|waiting| waiting.seq) else { return false };
        if !self.session.recalled.contains(&queued) {
            self.session.recalled.push(queued);
            self.send(Request::Withdraw { agent: AgentId::lead(), queued });
        }
        true
    }
}
