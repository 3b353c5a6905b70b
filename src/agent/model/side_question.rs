//! A side question: it sees the conversation, also in the midst of a turn, and leaves only its cost in the log.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

use crate::agent::calls::call_result;
use crate::agent::context_builder::ContextBuilder;
use crate::agent::hook_runner::HookRunner;
use crate::agent::turn_context::{TurnContext, TurnExit};
use crate::context;
use crate::hooks::HookEvent;
use crate::protocol::{Input, ModelRequest, Record, TurnEnd};
use crate::provider::Models;
use crate::tools::Output;

const MAX_OUTPUT_TOKENS: u64 = 8_000;
const INSTRUCTIONS: &str = "The user asks a side question. Answer it briefly from what you know by now. Call no tool, and \
    do not go on with the task: neither the question nor your answer is kept.";

pub struct SideQuestion {
    pub cx: Arc<TurnContext>,
    pub models: Arc<Models>,
    pub hooks: Arc<HookRunner>,
    pub context: Arc<ContextBuilder>,
}

impl SideQuestion {
    pub async fn ask(&self, question: &str) -> Result<String> {
        let request = self.request(question).await.map_err(|TurnExit(end)| match end {
            TurnEnd::Failed { message } => anyhow!(message),
            TurnEnd::MaxBudget => anyhow!("the budget is used up"),
            _ => anyhow!("it was interrupted"),
        })?;
        let reply = self.models.complete(&self.cx.agent.status().model, &request, &mut |_| {}).await;
        let reply = reply.map_err(|failure| anyhow!(failure.message))?;
        self.cx.agent.record(Record::Aside(reply.metrics.clone()));
        ensure!(!reply.text().trim().is_empty(), "the model needs its tools for that. Ask it in a prompt");
        Ok(reply.text())
    }

    /// It has the prefix of the turn's requests, tools included, so that the service's cache serves it.
    async fn request(&self, question: &str) -> Result<ModelRequest, TurnExit> {
        self.cx.check_budget()?;
        let question = self.cx.redactor.redact(question);
        if let Some(reason) = self.hooks.run(HookEvent::UserPromptSubmit(&question)).await?.block {
            return Err(TurnExit::failed(format!("a hook refused the question: {reason}")));
        }
        let state = self.context.next_state().await?;
        let unfinished = state.open_calls.iter().map(|call| {
            Record::Result(call_result(call.id.clone(), call.tool.clone(), Output::new("", "It has not ended yet.")))
        });
        let inputs = [Input::context("side question", INSTRUCTIONS), Input::user(&*question)];
        let state = state.with_records(unfinished.chain(inputs.map(|input| Record::Input { input, queued: None })));
        let request = context::request(&state, self.cx.agent.status().effort, &self.cx.blob_path_fn());
        let free = self.cx.window().0.saturating_sub(state.context_tokens());
        Ok(ModelRequest { max_output: Some(free.clamp(MAX_OUTPUT_TOKENS / 8, MAX_OUTPUT_TOKENS)), ..request })
    }
}
