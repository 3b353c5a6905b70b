//! Deciding whether one command may make a connection, and holding the connection while the user is asked.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use super::dial;
use crate::protocol::Grant;
use crate::sandbox::grants::SandboxGrants;
use crate::sandbox::{ConnectionPrompter, GrantDecision};
use crate::sys::lock;

/// The most prompts for one command. Further connections are refused.
const MAX_QUESTIONS: usize = 16;

/// Each command has its own, so that a grant for once reaches no other.
pub struct Admission {
    grants: Arc<SandboxGrants>,
    prompter: Option<Arc<dyn ConnectionPrompter>>,
    state: Mutex<State>,
    /// Counts the questions, and is held while one is open, so that parallel connections share it.
    questions: tokio::sync::Mutex<usize>,
    closed: CancellationToken,
    has_connected: AtomicBool,
}

#[derive(Default)]
struct State {
    allowed: Vec<Grant>,
    declined: Vec<Grant>,
    /// What the open question is about.
    pending: Option<Grant>,
    /// The first that was refused without an answer.
    unanswered: Option<Grant>,
}

impl Admission {
    pub fn new(
        grants: Arc<SandboxGrants>,
        once: Vec<Grant>,
        prompter: Option<Arc<dyn ConnectionPrompter>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            grants,
            prompter,
            state: Mutex::new(State { allowed: once, ..State::default() }),
            questions: tokio::sync::Mutex::default(),
            closed: CancellationToken::new(),
            has_connected: AtomicBool::new(false),
        })
    }

    /// What it takes to reach `port` of `host`. A server of this machine is opened by either.
    pub fn grant_for(&self, host: &str, port: u16) -> Grant {
        let by_host = Grant::Host(host.to_owned());
        let by_port = Grant::Port(port);
        let is_open = |grant| self.known(grant) == Some(true);
        let is_usual_name = matches!(host, "localhost" | "127.0.0.1" | "::1");
        let is_local = is_usual_name || host.parse().is_ok_and(dial::is_this_machine);
        if is_local && !is_open(&by_host) && (is_usual_name || is_open(&by_port)) { by_port } else { by_host }
    }

    /// Waits for the user's answer, if there is none yet.
    pub async fn admit(&self, wanted: &Grant) -> bool {
        let is_admitted = match self.known(wanted) {
            Some(answer) => answer,
            None => self.closed.run_until_cancelled(self.ask(wanted)).await.unwrap_or(false),
        };
        if is_admitted {
            self.note_connection();
        }
        is_admitted
    }

    /// The answer, if it takes no question.
    pub fn known(&self, wanted: &Grant) -> Option<bool> {
        let state = lock(&self.state);
        if self.grants.with(&state.allowed).covers(wanted) {
            return Some(true);
        }
        state.declined.iter().any(|grant| grant.covers(wanted)).then_some(false)
    }

    async fn ask(&self, wanted: &Grant) -> bool {
        let mut questions = self.questions.lock().await;
        if let Some(answer) = self.known(wanted) {
            return answer;
        }
        // Cloud libraries try the metadata address unprompted, and do without it.
        let is_metadata = matches!(wanted, Grant::Host(host) if host.parse().is_ok_and(dial::is_link_local));
        let Some(prompter) = self.prompter.as_ref().filter(|_| *questions < MAX_QUESTIONS && !is_metadata) else {
            self.note_refusal(wanted);
            return false;
        };
        *questions += 1;
        lock(&self.state).pending = Some(wanted.clone());
        let decision = prompter.ask(wanted).await;
        let is_allowed = !matches!(decision, GrantDecision::Declined(_));
        let mut state = lock(&self.state);
        state.pending = None;
        match decision {
            GrantDecision::Once(grant) => state.allowed.push(grant),
            GrantDecision::Saved => {}
            GrantDecision::Declined(grant) => state.declined.push(grant),
        }
        is_allowed
    }

    pub fn note_refusal(&self, wanted: &Grant) {
        lock(&self.state).unanswered.get_or_insert_with(|| wanted.clone());
    }

    pub fn note_connection(&self) {
        self.has_connected.store(true, Ordering::Relaxed);
    }

    /// Whether the command may have sent something to a server.
    pub fn has_connected(&self) -> bool {
        self.has_connected.load(Ordering::Relaxed)
    }

    /// What the command wanted and got no answer about.
    pub fn unanswered(&self) -> Option<Grant> {
        let state = lock(&self.state);
        state.pending.clone().or_else(|| state.unanswered.clone())
    }

    pub fn has_declined(&self) -> bool {
        !lock(&self.state).declined.is_empty()
    }

    /// Withdraws the open question, and asks no more.
    pub fn close(&self) {
        self.closed.cancel();
    }
}
