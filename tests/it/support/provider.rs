//! A model service on loopback that speaks every dialect, follows a script, and refuses what a real one would.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::dialects::{Stream, error_body};
use super::http::{Incoming, Outgoing, Server};
use super::{Reply, Request, checks, eventually, lock, say, status};

/// Clones share one server. An array or vector of replies converts into one.
///
/// A request that offers no tools, such as one for a summary, uses up no step: [`aside`](Self::aside) answers it.
#[derive(Clone)]
pub struct Provider {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

type Answer = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

struct State {
    script: VecDeque<Reply>,
    /// Answers once the script has run out.
    otherwise: Answer,
    aside: Answer,
    window: Option<usize>,
    routes: BTreeMap<String, Value>,
    requests: Vec<Request>,
}

impl Provider {
    /// A request past the script's end fails.
    pub fn new(script: impl IntoIterator<Item = Reply>) -> Self {
        let provider = Self::with(|_| status(400).message("the script has run out"));
        lock(&provider.state).script.extend(script);
        provider
    }

    /// `answer` may block: other requests are served meanwhile.
    pub fn with(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let state = Arc::new(Mutex::new(State {
            script: VecDeque::new(),
            otherwise: Arc::new(answer),
            aside: Arc::new(|_| say("A summary.")),
            window: None,
            routes: BTreeMap::new(),
            requests: Vec::new(),
        }));
        let served = state.clone();
        Self { server: Arc::new(Server::start(move |incoming, out| serve(&served, incoming, out))), state }
    }

    pub fn aside(self, answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        lock(&self.state).aside = Arc::new(answer);
        self
    }

    /// Refuses requests of more tokens, at four bytes each.
    pub fn window(self, tokens: usize) -> Self {
        lock(&self.state).window = Some(tokens);
        self
    }

    /// Serves a path such as `/v1/models`, as a local server would. Other paths are not found.
    pub fn route(self, path: &str, body: Value) -> Self {
        lock(&self.state).routes.insert(path.to_owned(), body);
        self
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn requests(&self) -> Vec<Request> {
        lock(&self.state).requests.clone()
    }

    /// The requests that offered tools.
    pub fn turns(&self) -> Vec<Request> {
        self.requests().into_iter().filter(takes_a_step).collect()
    }

    /// Waits for the request of this index among [`turns`](Self::turns).
    #[track_caller]
    pub fn turn(&self, index: usize) -> Request {
        let arrived = || lock(&self.state).requests.iter().filter(|it| takes_a_step(it)).nth(index).cloned();
        eventually(&format!("request {index} arrives"), || arrived().is_some());
        arrived().expect("requests are never removed")
    }

    /// The tool results in the latest of the turns.
    pub fn results(&self) -> Vec<String> {
        self.turns().last().map(Request::results).unwrap_or_default()
    }

    /// The text of all requests.
    pub fn sent(&self) -> String {
        self.requests().iter().map(Request::text).collect::<Vec<_>>().join("\n")
    }

    /// Why requests were refused.
    pub fn refusals(&self) -> Vec<String> {
        lock(&self.state).requests.iter().filter_map(|request| request.refused.clone()).collect()
    }

    pub fn steps_left(&self) -> usize {
        lock(&self.state).script.len()
    }
}

impl<const N: usize> From<[Reply; N]> for Provider {
    fn from(script: [Reply; N]) -> Self {
        Self::new(script)
    }
}

impl From<Vec<Reply>> for Provider {
    fn from(script: Vec<Reply>) -> Self {
        Self::new(script)
    }
}

impl From<&Provider> for Provider {
    fn from(provider: &Provider) -> Self {
        provider.clone()
    }
}

fn takes_a_step(request: &Request) -> bool {
    let choice = &request.body["tool_choice"];
    !request.tools().is_empty() && choice != "none" && choice["type"] != "none"
}

fn serve(state: &Mutex<State>, incoming: &Incoming, out: &mut Outgoing) -> io::Result<()> {
    let Some(mut request) = Request::new(incoming) else {
        let routed = lock(state).routes.get(&incoming.path).cloned();
        return out.json(if routed.is_some() { 200 } else { 404 }, &routed.unwrap_or(json!({"error": "not found"})));
    };
    let step = {
        let mut state = lock(state);
        request.refused = checks::check(&request, state.window).err().map(|fault| format!("{fault:#}"));
        state.requests.push(request.clone());
        match &request.refused {
            Some(fault) => Ok(status(400).message(fault)),
            None if takes_a_step(&request) => state.script.pop_front().ok_or_else(|| state.otherwise.clone()),
            None => Err(state.aside.clone()),
        }
    };
    let reply = step.unwrap_or_else(|answer| answer(&request));
    if let Some(act) = &reply.before {
        act();
    }
    let mut headers: Vec<_> = reply.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
    if let Some(status) = reply.status {
        headers.push(("content-type", "application/json"));
        let usual = || error_body(request.dialect, status, &reply.text).to_string().into_bytes();
        return out.send(status, &headers, reply.body.clone().unwrap_or_else(usual));
    }
    headers.push(("content-type", "text/event-stream"));
    out.begin(&headers)?;
    let stream = Stream::of(&request, &reply);
    let mut events = &stream.events[..reply.cut.map_or(stream.events.len(), |deltas| stream.place_after(deltas))];
    if let Some((deltas, gate)) = &reply.stall {
        let (early, late) = events.split_at(stream.place_after(*deltas).min(events.len()));
        send_events(early, &reply, out)?;
        gate.pass();
        events = late;
    }
    send_events(events, &reply, out)?;
    if reply.cut.is_some() { Err(io::ErrorKind::ConnectionAborted.into()) } else { out.chunk(b"") }
}

fn send_events(events: &[Vec<u8>], reply: &Reply, out: &mut Outgoing) -> io::Result<()> {
    let whole = events.concat();
    let writes: Vec<&[u8]> = match (reply.split, reply.pace) {
        (None, Some(_)) => events.iter().map(Vec::as_slice).collect(),
        (size, _) => whole.chunks(size.unwrap_or(usize::MAX)).collect(),
    };
    for bytes in writes {
        out.chunk(bytes)?;
        std::thread::sleep(reply.pace.unwrap_or_default());
    }
    Ok(())
}
