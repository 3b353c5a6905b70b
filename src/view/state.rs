//! Where one agent stands now. No rewind changes it.

use std::sync::Arc;
use std::time::Instant;

use crate::protocol::{
    Activity, Ask, Body, CallId, Entry, Input, Live, Mode, Record, Reply, RunningJob, Seq, Source, Spend, Status, Task,
    When,
};
use crate::sys::text;

const CALL_CHARS: usize = 80;
const OUTPUT_BYTES: usize = 8 << 10;

#[derive(Clone, Default)]
pub struct AgentState {
    pub last_seq: Seq,
    pub status: Option<Arc<Status>>,
    /// The mode of the last entry that named one.
    pub logged_mode: Option<Mode>,
    pub has_goal: bool,
    pub activity: Activity,
    pub busy_since: Option<Instant>,
    pub idle_since: Option<Instant>,
    /// What has streamed of the next reply.
    pub thinking: String,
    pub text: String,
    /// The call that is printing, and the end of its output.
    pub output: Option<(CallId, String)>,
    /// The last call that it started since its last reply, in a line.
    pub call: String,
    /// The user's input that waits, oldest first.
    pub queue: Vec<QueuedInput>,
    pub asks: Vec<Arc<Ask>>,
    pub tasks: Option<Arc<[Task]>>,
    pub jobs: Vec<RunningJob>,
    /// Its own, without that of its children.
    pub spend: Spend,
}

#[derive(Clone)]
pub struct QueuedInput {
    pub seq: Seq,
    pub input: Input,
    pub when: When,
}

impl AgentState {
    pub fn apply(&mut self, body: &Body, now: Instant) {
        match body {
            Body::Committed(entry) => self.commit(entry, now),
            Body::Live(Live::Text(text)) => self.text += text,
            Body::Live(Live::Thinking(text)) => self.thinking += text,
            Body::Live(Live::Restarted) => self.clear_stream(),
            Body::Live(Live::Activity(activity)) => {
                self.busy_since = (*activity != Activity::Idle).then(|| self.busy_since.unwrap_or(now));
                self.activity = activity.clone();
            }
            Body::Live(Live::Status(status)) => self.status = Some(status.clone()),
            Body::Live(Live::Asked(ask)) => {
                self.asks.retain(|open| open.id != ask.id);
                self.asks.push(ask.clone());
            }
            Body::Live(Live::Settled(id)) => self.asks.retain(|ask| ask.id != *id),
            Body::Live(Live::Tasks(tasks)) => self.tasks = Some(tasks.clone()),
            Body::Live(Live::Jobs(jobs)) => self.jobs.clone_from(jobs),
            Body::Live(Live::Output { call, text }) => self.print(call, text),
            Body::Live(Live::Notice(_) | Live::Alert(_) | Live::CaughtUp) => {}
        }
    }

    /// The events that bring a subscriber's state to this one, once it has read the log.
    pub fn into_events(self) -> impl Iterator<Item = Live> {
        let some = |text: String| (!text.is_empty()).then_some(text);
        let first = [
            Some(Live::Restarted),
            some(self.thinking).map(Live::Thinking),
            some(self.text).map(Live::Text),
            self.status.map(Live::Status),
            self.tasks.map(Live::Tasks),
            Some(Live::Jobs(self.jobs)),
        ];
        first.into_iter().flatten().chain(self.asks.into_iter().map(Live::Asked)).chain([Live::Activity(self.activity)])
    }

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }

    /// In a few words, unless it is idle.
    pub fn doing(&self) -> Option<&str> {
        match self.activity {
            Activity::Idle => None,
            Activity::Working if self.call.is_empty() => Some("working"),
            Activity::Working => Some(&self.call),
            Activity::Thinking | Activity::Drafting { .. } => Some("thinking"),
            Activity::Compacting => Some("compacting"),
            Activity::Retrying { .. } => Some("retrying"),
        }
    }

    fn print(&mut self, call: &CallId, more: &str) {
        self.output.take_if(|(printing, _)| printing != call);
        let (_, output) = self.output.get_or_insert_with(|| (call.clone(), String::new()));
        output.push_str(text::tail(more, OUTPUT_BYTES));
        if output.len() > 2 * OUTPUT_BYTES {
            *output = text::tail(output, OUTPUT_BYTES).to_owned();
        }
    }

    fn commit(&mut self, entry: &Entry, now: Instant) {
        self.output.take_if(|(call, _)| matches!(&entry.record, Record::Result(result) if result.call == *call));
        self.last_seq = entry.seq;
        match &entry.record {
            Record::Queued { input, when } if input.source == Source::User => {
                self.queue.push(QueuedInput { seq: entry.seq, input: input.clone(), when: *when });
            }
            Record::Withdrawn { queued } | Record::Input { queued: Some(queued), .. } => {
                self.queue.retain(|waiting| waiting.seq != *queued);
            }
            Record::Goal { command } => self.has_goal = command.is_some(),
            Record::Configured { mode, .. } => self.logged_mode = Some(*mode),
            Record::Reply(Reply { metrics, .. }) => {
                self.spend.add(metrics);
                self.call.clear();
                self.clear_stream();
            }
            Record::Aside(metrics) => self.spend.add(metrics),
            Record::CallStarted { tool, title, .. } => {
                self.call = format!("{tool} {}", text::one_line(text::head(title, CALL_CHARS * 8), CALL_CHARS));
            }
            Record::TurnEnded { .. } => {
                self.idle_since = Some(now);
                self.clear_stream();
            }
            _ => {}
        }
    }

    fn clear_stream(&mut self) {
        self.text = String::new();
        self.thinking = String::new();
    }
}
