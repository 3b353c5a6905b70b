//! The lists that the user chooses from. An item mostly runs the slash command that one could also type.

use jiff::Timestamp;

use super::{Item, Picker};
use crate::protocol::{AgentId, Effort, LiveSession, ModelChoice, ModelName, SessionId, SessionSummary};
use crate::sys::text::{counted, head};
use crate::tui::composer::Suggestion;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Action, Keymap, TABLE};

pub fn palette<'a>(commands: impl Iterator<Item = &'a Suggestion>, actions: &[Action], keys: &Keymap) -> Picker {
    let command = |command: &Suggestion| {
        let needs_words = command.arguments.starts_with(|c: char| c != '[');
        let effect =
            if needs_words { Effect::Draft(format!("{} ", command.word)) } else { Effect::Run(command.word.clone()) };
        Item::new(&command.word, &command.note, effect)
    };
    let action =
        |action: &Action| Item::new(&keys.label(*action), TABLE[*action as usize].help, Effect::Press(*action));
    Picker::new("Commands", commands.map(command).chain(actions.iter().map(action)).collect())
}

pub fn history<'a>(prompts: impl Iterator<Item = &'a str>) -> Picker {
    let items = prompts.map(|prompt| Item::new(prompt, "", Effect::Draft(prompt.to_owned())).found_by(prompt));
    let mut picker = Picker::new("Earlier prompts", items.collect());
    picker.empty = "Prompts that you send in this project are kept here.";
    picker
}

pub fn models(mut models: Vec<ModelChoice>, current: Option<&ModelName>) -> Picker {
    models.sort_by_key(|model| !model.ready);
    let item = |model: &ModelChoice| {
        let note = if model.ready { model.note.clone() } else { format!("no key · {}", model.note) };
        // The question mark asks for the effort next.
        let command = format!("/model {}{}", model.name, if model.ready { " ?" } else { "" });
        Item::new(model.name.as_str(), &note, Effect::Run(command)).faded(!model.ready)
    };
    let mut picker = Picker::new("Model", models.iter().map(item).collect());
    picker.otherwise = Some("/model");
    picker.starting_at(models.iter().position(|model| Some(&model.name) == current))
}

pub fn efforts(current: Option<Effort>) -> Picker {
    let item = |name, note| Item::new(name, note, Effect::Run(format!("/effort {name}")));
    let items = std::iter::once(item("auto", "the model's own default"))
        .chain(Effort::ALL.map(|effort| item(effort.name(), "")));
    Picker::new("Reasoning effort", items.collect()).starting_at(current.map(|effort| effort as usize + 1))
}

pub fn themes(names: &[String], current: &str) -> Picker {
    let item = |name: &String| {
        Item::new(name, if name == current { "in use" } else { "" }, Effect::Run(format!("/theme {name}")))
    };
    let mut picker = Picker::new("Theme", names.iter().map(item).collect());
    picker.preview = Some(|name| Effect::PreviewTheme(name.map(str::to_owned)));
    picker.starting_at(names.iter().position(|name| name == current))
}

pub fn sessions(sessions: &[SessionSummary]) -> Picker {
    let item = |session: &SessionSummary| {
        let age = session.damage.as_ref().map_or_else(|| age(session.updated), |_| "damaged".to_owned());
        let title = if session.title.is_empty() { "(no prompt)" } else { &session.title };
        let note = format!("{}  {age}", head(session.id.as_str(), 8));
        Item::new(title, &note, Effect::Run(format!("/resume {}", session.id)))
            .found_by(&session.prompts.join("\n"))
            .faded(session.damage.is_some())
    };
    let mut picker = Picker::new("Resume a session", sessions.iter().map(item).collect());
    picker.empty = "There is no earlier session in this project.";
    picker
}

pub fn live_sessions(sessions: &[LiveSession], shown: &SessionId) -> Picker {
    let item = |session: &LiveSession| {
        let folder = session.cwd.file_name().unwrap_or_default().to_string_lossy();
        let title = if session.title.is_empty() { "(no prompt)" } else { &session.title };
        let here = if session.id == *shown { "this one · " } else { "" };
        let note = format!("{here}{} · {}", session.state.words(), session.spend);
        let effect = (session.id != *shown).then(|| Effect::Run(format!("/sessions {}", session.id)));
        Item::new(&format!("{folder}: {title}"), &note, effect).faded(!session.takes_clients)
    };
    Picker::new("Live sessions", sessions.iter().map(item).collect())
}

/// Each agent with whether it is busy.
pub fn agents<'a>(agents: impl Iterator<Item = (&'a AgentId, bool)>) -> Picker {
    let item = |(id, busy): (&AgentId, bool)| {
        Item::new(id.as_str(), if busy { "at work" } else { "" }, Effect::Run(format!("/watch {id}")))
    };
    Picker::new("Watch an agent", agents.map(item).collect())
}

pub fn code_blocks(blocks: Vec<String>) -> Picker {
    let item = |code: String| Item::new(&code, &counted(code.lines().count(), "line"), Effect::Copy(code.clone()));
    Picker::new("Copy a code block", blocks.into_iter().map(item).collect())
}

pub fn age(then: Timestamp) -> String {
    match usize::try_from((Timestamp::now().as_second() - then.as_second()) / 60).unwrap_or(0) {
        0 => "just now".to_owned(),
        minutes @ 1..60 => counted(minutes, "minute") + " ago",
        minutes @ 60..1_440 => counted(minutes / 60, "hour") + " ago",
        minutes => counted(minutes / 1_440, "day") + " ago",
    }
}
