//! One front end's stream of events.
//!
//! Agents never wait for a subscriber. One that falls behind joins again, and reads the entries that it missed from
//! the logs, just as it read the whole history at first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::bus::{EventBus, Snapshot};
use crate::client::EventStream;
use crate::protocol::{AgentId, AskId, Body, Cursor, Event, Live, Notice, Seq};
use crate::session::SessionDir;
use crate::sys::lock;
use crate::view::AgentState;

type Backlog = Box<dyn Iterator<Item = Event> + Send>;

pub struct Subscription {
    bus: Arc<EventBus>,
    folder: SessionDir,
    backlog: Backlog,
    receiver: Receiver<Event>,
    delivered: BTreeMap<AgentId, Seq>,
    open_asks: HashMap<AskId, AgentId>,
    /// How many of the bus's live notices lie before the receiver's position.
    notice_count: usize,
}

#[async_trait]
impl EventStream for Subscription {
    async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.try_next() {
                return Some(event);
            }
            tokio::select! {
                received = self.receiver.recv() => match received {
                    Ok(event) => return Some(self.receive(event)),
                    Err(RecvError::Lagged(_)) => self.rejoin(),
                    Err(RecvError::Closed) => return None,
                },
                () = self.bus.ended.cancelled() => return self.try_next(),
            }
        }
    }

    fn try_next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.backlog.next() {
                return Some(self.deliver(event));
            }
            match self.receiver.try_recv() {
                Ok(event) => return Some(self.receive(event)),
                Err(TryRecvError::Lagged(_)) => self.rejoin(),
                Err(TryRecvError::Empty | TryRecvError::Closed) => return None,
            }
        }
    }
}

impl Subscription {
    pub fn new(bus: Arc<EventBus>, folder: SessionDir, cursor: Cursor) -> Self {
        // Held while joining, so that each sticky notice comes once: from this list, or from the receiver.
        let guard = lock(&bus.sticky_notices);
        let sticky_notices = guard.clone();
        let Snapshot { agents, notice_count, receiver } = bus.join();
        drop(guard);
        let delivered = match cursor {
            Cursor::After(delivered) => delivered,
            Cursor::Now => agents.iter().map(|(agent, state)| (agent.clone(), state.last_seq)).collect(),
        };
        let open_asks = HashMap::new();
        let mut subscription =
            Self { bus, folder, backlog: Box::new(std::iter::empty()), receiver, delivered, open_asks, notice_count };
        let sticky_notices = sticky_notices.into_iter().map(Live::Notice);
        let last = sticky_notices.chain([Live::CaughtUp]).map(|live| live_event(&AgentId::lead(), live));
        let output = |(agent, state): (&AgentId, &AgentState)| {
            state.output.clone().map(|(call, text)| live_event(agent, Live::Output { call, text }))
        };
        let outputs: Vec<_> = agents.iter().filter_map(output).collect();
        subscription.backlog = Box::new(subscription.catch_up(agents).chain(outputs).chain(last));
        subscription
    }

    fn receive(&mut self, event: Event) -> Event {
        self.notice_count += usize::from(matches!(event.body, Body::Live(Live::Notice(_))));
        self.deliver(event)
    }

    fn deliver(&mut self, event: Event) -> Event {
        match &event.body {
            Body::Committed(entry) => drop(self.delivered.insert(event.agent.clone(), entry.seq)),
            Body::Live(Live::Asked(ask)) => drop(self.open_asks.insert(ask.id, event.agent.clone())),
            Body::Live(Live::Settled(id)) => drop(self.open_asks.remove(id)),
            Body::Live(_) => {}
        }
        event
    }

    fn rejoin(&mut self) {
        let Snapshot { agents, notice_count, receiver } = self.bus.join();
        let missed = self.bus.notices(self.notice_count..notice_count);
        self.notice_count = notice_count;
        self.receiver = receiver;
        self.backlog = Box::new(self.catch_up(agents).chain(missed));
    }

    /// The entries not yet delivered, read as they are asked for, and then the live state.
    fn catch_up(&self, agents: BTreeMap<AgentId, AgentState>) -> Backlog {
        let is_open = |id: &AskId| agents.values().flat_map(|agent_state| &agent_state.asks).any(|ask| ask.id == *id);
        let settled = self.open_asks.iter().filter(|(id, _)| !is_open(id));
        let mut state: Vec<_> = settled.map(|(id, agent)| live_event(agent, Live::Settled(*id))).collect();
        let mut missed = Vec::new();
        for (agent, agent_state) in agents {
            let last_seq = agent_state.last_seq;
            state.extend(agent_state.into_events().map(|live| live_event(&agent, live)));
            missed.push((self.delivered.get(&agent).copied().unwrap_or(0), last_seq, agent));
        }
        let folder = self.folder.clone();
        let missed = missed.into_iter().filter(|(after, last, _)| after < last);
        Box::new(missed.flat_map(move |(after, last, agent)| stored(&folder, agent, after, last)).chain(state))
    }
}

fn stored(folder: &SessionDir, agent: AgentId, after: Seq, last: Seq) -> Backlog {
    match folder.entries(&agent) {
        Ok(entries) => {
            let wanted = entries.map_while(Result::ok).skip_while(move |entry| entry.seq <= after);
            let wanted = wanted.take_while(move |entry| entry.seq <= last);
            Box::new(wanted.map(move |entry| Event { agent: agent.clone(), body: Body::Committed(Arc::new(entry)) }))
        }
        Err(error) => Box::new(std::iter::once(live_event(&agent, Live::Notice(Notice::error(format!("{error:#}")))))),
    }
}

fn live_event(agent: &AgentId, live: Live) -> Event {
    Event { agent: agent.clone(), body: Body::Live(live) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Publisher;
    use crate::protocol::{Ask, Question, Record};
    use crate::session::{Journal, Sessions};
    use crate::sys::clock::Clock;

    #[test]
    fn a_subscriber_that_falls_behind_misses_no_entry_and_sees_none_twice() {
        let root = tempfile::tempdir().unwrap();
        let folder = Sessions::of(root.path()).create();
        let lead = AgentId::lead();
        let (mut journal, _) =
            Journal::open(&folder, &lead, root.path(), Clock::default(), Default::default()).unwrap();
        let bus = Arc::new(EventBus::new(Vec::new()));
        let mut commit = |count: usize| {
            for _ in 0..count {
                let entry = journal.append(Record::TurnStarted).unwrap();
                bus.publish(Event { agent: lead.clone(), body: Body::Committed(entry) });
            }
        };
        let ask =
            |id| Live::Asked(Arc::new(Ask { id, calls: Vec::new(), question: Question::Plan { plan: String::new() } }));
        commit(5);
        bus.live(&lead, ask(1));
        let mut subscription = Subscription::new(bus.clone(), folder.clone(), Cursor::START);
        let mut events: Vec<_> = std::iter::from_fn(|| subscription.try_next()).collect();
        bus.live(&lead, Live::Settled(1));
        bus.live(&lead, ask(2));
        bus.warn("full disk".to_owned());
        commit(3_000);
        bus.live(&lead, Live::Text("half a rep".to_owned()));
        events.extend(std::iter::from_fn(|| subscription.try_next()));

        let mut seqs = Vec::new();
        let mut lives = Vec::new();
        for event in events {
            match event.body {
                Body::Committed(entry) => seqs.push(entry.seq),
                Body::Live(Live::Asked(ask)) => lives.push(format!("asked {}", ask.id)),
                Body::Live(Live::Settled(id)) => lives.push(format!("settled {id}")),
                Body::Live(Live::Text(text) | Live::Notice(Notice { text, .. })) => lives.push(text),
                Body::Live(_) => {}
            }
        }
        assert_eq!(seqs, (1..=3_005).collect::<Vec<_>>());
        assert_eq!(lives, ["asked 1", "settled 1", "half a rep", "asked 2", "full disk"]);
    }
}
