//! The one loop, which with `fetch` is the only code that calls the host: input first, then a bounded batch of events, then at most
//! one frame.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep_until, timeout};

use super::app::{App, Message, Opened, Origin, Task};
use super::composer::history;
use super::effect::{Fetched, Query};
use super::fetch::fetch;
use super::look::Look;
use super::terminal::{EXIT_HANGUP, Incoming, Terminal};
use super::{clipboard, editor, export, farewell};
use crate::config::save_user_setting;
use crate::host::{Handle, InUse, Subscription};
use crate::protocol::{AgentId, Body, Event, Extent, Live, Notice, Opening, RunningJob};

/// Events are taken for this long at most, before a key gets its turn.
const BATCH_TIME: Duration = Duration::from_micros(500);
const MAX_INPUTS_A_FRAME: usize = 256;
/// How long leaving waits for files that are being saved, and for the list of changes.
const PARTING_TIME: Duration = Duration::from_secs(2);

/// Starts the dashboard on a port, for whichever session is on screen, and returns its address.
pub type Launcher = fn(watch::Receiver<Handle>, u16) -> Result<String>;

/// Adds a folder, as the user wrote it, to a session's workspace, and returns the session as it is then.
pub type AddFolder<'a> = &'a dyn Fn(Handle, String) -> LocalBoxFuture<'a, Result<Handle>>;

pub struct Driver<'a> {
    terminal: Terminal,
    app: App,
    repaint: Arc<Notify>,
    handle: Handle,
    events: Subscription,
    /// The last batch left events behind.
    behind: bool,
    /// What runs off this thread.
    work: JoinSet<Option<Message>>,
    exit_code: Option<u8>,
    jobs: watch::Receiver<Vec<RunningJob>>,
    add_folder: Option<AddFolder<'a>>,
    launcher: Launcher,
    /// Once it runs: its address, and the way to tell it of the next session.
    dashboard: Option<(String, watch::Sender<Handle>)>,
}

pub struct Farewell {
    pub exit_code: u8,
    /// What changed, the cost, and how to resume. Empty if nothing happened.
    pub summary: String,
}

impl<'a> Driver<'a> {
    pub fn new(
        terminal: Terminal,
        look: Look,
        repaint: Arc<Notify>,
        handle: Handle,
        launcher: Launcher,
        add_folder: Option<AddFolder<'a>>,
    ) -> Self {
        let jobs = handle.running_jobs();
        let (app, events) = (App::new(look, about(&handle), Instant::now()), handle.subscribe());
        let (work, dashboard) = (JoinSet::new(), None);
        Self {
            terminal,
            app,
            repaint,
            handle,
            events,
            behind: false,
            work,
            exit_code: None,
            jobs,
            add_folder,
            launcher,
            dashboard,
        }
    }

    pub async fn run(mut self, first_prompt: Option<String>, draft: String) -> Farewell {
        self.take_events().await;
        if let Some(prompt) = first_prompt {
            self.update(Message::Prompt(prompt)).await;
        }
        if !draft.is_empty() {
            self.update(Message::Terminal(Incoming::Paste(draft))).await;
        }
        if let Some(typed_ahead) = self.terminal.try_next() {
            self.take_input(typed_ahead).await;
        }
        loop {
            if let Some(exit_code) = self.exit_code {
                return self.part(exit_code).await;
            }
            self.draw().await;
            self.step().await;
        }
    }

    async fn step(&mut self) {
        let deadline = self.app.deadline();
        let message = tokio::select! {
            biased;
            incoming = self.terminal.next() => return self.take_input(incoming).await,
            Some(done) = self.work.join_next() => done.unwrap_or_else(|_| Some(failure("That failed inside longrein; the log says why."))),
            Ok(()) = self.jobs.changed() => Some(Message::Jobs(self.jobs.borrow_and_update().clone())),
            () = self.repaint.notified() => Some(Message::Repaint),
            () = async { sleep_until(deadline.unwrap_or_else(Instant::now).into()).await }, if deadline.is_some() => Some(Message::Tick),
            event = self.events.next(), if self.behind || !self.app.pace.is_streaming() => {
                Some(event.map_or(Message::Terminal(Incoming::End(1)), Message::Event))
            }
        };
        if let Some(message) = message {
            self.update(message).await;
        }
        self.take_events().await;
    }

    async fn take_input(&mut self, first: Incoming) {
        self.update(Message::Terminal(first)).await;
        for _ in 1..MAX_INPUTS_A_FRAME {
            let Some(incoming) = self.terminal.try_next().filter(|_| self.exit_code.is_none()) else { break };
            self.update(Message::Terminal(incoming)).await;
        }
    }

    async fn take_events(&mut self) {
        let start = Instant::now();
        self.behind = false;
        while !self.behind
            && let Some(event) = self.events.try_next()
        {
            self.update(Message::Event(event)).await;
            self.behind = start.elapsed() >= BATCH_TIME;
        }
    }

    async fn draw(&mut self) {
        let now = Instant::now();
        let Some(damage) = self.app.pace.due(now) else { return };
        let mut tasks = Vec::new();
        self.terminal.draw(|buffer| {
            let drawn;
            (drawn, tasks) = self.app.draw(damage, buffer, now);
            drawn
        });
        self.terminal.set_title(self.app.title());
        self.carry_out(tasks).await;
    }

    async fn update(&mut self, message: Message) {
        let tasks = self.app.update(message, Instant::now());
        self.carry_out(tasks).await;
    }

    async fn carry_out(&mut self, tasks: Vec<Task>) {
        let mut tasks = VecDeque::from(tasks);
        while let Some(task) = tasks.pop_front() {
            for message in self.start(task).await {
                tasks.extend(self.app.update(message, Instant::now()));
            }
        }
    }

    /// Returns the messages that come of it at once. It waits only where later keys must wait too.
    async fn start(&mut self, task: Task) -> Vec<Message> {
        let config = self.handle.config();
        match task {
            Task::Send(command) => self.handle.send(command),
            Task::Fetch(origin, Query::Commands) => {
                return vec![Message::Fetched(origin, Fetched::Commands(self.handle.commands()))];
            }
            Task::Fetch(origin, query) => {
                let handle = self.handle.clone();
                self.work.spawn(async move { Some(Message::Fetched(origin, fetch(&handle, query).await)) });
            }
            Task::Edit { origin, text, name } => return self.edit(origin, &text, &name).await,
            Task::Copy(text) => {
                let (env, sent) =
                    (config.env.clone(), clipboard::sequence(&text).map(|sequence| self.terminal.send(&sequence)));
                self.work.spawn(async move {
                    Some(match clipboard::copy(&text, &env).await {
                        false if sent.is_none() => {
                            failure("That is too long for the terminal's clipboard. /export saves to a file.")
                        }
                        confirmed => Message::Copied { lines: text.lines().count(), confirmed },
                    })
                });
            }
            Task::Export { path, text } => self.save(move || {
                export::save(&path, &text).map(|()| Some(format!("Saved the conversation in {}", path.display())))
            }),
            Task::Remember(prompt) => {
                let path = history::path(&config.places);
                self.save(move || {
                    history::append(&path, prompt).map(|()| None).context("Cannot save the prompt history")
                });
            }
            Task::SaveSetting(key, value) => {
                let places = config.places.clone();
                self.save(move || save_user_setting(&places, key, value).map(|()| None));
            }
            Task::Open(opening) => return self.open(opening).await,
            Task::AddFolder(folder) => {
                let Some(add_folder) = self.add_folder else {
                    return vec![failure("The tour has only its own folder.")];
                };
                return vec![
                    add_folder(self.handle.clone(), folder).await.map_or_else(failure, |handle| self.turn_to(handle)),
                ];
            }
            Task::Configure { key, value } => {
                let handle = self.handle.clone();
                self.work.spawn(async move {
                    Some(
                        handle
                            .save_setting(key, &value)
                            .await
                            .map_or_else(failure, |news| Message::Toast(Notice::info(news))),
                    )
                });
            }
            Task::Rename(title) => {
                let handle = self.handle.clone();
                let news = Notice::info(format!("This session is now called \"{title}\"."));
                self.work.spawn(async move {
                    Some(handle.rename(&title).await.map_or_else(failure, |()| Message::Toast(news)))
                });
            }
            Task::Dashboard(port) => return vec![self.show_dashboard(port).unwrap_or_else(failure)],
            Task::Replay => (self.events, self.behind) = (self.handle.subscribe(), true),
            Task::Mouse(on) => self.terminal.set_mouse(on),
            Task::Notify(text) => self.terminal.notify(&text),
            Task::Redraw => self.terminal.start_afresh(),
            Task::Suspend => return vec![back(self.terminal.suspend())],
            Task::Quit(code) => _ = self.exit_code.get_or_insert(code),
        }
        Vec::new()
    }

    /// Runs `write` off this thread, and shows what it has to say.
    fn save(&mut self, write: impl FnOnce() -> Result<Option<String>> + Send + 'static) {
        self.work.spawn_blocking(|| match write() {
            Ok(news) => news.map(Notice::info).map(Message::Toast),
            Err(error) => Some(failure(error)),
        });
    }

    async fn edit(&mut self, origin: Origin, text: &str, name: &str) -> Vec<Message> {
        self.terminal.leave();
        let edited = tokio::select! {
            biased;
            code = self.terminal.ended_from_outside() => return vec![Message::Terminal(Incoming::End(code))],
            edited = editor::edit(text, name, &self.handle.config().env) => edited,
        };
        vec![
            back(self.terminal.enter()),
            edited.map_or_else(failure, |text| Message::Fetched(origin, Fetched::Edited(text))),
        ]
    }

    async fn open(&mut self, opening: Opening) -> Vec<Message> {
        match (self.handle.open(opening.clone()).await, opening) {
            (Ok(handle), opening) => {
                let forked = matches!(opening, Opening::Fork(_));
                let news =
                    forked.then(|| Message::Toast(Notice::info("This is a copy. /resume leads back to the original.")));
                std::iter::once(self.turn_to(handle)).chain(news).collect()
            }
            (Err(error), Opening::Resume(id)) if error.is::<InUse>() => vec![Message::InUse(id)],
            (Err(error), _) => vec![failure(error)],
        }
    }

    fn turn_to(&mut self, handle: Handle) -> Message {
        // What was asked of the last session must not show in this one.
        self.work.detach_all();
        self.jobs = handle.running_jobs();
        (self.events, self.handle, self.behind) = (handle.subscribe(), handle, true);
        if let Some((_, session)) = &self.dashboard {
            session.send_replace(self.handle.clone());
        }
        Message::Opened(about(&self.handle))
    }

    /// The address is shown as a passing notice, so that its token reaches neither the log nor the model.
    fn show_dashboard(&mut self, port: u16) -> Result<Message> {
        let (address, _) = match &mut self.dashboard {
            Some(running) => running,
            none => {
                let (session, followed) = watch::channel(self.handle.clone());
                none.insert(((self.launcher)(followed, port)?, session))
            }
        };
        let is_elsewhere = port != 0 && !address.contains(&format!(":{port}/"));
        let state = if is_elsewhere { "already has another port. It follows" } else { "follows" };
        let notice = Notice::info(format!("The dashboard {state} this terminal until you quit:\n{address}"));
        Ok(Message::Event(Event { agent: AgentId::lead(), body: Body::Live(Live::Notice(notice)) }))
    }

    /// The terminal goes back first, so that the user is not kept looking at a dead screen.
    async fn part(mut self, exit_code: u8) -> Farewell {
        self.terminal.leave();
        self.handle.close().await;
        while let Some(event) = self.events.try_next() {
            self.app.update(Message::Event(event), Instant::now());
        }
        _ = timeout(PARTING_TIME, self.work.join_all()).await;
        let Some(spend) = self.app.spend().filter(|_| exit_code != EXIT_HANGUP) else {
            return Farewell { exit_code, summary: String::new() };
        };
        let changes = timeout(PARTING_TIME, self.handle.changes(Extent::Session)).await.ok().and_then(Result::ok);
        let resumable = Some(self.handle.session_id()).filter(|_| !self.handle.is_demo());
        Farewell { exit_code, summary: farewell::summary(changes.as_deref(), spend, resumable) }
    }
}

fn about(handle: &Handle) -> Opened {
    Opened {
        id: handle.session_id().clone(),
        is_demo: handle.is_demo(),
        modes: handle.modes(),
        default_mode: handle.default_mode(),
    }
}

fn failure(error: impl std::fmt::Display) -> Message {
    Message::Toast(Notice::error(format!("{error:#}")))
}

/// After the screen was another program's.
fn back(entered: std::io::Result<()>) -> Message {
    Message::Terminal(entered.map_or(Incoming::End(EXIT_HANGUP), |()| Incoming::Resized))
}
