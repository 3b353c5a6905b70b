//! A side question: it sees the conversation, also in the midst of a turn, and leaves only its cost in the log.

use anyhow::{Context, Result, anyhow, ensure};

use crate::agent::Agent;
use crate::agent::results::call_result;
use crate::agent::worker::{Halt, Worker};
use crate::context;
use crate::hooks::Moment;
use crate::protocol::{Input, Record, Request, TurnEnd};
use crate::tools::Output;

const MAX_OUTPUT_TOKENS: u64 = 8_000;
const BRIEFING: &str = "The user asks a side question. Answer it briefly from what you know by now. Call no tool, and \
    do not go on with the task: neither the question nor your answer is kept.";

impl Agent {
    pub async fn ask_aside(&self, question: &str) -> Result<String> {
        let worker = self.wait_for(|actor, done| drop(done.send(actor.worker()))).await;
        let worker = worker.context("the session is closed")?;
        let request = worker.aside_request(question).await.map_err(|Halt(end)| match end {
            TurnEnd::Failed { message } => anyhow!(message),
            TurnEnd::MaxBudget => anyhow!("the budget is used up"),
            _ => anyhow!("it was interrupted"),
        })?;
        let reply = worker.services.models.complete(&self.status().model, &request, &mut |_| {}).await;
        let reply = reply.map_err(|failure| anyhow!(failure.message))?;
        self.record(Record::Aside(reply.meter.clone()));
        ensure!(!reply.text().trim().is_empty(), "the model needs its tools for that. Ask it in a prompt");
        Ok(reply.text())
    }
}

impl Worker {
    /// It has the prefix of the turn's requests, tools included, so that the service's cache serves it.
    async fn aside_request(&self, question: &str) -> Result<Request, Halt> {
        self.check_budget()?;
        let question = self.services.keys.withhold(question);
        if let Some(reason) = self.hear(Moment::UserPromptSubmit(&question)).await?.block {
            return Err(Halt::failed(format!("a hook refused the question: {reason}")));
        }
        let state = self.outlook().await?;
        let unfinished = state.open_calls.iter().map(|call| {
            Record::Result(call_result(call.id.clone(), call.tool.clone(), Output::new("", "It has not ended yet.")))
        });
        let inputs = [Input::context("side question", BRIEFING), Input::user(&*question)];
        let state = state.supposing(unfinished.chain(inputs.map(|input| Record::Input { input, queued: None })));
        let request = context::request(&state, self.agent.status().effort, &self.blob_namer());
        let free = self.window().0.saturating_sub(state.context_tokens());
        Ok(Request { max_output: Some(free.clamp(MAX_OUTPUT_TOKENS / 8, MAX_OUTPUT_TOKENS)), ..request })
    }
}
