//! The system prompt: the rules, then where and when the agent is working.

use std::sync::Arc;

use super::git::GitState;
use super::{mode_note, overview};
use crate::config::{AttributionSettings, Config, Paths};
use crate::policy::Policy;
use crate::protocol::{Confinement, Mode, PromptLength};
use crate::sys::clock::Clock;
use crate::sys::platform::Platform;

const RULES: &str = include_str!("../../assets/prompts/system.md");
const SHORT_RULES: &str = include_str!("../../assets/prompts/system-short.md");
pub(super) const AT_THE_START: &str = "at the start";

pub struct SystemPrompt<'a> {
    pub config: Arc<Config>,
    pub policy: Arc<Policy>,
    pub paths: Arc<Paths>,
    pub length: PromptLength,
    pub agent_prompt: Option<&'a str>,
    pub confinement: Confinement,
    pub mode: Mode,
    /// Whether there is anybody to ask.
    pub is_attended: bool,
}

impl SystemPrompt<'_> {
    /// Returns `current` if it has the same rules, folders and sandbox. A new date, mode or state of the project is not
    /// worth losing the cache, and comes as a note.
    pub async fn text(&self, current: &Arc<str>, clock: &Clock) -> Arc<str> {
        let Self { config, policy, paths, .. } = self;
        let settings = &config.settings;
        let is_full = self.length == PromptLength::Full;
        let rules = if is_full { RULES } else { SHORT_RULES };
        let mut text = settings.system_prompt.as_deref().unwrap_or(rules).trim_end().to_owned();
        let attribution = attribution(&settings.attribution);
        // A style is about how the user is addressed, and a child reports to its parent.
        let role = self.agent_prompt.or(config.output_style.as_deref());
        for more in [attribution.as_deref(), settings.append_system_prompt.as_deref(), role].into_iter().flatten() {
            text += &format!("\n\n{}", more.trim_end());
        }
        text += &format!("\n\nWorking directory: {}\n", paths.cwd.display());
        for folder in &paths.extra {
            text += &format!("Also in the workspace: {}\n", folder.display());
        }
        text += &format!("Platform: {}\n", Platform::of(&config.env).description());
        let has_mode_note = is_full && settings.aids.mode_note;
        if has_mode_note {
            text += &format!("{}\n", mode_note::sandbox(self.confinement, &settings.sandbox));
        }
        if current.starts_with(&text) {
            return current.clone();
        }
        if let Some(mode) = mode_note::mode(self.mode, self.is_attended).filter(|_| has_mode_note) {
            text += &format!("{mode}\n");
        }
        text += &format!("Date: {}\n", clock.now().date());
        let overview = async {
            match settings.aids.project_overview {
                true => overview::describe(config, policy, paths, self.length, self.confinement).await,
                false => String::new(),
            }
        };
        let (overview, git) = tokio::join!(overview, GitState::of(&paths.root));
        (text + &overview + &git.describe(AT_THE_START)).into()
    }
}

fn attribution(settings: &AttributionSettings) -> Option<String> {
    let rule = |what: &str, text: &str| match text.trim() {
        "" => format!("Put no co-author or mention of the tool in a {what}."),
        text => format!("End each {what} with:\n{text}"),
    };
    let rules = [("commit message", &settings.commit), ("pull request's description", &settings.pr)];
    rules
        .into_iter()
        .filter_map(|(what, text)| Some(rule(what, text.as_ref()?)))
        .reduce(|one, other| format!("{one}\n\n{other}"))
}
