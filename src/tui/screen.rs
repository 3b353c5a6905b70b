//! The interface's entry point for `cli`, and the dialogs that come before a session.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::app::{FocusGuard, offer_fork};
use super::driver::{DashboardLauncher, Driver, ExitInfo};
use super::effect::Effect;
use super::key_debouncer::KeyDebouncer;
use super::keymap::Action;
use super::modals::{Confirm, Item, Picker, TextPrompt, pickers};
use super::terminal::{Drawn, Terminal, TerminalEvent};
use super::ui::{Anchor, UiContext};
use super::view::{InputEvent, Modal};
use crate::client::Client;
use crate::config::Config;
use crate::protocol::{Cursor, Request};
use crate::protocol::{ModelChoice, ModelName, ProviderChoice, SessionId, SessionSummary};
use crate::sys::text::reveal;
use crate::view::highlight::Highlighter;

/// Holds the terminal, and gives it back when it is dropped.
pub struct Screen {
    terminal: Terminal,
    ui: UiContext,
    repaint: Arc<Notify>,
    /// Words that were typed at a question before the session, for its composer.
    draft: String,
    is_attached: bool,
}

pub enum SetUp {
    Key { provider: String, key: String },
    Local(ModelName),
    Tour,
}

/// How a dialog came to its end.
#[derive(PartialEq, Eq)]
enum ModalOutcome {
    Closed,
    Quit,
}

impl Screen {
    /// A mistake in the theme or the keys is reported before the terminal is touched.
    pub fn enter(config: &Config) -> Result<Self> {
        let repaint = Arc::new(Notify::new());
        let wake = repaint.clone();
        let ui = UiContext::new(config, Highlighter::new(move || wake.notify_one()))?;
        let mut terminal = Terminal::of_process(config.settings.ui.mouse)?;
        terminal.ask_background();
        Ok(Self { terminal, ui, repaint, draft: String::new(), is_attached: false })
    }

    /// For a session of another process, which a signal to this one must not end.
    pub fn attached(self) -> Self {
        Self { is_attached: true, ..self }
    }

    /// Whether [`Self::enter`] would take the theme and the keys of these settings.
    pub fn check(config: &Config) -> Result<()> {
        UiContext::new(config, Highlighter::new(|| {})).map(drop)
    }

    /// `None` if the user quit.
    pub async fn ask_trust(&mut self, folder: &Path, grants: &[String]) -> Result<Option<bool>> {
        let shown = |text: &str| reveal(text).replace('\n', "\\n");
        let listed: String = grants.iter().map(|grant| format!("\n• {}", shown(grant))).collect();
        let text = format!(
            "The files in {} ask for this:\n{listed}\n\nTrust the folder only if you trust who wrote them. \
             Without trust, longrein works here all the same and leaves these out.",
            shown(&folder.to_string_lossy())
        );
        let mut question = Confirm::new("Trust this folder?", text, ["trust it", "go on without"], Vec::new());
        Ok((self.run_modal(&mut question, true).await == ModalOutcome::Closed).then_some(question.agreed))
    }

    /// `plugins` has each one's name and what it would run. `None` if the user quits.
    pub async fn ask_about_plugins(&mut self, plugins: &[(String, Vec<String>)]) -> Result<Option<bool>> {
        let item = |(name, lines): &(String, Vec<String>)| {
            format!("\n• {}{}", reveal(name), lines.iter().map(|line| format!("\n    {line}")).collect::<String>())
        };
        let text = format!(
            "These are installed for Claude Code:\n{}\n\nTheir hooks and servers run with all your rights. \
             Your answer holds in every project; `longrein plugin` changes it.",
            plugins.iter().map(item).collect::<String>()
        );
        let mut question = Confirm::new("Use these plugins here too?", text, ["use them", "go on without"], Vec::new());
        Ok((self.run_modal(&mut question, true).await == ModalOutcome::Closed).then_some(question.agreed))
    }

    pub async fn set_up(
        &mut self,
        providers: Vec<ProviderChoice>,
        local: BoxFuture<'static, Vec<ModelChoice>>,
    ) -> Result<Option<SetUp>> {
        let mut local = local.fuse();
        let mut found = Vec::new();
        let local_item =
            |model: &ModelChoice| Item::new(model.name.as_str(), "runs on this machine; needs no key", None);
        loop {
            let tour = Item::new("Take the tour", "a scripted model on a sample project; needs no key", None);
            let hosted = providers.iter().map(|provider| Item::new(&provider.name, "with your API key", None));
            let mut picker =
                Picker::new("Welcome to longrein", found.iter().map(local_item).chain(hosted).chain([tour]).collect());
            picker.intro = "No API key was found in the environment. Choose where the model comes from.";
            loop {
                tokio::select! {
                    _ = self.run_modal(&mut picker, false) => break,
                    models = &mut local => {
                        picker.prepend(models.iter().map(local_item).collect());
                        found = models;
                    }
                }
            }
            let Some(index) = picker.chosen else { return Ok(None) };
            if let Some(model) = found.get(index) {
                return Ok(Some(SetUp::Local(model.name.clone())));
            }
            let Some(provider) = providers.get(index - found.len()) else { return Ok(Some(SetUp::Tour)) };
            let intro = format!(
                "The key is saved in {}, which only you can read. You can also quit and set {}.",
                self.ui.config.paths.config.join("credentials.toml").display(),
                provider.key_variable
            );
            let mut prompt = TextPrompt::secret(format!("API key for {}", provider.name), intro);
            if self.run_modal(&mut prompt, false).await == ModalOutcome::Quit || prompt.answer.is_some() {
                return Ok(prompt.answer.map(|key| SetUp::Key { provider: provider.name.clone(), key }));
            }
        }
    }

    pub async fn pick_session(&mut self, sessions: Vec<SessionSummary>) -> Result<Option<SessionId>> {
        let mut picker = pickers::sessions(&sessions);
        self.run_modal(&mut picker, false).await;
        Ok(picker.chosen.map(|index| sessions[index].id.clone()))
    }

    pub async fn offer_fork(&mut self) -> Result<bool> {
        let mut question = offer_fork(Vec::new());
        self.run_modal(&mut question, true).await;
        Ok(question.agreed)
    }

    /// Closes the session that is open at the end.
    pub async fn run(
        mut self,
        client: Client,
        config: &Config,
        first_prompt: Option<String>,
        launcher: DashboardLauncher,
    ) -> Result<ExitInfo> {
        if let Err(error) = self.ui.configure(config) {
            client.request(Request::Leave).await?;
            return Err(error);
        }
        let events = client.subscribe(Cursor::START).await?;
        let driver = Driver::new(self.terminal, self.ui, self.repaint, client, events, launcher);
        Ok(driver.run(first_prompt, self.draft, self.is_attached).await)
    }

    /// Shows one modal on an empty screen until it closes. If `guarded`, it ignores keys at first, as an approval does.
    async fn run_modal(&mut self, modal: &mut dyn Modal, guarded: bool) -> ModalOutcome {
        let mut focus_guard = FocusGuard::default();
        let mut debouncer = KeyDebouncer::default();
        loop {
            focus_guard.show(Some(0), Instant::now());
            let guarded_until = focus_guard.ready_at().filter(|at| guarded && *at > Instant::now());
            let waiting = guarded_until.map(|_| self.ui.guard_notice());
            let pending = debouncer.pending(modal);
            self.terminal.draw(|buffer| {
                buffer.reset();
                let (_, caret) = self.ui.modal(modal, (buffer.area, Anchor::Middle), waiting, pending, buffer);
                Drawn { areas: vec![buffer.area], caret }
            });
            let next = self.terminal.next();
            let incoming = match guarded_until.or(debouncer.deadline()) {
                Some(at) => tokio::time::timeout_at(at.into(), next).await.ok(),
                None => Some(next.await),
            };
            let now = Instant::now();
            let effects = match incoming {
                None => debouncer.tick(modal, now),
                Some(TerminalEvent::Key(key)) => {
                    let actions = [&modal.actions()[..], &[Action::Abort, Action::Quit, Action::Suspend]].concat();
                    match self.ui.keys.resolve(key, &actions) {
                        InputEvent::Action(Action::Abort | Action::Quit) => return ModalOutcome::Quit,
                        InputEvent::Action(Action::Suspend) if self.terminal.suspend().is_err() => {
                            return ModalOutcome::Quit;
                        }
                        _ if guarded_until.is_some() => {
                            focus_guard.typed(now);
                            continue;
                        }
                        input => debouncer.key(modal, (key, input), &self.ui.keys, now),
                    }
                }
                Some(TerminalEvent::Burst(text) | TerminalEvent::Paste(text)) => debouncer.paste(modal, text, now),
                Some(TerminalEvent::Mouse(mouse)) => modal.handle(InputEvent::Mouse(mouse)),
                Some(TerminalEvent::Background(background)) => {
                    self.ui.set_background(background);
                    continue;
                }
                // No session is open yet, so there is nothing to save.
                Some(TerminalEvent::Exit(code)) => {
                    self.terminal.leave();
                    std::process::exit(code.into());
                }
                Some(TerminalEvent::PasteTooLarge | TerminalEvent::Focus(_) | TerminalEvent::Resized) => continue,
            };
            let closes = effects.iter().any(|effect| matches!(effect, Effect::Close));
            for effect in effects {
                if let Effect::Draft(text) = effect {
                    self.draft.push_str(&text);
                }
            }
            if closes {
                return ModalOutcome::Closed;
            }
        }
    }
}
