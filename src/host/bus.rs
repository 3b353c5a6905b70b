//! Fans events out, and keeps each agent's current state so that a subscriber can join, or rejoin, at any time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use tokio::sync::{Notify, broadcast};
use tokio_util::sync::CancellationToken;

use crate::agent::Publisher;
use crate::protocol::{AgentId, Ask, AskId, Body, Event, Live, Notice, SessionState, Task};
use crate::session::State;
use crate::sys::lock;
use crate::view::AgentState;

/// A subscriber that is further behind than this starts again from the log.
const CHANNEL_CAPACITY: usize = 1_024;

pub struct EventBus {
    /// Start-up notices, which are replayed to every new subscriber.
    pub sticky_notices: Mutex<Vec<Notice>>,
    /// Cancelled once every agent has stopped, which ends the subscriptions.
    pub ended: CancellationToken,
    /// Wakes the one task that lists the session as live.
    pub changed: Notify,
    sender: broadcast::Sender<Event>,
    agents: Mutex<BTreeMap<AgentId, AgentState>>,
    /// Every live notice so far, since no log has them for a subscriber that fell behind. Locked after `agents`.
    notices: Mutex<Vec<Event>>,
}

/// The state at one instant, and a receiver of exactly the events after it.
pub struct Snapshot {
    pub agents: BTreeMap<AgentId, AgentState>,
    /// How many live notices came before it.
    pub notice_count: usize,
    pub receiver: broadcast::Receiver<Event>,
}

impl EventBus {
    pub fn new(sticky_notices: Vec<Notice>) -> Self {
        Self {
            sticky_notices: Mutex::new(sticky_notices),
            sender: broadcast::Sender::new(CHANNEL_CAPACITY),
            agents: Mutex::default(),
            notices: Mutex::default(),
            ended: CancellationToken::new(),
            changed: Notify::new(),
        }
    }

    /// For a notice from background work, which may come before anybody has subscribed.
    pub fn publish_sticky(&self, notice: Notice) {
        let mut sticky_notices = lock(&self.sticky_notices);
        sticky_notices.push(notice.clone());
        self.live(&AgentId::lead(), Live::Notice(notice));
    }

    pub fn warn(&self, text: String) {
        self.live(&AgentId::lead(), Live::Notice(Notice::warning(text)));
    }

    /// Makes known an agent whose log may hold entries already.
    pub fn register(&self, agent: &AgentId, state: &State) {
        let mut agents = lock(&self.agents);
        let agent_state = agents.entry(agent.clone()).or_default();
        (agent_state.last_seq, agent_state.spend) = (state.last_seq, state.spend);
    }

    /// Reserves a name such as `explore-2` that no agent of the session has had.
    pub fn register_new(&self, stem: &str) -> AgentId {
        let mut agents = lock(&self.agents);
        let names = (1..=agents.len()).map(|number| AgentId::new(format!("{stem}-{number}")));
        let name = names.into_iter().find(|name| !agents.contains_key(name));
        let name = name.unwrap_or_else(|| AgentId::new(format!("{stem}-{}", agents.len() + 1)));
        agents.insert(name.clone(), AgentState::default());
        name
    }

    pub fn agents(&self) -> BTreeMap<AgentId, AgentState> {
        lock(&self.agents).clone()
    }

    pub fn tasks(&self) -> Arc<[Task]> {
        lock(&self.agents).get(&AgentId::lead()).and_then(|lead| lead.tasks.clone()).unwrap_or_default()
    }

    pub fn join(&self) -> Snapshot {
        let agents = lock(&self.agents);
        Snapshot { agents: agents.clone(), notice_count: lock(&self.notices).len(), receiver: self.sender.subscribe() }
    }

    pub fn notices(&self, numbers: Range<usize>) -> Vec<Event> {
        lock(&self.notices).get(numbers).unwrap_or_default().to_vec()
    }

    pub fn state(&self) -> SessionState {
        let agents = lock(&self.agents);
        match () {
            () if agents.values().any(|agent| !agent.asks.is_empty()) => SessionState::Waiting,
            () if agents.values().any(AgentState::is_busy) => SessionState::Working,
            () => SessionState::Idle,
        }
    }

    pub fn has_jobs(&self) -> bool {
        lock(&self.agents).values().any(|agent| !agent.jobs.is_empty())
    }

    /// An open question, and the agent that has asked it.
    pub fn ask(&self, id: AskId) -> Option<(AgentId, Arc<Ask>)> {
        let agents = lock(&self.agents);
        agents
            .iter()
            .find_map(|(agent, state)| Some((agent.clone(), state.asks.iter().find(|it| it.id == id)?.clone())))
    }

    pub fn is_busy(&self) -> bool {
        lock(&self.agents).values().any(AgentState::is_busy)
    }
}

impl Publisher for EventBus {
    fn publish(&self, event: Event) {
        let mut agents = lock(&self.agents);
        agents.entry(event.agent.clone()).or_default().apply(&event.body, Instant::now());
        if matches!(event.body, Body::Live(Live::Notice(_))) {
            lock(&self.notices).push(event.clone());
        }
        if !matches!(event.body, Body::Live(Live::Text(_) | Live::Thinking(_) | Live::Output { .. })) {
            self.changed.notify_one();
        }
        // Nobody need be listening.
        let _ = self.sender.send(event);
    }
}
