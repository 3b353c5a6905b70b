//! Fans events out, and remembers enough of the present for a subscriber to join, or rejoin, at any moment.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::broadcast;

use crate::agent::Publisher;
use crate::protocol::{Activity, AgentId, Ask, Body, Event, Live, Notice, Record, Reply, Seq, Spend, Status, Task};
use crate::session::State;
use crate::sys::{lock, text};

/// A subscriber that is further behind than this starts again from the log.
const BACKLOG: usize = 1_024;

pub struct Hub {
    /// What was found at the start, for every new subscriber.
    pub greetings: Mutex<Vec<Notice>>,
    sender: broadcast::Sender<Event>,
    agents: Mutex<BTreeMap<AgentId, Present>>,
}

/// Where one agent stands.
#[derive(Clone, Default)]
pub struct Present {
    pub last_seq: Seq,
    pub status: Option<Arc<Status>>,
    pub activity: Activity,
    pub thinking: String,
    pub text: String,
    pub asks: Vec<Arc<Ask>>,
    pub tasks: Option<Arc<[Task]>>,
    /// Its own, without that of its children.
    pub spend: Spend,
    /// The last call that it started.
    call: String,
    idle_since: Option<Instant>,
}

impl Hub {
    pub fn new(greetings: Vec<Notice>) -> Self {
        Self { greetings: Mutex::new(greetings), sender: broadcast::Sender::new(BACKLOG), agents: Mutex::default() }
    }

    /// For a finding of the background, which may come before anybody has subscribed.
    pub fn greet(&self, notice: Notice) {
        let mut greetings = lock(&self.greetings);
        greetings.push(notice.clone());
        self.live(&AgentId::lead(), Live::Notice(notice));
    }

    /// Makes known an agent whose log may hold entries already.
    pub fn admit(&self, agent: &AgentId, state: &State) {
        let mut agents = lock(&self.agents);
        let present = agents.entry(agent.clone()).or_default();
        (present.last_seq, present.spend) = (state.last_seq, state.spend);
    }

    /// Reserves a name such as `explore-2` that no agent of the session has had.
    pub fn admit_new(&self, stem: &str) -> AgentId {
        let mut agents = lock(&self.agents);
        let names = (1..=agents.len()).map(|number| AgentId::new(format!("{stem}-{number}")));
        let name = names.into_iter().find(|name| !agents.contains_key(name));
        let name = name.unwrap_or_else(|| AgentId::new(format!("{stem}-{}", agents.len() + 1)));
        agents.insert(name.clone(), Present::default());
        name
    }

    pub fn agents(&self) -> BTreeMap<AgentId, Present> {
        lock(&self.agents).clone()
    }

    pub fn tasks(&self) -> Arc<[Task]> {
        lock(&self.agents).get(&AgentId::lead()).and_then(|lead| lead.tasks.clone()).unwrap_or_default()
    }

    /// The present, and a receiver of exactly what follows it.
    pub fn join(&self) -> (BTreeMap<AgentId, Present>, broadcast::Receiver<Event>) {
        let agents = lock(&self.agents);
        (agents.clone(), self.sender.subscribe())
    }

    pub fn is_busy(&self) -> bool {
        lock(&self.agents).values().any(|present| present.activity != Activity::Idle)
    }
}

impl Publisher for Hub {
    fn publish(&self, event: Event) {
        let mut agents = lock(&self.agents);
        agents.entry(event.agent.clone()).or_default().apply(&event.body);
        // Nobody need be listening.
        let _ = self.sender.send(event);
    }
}

impl Present {
    /// In a few words.
    pub fn doing(&self) -> String {
        match &self.activity {
            _ if !self.asks.is_empty() => "waits for your answer".to_owned(),
            Activity::Idle => format!("idle for {} s", self.idle_since.map_or(0, |since| since.elapsed().as_secs())),
            Activity::Thinking | Activity::Drafting { .. } => "thinking".to_owned(),
            Activity::Working => self.call.clone(),
            Activity::Compacting => "compacting".to_owned(),
            Activity::Retrying { cause, .. } => format!("retrying: {cause}"),
        }
    }

    fn apply(&mut self, body: &Body) {
        match body {
            Body::Committed(entry) => {
                self.last_seq = entry.seq;
                match &entry.record {
                    Record::Reply(Reply { meter, .. }) | Record::Aside(meter) => self.spend.add(meter),
                    Record::CallStarted { tool, title, .. } => {
                        self.call = format!("{tool} {}", text::one_line(title, 80))
                    }
                    Record::TurnEnded { .. } => self.idle_since = Some(Instant::now()),
                    _ => {}
                }
                if matches!(entry.record, Record::Reply(_) | Record::TurnEnded { .. }) {
                    self.apply(&Body::Live(Live::Restarted));
                }
            }
            Body::Live(Live::Text(text)) => self.text += text,
            Body::Live(Live::Thinking(text)) => self.thinking += text,
            Body::Live(Live::Restarted) => (self.text, self.thinking) = Default::default(),
            Body::Live(Live::Activity(activity)) => self.activity = activity.clone(),
            Body::Live(Live::Status(status)) => self.status = Some(status.clone()),
            Body::Live(Live::Asked(ask)) => self.asks.push(ask.clone()),
            Body::Live(Live::Settled(id)) => self.asks.retain(|ask| ask.id != *id),
            Body::Live(Live::Tasks(tasks)) => self.tasks = Some(tasks.clone()),
            Body::Live(Live::Output { .. } | Live::Notice(_) | Live::CaughtUp) => {}
        }
    }
}
