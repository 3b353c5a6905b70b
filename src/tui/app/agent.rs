//! What the interface knows of one agent.

use std::sync::Arc;
use std::time::Instant;

use crate::protocol::{Activity, Body, Entry, Input, Live, Record, Seq, Source, Status, When};
use crate::tui::review::Prompt;

#[derive(Default)]
pub struct Agent {
    /// Its log, without what was rewound. Panes can be filled from it.
    pub entries: Vec<Arc<Entry>>,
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
            Body::Committed(entry) => {
                match &entry.record {
                    Record::Queued { input, when } if input.source == Source::User => {
                        self.queue.push(Queued { seq: entry.seq, input: input.clone(), when: *when });
                    }
                    Record::Withdrawn { queued } | Record::Input { queued: Some(queued), .. } => {
                        self.queue.retain(|waiting| waiting.seq != *queued);
                    }
                    Record::Rewound { turn } => self.entries.retain(|kept| kept.seq < *turn),
                    _ => {}
                }
                self.entries.push(entry.clone());
            }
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

    /// The prompt that began each turn, oldest first.
    pub fn prompts(&self) -> Vec<Prompt> {
        let mut started = None;
        let prompt = |entry: &Arc<Entry>| {
            match &entry.record {
                Record::TurnStarted => started = Some(entry.seq),
                Record::Input { input, .. } if input.source == Source::User => {
                    return started.take().map(|turn| Prompt { turn, text: input.text.clone() });
                }
                _ => {}
            }
            None
        };
        self.entries.iter().filter_map(prompt).collect()
    }
}
