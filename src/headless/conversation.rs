//! `--input-format stream-json`: prompts and control requests in, messages out, until the input ends.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::controls::Controls;
use super::link::{self, Inbox, Link};
use super::{Opening, Options, Run, approvals, print_json};
use crate::client::{Client, Pending};
use crate::protocol::{AskId, Body, Event, Input, Live, Program, Record, Request, Response, Seq, TurnEnd};
use crate::sys::signals::StopSignals;

/// The program's side, before there is a session.
pub struct Driver {
    link: Arc<Link>,
    inbox: Inbox,
    /// `None` if the input ended without any.
    first: Option<Value>,
}

impl Driver {
    /// Waits for the first message.
    pub async fn connect() -> Self {
        let (link, mut inbox) = Link::open();
        Self { link, first: inbox.recv().await, inbox }
    }

    pub fn program(&self) -> Arc<dyn Program> {
        self.link.clone()
    }

    pub fn opening(&self) -> Opening {
        Opening(self.initialize().map(|message| message["request"].clone()).unwrap_or_default())
    }

    /// Tells the program why no session starts.
    pub fn refuse(&self, cause: &anyhow::Error) {
        self.initialize().into_iter().for_each(|message| link::respond(message, Err(anyhow::anyhow!("{cause:#}"))));
    }

    fn initialize(&self) -> Option<&Value> {
        self.first
            .as_ref()
            .filter(|first| first["type"] == "control_request" && first["request"]["subtype"] == "initialize")
    }

    /// Answers each prompt in turn, closes the session, and returns the exit code, which is that of the last.
    pub async fn run(mut self, client: Client, options: Options) -> Result<u8> {
        let mut signals = StopSignals::listen()?;
        let mut conversation = Conversation {
            run: Run::start(client, options).await?,
            program: self.program(),
            prompts: VecDeque::new(),
            turn: None,
            turns: HashMap::new(),
            questions: HashMap::new(),
            code: 0,
        };
        match (self.initialize(), &self.first) {
            (Some(message), _) => link::respond(message, conversation.controls().initialize().await),
            (None, Some(message)) => conversation.take(message.clone()).await,
            (None, None) => {}
        }
        let mut is_open = true;
        let signalled = loop {
            conversation.begin_next().await?;
            if !is_open && conversation.turn.is_none() {
                break None;
            }
            tokio::select! {
                message = self.inbox.recv(), if is_open => match message {
                    Some(message) => conversation.take(message).await,
                    None => is_open = false,
                },
                Some(event) = conversation.run.events.next() => conversation.handle_event(&event),
                Some(_) = OptionFuture::from(conversation.turn.as_mut().map(|turn| &mut turn.idle)) => conversation.finish_turn()?,
                code = signals.next() => break Some(code),
            }
        };
        conversation.run.client.request(Request::End).await?;
        conversation.finish_turn()?;
        Ok(signalled.unwrap_or(conversation.code))
    }
}

struct Conversation {
    run: Run,
    program: Arc<dyn Program>,
    /// Messages of the user's that wait for the running one to end.
    prompts: VecDeque<Value>,
    turn: Option<Turn>,
    /// The turn of each prompt, by its uuid.
    turns: HashMap<String, Seq>,
    /// Dropping one withdraws its request.
    questions: HashMap<AskId, AbortOnDropHandle<()>>,
    code: u8,
}

struct Turn {
    uuid: String,
    idle: Pending<Response>,
}

impl Conversation {
    fn controls(&self) -> Controls<'_> {
        let Run { client, status, first_model, .. } = &self.run;
        Controls { client, status: status.as_deref(), first_model: first_model.as_ref(), turns: &self.turns }
    }

    async fn take(&mut self, message: Value) {
        match message["type"].as_str() {
            Some("user") => self.prompts.push_back(message),
            Some("control_request") => {
                self.drain();
                link::respond(&message, self.controls().answer(&message["request"]).await);
            }
            // Each request is answered before the next message is read.
            Some("control_cancel_request" | "keep_alive") => {}
            _ => link::reject("its `type` must be user, control_request or control_response"),
        }
    }

    async fn begin_next(&mut self) -> Result<()> {
        let Some(message) = self.prompts.pop_front_if(|_| self.turn.is_none()) else { return Ok(()) };
        let uuid = message["uuid"].as_str().map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        self.run.announce().await?;
        if self.run.options.replays_prompts {
            let session = &self.run.client.session().id;
            let said = &message["message"];
            print_json(
                &json!({ "type": "user", "message": said, "uuid": uuid, "session_id": session, "parent_tool_use_id": null, "isReplay": true }),
            );
        }
        let beginning = async {
            let input =
                input(&self.run.client, &message["message"]["content"]).await.context("The message was not sent")?;
            anyhow::Ok(self.run.begin(input).await?)
        };
        if let Err(error) = beginning.await {
            self.run.stats.end = Some(TurnEnd::Failed { message: format!("{error:#}") });
        }
        self.turn = Some(Turn { uuid, idle: self.run.client.request(Request::WaitUntilIdle) });
        Ok(())
    }

    fn handle_event(&mut self, event: &Event) {
        self.run.handle_event(event);
        match (&event.body, &self.turn) {
            (Body::Live(Live::Asked(ask)), _) if !self.questions.contains_key(&ask.id) => {
                let asking =
                    approvals::forward(self.program.clone(), self.run.client.clone(), event.agent.clone(), ask.clone());
                self.questions.insert(ask.id, AbortOnDropHandle::new(tokio::spawn(asking)));
            }
            (Body::Live(Live::Settled(id)), _) => drop(self.questions.remove(id)),
            (Body::Committed(entry), Some(turn)) if event.agent.is_lead() && entry.record == Record::TurnStarted => {
                self.turns.entry(turn.uuid.clone()).or_insert(entry.seq);
            }
            _ => {}
        }
    }

    fn drain(&mut self) {
        while let Some(event) = self.run.events.try_next() {
            self.handle_event(&event);
        }
    }

    fn finish_turn(&mut self) -> Result<()> {
        self.drain();
        if let Some(turn) = self.turn.take() {
            self.code = self.run.print_result(Some(&turn.uuid))?;
            self.run.stats = Default::default();
        }
        Ok(())
    }
}

async fn input(client: &Client, content: &Value) -> Result<Input> {
    let mut texts = Vec::from_iter(content.as_str());
    let mut images = Vec::new();
    for block in content.as_array().into_iter().flatten() {
        let source = &block["source"];
        match (block["type"].as_str(), block["text"].as_str(), source["data"].as_str()) {
            (Some("text"), Some(text), _) => texts.push(text),
            (Some("document"), _, Some(text)) if source["type"] == "text" => texts.push(text),
            (Some("image"), _, Some(base64)) => {
                images.push(client.call(Request::Picture { base64: base64.to_owned() }).await?)
            }
            _ => bail!("a block of the type {} cannot be read; send text, or an image in base64", block["type"]),
        }
    }
    let text = texts.join("\n\n");
    ensure!(!text.trim().is_empty() || !images.is_empty(), "`message.content` is empty; give text or a list of blocks");
    Ok(Input { images, ..Input::user(text) })
}
