//! The JSON that scripts read. A field that is released keeps its name and meaning.

use std::time::Instant;

use serde_json::{Value, json};

use super::stats::RunStats;
use crate::protocol::{AgentId, Block, Outcome, Record, SessionInfo, Status, TurnEnd, Usage};
use crate::sys::clock::millis_since;

pub fn init(session: &SessionInfo, status: &Status) -> Value {
    json!({
        "type": "system",
        "subtype": "init",
        "session_id": session.id,
        "cwd": session.cwd.to_string_lossy(),
        "model": status.model,
        "permissionMode": status.mode,
    })
}

pub fn message(session: &SessionInfo, agent: &AgentId, record: &Record) -> Option<Value> {
    let (kind, message) = match record {
        Record::Reply(reply) => {
            let content: Vec<_> = reply.blocks.iter().map(block).collect();
            let model = &reply.metrics.model;
            let usage = usage(reply.metrics.usage);
            ("assistant", json!({ "role": "assistant", "model": model, "content": content, "usage": usage }))
        }
        Record::Result(result) => {
            let is_error = result.outcome != Outcome::Done;
            let block = json!({ "type": "tool_result", "tool_use_id": result.call, "content": result.text, "is_error": is_error });
            ("user", json!({ "role": "user", "content": [block] }))
        }
        _ => return None,
    };
    Some(json!({ "type": kind, "message": message, "agent": agent, "session_id": session.id }))
}

pub fn result(session: &SessionInfo, stats: &RunStats, error_message: Option<&str>, started: Instant) -> Value {
    let subtype = match stats.end {
        Some(TurnEnd::Done) => "success",
        Some(TurnEnd::MaxTurns) => "error_max_turns",
        Some(TurnEnd::MaxBudget) => "error_max_budget_usd",
        Some(TurnEnd::Failed { .. } | TurnEnd::Interrupted) | None => "error_during_execution",
    };
    let denials = stats
        .denied
        .iter()
        .map(|call| json!({ "tool_name": call.name, "tool_use_id": call.id, "tool_input": call.input }));
    json!({
        "type": "result",
        "subtype": subtype,
        "is_error": error_message.is_some(),
        "result": error_message.unwrap_or(stats.answer()),
        "session_id": session.id,
        "num_turns": stats.requests,
        "duration_ms": millis_since(started),
        "total_cost_usd": stats.spend().cost_usd(),
        "usage": usage(stats.spend().usage),
        "permission_denials": denials.collect::<Vec<_>>(),
    })
}

fn block(block: &Block) -> Value {
    match block {
        Block::Text { text, .. } => json!({ "type": "text", "text": text }),
        Block::Thinking { text, .. } => json!({ "type": "thinking", "thinking": text }),
        Block::Call(call) => json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input }),
    }
}

fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    })
}
