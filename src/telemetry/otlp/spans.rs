//! From log entries to spans, under OpenTelemetry's conventions for generative AI.
//!
//! Each turn of the lead is a trace. Model requests and tool calls are children of their agent's turn, and the turns
//! of another agent are children of the call that started it. No entry names that call, but the agent's first input
//! is the call's prompt, which is how it is found.

use std::collections::HashMap;

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::trace::v1::span::{Event, SpanKind};
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde_json::{Value, json};

use super::attributes::{count, list_of_one, number, text};
use crate::protocol::{
    AgentId, CallId, CallResult, Entry, ModelName, Outcome, Record, Reply, RequestMetrics, SessionId, Source, Stop,
    ToolCall, TurnEnd,
};
use crate::sys;

/// Each captured text is cut to this.
const MAX_CONTENT_BYTES: usize = 16 << 10;
const NANOS_PER_MILLI: u64 = 1_000_000;

pub struct Spans {
    session: SessionId,
    captures_content: bool,
    agents: HashMap<AgentId, Agent>,
    /// The calls whose agent has not been seen yet, each with its prompt.
    delegations: Vec<(String, SpanContext)>,
}

#[derive(Default)]
struct Agent {
    parent: Option<SpanContext>,
    turn: Option<Turn>,
    calls: HashMap<CallId, Call>,
}

struct Turn {
    context: SpanContext,
    start: u64,
    model: Option<ModelName>,
    retries: Vec<Event>,
    prompts: Vec<Value>,
}

struct Call {
    context: SpanContext,
    request: Option<ToolCall>,
    start: Option<u64>,
}

/// The ids of a span, its trace and its parent.
#[derive(Clone, Copy, PartialEq)]
struct SpanContext {
    trace: [u8; 16],
    span: [u8; 8],
    parent: Option<[u8; 8]>,
}

impl Spans {
    pub fn new(session: SessionId, captures_content: bool) -> Self {
        Self { session, captures_content, agents: HashMap::new(), delegations: Vec::new() }
    }

    /// Returns the span that this entry ends, if any. What began in an earlier run has none.
    pub fn record(&mut self, id: &AgentId, entry: &Entry) -> Option<Span> {
        let now = u64::try_from(entry.at.as_nanosecond()).unwrap_or(0);
        let content = self.captures_content;
        let agent = self.agents.entry(id.clone()).or_default();
        let turn_context = agent.turn.as_ref().map(|turn| turn.context);
        let mut span = match &entry.record {
            Record::Queued { input, .. } if !id.is_lead() && agent.parent.is_none() && input.source == Source::User => {
                let found = self.delegations.iter().position(|(prompt, _)| **prompt == *input.text)?;
                agent.parent = Some(self.delegations.remove(found).1);
                return None;
            }
            Record::TurnStarted => {
                let context = SpanContext::child_of(agent.parent);
                agent.turn = Some(Turn { context, start: now, model: None, retries: Vec::new(), prompts: Vec::new() });
                return None;
            }
            Record::Input { input, .. } if content && input.source == Source::User => {
                agent.turn.as_mut()?.prompts.push(message("user", &input.text));
                return None;
            }
            Record::Retried { model, fallback, .. } => {
                let mut attributes = vec![text("gen_ai.request.model", model.id())];
                attributes.extend(fallback.iter().map(|next| text("longrein.fallback_model", next.as_str())));
                let retry = Event { time_unix_nano: now, name: "retry".into(), attributes, ..Event::default() };
                agent.turn.as_mut()?.retries.push(retry);
                return None;
            }
            Record::CallStarted { call, .. } => {
                let call = agent.calls.entry(call.clone()).or_insert_with(|| Call::new(turn_context, None));
                call.start.get_or_insert(now);
                let delegation = call.request.as_ref().filter(|request| &*request.name == "Agent")?;
                self.delegations.push((delegation.input.get("prompt")?.as_str()?.to_owned(), call.context));
                return None;
            }
            Record::Reply(reply) => {
                agent.turn.as_mut()?.model = Some(reply.metrics.model.clone());
                agent
                    .calls
                    .extend(reply.calls().map(|call| (call.id.clone(), Call::new(turn_context, Some(call.clone())))));
                reply_span(turn_context, reply, now, content)
            }
            Record::Aside(metrics) => request_span(turn_context, metrics, now),
            Record::Result(result) => {
                let call = agent.calls.remove(&result.call)?;
                if result.outcome != Outcome::Done {
                    self.delegations.retain(|(_, context)| *context != call.context);
                }
                call.span(result, now, content)
            }
            Record::TurnEnded { end } => agent.turn.take()?.span(id, end, now, content),
            _ => return None,
        };
        span.attributes.push(text("gen_ai.conversation.id", self.session.as_str()));
        span.attributes.push(text("gen_ai.agent.name", id.as_str()));
        Some(span)
    }
}

impl SpanContext {
    fn child_of(parent: Option<Self>) -> Self {
        let trace = parent.map_or_else(|| uuid::Uuid::new_v4().into_bytes(), |parent| parent.trace);
        Self { trace, span: fastrand::u64(1..).to_be_bytes(), parent: parent.map(|parent| parent.span) }
    }

    fn span(self, operation: &str, subject: &str, start: u64, end: u64) -> Span {
        Span {
            trace_id: self.trace.into(),
            span_id: self.span.into(),
            parent_span_id: self.parent.map(Vec::from).unwrap_or_default(),
            name: format!("{operation} {subject}"),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: start.min(end),
            end_time_unix_nano: end,
            attributes: vec![text("gen_ai.operation.name", operation)],
            ..Span::default()
        }
    }
}

impl Turn {
    fn span(self, agent: &AgentId, end: &TurnEnd, now: u64, content: bool) -> Span {
        let mut span =
            Span { events: self.retries, ..self.context.span("invoke_agent", agent.as_str(), self.start, now) };
        span.attributes.extend(self.model.iter().flat_map(model_attributes));
        span.attributes.push(text("longrein.outcome", json!(end)["reason"].as_str().unwrap_or_default()));
        if content {
            span.attributes.push(text("gen_ai.input.messages", Value::from(self.prompts).to_string()));
        }
        match end {
            TurnEnd::Done | TurnEnd::Interrupted => {}
            TurnEnd::MaxTurns => fail(&mut span, "max_turns", ""),
            TurnEnd::MaxBudget => fail(&mut span, "max_budget", ""),
            // A service's error may quote the request.
            TurnEnd::Failed { message } => fail(&mut span, "turn_failed", if content { message } else { "" }),
        }
        span
    }
}

impl Call {
    fn new(turn: Option<SpanContext>, request: Option<ToolCall>) -> Self {
        Self { context: SpanContext::child_of(turn), request, start: None }
    }

    fn span(self, result: &CallResult, now: u64, content: bool) -> Span {
        let mut span = self.context.span("execute_tool", &result.tool, self.start.unwrap_or(now), now);
        span.attributes.extend([
            text("gen_ai.tool.name", &*result.tool),
            text("gen_ai.tool.call.id", result.call.as_str()),
            text("gen_ai.tool.type", "function"),
            text("longrein.outcome", json!(result.outcome).as_str().unwrap_or_default()),
        ]);
        if content {
            let arguments = self.request.map(|call| Value::from(call.input).to_string());
            span.attributes.extend(arguments.map(|arguments| text("gen_ai.tool.call.arguments", truncate(&arguments))));
            span.attributes.push(text("gen_ai.tool.call.result", truncate(&result.text)));
        }
        if result.outcome == Outcome::Failed {
            fail(&mut span, "tool_error", "");
        }
        span
    }
}

fn reply_span(turn: Option<SpanContext>, reply: &Reply, now: u64, content: bool) -> Span {
    let mut span = request_span(turn, &reply.metrics, now);
    let reason = match reply.stop {
        Stop::Finished if reply.calls().next().is_some() => "tool_call",
        Stop::Finished => "stop",
        Stop::OutputLimit => "length",
        Stop::Refused => "content_filter",
        Stop::Paused => "paused",
        Stop::Interrupted => "interrupted",
    };
    span.attributes.push(list_of_one("gen_ai.response.finish_reasons", reason));
    if content {
        let mut output = message("assistant", &reply.text());
        output["finish_reason"] = reason.into();
        span.attributes.push(text("gen_ai.output.messages", json!([output]).to_string()));
    }
    span
}

fn request_span(turn: Option<SpanContext>, metrics: &RequestMetrics, now: u64) -> Span {
    let start = now.saturating_sub(metrics.duration_ms.saturating_mul(NANOS_PER_MILLI));
    let mut span = SpanContext::child_of(turn).span("chat", metrics.model.id(), start, now);
    span.kind = SpanKind::Client.into();
    span.attributes.extend(model_attributes(&metrics.model));
    span.attributes.extend([
        count("gen_ai.usage.input_tokens", metrics.usage.prompt()),
        count("gen_ai.usage.output_tokens", metrics.usage.output),
        count("gen_ai.usage.cache_read.input_tokens", metrics.usage.cache_read),
        count("gen_ai.usage.cache_creation.input_tokens", metrics.usage.cache_write),
    ]);
    let first_chunk = metrics.first_token_ms.map(|millis| millis as f64 / 1e3);
    span.attributes.extend(first_chunk.map(|seconds| number("gen_ai.response.time_to_first_chunk", seconds)));
    span.attributes.extend(metrics.cost_usd.map(|cost| number("longrein.cost_usd", cost)));
    span
}

fn model_attributes(model: &ModelName) -> [KeyValue; 2] {
    let provider = match model.provider() {
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        other => other,
    };
    [text("gen_ai.provider.name", provider), text("gen_ai.request.model", model.id())]
}

fn fail(span: &mut Span, kind: &str, message: &str) {
    span.attributes.push(text("error.type", kind));
    span.status = Some(Status { message: message.to_owned(), code: StatusCode::Error.into() });
}

fn message(role: &str, content: &str) -> Value {
    json!({ "role": role, "parts": [{ "type": "text", "content": truncate(content) }] })
}

fn truncate(content: &str) -> &str {
    sys::text::head(content, MAX_CONTENT_BYTES)
}
