//! Converts session events to ACP updates. For sub-agents, only tool calls are sent.

use std::collections::HashMap;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, Cost, CurrentModeUpdate, ImageContent, Plan, PlanEntry, PlanEntryPriority,
    PlanEntryStatus, SessionUpdate, ToolCall, ToolCallId, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
    UsageUpdate,
};

use super::{Editor, calls};
use crate::protocol::{
    AgentId, Block, Entry, Live, Mode, Notice, Record, Reply, SessionInfo, Source, Status, Todo, Tone, WorkStatus,
};
use crate::sys::text;
use crate::view::{History, ViewChange};

/// Each update replaces a running call's output, so only its end is sent.
const LIVE_OUTPUT_BYTES: usize = 4 << 10;

pub struct Updates {
    editor: Editor,
    session: Arc<SessionInfo>,
    lead: History,
    text: StreamDeduper,
    thinking: StreamDeduper,
    /// The calls that the editor knows and that have not ended, with what they have printed.
    open: HashMap<ToolCallId, String>,
    mode: Option<Mode>,
    context_used: u64,
}

impl Updates {
    pub fn new(editor: Editor, session: Arc<SessionInfo>) -> Self {
        Self {
            editor,
            session,
            lead: History::default(),
            text: StreamDeduper::default(),
            thinking: StreamDeduper::default(),
            open: HashMap::new(),
            mode: None,
            context_used: 0,
        }
    }

    /// Sends an entry from before the session was loaded, including user prompts, which the editor has not seen.
    pub fn replay(&mut self, entry: &Entry) {
        match &entry.record {
            Record::Input { input, .. } if input.source == Source::User => {
                let images = input.images.iter().map(|image| ImageContent::new(&*image.base64, &*image.media_type));
                for block in [ContentBlock::from(&*input.text)].into_iter().chain(images.map(ContentBlock::Image)) {
                    self.editor.send_update(SessionUpdate::UserMessageChunk(ContentChunk::new(block)));
                }
            }
            _ => self.record(&AgentId::lead(), entry),
        }
    }

    pub fn record(&mut self, agent: &AgentId, entry: &Entry) {
        match &entry.record {
            Record::Reply(reply) => {
                if agent.is_lead() {
                    self.complete(reply);
                }
                reply.calls().for_each(|call| self.announce(calls::proposed(agent, call, &self.session)));
            }
            Record::CallStarted { call, tool, title } => {
                let id = calls::id(agent, call);
                let title = calls::title(agent, tool, title);
                if self.open.contains_key(&id) {
                    self.update(id, ToolCallUpdateFields::new().title(title).status(ToolCallStatus::InProgress));
                } else {
                    self.announce(
                        ToolCall::new(id, title)
                            .kind(calls::kind(tool, &self.session))
                            .status(ToolCallStatus::InProgress),
                    );
                }
            }
            Record::Result(result) => {
                let id = calls::id(agent, &result.call);
                if self.open.remove(&id).is_some() {
                    self.update(id, calls::finished(result, &self.session.root));
                }
            }
            Record::TurnEnded { .. } if agent.is_lead() => (self.text, self.thinking) = Default::default(),
            Record::Retried { model, fallback: Some(next), .. } => {
                self.send_message(&format!("{model} failed, so {next} takes over."));
            }
            Record::Compacted { .. } if agent.is_lead() => self.send_message("The conversation was compacted."),
            Record::Notice(notice) => self.notice(notice),
            _ => {}
        }
        for change in agent.is_lead().then(|| self.lead.apply(entry)).into_iter().flatten() {
            if let ViewChange::Todos { todos } = change {
                self.editor.send_update(SessionUpdate::Plan(Plan::new(todos.iter().map(plan_entry).collect())));
            }
        }
    }

    pub fn live(&mut self, agent: &AgentId, live: &Live) {
        match live {
            Live::Output { call, text: more } => {
                let id = calls::id(agent, call);
                let Some(output) = self.open.get_mut(&id) else { return };
                *output = text::tail(&format!("{output}{more}"), LIVE_OUTPUT_BYTES).to_owned();
                let content = vec![calls::verbatim(output)];
                self.update(id, ToolCallUpdateFields::new().content(content));
            }
            Live::Notice(notice) => self.notice(notice),
            _ if !agent.is_lead() => {}
            Live::Text(piece) => send_chunk(&self.editor, SessionUpdate::AgentMessageChunk, self.text.push(piece)),
            Live::Thinking(piece) => {
                send_chunk(&self.editor, SessionUpdate::AgentThoughtChunk, self.thinking.push(piece))
            }
            Live::Restarted => (self.text.repeated, self.thinking.repeated) = (0, 0),
            Live::Status(status) => self.status(status),
            _ => {}
        }
    }

    /// Sends a message from longrein itself, as a block quote in the agent's reply.
    pub fn send_message(&self, message: &str) {
        let quoted = text::sanitize(message).replace('\n', "\n> ");
        send_chunk(&self.editor, SessionUpdate::AgentMessageChunk, format!("\n\n> {quoted}\n\n"));
    }

    fn notice(&self, notice: &Notice) {
        if matches!(notice.tone, Tone::Warning | Tone::Error) {
            self.send_message(&notice.text);
        }
    }

    /// Sends whatever of the reply did not stream.
    fn complete(&mut self, reply: &Reply) {
        let thoughts = reply.blocks.iter().filter_map(|block| match block {
            Block::Thinking { text, .. } => Some(text.as_str()),
            Block::Text { .. } | Block::Call(_) => None,
        });
        send_chunk(&self.editor, SessionUpdate::AgentThoughtChunk, self.thinking.finish(&thoughts.collect::<String>()));
        send_chunk(&self.editor, SessionUpdate::AgentMessageChunk, self.text.finish(&reply.text()));
    }

    fn status(&mut self, status: &Status) {
        if self.mode.replace(status.mode).is_some_and(|before| before != status.mode) {
            self.editor.send_update(SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(status.mode.name())));
        }
        if std::mem::replace(&mut self.context_used, status.context_used) != status.context_used {
            let usage = UsageUpdate::new(status.context_used, status.context_window);
            let cost = status.spend.cost_usd().map(|amount| Cost::new(amount, "USD"));
            self.editor.send_update(SessionUpdate::UsageUpdate(usage.cost(cost)));
        }
    }

    fn announce(&mut self, call: ToolCall) {
        self.open.insert(call.tool_call_id.clone(), String::new());
        self.editor.send_update(SessionUpdate::ToolCall(call));
    }

    fn update(&self, id: ToolCallId, fields: ToolCallUpdateFields) {
        self.editor.send_update(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id, fields)));
    }
}

fn send_chunk(editor: &Editor, to_update: fn(ContentChunk) -> SessionUpdate, text: String) {
    if !text.is_empty() {
        editor.send_update(to_update(ContentChunk::new(text.into())));
    }
}

fn plan_entry(todo: &Todo) -> PlanEntry {
    let status = match todo.status {
        WorkStatus::Pending => PlanEntryStatus::Pending,
        WorkStatus::InProgress => PlanEntryStatus::InProgress,
        WorkStatus::Completed => PlanEntryStatus::Completed,
    };
    PlanEntry::new(&todo.content, PlanEntryPriority::Medium, status)
}

/// Deduplicates a retried reply, since ACP cannot retract chunks. Text that repeats what was sent is skipped; if the
/// retry diverges, it is sent whole as a new paragraph.
#[derive(Default)]
struct StreamDeduper {
    sent: String,
    /// How many bytes of `sent` the current attempt has produced.
    repeated: usize,
}

impl StreamDeduper {
    /// Returns what is to be sent.
    fn push(&mut self, piece: &str) -> String {
        let ahead = self.sent.get(self.repeated..).unwrap_or_default();
        let matched = self.repeated;
        self.repeated += piece.len();
        if ahead.starts_with(piece) {
            return String::new();
        }
        let beyond = piece.strip_prefix(ahead);
        self.sent.truncate(matched);
        self.sent += piece;
        beyond.map_or_else(|| format!("\n\n{}", self.sent), str::to_owned)
    }

    fn finish(&mut self, whole: &str) -> String {
        whole.strip_prefix(&std::mem::take(self).sent).unwrap_or_default().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_that_starts_again_is_not_said_twice() {
        let cases: [(&[&str], &str); 3] = [
            (&["Hé", "llo wor"], "Héllo world"),
            (&["H", "éllo", " world"], "Héllo world"),
            (&["Hé", "y, world"], "Héllo\n\nHéy, world"),
        ];
        for (again, expected) in cases {
            let mut deduper = StreamDeduper::default();
            let mut shown = deduper.push("Héllo");
            deduper.repeated = 0;
            shown.extend(again.iter().map(|piece| deduper.push(piece)));
            assert_eq!(shown + &deduper.finish("Héllo world"), expected);
        }
    }
}
