//! The slash commands. A row of [`COMMANDS`] is all that one needs: completion, the palette and help read it.

use super::deferred::DeferredInput;
use super::{App, Origin, Task};
use crate::protocol::{
    AgentId, DeviceAccess, DiffScope, Effort, Input, Mode, ReportKind, Request, Restore, SessionId, SessionTarget, When,
};
use crate::sys::text::head;
use crate::tui::composer::Suggestion;
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::modals::{Confirm, JobTerminal, Pairing, ReportView, SideQuestion, help, pickers};
use crate::tui::review::Base;
use crate::tui::theme::Theme;
use crate::tui::{export, review};

/// The word, its arguments (in brackets if they may be left out), its help, and what it does with them.
type SlashCommand = (&'static str, &'static str, &'static str, fn(&mut App, &str));

#[rustfmt::skip] // A row a line.
const COMMANDS: &[SlashCommand] = &[
    ("/help", "", "Keys and commands", App::help),
    ("/model", "[NAME [EFFORT]]", "Switch the model", App::model),
    ("/effort", "[LEVEL]", "Set how hard the model reasons", App::effort),
    ("/plan", "[PROMPT]", "Plan first, changing nothing", App::plan),
    ("/goal", "[COMMAND|off]", "Have the agent go on until a command passes", App::goal),
    ("/diff", "[session|HEAD|BRANCH]", "What the last turn changed, or all since a commit", |app, base| app.diff(base, DiffScope::Turn)),
    ("/review", "[HEAD|BRANCH]", "Go through all changes of this session, or since a commit", |app, base| app.diff(base, DiffScope::Session)),
    ("/undo", "[git]", "Take back the last turn's changes, and with git its commits too", App::undo),
    ("/redo", "", "Take back the last undo", |app, _| app.open(review::redo())),
    ("/rewind", "", "Go back to an earlier prompt", App::rewind),
    ("/clear", "", "Start a new session", |app, _| app.switch(SessionTarget::New)),
    ("/resume", "[ID]", "Go on with an earlier session", App::resume),
    ("/fork", "[ID]", "Go on in a copy of this session", App::fork),
    ("/detach", "", "Give the shell back, and let the session go on", |app, _| app.detach(None)),
    ("/sessions", "[ID]", "Turn to a live session of any project, and let this one go on", App::live_sessions),
    ("/remote", "[full]", "Pair a phone or another browser, through a gateway", App::remote),
    ("/rename", "TITLE", "Name this session in the lists", App::rename),
    ("/add-dir", "FOLDER", "Add a folder to the workspace", App::add_dir),
    ("/btw", "QUESTION", "Ask a side question that stays out of the conversation", App::side_question),
    ("/compact", "[FOCUS]", "Summarise the conversation to free the context", |app, focus| app.send(Request::Compact { focus: non_empty(focus) })),
    ("/pin", "NOTE", "Keep a note word for word through every compaction", App::pin),
    ("/status", "", "The session, its folder, model and mode", |app, _| app.report(ReportKind::Status)),
    ("/config", "[KEY VALUE]", "Show the settings with their sources, or save one", App::config),
    ("/context", "", "What fills the context window", |app, _| app.report(ReportKind::Context)),
    ("/cost", "", "Tokens, time and cost", |app, _| app.report(ReportKind::Cost)),
    ("/permissions", "", "The mode and the rules in force", |app, _| app.report(ReportKind::Permissions)),
    ("/sandbox", "", "What commands may reach and write", |app, _| app.report(ReportKind::Sandbox)),
    ("/hooks", "", "The hooks that are set up", |app, _| app.report(ReportKind::Hooks)),
    ("/memory", "", "What is remembered, and where", |app, _| app.report(ReportKind::Memory)),
    ("/skills", "", "The skills and command files that were found", |app, _| app.report(ReportKind::Skills)),
    ("/mcp", "", "MCP servers, their tools and their state", |app, _| app.report(ReportKind::Mcp)),
    ("/jobs", "", "Commands in the background", |app, _| app.report(ReportKind::Jobs)),
    ("/terminal", "[JOB]", "Take the keyboard of a job's terminal", |app, job| app.open(Box::new(JobTerminal::new(non_empty(job))))),
    ("/agents", "", "Sub-agents, teammates and their worktrees", |app, _| app.report(ReportKind::Agents)),
    ("/tasks", "", "The project's task board", |app, _| app.report(ReportKind::Tasks)),
    ("/merge", "", "Bring the work of this session's worktree back", |app, _| app.send(Request::Merge { worktree: None })),
    ("/watch", "[AGENT]", "Turn the panes to another agent", App::choose_agent),
    ("/dashboard", "[PORT]", "Follow and steer this session in a browser", App::dashboard),
    ("/doctor", "", "Check keys, provider, sandbox and settings", |app, _| app.report(ReportKind::Doctor)),
    ("/init", "", "Have the agent write AGENTS.md for this project", |app, _| app.send_prompt(Input::user("/init"), When::AfterTurn)),
    ("/copy", "[code|NUMBER]", "Copy the last answer, or a code block of it", App::copy),
    ("/export", "[FILE]", "Save the conversation as Markdown", App::export),
    ("/theme", "[NAME]", "Change the colours", App::theme),
    ("/vim", "", "Switch vim keys on or off", App::vim),
    ("/exit", "", "Quit", |app, _| app.confirm_stopping_jobs(Task::Quit(0))),
];

/// What people type out of habit.
const ALIASES: [(&str, &str); 3] = [("/quit", "/exit"), ("/new", "/clear"), ("/models", "/model")];

/// What a command needs before it can run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Requirement {
    Nothing,
    LeadIdle,
    AllIdle,
    /// As `AllIdle`, but never deferred, since what it would undo depends on when it runs.
    AllIdleNow,
}

pub fn requirement_of(line: &str) -> Requirement {
    match find(line).map_or("", |(word, ..)| word) {
        "/compact" | "/merge" => Requirement::LeadIdle,
        "/resume" if !line.trim().contains(char::is_whitespace) => Requirement::Nothing,
        "/clear" | "/resume" | "/fork" | "/add-dir" => Requirement::AllIdle,
        "/undo" | "/redo" | "/rewind" => Requirement::AllIdleNow,
        _ => Requirement::Nothing,
    }
}

pub fn suggestions() -> Vec<Suggestion> {
    let suggestion = |&(word, arguments, note, _): &SlashCommand| Suggestion {
        word: word.into(),
        arguments: arguments.into(),
        note: note.into(),
    };
    COMMANDS.iter().map(suggestion).collect()
}

/// The first word, if it has the form of a command and not that of a path.
pub fn word_of(line: &str) -> Option<&str> {
    let word = line.split(char::is_whitespace).next()?;
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_:".contains(c));
    word.strip_prefix('/').is_some_and(is_name).then_some(word)
}

pub fn find(line: &str) -> Option<&'static SlashCommand> {
    let word = word_of(line)?;
    let word = ALIASES.iter().find(|(alias, _)| *alias == word).map_or(word, |(_, meant)| meant);
    COMMANDS.iter().find(|(known, ..)| *known == word)
}

pub fn offer_fork(on_yes: Vec<Effect>) -> Confirm {
    let text = "You can go on here in a copy of it. To join it instead, use /sessions or `longrein attach`.".to_owned();
    Confirm::new("This session is open elsewhere", text, ["fork it", "cancel"], on_yes)
}

fn non_empty(words: &str) -> Option<String> {
    (!words.is_empty()).then(|| words.to_owned())
}

impl App {
    /// A command that is not built in is sent to the host as a prompt.
    pub(super) fn run_command(&mut self, line: &str) {
        match find(line) {
            Some(_) if self.must_wait(line) && requirement_of(line) == Requirement::AllIdleNow => {
                if self.composer.is_empty() {
                    self.composer.prepend(line, &[]);
                }
                let key = self.ui.keys.label(crate::tui::keymap::Action::Interrupt);
                self.show_info(format!("The agent is at work. Wait for it, or interrupt it with {key}."));
            }
            Some(_) if self.must_wait(line) => self.defer(DeferredInput::Command(line.to_owned())),
            Some((.., run)) => run(self, line.split_once(char::is_whitespace).map_or("", |(_, words)| words.trim())),
            None => self.send_prompt(Input::user(line), When::Steer),
        }
    }

    /// Opens the picker for a list that a command has asked for.
    pub(super) fn open_picker(&mut self, fetched: Fetched) {
        match fetched {
            Fetched::Models(models) => {
                let current = self.session.lead.state.status.as_ref().map(|status| &status.model);
                self.open(Box::new(pickers::models(models, current)));
            }
            Fetched::Sessions(mut sessions) => {
                sessions.retain(|session| session.id != self.session.info.id);
                self.open(Box::new(pickers::sessions(&sessions)));
            }
            Fetched::LiveSessions(sessions) => {
                self.open(Box::new(pickers::live_sessions(&sessions, &self.session.info.id)));
            }
            Fetched::Detach(next) => self.tasks.push(Task::Leave(next)),
            Fetched::RecentSessions(sessions) => self.session.recent = sessions,
            commands @ Fetched::Commands(_) => {
                self.composer.receive(commands);
                self.open_palette();
            }
            _ => {}
        }
    }

    fn help(&mut self, _: &str) {
        self.open(Box::new(ReportView::fixed(help::report(&self.ui.keys, self.composer.completion.commands()))));
    }

    fn report(&mut self, topic: ReportKind) {
        self.open(Box::new(ReportView::of(topic)));
    }

    fn model(&mut self, words: &str) {
        let (name, effort) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
        if name.is_empty() {
            return self.tasks.push(Task::Fetch(Origin::App, Query::Models));
        }
        self.send(Request::SetModel(name.to_owned()));
        if !effort.is_empty() {
            self.effort(effort.trim().trim_start_matches('?'));
        }
    }

    fn effort(&mut self, level: &str) {
        let effort = Effort::ALL.into_iter().find(|effort| effort.name() == level);
        match level {
            "" => self.open(Box::new(pickers::efforts(
                self.session.lead.state.status.as_ref().and_then(|status| status.effort),
            ))),
            _ if effort.is_some() || level == "auto" => self.send(Request::SetEffort(effort)),
            _ => self.show_error(format!("The effort is one of auto, {}.", Effort::ALL.map(Effort::name).join(", "))),
        }
    }

    fn plan(&mut self, prompt: &str) {
        self.remember_mode(self.session.lead.state.status.as_ref().map(|status| status.mode));
        self.send(Request::SetMode(Mode::Plan));
        if !prompt.is_empty() {
            self.send_prompt(Input::user(prompt), When::Steer);
        }
    }

    fn goal(&mut self, command: &str) {
        self.send(match command {
            "" => Request::Goal,
            "off" | "clear" => Request::SetGoal(None),
            command => Request::SetGoal(Some(command.to_owned())),
        });
    }

    fn diff(&mut self, base: &str, usual: DiffScope) {
        self.open(review::changes(match base {
            "" => Base::Recorded(usual),
            "turn" => Base::Recorded(DiffScope::Turn),
            "session" => Base::Recorded(DiffScope::Session),
            revision => Base::Revision(revision.to_owned()),
        }));
    }

    fn config(&mut self, words: &str) {
        match words.split_once([' ', '=']) {
            Some((key, value)) => {
                let value = value.trim_start_matches([' ', '=']).to_owned();
                // Only the interface can check these, and a bad one would stop the next start.
                if let Err(error) = self.ui.check_setting(key, value.trim_matches(['"', '\''])) {
                    return self.show_error(format!("{error:#}"));
                }
                self.send(Request::SaveSetting { key: key.to_owned(), value });
            }
            None if words.is_empty() => self.report(ReportKind::Config),
            None => self.show_error("Write a key and its value, as in: /config effort high"),
        }
    }

    fn rename(&mut self, title: &str) {
        match non_empty(title) {
            Some(title) => self.send(Request::Rename(title)),
            None => self.show_error("Write the title after the command, as in: /rename login timeout"),
        }
    }

    fn add_dir(&mut self, folder: &str) {
        match non_empty(folder.trim_matches(['"', '\''])) {
            Some(folder) => self.confirm_stopping_jobs(Task::Switch(Request::AddFolder(folder))),
            None => self.show_error("Write the folder after the command, as in: /add-dir ../library"),
        }
    }

    fn side_question(&mut self, question: &str) {
        match non_empty(question) {
            Some(question) => self.open(Box::new(SideQuestion::new(question))),
            None => self.show_error("Write the question after the command, as in: /btw which file has the parser?"),
        }
    }

    fn prompts(&self) -> Vec<review::UserPrompt> {
        self.session
            .lead
            .history
            .prompts()
            .map(|(turn, text)| review::UserPrompt { turn, text: text.clone() })
            .collect()
    }

    fn undo(&mut self, extent: &str) {
        match extent {
            "" => self.open(review::undo(Restore::Undo, self.prompts())),
            "git" => self.open(review::undo(Restore::UndoWithGit, self.prompts())),
            _ => self.show_error("Write /undo, or /undo git to take back commits and branches too."),
        }
    }

    fn rewind(&mut self, _: &str) {
        match self.prompts() {
            prompts if prompts.is_empty() => self.show_info("There is no prompt to go back to yet."),
            prompts => self.open(review::rewind(prompts)),
        }
    }

    fn switch(&mut self, target: SessionTarget) {
        self.confirm_stopping_jobs(Task::Switch(Request::Switch(target)));
    }

    fn resume(&mut self, id: &str) {
        match id {
            "" => self.tasks.push(Task::Fetch(Origin::App, Query::Sessions)),
            _ if id == self.session.info.id.as_str() => self.show_info("That session is the one on screen."),
            _ => self.switch(SessionTarget::Resume(SessionId::new(id))),
        }
    }

    fn detach(&mut self, next: Option<SessionId>) {
        if !self.deferred.entries.is_empty() {
            return self
                .show_error("Commands wait in this terminal, and would be lost. Let them run, or take them back.");
        }
        self.tasks.push(match next {
            // An unused session is not worth keeping.
            Some(_) if self.session.is_fresh => Task::Leave(next),
            _ => Task::Fetch(Origin::App, Query::Detach(next)),
        });
    }

    fn live_sessions(&mut self, id: &str) {
        match id {
            "" => self.tasks.push(Task::Fetch(Origin::App, Query::LiveSessions)),
            _ if self.session.info.id.as_str().starts_with(id) => self.show_info("That session is the one on screen."),
            _ => self.detach(Some(SessionId::new(id))),
        }
    }

    fn remote(&mut self, access: &str) {
        match access {
            "" => self.open(Box::new(Pairing::new(DeviceAccess::Session))),
            "full" => self.open(Box::new(Pairing::new(DeviceAccess::Full))),
            _ => self.show_error("Write /remote, or /remote full to give the device all that this terminal can do."),
        }
    }

    fn fork(&mut self, id: &str) {
        self.switch(SessionTarget::Fork(non_empty(id).map_or_else(|| self.session.info.id.clone(), SessionId::new)));
    }

    fn choose_agent(&mut self, name: &str) {
        let others = &self.session.others;
        let agent = AgentId::new(name);
        if agent.is_lead() || others.contains_key(&agent) {
            return self.watch(agent);
        }
        let lead = AgentId::lead();
        let agents = std::iter::once((&lead, &self.session.lead)).chain(others);
        self.open(Box::new(pickers::agents(agents.map(|(id, agent)| (id, agent.state.is_busy())))));
    }

    fn dashboard(&mut self, port: &str) {
        match non_empty(port).map_or(Ok(0), |port| port.parse()) {
            Ok(port) => self.tasks.push(Task::Dashboard(port)),
            Err(_) => self.show_error("A port is a number up to 65535, as in: /dashboard 7433"),
        }
    }

    fn pin(&mut self, note: &str) {
        match non_empty(note) {
            Some(text) => self.send(Request::Pin { text }),
            None => self.show_error("Write the note after the command, as in: /pin do not touch the migrations"),
        }
    }

    fn copy(&mut self, which: &str) {
        let Some(answer) = self.session.lead.history.last_answer().map(str::to_owned) else {
            return self.show_info("There is no answer to copy yet.");
        };
        let mut blocks = export::code_blocks(&answer);
        let number = if which == "code" && blocks.len() == 1 { Some(1) } else { which.parse().ok() };
        match number.filter(|number| (1..=blocks.len()).contains(number)) {
            Some(number) => self.tasks.push(Task::Copy(blocks.swap_remove(number - 1))),
            None if which.is_empty() => self.tasks.push(Task::Copy(answer)),
            None if blocks.is_empty() => self.show_info("The last answer has no code block."),
            None => self.open(Box::new(pickers::code_blocks(blocks))),
        }
    }

    fn export(&mut self, file: &str) {
        let Some(seq) = self.session.transcript.last_seq() else {
            return self.show_info("There is nothing to export yet.");
        };
        // The entry's number keeps a later export of the same session from clashing with this one.
        let usual = format!("longrein-{}-{seq}.md", head(self.session.info.id.as_str(), 8));
        let path = self.ui.config.paths.absolute(non_empty(file).unwrap_or(usual));
        self.tasks.push(Task::Export { path, text: self.session.transcript.markdown() });
    }

    fn theme(&mut self, name: &str) {
        if name.is_empty() {
            self.open(Box::new(pickers::themes(&Theme::names(&self.ui.config), &self.ui.theme.name)));
        } else if self.show_theme(Some(name)) {
            self.ui.config.settings.theme = Some(name.to_owned());
            self.tasks.push(Task::SaveSetting("theme", name.into()));
        }
    }

    fn vim(&mut self, _: &str) {
        let on = self.composer.toggle_vim();
        self.tasks.push(Task::SaveSetting("ui.vim", on.into()));
    }
}
