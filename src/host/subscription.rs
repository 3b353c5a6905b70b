//! One front end's stream of events.
//!
//! Agents never wait for a subscriber. One that falls behind joins again, and reads the entries that it missed from
//! the logs, just as it read the whole history at first.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::{RecvError, TryRecvError};

use super::hub::{Hub, Present};
use crate::protocol::{AgentId, AskId, Body, Event, Live, Notice, Seq};
use crate::session::Folder;

type Events = Box<dyn Iterator<Item = Event> + Send>;

pub struct Subscription {
    hub: Arc<Hub>,
    folder: Folder,
    backlog: Events,
    receiver: Receiver<Event>,
    delivered: HashMap<AgentId, Seq>,
    open_asks: HashMap<AskId, AgentId>,
}

impl Subscription {
    pub(super) fn new(hub: Arc<Hub>, folder: Folder) -> Self {
        // Held while joining, so that each greeting comes once: from this list, or from the receiver.
        let (greetings, (agents, receiver)) = {
            let greetings = crate::sys::lock(&hub.greetings);
            (greetings.clone(), hub.join())
        };
        let (delivered, open_asks) = Default::default();
        let mut subscription =
            Self { hub, folder, backlog: Box::new(std::iter::empty()), receiver, delivered, open_asks };
        let greetings = greetings.into_iter().map(Live::Notice);
        let last = greetings.chain([Live::CaughtUp]).map(|live| live_event(&AgentId::lead(), live));
        subscription.backlog = Box::new(subscription.catch_up(agents).chain(last));
        subscription
    }

    pub(super) fn without_history(mut self) -> Self {
        let agents;
        (agents, self.receiver) = self.hub.join();
        self.delivered = agents.iter().map(|(agent, present)| (agent.clone(), present.last_seq)).collect();
        self.backlog = self.catch_up(agents);
        self
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.try_next() {
                return Some(event);
            }
            match self.receiver.recv().await {
                Ok(event) => return Some(self.deliver(event)),
                Err(RecvError::Lagged(_)) => self.rejoin(),
                Err(RecvError::Closed) => return None,
            }
        }
    }

    pub fn try_next(&mut self) -> Option<Event> {
        loop {
            match self.backlog.next().map_or_else(|| self.receiver.try_recv(), Ok) {
                Ok(event) => return Some(self.deliver(event)),
                Err(TryRecvError::Lagged(_)) => self.rejoin(),
                Err(TryRecvError::Empty | TryRecvError::Closed) => return None,
            }
        }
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
        let agents;
        (agents, self.receiver) = self.hub.join();
        self.backlog = self.catch_up(agents);
    }

    /// The entries not yet delivered, read as they are asked for, and then the live state.
    fn catch_up(&self, agents: BTreeMap<AgentId, Present>) -> Events {
        let is_open = |id: &AskId| agents.values().flat_map(|present| &present.asks).any(|ask| ask.id == *id);
        let settled = self.open_asks.iter().filter(|(id, _)| !is_open(id));
        let mut state: Vec<_> = settled.map(|(id, agent)| live_event(agent, Live::Settled(*id))).collect();
        let mut missed = Vec::new();
        for (agent, Present { last_seq, status, activity, thinking, text, asks, tasks, .. }) in agents {
            let some = |text: String| (!text.is_empty()).then_some(text);
            let lives = [
                Some(Live::Restarted),
                some(thinking).map(Live::Thinking),
                some(text).map(Live::Text),
                status.map(Live::Status),
                tasks.map(Live::Tasks),
            ];
            let lives =
                lives.into_iter().flatten().chain(asks.into_iter().map(Live::Asked)).chain([Live::Activity(activity)]);
            state.extend(lives.map(|live| live_event(&agent, live)));
            missed.push((self.delivered.get(&agent).copied().unwrap_or(0), last_seq, agent));
        }
        let folder = self.folder.clone();
        let missed = missed.into_iter().filter(|(after, last, _)| after < last);
        Box::new(missed.flat_map(move |(after, last, agent)| stored(&folder, agent, after, last)).chain(state))
    }
}

fn stored(folder: &Folder, agent: AgentId, after: Seq, last: Seq) -> Events {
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
        let (folder, lead) = (Sessions::of(root.path()).create(), AgentId::lead());
        let (mut journal, _) = Journal::open(&folder, &lead, root.path(), Clock::default()).unwrap();
        let hub = Arc::new(Hub::new(Vec::new()));
        let mut commit = |count: usize| {
            for _ in 0..count {
                let entry = journal.append(Record::TurnStarted).unwrap();
                hub.publish(Event { agent: lead.clone(), body: Body::Committed(entry) });
            }
        };
        let ask =
            |id| Live::Asked(Arc::new(Ask { id, calls: Vec::new(), question: Question::Plan { plan: String::new() } }));
        commit(5);
        hub.live(&lead, ask(1));
        let mut subscription = Subscription::new(hub.clone(), folder.clone());
        let mut events: Vec<_> = std::iter::from_fn(|| subscription.try_next()).collect();
        hub.live(&lead, Live::Settled(1));
        hub.live(&lead, ask(2));
        commit(3_000);
        hub.live(&lead, Live::Text("half a rep".to_owned()));
        events.extend(std::iter::from_fn(|| subscription.try_next()));

        let (mut seqs, mut lives) = (Vec::new(), Vec::new());
        for event in events {
            match event.body {
                Body::Committed(entry) => seqs.push(entry.seq),
                Body::Live(Live::Asked(ask)) => lives.push(format!("asked {}", ask.id)),
                Body::Live(Live::Settled(id)) => lives.push(format!("settled {id}")),
                Body::Live(Live::Text(text)) => lives.push(text),
                Body::Live(_) => {}
            }
        }
        assert_eq!(seqs, (1..=3_005).collect::<Vec<_>>());
        assert_eq!(lives, ["asked 1", "settled 1", "half a rep", "asked 2"]);
    }
}
