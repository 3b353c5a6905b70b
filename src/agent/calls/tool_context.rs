//! What a tool can ask of the agent while it runs.

use std::sync::Arc;

use async_trait::async_trait;

use super::edit_review::EditReviewer;
use super::prompter::Prompter;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::protocol::{
    Answer, CallId, Input, Live, Mode, Notice, Question, Record, RequestMetrics, Status, TurnEnd, When,
};
use crate::tools::{Proposal, Proposed, ToolContext};

pub struct CallContext {
    pub cx: Arc<TurnContext>,
    pub prompter: Arc<Prompter>,
    pub edits: Arc<EditReviewer>,
    pub call: CallId,
}

#[async_trait]
impl ToolContext for CallContext {
    fn show(&self, text: String) {
        self.cx.live(Live::Output { call: self.call.clone(), text });
    }

    async fn ask(&self, question: Question) -> Option<Answer> {
        self.cx.cancel.run_until_cancelled(self.ask_across_turns(question)).await?
    }

    async fn ask_across_turns(&self, question: Question) -> Option<Answer> {
        self.prompter.ask(self.call.clone(), question).await
    }

    async fn warn(&self, text: String) {
        // It fails only if the agent has stopped or its log cannot be written.
        let _ = self.cx.notice(Notice::warning(text)).await;
    }

    async fn propose(&self, proposal: Proposal) -> anyhow::Result<Proposed> {
        self.edits.propose(&self.call, proposal).await.map_err(|TurnExit(end)| match end {
            TurnEnd::Failed { message } => anyhow::anyhow!(message),
            _ => anyhow::anyhow!("Interrupted before the changes landed."),
        })
    }

    fn notify(&self, input: Input) {
        self.cx.agent.submit(input, When::Steer);
    }

    fn record_request(&self, metrics: RequestMetrics) {
        self.cx.agent.record(Record::Aside(metrics));
    }

    fn set_mode(&self, mode: Mode) {
        self.cx.agent.guards.clear_skill_modes();
        self.cx.agent.set_options(move |options| options.mode = mode);
    }

    async fn tools(&self) -> Vec<String> {
        let names = self.cx.agent.inspect(|state| state.tools.iter().map(|spec| spec.name.clone()).collect());
        names.await.unwrap_or_default()
    }

    fn status(&self) -> Arc<Status> {
        self.cx.agent.status()
    }
}
