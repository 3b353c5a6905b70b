//! The task for one session: runs its prompts one at a time, and reports each one's stop reason.

use std::collections::{HashMap, VecDeque};

use agent_client_protocol::Error;
use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandsUpdate, ContentBlock, NewSessionResponse, PromptResponse, SessionModeId,
    SessionUpdate, SetSessionConfigOptionResponse, SetSessionModeResponse, StopReason,
};
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use super::updates::Updates;
use super::{Editor, invalid, models, modes, prompt, questions, respond, respond_with_error};
use crate::client::{Client, Events, Pending};
use crate::protocol::{
    AgentId, AskId, Body, CustomCommand, Event, Live, Mode, ModelName, Record, ReportKind, Request, Response, Seq,
    Source, Stop, Timeline, Tone, TurnEnd,
};

pub struct Session {
    messages: mpsc::UnboundedSender<EditorMessage>,
    task: JoinHandle<()>,
}

pub enum EditorMessage {
    Prompt(Vec<ContentBlock>, Responder),
    SetMode(SessionModeId, Responder),
    SetModel(String, Responder),
    Cancel,
}

impl Session {
    /// `opened` is answered once the history has been replayed.
    pub fn start(client: Client, events: Events, editor: Editor, opened: Responder) -> Self {
        let (messages, inbox) = mpsc::unbounded_channel();
        let updates = Updates::new(editor.clone(), client.session().clone());
        let task = SessionTask {
            client,
            editor,
            events,
            updates,
            turn: None,
            queued_prompts: VecDeque::new(),
            questions: HashMap::new(),
            commands: Vec::new(),
        };
        Self { messages, task: tokio::spawn(task.run(opened, inbox)) }
    }

    pub fn send(&self, message: EditorMessage) {
        let _ = self.messages.send(message);
    }

    pub async fn close(self) {
        drop(self.messages);
        let _ = self.task.await;
    }
}

struct SessionTask {
    client: Client,
    editor: Editor,
    events: Events,
    updates: Updates,
    turn: Option<Turn>,
    queued_prompts: VecDeque<(Vec<ContentBlock>, Responder)>,
    /// Dropping one withdraws its request.
    questions: HashMap<AskId, AbortOnDropHandle<()>>,
    /// As last announced.
    commands: Vec<AvailableCommand>,
}

/// A prompt awaiting its response. It lasts until all agents are idle, so it may span several of the lead's turns.
struct Turn {
    responder: Responder,
    idle: Pending<Response>,
    cancelled: bool,
    queued: Option<Seq>,
    last_stop: Option<Stop>,
    end: Option<TurnEnd>,
}

impl SessionTask {
    async fn run(mut self, opened: Responder, mut messages: mpsc::UnboundedReceiver<EditorMessage>) {
        self.catch_up(opened).await;
        // Skills are found in the background, and their report waits for that.
        let mut skills_found = self.client.request(Request::Report(ReportKind::Skills)).fuse();
        loop {
            tokio::select! {
                message = messages.recv() => match message {
                    Some(message) => self.handle(message).await,
                    None => break,
                },
                Some(event) = self.events.next() => self.handle_event(&event),
                Some(_) = OptionFuture::from(self.turn.as_mut().map(|turn| &mut turn.idle)) => self.finish_turn().await,
                _ = &mut skills_found => self.announce_commands().await,
            }
            self.submit_next_prompt().await;
        }
        self.cancel();
        let _ = self.client.request(Request::End).await;
        self.finish_turn().await;
        let _ = self.client.request(Request::Leave).await;
    }

    /// Replays the history, responds, and then sends live state, since an editor learns a new session's id from the
    /// response.
    async fn catch_up(&mut self, opened: Responder) {
        let mut history = Timeline::default();
        let mut live_events = Vec::new();
        let mut mode = Mode::default();
        let mut model = None;
        while let Some(event) = self.events.try_next() {
            match &event.body {
                Body::Live(Live::CaughtUp) => break,
                Body::Committed(_) if !event.agent.is_lead() => {}
                Body::Committed(entry) => {
                    history.follow(entry);
                    history.push(entry.seq, entry.clone());
                }
                Body::Live(live) => {
                    if let (Live::Status(status), true) = (live, event.agent.is_lead()) {
                        mode = status.mode;
                        model = Some(status.model.clone());
                    }
                    live_events.push(event);
                }
            }
        }
        history.iter().for_each(|(_, entry)| self.updates.replay(entry));
        // A load's response has the same fields but for the id, which editors ignore.
        let response = NewSessionResponse::new(self.editor.session.clone())
            .config_options(models::options(&self.client, model.as_ref()).await);
        respond(opened, Ok(response.modes(modes::state(mode, &self.client.session().modes))));
        live_events.iter().for_each(|event| self.handle_event(event));
    }

    async fn handle(&mut self, message: EditorMessage) {
        match message {
            EditorMessage::Prompt(blocks, responder) => self.queued_prompts.push_back((blocks, responder)),
            EditorMessage::Cancel => self.cancel(),
            EditorMessage::SetModel(written, responder) => {
                let set = self.client.request(Request::SetModel(written.clone())).await;
                let options = models::options(&self.client, Some(&ModelName::new(written))).await;
                respond(
                    responder,
                    set.map(|_| SetSessionConfigOptionResponse::new(options)).map_err(|error| invalid(error.message)),
                );
            }
            EditorMessage::SetMode(id, responder) => {
                match self.client.session().modes.iter().copied().find(|mode| mode.name() == &*id.0) {
                    Some(mode) => {
                        let set = self.client.request(Request::SetMode(mode)).await;
                        respond(
                            responder,
                            set.map(|_| SetSessionModeResponse::new()).map_err(|error| invalid(error.message)),
                        );
                    }
                    None => {
                        respond_with_error(responder, invalid("That mode is not one of this session's availableModes."))
                    }
                }
            }
        }
    }

    async fn submit_next_prompt(&mut self) {
        while self.turn.is_none()
            && let Some((blocks, responder)) = self.queued_prompts.pop_front()
        {
            self.drain();
            if let Err(error) = prompt::submit(&self.client, blocks).await {
                respond_with_error(responder, invalid(format!("{error:#}")));
                continue;
            }
            let idle = self.client.request(Request::WaitUntilIdle);
            self.turn = Some(Turn { responder, idle, cancelled: false, queued: None, last_stop: None, end: None });
        }
    }

    fn cancel(&mut self) {
        for (_, responder) in self.queued_prompts.drain(..) {
            respond(responder, Ok(PromptResponse::new(StopReason::Cancelled)));
        }
        if let Some(turn) = &mut self.turn {
            turn.cancelled = true;
        }
        self.stop_work();
    }

    /// Interrupts, and withdraws a prompt that is still queued, which would otherwise run after the interrupt.
    fn stop_work(&self) {
        if let Some(queued) = self.turn.as_ref().and_then(|turn| turn.queued) {
            self.client.notify(Request::Withdraw { agent: AgentId::lead(), queued });
        }
        self.client.notify(Request::Interrupt { agent: AgentId::lead() });
    }

    fn drain(&mut self) {
        while let Some(event) = self.events.try_next() {
            self.handle_event(&event);
        }
    }

    fn handle_event(&mut self, Event { agent, body }: &Event) {
        match body {
            Body::Committed(entry) => {
                self.updates.record(agent, entry);
                let Some(turn) = self.turn.as_mut().filter(|_| agent.is_lead()) else { return };
                match &entry.record {
                    Record::Queued { input, .. } if input.source == Source::User => turn.queued = Some(entry.seq),
                    Record::Reply(reply) => turn.last_stop = Some(reply.stop),
                    Record::TurnEnded { end } => turn.end = Some(end.clone()),
                    _ => {}
                }
                if turn.cancelled && matches!(entry.record, Record::Queued { .. } | Record::TurnStarted) {
                    self.stop_work();
                }
            }
            Body::Live(Live::Asked(ask)) => {
                let client = self.client.clone();
                let editor = self.editor.clone();
                let agent = agent.clone();
                let ask = ask.clone();
                self.questions.entry(ask.id).or_insert_with(|| {
                    AbortOnDropHandle::new(tokio::spawn(async move {
                        questions::request_permission(client, editor, agent, &ask).await
                    }))
                });
            }
            Body::Live(Live::Settled(id)) => drop(self.questions.remove(id)),
            Body::Live(live) => match (live, &mut self.turn) {
                // The prompt was refused before it reached the queue, or it was a command that failed.
                (Live::Notice(notice), Some(turn)) if notice.tone == Tone::Error && turn.queued.is_none() => {
                    turn.end = Some(TurnEnd::Failed { message: notice.text.clone() });
                }
                _ => self.updates.live(agent, live),
            },
        }
    }

    /// Every update of a turn goes out before the response that ends it.
    async fn finish_turn(&mut self) {
        self.drain();
        let Some(Turn { responder, cancelled, last_stop, end, .. }) = self.turn.take() else { return };
        let reason = match (end, last_stop) {
            _ if cancelled => Ok(StopReason::Cancelled),
            (None | Some(TurnEnd::Done), _) => Ok(StopReason::EndTurn),
            (Some(TurnEnd::Interrupted), _) => Ok(StopReason::Cancelled),
            (Some(TurnEnd::MaxTurns), _) => Ok(StopReason::MaxTurnRequests),
            (Some(TurnEnd::MaxBudget), _) => {
                self.updates.send_message("The budget is spent. Raise max_budget_usd, and load the session again.");
                Ok(StopReason::MaxTurnRequests)
            }
            (Some(TurnEnd::Failed { message }), Some(Stop::Refused)) => {
                self.updates.send_message(&message);
                Ok(StopReason::Refusal)
            }
            (Some(TurnEnd::Failed { message }), Some(Stop::OutputLimit)) => {
                self.updates.send_message(&message);
                Ok(StopReason::MaxTokens)
            }
            (Some(TurnEnd::Failed { message }), _) => Err(Error::new(Error::internal_error().code, message)),
        };
        // MCP servers have listed their prompts by now.
        self.announce_commands().await;
        respond(responder, reason.map(PromptResponse::new));
    }

    async fn announce_commands(&mut self) {
        let Ok(custom) = self.client.call::<Vec<CustomCommand>>(Request::Commands).await else { return };
        let commands = prompt::commands(custom);
        if commands != self.commands {
            self.commands.clone_from(&commands);
            self.editor.send_update(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands)));
        }
    }
}
