//! What the interface knows of one agent.

use std::time::Instant;

use crate::protocol::{Activity, Body, Input, Live, Mode, Record, Seq, Source, Status, When};
use crate::sys::text::{head, one_line};

#[derive(Default)]
pub struct Agent {
    /// The user's input that waits, oldest first.
    pub queue: Vec<Queued>,
    pub activity: Activity,
    pub busy_since: Option<Instant>,
    pub status: Option<Status>,
    /// The mode of the last entry that named one.
    pub logged_mode: Option<Mode>,
    /// The call that it began last.
    call: String,
}

pub struct Queued {
    pub seq: Seq,
    pub input: Input,
    pub when: When,
}

impl Agent {
    pub fn apply(&mut self, body: &Body, now: Instant) {
        match body {
            Body::Committed(entry) => match &entry.record {
                Record::Queued { input, when } if input.source == Source::User => {
                    self.queue.push(Queued { seq: entry.seq, input: input.clone(), when: *when });
                }
                Record::Withdrawn { queued } | Record::Input { queued: Some(queued), .. } => {
                    self.queue.retain(|waiting| waiting.seq != *queued);
                }
                Record::CallStarted { tool, title, .. } => {
                    self.call = one_line(&format!("{tool} {}", head(title, 200)), 40)
                }
                Record::Configured { mode, .. } => self.logged_mode = Some(*mode),
                Record::Reply(_) => self.call.clear(),
                _ => {}
            },
            Body::Live(Live::Activity(activity)) => {
                self.busy_since = (*activity != Activity::Idle).then(|| self.busy_since.unwrap_or(now));
                self.activity = activity.clone();
            }
            Body::Live(Live::Status(status)) => self.status = Some(Status::clone(status)),
            Body::Live(_) => {}
        }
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

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }
}
