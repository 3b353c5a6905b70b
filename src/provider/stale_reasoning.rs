//! Tracks the signed reasoning that a service has rejected. Later replies are signed over a history without it, so it
//! must stay out of later requests too.

use std::hash::{BuildHasher, RandomState};

use crate::protocol::{Block, Message, ModelName};

/// One digest marks the last refused message of each conversation.
#[derive(Default)]
pub struct StaleReasoning {
    hasher: RandomState,
    marks: Vec<u64>,
}

impl StaleReasoning {
    /// The number of leading messages whose reasoning must be left out.
    pub fn before(&self, model: &ModelName, messages: &[Message]) -> usize {
        if self.marks.is_empty() {
            return 0;
        }
        let marked = |message| self.digest(model, message).is_some_and(|digest| self.marks.contains(&digest));
        messages.iter().rposition(marked).map_or(0, |index| index + 1)
    }

    /// Marks all reasoning in `messages` as stale. Returns false if that changes nothing.
    pub fn extend(&mut self, model: &ModelName, messages: &[Message]) -> bool {
        let last = messages.iter().rev().find_map(|message| self.digest(model, message));
        let new = last.filter(|digest| !self.marks.contains(digest));
        self.marks.extend(new);
        new.is_some()
    }

    fn digest(&self, target: &ModelName, message: &Message) -> Option<u64> {
        let Message::Assistant { model, blocks, .. } = message else { return None };
        let opaque = blocks.iter().find_map(|block| match block {
            Block::Text { opaque, .. } | Block::Thinking { opaque, .. } => opaque.as_ref(),
            Block::Call(call) => call.opaque.as_ref(),
        });
        opaque.filter(|_| model == target).map(|opaque| self.hasher.hash_one(opaque))
    }
}
