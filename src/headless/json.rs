//! The JSON that scripts read. A field that is released keeps its name and meaning.

use serde_json::{Map, Value, json};

use super::stats::RunStats;
use crate::protocol::{
    AgentId, Block, CallId, Inventory, Outcome, Record, Reply, SessionInfo, Status, Stop, TurnEnd, Usage,
};
use crate::sys::clock::millis_since;

pub fn init(session: &SessionInfo, status: &Status, inventory: &Inventory) -> Value {
    let servers = inventory.servers.iter().map(|server| json!({ "name": server.name, "status": server.status }));
    let plugins = inventory.plugins.iter().map(|(name, path)| json!({ "name": name, "path": path.to_string_lossy() }));
    json!({
        "type": "system",
        "subtype": "init",
        "session_id": session.id,
        "cwd": session.cwd.to_string_lossy(),
        "model": status.model,
        "permissionMode": status.mode,
        "tools": inventory.tools,
        "mcp_servers": servers.collect::<Vec<_>>(),
        "slash_commands": inventory.commands.iter().map(|command| &command.name).collect::<Vec<_>>(),
        "skills": inventory.skills,
        "agents": inventory.agents.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        "plugins": plugins.collect::<Vec<_>>(),
        "output_style": inventory.output_style.as_deref().unwrap_or("default"),
        "uuid": new_uuid(),
    })
}

/// The type of the line, and its message.
pub fn message(record: &Record) -> Option<(&'static str, Value)> {
    Some(match record {
        Record::Reply(reply) => {
            let message = json!({
                "role": "assistant",
                "model": reply.metrics.model,
                "content": reply.blocks.iter().map(block).collect::<Vec<_>>(),
                "usage": usage(reply.metrics.usage),
                "id": format!("msg_{}", uuid::Uuid::new_v4().simple()),
                "type": "message",
                "stop_reason": stop_reason(reply),
            });
            ("assistant", message)
        }
        Record::Result(result) => {
            let is_error = result.outcome != Outcome::Done;
            let block = json!({ "type": "tool_result", "tool_use_id": result.call, "content": result.text, "is_error": is_error });
            ("user", json!({ "role": "user", "content": [block] }))
        }
        _ => return None,
    })
}

/// Adds what every line about an agent has. `parent` is the call that started that agent.
pub fn about(mut line: Value, session: &SessionInfo, agent: &AgentId, parent: Option<&CallId>) -> Value {
    line["agent"] = json!(agent);
    line["session_id"] = json!(session.id);
    line["parent_tool_use_id"] = json!(parent);
    line["uuid"] = new_uuid().into();
    line
}

pub fn stop_reason(reply: &Reply) -> Option<&'static str> {
    match reply.stop {
        Stop::Finished if reply.calls().next().is_some() => Some("tool_use"),
        Stop::Finished => Some("end_turn"),
        Stop::OutputLimit => Some("max_tokens"),
        Stop::Paused => Some("pause_turn"),
        Stop::Refused => Some("refusal"),
        Stop::Interrupted => None,
    }
}

pub fn result(session: &SessionInfo, stats: &RunStats, error_message: Option<&str>) -> Value {
    let subtype = match stats.end {
        Some(TurnEnd::Done) if error_message.is_none() => "success",
        Some(TurnEnd::MaxTurns) => "error_max_turns",
        Some(TurnEnd::MaxBudget) => "error_max_budget_usd",
        _ => "error_during_execution",
    };
    let denials = stats
        .denied
        .iter()
        .map(|call| json!({ "tool_name": call.name, "tool_use_id": call.id, "tool_input": call.input }));
    let by_model = stats.by_model.iter().map(|(model, spend)| {
        let counts = json!({
            "inputTokens": spend.usage.input,
            "outputTokens": spend.usage.output,
            "cacheReadInputTokens": spend.usage.cache_read,
            "cacheCreationInputTokens": spend.usage.cache_write,
            "costUSD": spend.cost_usd(),
        });
        (model.to_string(), counts)
    });
    let mut result = json!({
        "type": "result",
        "subtype": subtype,
        "is_error": error_message.is_some(),
        "result": error_message.unwrap_or(stats.answer()),
        "session_id": session.id,
        "num_turns": stats.requests,
        "duration_ms": stats.started.map_or(0, millis_since),
        "total_cost_usd": stats.spend().cost_usd(),
        "usage": usage(stats.spend().usage),
        "permission_denials": denials.collect::<Vec<_>>(),
        "duration_api_ms": stats.api_ms,
        "stop_reason": stats.stop_reason,
        "modelUsage": by_model.collect::<Map<_, _>>(),
        "uuid": new_uuid(),
    });
    match (error_message, &stats.structured_answer) {
        (Some(error), _) => result["errors"] = json!([error]),
        (None, Some(answer)) => result["structured_output"] = answer.clone(),
        (None, None) => {}
    }
    result
}

fn new_uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn block(block: &Block) -> Value {
    match block {
        Block::Text { text, .. } => json!({ "type": "text", "text": text }),
        Block::Thinking { text, .. } => json!({ "type": "thinking", "thinking": text, "signature": "" }),
        Block::Call(call) => json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": call.input }),
    }
}

pub fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
    })
}
