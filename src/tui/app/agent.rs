//! What the interface knows of one agent.

use std::time::Instant;

use crate::protocol::{Activity, Body, Input, Live, Record, Seq, Source, Status, When};

#[derive(Default)]
pub struct Agent {
    /// The user's input that waits, oldest first.
    pub queue: Vec<Queued>,
    pub activity: Activity,
    pub busy_since: Option<Instant>,
    pub status: Option<Status>,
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

    pub fn is_busy(&self) -> bool {
        self.busy_since.is_some()
    }
}
