//! A session in the Agent Trajectory Interchange Format. It has all that happened, also what was rewound or compacted.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::protocol::{AgentId, Block, CallId, CallResult, Entry, Record, Reply, SessionId, Source, Spend, ToolSpec};

const SCHEMA_VERSION: &str = "ATIF-v1.8";

/// The totals include what the `others` spent.
pub fn trajectory(session: &SessionId, lead: &[Entry], others: &[(Vec<Entry>, AgentId)]) -> Result<Value> {
    let mut total = spend(lead);
    others.iter().for_each(|(entries, _)| total += spend(entries));
    let mut whole = of_agent(session, &AgentId::lead(), lead, total).context("that session has no prompt yet")?;
    let children: Vec<_> =
        others.iter().filter_map(|(entries, agent)| of_agent(session, agent, entries, spend(entries))).collect();
    if !children.is_empty() {
        whole["subagent_trajectories"] = children.into();
    }
    Ok(whole)
}

fn of_agent(session: &SessionId, agent: &AgentId, entries: &[Entry], spend: Spend) -> Option<Value> {
    let steps = Some(steps(entries)).filter(|steps| !steps.is_empty())?;
    let model = entries
        .iter()
        .find_map(|entry| if let Record::Configured { model, .. } = &entry.record { Some(model) } else { None });
    let tools = entries
        .iter()
        .rev()
        .find_map(|entry| if let Record::Prefix { tools, .. } = &entry.record { Some(tools) } else { None });
    let definition = |ToolSpec { name, description, schema, .. }: &ToolSpec| json!({ "type": "function", "function": { "name": name, "description": description, "parameters": schema } });
    Some(json!({
        "schema_version": SCHEMA_VERSION,
        "session_id": session,
        "trajectory_id": format!("{session}/{agent}"),
        "agent": {
            "name": "longrein",
            "version": env!("CARGO_PKG_VERSION"),
            "model_name": model,
            "tool_definitions": tools.map(|tools| tools.iter().map(definition).collect::<Vec<_>>()),
        },
        "final_metrics": {
            "total_prompt_tokens": spend.usage.prompt(),
            "total_completion_tokens": spend.usage.output,
            "total_cached_tokens": spend.usage.cache_read,
            "total_cost_usd": spend.cost_usd(),
            "total_steps": steps.len(),
        },
        "steps": steps,
    }))
}

fn steps(entries: &[Entry]) -> Vec<Value> {
    let mut steps: Vec<Value> = Vec::new();
    let mut step_of_call = HashMap::<&CallId, usize>::new();
    let mut titles = HashMap::new();
    let system = |message: &str| json!({ "source": "system", "message": message });
    for entry in entries {
        let mut step = match &entry.record {
            Record::Prefix { system: prompt, .. } => system(prompt),
            Record::Input { input, .. } if input.source == Source::User => {
                json!({ "source": "user", "message": input.text })
            }
            Record::Input { input, .. } => system(&input.text),
            Record::Compacted { progress, summary, .. } => system(&format!("{progress}\n\n{summary}")),
            Record::Rewound { .. } => system("The user went back to an earlier prompt."),
            Record::Reply(reply) => {
                step_of_call = reply.calls().map(|call| (&call.id, steps.len())).collect();
                reply_step(reply)
            }
            Record::CallStarted { call, title, .. } => {
                titles.insert(call, title.as_str());
                continue;
            }
            Record::Result(CallResult { call, tool, text, .. }) => match step_of_call.get(call) {
                Some(index) => {
                    let results = &mut steps[*index]["observation"]["results"];
                    let mut all = results.as_array_mut().map(std::mem::take).unwrap_or_default();
                    all.push(json!({ "source_call_id": call, "content": text }));
                    *results = all.into();
                    continue;
                }
                None => system(&format!("{tool} ran for the user: {}\n\n{text}", titles.get(call).unwrap_or(&""))),
            },
            _ => continue,
        };
        step["step_id"] = (steps.len() + 1).into();
        step["timestamp"] = format!("{:.3}", entry.at).into();
        steps.push(step);
    }
    steps
}

fn reply_step(reply: &Reply) -> Value {
    let thinking = reply
        .blocks
        .iter()
        .filter_map(|block| if let Block::Thinking { text, .. } = block { Some(text.as_str()) } else { None });
    let calls = reply
        .calls()
        .map(|call| json!({ "tool_call_id": call.id, "function_name": call.name, "arguments": call.input }));
    let usage = reply.metrics.usage;
    json!({
        "source": "agent",
        "model_name": reply.metrics.model,
        "message": reply.text(),
        "reasoning_content": Some(thinking.collect::<String>()).filter(|text| !text.is_empty()),
        "tool_calls": Some(calls.collect::<Vec<_>>()).filter(|calls| !calls.is_empty()),
        "metrics": {
            "prompt_tokens": usage.prompt(),
            "completion_tokens": usage.output,
            "cached_tokens": usage.cache_read,
            "cost_usd": reply.metrics.cost_usd,
        },
    })
}

fn spend(entries: &[Entry]) -> Spend {
    let mut spend = Spend::default();
    for entry in entries {
        if let Record::Reply(Reply { metrics, .. }) | Record::Aside(metrics) = &entry.record {
            spend.add(metrics);
        }
    }
    spend
}
