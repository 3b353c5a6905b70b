//! The agent, as a running call sees it.

use std::sync::Arc;

use async_trait::async_trait;

use super::worker::{Halt, Worker};
use crate::protocol::{Answer, CallId, Input, Live, Mode, Notice, Question, Status, TurnEnd, When};
use crate::tools::{Desk, Proposal, Proposed};

struct CallDesk {
    worker: Worker,
    call: CallId,
}

impl Worker {
    pub fn desk(&self, call: CallId) -> Arc<dyn Desk> {
        Arc::new(CallDesk { worker: self.clone(), call })
    }
}

#[async_trait]
impl Desk for CallDesk {
    fn show(&self, text: String) {
        self.worker.live(Live::Output { call: self.call.clone(), text });
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        self.worker.cancel.run_until_cancelled(self.ask_across_turns(question)).await?
    }

    async fn ask_across_turns(&self, question: Question) -> Option<Answer> {
        let Worker { services, profile, .. } = &self.worker;
        if services.asks.attended {
            self.worker.call_user("longrein is waiting for your answer".to_owned());
        }
        services.asks.ask(&profile.id, vec![self.call.clone()], question).await
    }

    async fn warn(&self, text: String) {
        // If the agent has gone, so has whoever would read it.
        let _ = self.worker.notice(Notice::warning(self.worker.services.keys.withhold(&text))).await;
    }

    async fn propose(&self, proposal: Proposal) -> anyhow::Result<Proposed> {
        self.worker.propose(&self.call, proposal).await.map_err(|Halt(end)| match end {
            TurnEnd::Failed { message } => anyhow::anyhow!(message),
            _ => anyhow::anyhow!("Interrupted before the changes landed."),
        })
    }

    fn notify(&self, input: Input) {
        self.worker.agent.submit(input, When::Steer);
    }

    fn set_mode(&self, mode: Mode) {
        self.worker.agent.guards.lift_modes_of_skills();
        self.worker.agent.choose(move |choice| choice.mode = mode);
    }

    async fn tools(&self) -> Vec<String> {
        let names = self.worker.agent.inspect(|state| state.tools.iter().map(|spec| spec.name.clone()).collect());
        names.await.unwrap_or_default()
    }

    fn status(&self) -> Arc<Status> {
        self.worker.agent.status()
    }
}
