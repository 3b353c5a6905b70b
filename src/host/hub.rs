//! Fans events out, and remembers enough of the present for a subscriber to join, or rejoin, at any moment.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::broadcast;

use crate::agent::Publisher;
use crate::protocol::{Activity, AgentId, Ask, Body, Event, Live, Notice, Record, Seq, Status};
use crate::sys::lock;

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

    /// Makes known an agent whose log already holds entries up to `last_seq`.
    pub fn admit(&self, agent: &AgentId, last_seq: Seq) {
        lock(&self.agents).entry(agent.clone()).or_default().last_seq = last_seq;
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
    fn apply(&mut self, body: &Body) {
        match body {
            Body::Committed(entry) => {
                self.last_seq = entry.seq;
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
            Body::Live(Live::Output { .. } | Live::Notice(_) | Live::CaughtUp) => {}
        }
    }
}
