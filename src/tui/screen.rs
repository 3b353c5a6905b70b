//! What the command line sees of the interface, and the questions that come before a session.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;

use super::answering::Answering;
use super::app::{Arming, offer_fork};
use super::driver::{Driver, Farewell, Launcher};
use super::effect::Effect;
use super::highlight::Highlighter;
use super::keymap::Action;
use super::look::{Anchor, Look};
use super::modals::{Confirm, Item, Picker, Prompt, pickers};
use super::terminal::{Drawn, Incoming, Terminal};
use super::view::{Gesture, Modal};
use crate::client::Client;
use crate::config::Config;
use crate::protocol::{Cursor, Request};
use crate::protocol::{ModelChoice, ModelName, ProviderChoice, SessionId, SessionSummary};
use crate::sys::text::reveal;

/// Holds the terminal, and gives it back when it is dropped.
pub struct Screen {
    terminal: Terminal,
    look: Look,
    repaint: Arc<Notify>,
    /// Words that were typed at a question before the session, for its composer.
    draft: String,
}

pub enum SetUp {
    Key { provider: String, key: String },
    Local(ModelName),
    Tour,
}

/// How a dialog came to its end.
#[derive(PartialEq, Eq)]
enum Ending {
    Closed,
    Quit,
}

impl Screen {
    /// A mistake in the theme or the keys is reported before the terminal is touched.
    pub fn enter(config: &Config) -> Result<Self> {
        let repaint = Arc::new(Notify::new());
        let wake = repaint.clone();
        let look = Look::new(config, Highlighter::new(move || wake.notify_one()))?;
        let mut terminal = Terminal::of_process(config.settings.ui.mouse)?;
        terminal.ask_background();
        Ok(Self { terminal, look, repaint, draft: String::new() })
    }

    /// Whether [`Self::enter`] would take the theme and the keys of these settings.
    pub fn check(config: &Config) -> Result<()> {
        Look::new(config, Highlighter::new(|| {})).map(drop)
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
        Ok((self.converse(&mut question, true).await == Ending::Closed).then_some(question.agreed))
    }

    pub async fn set_up(
        &mut self,
        providers: Vec<ProviderChoice>,
        local: BoxFuture<'static, Vec<ModelChoice>>,
    ) -> Result<Option<SetUp>> {
        let (mut local, mut found) = (local.fuse(), Vec::new());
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
                    _ = self.converse(&mut picker, false) => break,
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
                self.look.config.paths.config.join("credentials.toml").display(),
                provider.key_variable
            );
            let mut prompt = Prompt::secret(format!("API key for {}", provider.name), intro);
            if self.converse(&mut prompt, false).await == Ending::Quit || prompt.answer.is_some() {
                return Ok(prompt.answer.map(|key| SetUp::Key { provider: provider.name.clone(), key }));
            }
        }
    }

    pub async fn pick_session(&mut self, sessions: Vec<SessionSummary>) -> Result<Option<SessionId>> {
        let mut picker = pickers::sessions(&sessions);
        self.converse(&mut picker, false).await;
        Ok(picker.chosen.map(|index| sessions[index].id.clone()))
    }

    pub async fn offer_fork(&mut self) -> Result<bool> {
        let mut question = offer_fork(Vec::new());
        self.converse(&mut question, true).await;
        Ok(question.agreed)
    }

    /// Closes the session that is open at the end.
    pub async fn run(
        mut self,
        client: Client,
        config: &Config,
        first_prompt: Option<String>,
        launcher: Launcher,
    ) -> Result<Farewell> {
        if let Err(error) = self.look.configure(config) {
            client.request(Request::End).await?;
            return Err(error);
        }
        let events = client.subscribe(Cursor::START).await?;
        let driver = Driver::new(self.terminal, self.look, self.repaint, client, events, launcher);
        Ok(driver.run(first_prompt, self.draft).await)
    }

    /// Shows one modal on an empty screen until it closes. An `unasked` one arms as an approval does.
    async fn converse(&mut self, modal: &mut dyn Modal, unasked: bool) -> Ending {
        let mut arming = Arming::default();
        let mut answering = Answering::default();
        loop {
            arming.show(Some(0), Instant::now());
            let armed_at = arming.quiet_at().filter(|at| unasked && *at > Instant::now());
            let waiting = armed_at.map(|_| self.look.not_yet());
            let pending = answering.pending(modal);
            self.terminal.draw(|buffer| {
                buffer.reset();
                let (_, caret) = self.look.modal(modal, (buffer.area, Anchor::Middle), waiting, pending, buffer);
                Drawn { first_row: 0, caret }
            });
            let next = self.terminal.next();
            let incoming = match armed_at.or(answering.deadline()) {
                Some(at) => tokio::time::timeout_at(at.into(), next).await.ok(),
                None => Some(next.await),
            };
            let now = Instant::now();
            let effects = match incoming {
                None => answering.tick(modal, now),
                Some(Incoming::Key(key)) => {
                    let actions = [&modal.actions()[..], &[Action::Abort, Action::Quit, Action::Suspend]].concat();
                    match self.look.keys.gesture(key, &actions) {
                        Gesture::Action(Action::Abort | Action::Quit) => return Ending::Quit,
                        Gesture::Action(Action::Suspend) if self.terminal.suspend().is_err() => return Ending::Quit,
                        _ if armed_at.is_some() => {
                            arming.typed(now);
                            continue;
                        }
                        gesture => answering.key(modal, (key, gesture), &self.look.keys, now),
                    }
                }
                Some(Incoming::Burst(text) | Incoming::Paste(text)) => answering.paste(modal, text, now),
                Some(Incoming::Mouse(mouse)) => modal.handle(Gesture::Mouse(mouse)),
                Some(Incoming::Background(background)) => {
                    self.look.set_background(background);
                    continue;
                }
                // No session is open yet, so there is nothing to save.
                Some(Incoming::End(code)) => {
                    self.terminal.leave();
                    std::process::exit(code.into());
                }
                Some(Incoming::PasteTooLarge | Incoming::Focus(_) | Incoming::Resized) => continue,
            };
            let closes = effects.iter().any(|effect| matches!(effect, Effect::Close));
            for effect in effects {
                if let Effect::Draft(text) = effect {
                    self.draft.push_str(&text);
                }
            }
            if closes {
                return Ending::Closed;
            }
        }
    }
}
