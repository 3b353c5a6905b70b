//! The one loop, which with `fetch` is the only code that sends requests: typed text first, then a bounded batch of events,
//! then at most one frame. It never waits for a response.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossterm::event::{KeyEvent, KeyModifiers};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::app::{App, Damage, Message, Origin, Task};
use super::composer::history;
use super::effect::Fetched;
use super::fetch::fetch;
use super::terminal::{EXIT_HANGUP, Terminal, TerminalEvent};
use super::ui::UiContext;
use super::{clipboard, editor, exit_summary, export};
use crate::client::{Client, Events};
use crate::config::{Paths, save_user_setting};
use crate::protocol::{
    AgentId, Body, Cursor, DiffScope, ErrorCode, Event, FileDiff, Live, Notice, Request, RequestError, Response,
    SessionId, SessionTarget,
};
use crate::sys::wait;

/// The longest that a batch of events may delay the next key.
const EVENT_BATCH_TIMEOUT: Duration = Duration::from_micros(500);
const MAX_INPUTS_PER_FRAME: usize = 256;
/// How long shutdown waits for files that are being saved, and for the list of changes.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

const LEAVE_TIMEOUT: Duration = Duration::from_millis(300);

/// Starts the dashboard on a port, for whichever session is on screen, and returns its address.
pub type DashboardLauncher = fn(watch::Receiver<Client>, &Paths, u16) -> Result<String>;

pub struct Driver {
    terminal: Terminal,
    app: App,
    repaint: Arc<Notify>,
    client: Client,
    /// `None` while a new subscription is on its way.
    events: Option<Events>,
    switch: Option<Switch>,
    /// The last batch left events behind.
    has_backlog: bool,
    /// Background tasks.
    work: JoinSet<Option<Message>>,
    exit_code: Option<u8>,
    /// The session is left and not ended, perhaps for another.
    leaving: Option<Option<SessionId>>,
    /// Why there is no session left to show.
    fatal_error: Option<String>,
    launcher: DashboardLauncher,
    /// Once it is started: its address, and the channel that tells it of a session switch.
    dashboard: Option<(String, watch::Sender<Client>)>,
}

/// A change of session, or a new subscription to the same one, that is under way.
struct Switch {
    /// `None` for a new subscription alone.
    request: Option<Request>,
    done: BoxFuture<'static, Result<(Client, Events), RequestError>>,
    /// Tasks that arrived during the switch. They run against the new session.
    queued_tasks: Vec<Task>,
}

/// Why the loop goes on before its deadline.
enum Wakeup {
    Input(TerminalEvent),
    Message(Option<Message>),
    Switched(Result<(Client, Events), RequestError>),
    EventsEnded,
}

pub struct ExitInfo {
    pub exit_code: u8,
    /// What changed, the cost, and how to resume. Empty if nothing happened.
    pub summary: String,
    /// The live session that the user wants to see next.
    pub next: Option<SessionId>,
}

impl Driver {
    pub fn new(
        terminal: Terminal,
        ui: UiContext,
        repaint: Arc<Notify>,
        client: Client,
        events: Events,
        launcher: DashboardLauncher,
    ) -> Self {
        Self {
            terminal,
            app: App::new(ui, client.session().clone(), Instant::now()),
            repaint,
            client,
            events: Some(events),
            switch: None,
            has_backlog: false,
            work: JoinSet::new(),
            exit_code: None,
            leaving: None,
            fatal_error: None,
            launcher,
            dashboard: None,
        }
    }

    pub async fn run(mut self, first_prompt: Option<String>, draft: String, is_attached: bool) -> ExitInfo {
        self.take_events().await;
        if let Some(prompt) = first_prompt {
            self.update(Message::Prompt(prompt)).await;
        }
        if !draft.is_empty() {
            self.update(Message::Terminal(TerminalEvent::Paste(draft))).await;
        }
        if let Some(typed_ahead) = self.terminal.try_next() {
            self.take_input(typed_ahead).await;
        }
        loop {
            if let Some(exit_code) = self.exit_code {
                if is_attached && exit_code > EXIT_HANGUP {
                    self.leaving.get_or_insert(None);
                }
                return self.shut_down(exit_code).await;
            }
            self.draw().await;
            self.step().await;
        }
    }

    async fn step(&mut self) {
        let message = match wait::until(self.app.deadline(), self.next_wakeup()) {
            None => Some(Message::Tick),
            Some(Wakeup::Input(incoming)) => return self.take_input(incoming).await,
            Some(Wakeup::Message(message)) => message,
            Some(Wakeup::Switched(done)) => return self.finish_switch(done).await,
            Some(Wakeup::EventsEnded) if self.switch.is_some() => return self.events = None,
            // Another client has ended the session, or opened it anew.
            Some(Wakeup::EventsEnded) => {
                self.events = None;
                return self.start_switch(Some(Request::Info));
            }
        };
        if let Some(message) = message {
            self.update(message).await;
        }
        self.take_events().await;
    }

    async fn next_wakeup(&mut self) -> Wakeup {
        let is_streaming = self.app.frames.is_streaming();
        let is_late = self.app.deadline().is_some_and(|deadline| deadline <= Instant::now());
        tokio::select! {
            biased;
            incoming = self.terminal.next() => Wakeup::Input(incoming),
            Some(done) = self.work.join_next() => {
                Wakeup::Message(done.unwrap_or_else(|_| Some(failure("That failed inside longrein; the log says why."))))
            }
            Some(done) = OptionFuture::from(self.switch.as_mut().map(|switch| &mut switch.done)) => Wakeup::Switched(done),
            () = self.repaint.notified(), if !is_streaming => Wakeup::Message(Some(Message::Repaint)),
            Some(event) = OptionFuture::from(self.events.as_mut().map(|events| events.next())),
                if !is_late && (self.has_backlog || !is_streaming) => {
                event.map_or(Wakeup::EventsEnded, |event| Wakeup::Message(Some(Message::Event(event))))
            }
        }
    }

    async fn take_input(&mut self, first: TerminalEvent) {
        let is_text = |key: KeyEvent| key.code.as_char().is_some() && KeyModifiers::SHIFT.contains(key.modifiers);
        // Events wait for the next frame, but a key such as Esc must find a turn that has begun since the last one.
        if matches!(first, TerminalEvent::Key(key) if !is_text(key)) {
            self.take_events().await;
            self.draw().await;
        }
        self.update(Message::Terminal(first)).await;
        for _ in 1..MAX_INPUTS_PER_FRAME {
            let Some(incoming) = self.terminal.try_next().filter(|_| self.exit_code.is_none()) else { break };
            self.update(Message::Terminal(incoming)).await;
        }
    }

    async fn take_events(&mut self) {
        let start = Instant::now();
        self.has_backlog = false;
        while !self.has_backlog
            && let Some(event) = self.events.as_mut().and_then(|events| events.try_next())
        {
            self.update(Message::Event(event)).await;
            self.has_backlog = start.elapsed() >= EVENT_BATCH_TIMEOUT;
        }
    }

    async fn draw(&mut self) {
        while let Some(damage) = self.app.frames.due(Instant::now()) {
            let mut tasks = Vec::new();
            self.terminal.draw(|buffer| {
                let drawn;
                (drawn, tasks) = self.app.draw(damage, buffer, Instant::now());
                drawn
            });
            self.terminal.set_title(self.app.title());
            // The spinner may be due as well as the reply.
            if tasks.is_empty() && damage != Damage::Reply {
                return;
            }
            // What a pane asks for may be answered at once, and nothing else would wake the loop to draw it.
            self.run_tasks(tasks).await;
        }
    }

    async fn update(&mut self, message: Message) {
        let tasks = self.app.update(message, Instant::now());
        self.run_tasks(tasks).await;
    }

    async fn run_tasks(&mut self, tasks: Vec<Task>) {
        let mut tasks = VecDeque::from(tasks);
        while let Some(task) = tasks.pop_front() {
            for message in self.start(task).await {
                tasks.extend(self.app.update(message, Instant::now()));
            }
        }
    }

    /// Starts a task, and returns any messages that it yields at once. It waits only for the user's editor.
    async fn start(&mut self, task: Task) -> Vec<Message> {
        if let (Some(switch), Task::Send(_) | Task::Fetch(..) | Task::Switch(_) | Task::Replay) =
            (&mut self.switch, &task)
        {
            switch.queued_tasks.push(task);
            return Vec::new();
        }
        let config = &self.app.ui.config;
        match task {
            Task::Send(request) => {
                return self.in_background(self.client.request(request).map(response_message).boxed());
            }
            Task::Fetch(origin, query) => {
                let fetching = fetch(&self.client, config, query);
                let message =
                    move |fetched: Result<_>| Some(fetched.map_or_else(failure, |it| Message::Fetched(origin, it)));
                return self.in_background(fetching.map(message).boxed());
            }
            Task::Edit { origin, text, name } => return self.edit(origin, &text, &name).await,
            Task::Copy(text) => {
                let env = config.env.clone();
                let sent = clipboard::sequence(&text).map(|sequence| self.terminal.send(&sequence));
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
                let path = history::path(&config.paths);
                self.save(move || {
                    history::append(&path, prompt).map(|()| None).context("Cannot save the prompt history")
                });
            }
            Task::SaveSetting(key, value) => {
                let paths = config.paths.clone();
                self.save(move || save_user_setting(&paths, key, value).map(|()| None));
            }
            Task::Switch(request) => self.start_switch(Some(request)),
            Task::Dashboard(port) => return vec![self.show_dashboard(port).unwrap_or_else(failure)],
            Task::Replay => {
                self.events = None;
                self.start_switch(None);
            }
            Task::Mouse(on) => self.terminal.set_mouse(on),
            Task::Notify(text) => self.terminal.notify(&text),
            Task::Redraw => self.terminal.reset(),
            Task::Suspend => return vec![reentry_message(self.terminal.suspend())],
            Task::Leave(next) => {
                self.leaving = Some(next);
                self.exit_code.get_or_insert(0);
            }
            Task::Quit(code) => _ = self.exit_code.get_or_insert(code),
        }
        Vec::new()
    }

    /// Returns the message if it is ready, so that keys which were typed ahead find it applied.
    fn in_background(&mut self, mut work: BoxFuture<'static, Option<Message>>) -> Vec<Message> {
        let Some(message) = (&mut work).now_or_never() else {
            self.work.spawn(work);
            return Vec::new();
        };
        Vec::from_iter(message)
    }

    /// Runs `write` on a blocking thread, and shows its message or error as a toast.
    fn save(&mut self, write: impl FnOnce() -> Result<Option<String>> + Send + 'static) {
        self.work.spawn_blocking(|| match write() {
            Ok(message) => message.map(Notice::info).map(Message::Toast),
            Err(error) => Some(failure(error)),
        });
    }

    async fn edit(&mut self, origin: Origin, text: &str, name: &str) -> Vec<Message> {
        self.terminal.leave();
        let edited = tokio::select! {
            biased;
            code = self.terminal.wait_for_termination() => return vec![Message::Terminal(TerminalEvent::Exit(code))],
            edited = editor::edit(text, name, &self.app.ui.config.env) => edited,
        };
        vec![
            reentry_message(self.terminal.enter()),
            edited.map_or_else(failure, |text| Message::Fetched(origin, Fetched::Edited(text))),
        ]
    }

    fn start_switch(&mut self, request: Option<Request>) {
        let same = self.client.clone();
        let switching = OptionFuture::from(request.clone().map(|request| self.client.switch(request)));
        let done = async move {
            let client = switching.await.transpose()?.unwrap_or(same);
            let events = client.subscribe(Cursor::START).await?;
            Ok((client, events))
        };
        self.switch = Some(Switch { request, done: done.boxed(), queued_tasks: Vec::new() });
    }

    async fn finish_switch(&mut self, done: Result<(Client, Events), RequestError>) {
        let Some(Switch { request, mut queued_tasks, .. }) = self.switch.take() else { return };
        match (done, request) {
            (Ok((_, events)), None) => self.events = Some(events),
            (Ok((client, events)), Some(request)) => {
                // Responses from the previous session must not show in this one, and answers meant for it must not be
                // sent here.
                self.work.detach_all();
                queued_tasks.retain(|task| {
                    !matches!(task, Task::Replay | Task::Send(Request::Answer { .. } | Request::Withdraw { .. }))
                });
                if let Some((_, session)) = &self.dashboard {
                    session.send_replace(client.clone());
                }
                self.events = Some(events);
                self.client = client;
                self.update(Message::Opened(self.client.session().clone())).await;
                if matches!(request, Request::Switch(SessionTarget::Fork(_))) {
                    let copy = Notice::info("This is a copy. /resume leads back to the original.");
                    self.update(Message::Toast(copy)).await;
                }
            }
            (Err(error), Some(Request::Switch(SessionTarget::Resume(id)))) if error.code == ErrorCode::InUse => {
                self.update(Message::InUse(id)).await;
            }
            (Err(_), Some(Request::Info)) => {
                let id = &self.client.session().id;
                self.fatal_error = Some(format!("The session was ended elsewhere. Resume with: longrein attach {id}"));
                self.exit_code = Some(1);
            }
            (Err(error), _) if self.events.is_none() => {
                self.fatal_error = Some(error.message);
                self.exit_code = Some(1);
            }
            (Err(error), _) => self.update(failure(error)).await,
        }
        self.take_events().await;
        self.run_tasks(queued_tasks).await;
    }

    /// The address is shown as a transient notice, so that its token reaches neither the log nor the model.
    fn show_dashboard(&mut self, port: u16) -> Result<Message> {
        let (address, _) = match &mut self.dashboard {
            Some(running) => running,
            none => {
                let (session, followed) = watch::channel(self.client.clone());
                none.insert(((self.launcher)(followed, &self.app.ui.config.paths, port)?, session))
            }
        };
        let is_elsewhere = port != 0 && !address.contains(&format!(":{port}/"));
        let state = if is_elsewhere { "already has another port. It follows" } else { "follows" };
        let notice = Notice::info(format!("The dashboard {state} this terminal until you quit:\n{address}"));
        Ok(in_conversation(notice))
    }

    /// Restores the terminal first, so that the user does not wait at a frozen screen.
    async fn shut_down(mut self, exit_code: u8) -> ExitInfo {
        self.terminal.leave();
        while let Some(switch) = &mut self.switch {
            let done = (&mut switch.done).await;
            self.finish_switch(done).await;
        }
        // A lost terminal ends the session only if that is neither kept nor in another terminal.
        let leaves = self.leaving.is_some() || exit_code == EXIT_HANGUP;
        let ended = self.client.request(if leaves { Request::Leave } else { Request::End }).await;
        if let Some(summary) = self.fatal_error.or(ended.err().map(|error| error.message)) {
            return ExitInfo { exit_code: exit_code.max(1), summary, next: None };
        }
        while let Some(event) = self.events.as_mut().and_then(|events| events.try_next()) {
            self.app.update(Message::Event(event), Instant::now());
        }
        // Requests that wait for a session which goes on would not end.
        _ = timeout(if leaves { LEAVE_TIMEOUT } else { SHUTDOWN_TIMEOUT }, self.work.join_all()).await;
        if let Some(next) = self.leaving {
            let summary = format!("The session goes on. Come back with: longrein attach {}", self.client.session().id);
            return ExitInfo { exit_code, summary: if next.is_some() { String::new() } else { summary }, next };
        }
        let Some(spend) = self.app.spend().filter(|_| exit_code != EXIT_HANGUP) else {
            return ExitInfo { exit_code, summary: String::new(), next: None };
        };
        let changes =
            timeout(SHUTDOWN_TIMEOUT, self.client.call::<Vec<FileDiff>>(Request::Changes(DiffScope::Session)))
                .await
                .ok()
                .and_then(Result::ok);
        let resumable = Some(self.client.session()).filter(|session| !session.is_demo).map(|session| &session.id);
        ExitInfo { exit_code, summary: exit_summary::summary(changes.as_deref(), spend, resumable), next: None }
    }
}

/// What the user sees of the response to a request that no view waits for.
fn response_message(response: Result<Response, RequestError>) -> Option<Message> {
    match response {
        Ok(Response::Text(text)) => Some(Message::Toast(Notice::info(text))),
        Ok(_) => None,
        Err(error) => Some(in_conversation(Notice::error(error.message))),
    }
}

fn in_conversation(notice: Notice) -> Message {
    Message::Event(Event { agent: AgentId::lead(), body: Body::Live(Live::Notice(notice)) })
}

fn failure(error: impl std::fmt::Display) -> Message {
    Message::Toast(Notice::error(format!("{error:#}")))
}

/// The message for re-entering the terminal after an editor or a suspend.
fn reentry_message(entered: std::io::Result<()>) -> Message {
    Message::Terminal(entered.map_or(TerminalEvent::Exit(EXIT_HANGUP), |()| TerminalEvent::Resized))
}
