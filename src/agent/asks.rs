//! The one queue of questions for the user, shared by all agents.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::sync::oneshot;

use super::Publisher;
use crate::protocol::{AgentId, Answer, Ask, AskId, CallId, Live, Question};
use crate::sys::lock;

pub struct OpenQuestions {
    /// Whether there is anybody to ask.
    pub attended: bool,
    /// A program answers, for each call by itself.
    pub is_by_call: bool,
    publisher: Arc<dyn Publisher>,
    last_id: AtomicU64,
    open: Mutex<HashMap<AskId, oneshot::Sender<Answer>>>,
}

impl OpenQuestions {
    pub fn new(attended: bool, is_by_call: bool, publisher: Arc<dyn Publisher>) -> Self {
        Self { attended, is_by_call, publisher, last_id: AtomicU64::new(0), open: Mutex::default() }
    }

    /// `None` if there is nobody to ask. Dropping the future withdraws the question.
    pub async fn ask(&self, agent: &AgentId, calls: Vec<CallId>, question: Question) -> Option<Answer> {
        if !self.attended {
            return None;
        }
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        let (sender, answer) = oneshot::channel();
        lock(&self.open).insert(id, sender);
        let _guard = OpenQuestionGuard { questions: self, agent, id };
        self.publisher.live(agent, Live::Asked(Arc::new(Ask { id, calls, question })));
        answer.await.ok()
    }

    /// Only the first answer to a question counts.
    pub fn answer(&self, id: AskId, answer: Answer) {
        if let Some(sender) = lock(&self.open).remove(&id) {
            let _ = sender.send(answer);
        }
    }
}

struct OpenQuestionGuard<'a> {
    questions: &'a OpenQuestions,
    agent: &'a AgentId,
    id: AskId,
}

impl Drop for OpenQuestionGuard<'_> {
    fn drop(&mut self) {
        lock(&self.questions.open).remove(&self.id);
        self.questions.publisher.live(self.agent, Live::Settled(self.id));
    }
}
