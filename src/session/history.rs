//! The part of the conversation that is still in the model's window.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::protocol::ToolTraits;
use crate::protocol::{
    Block, CallId, CallResult, Decision, Image, Input, ModelName, Outcome, Reply, Seq, Source, ToolSpec,
};

/// A shorter result is not worth replacing with a file path.
const MIN_PRUNED_BYTES: usize = 600;
const POINTER_TOKENS: u64 = 60;
/// The role, ids and punctuation around each message.
const FRAMING_TOKENS: u64 = 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// In the order in which they are sent, apart from results, which are as they finished.
    pub items: Vec<Item>,
    /// The progress note and the summary that replace all compacted items.
    pub compacted: Option<(Arc<str>, Arc<str>)>,
    /// The last entry that edited history already sent. Earlier reasoning signatures are invalid.
    pub last_edit: Seq,
    /// For each label of added context, its last entry among the items.
    pub labels: Arc<HashMap<String, Seq>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub seq: Seq,
    pub part: Part,
    /// An estimate.
    pub tokens: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Input(Input),
    Reply {
        model: ModelName,
        blocks: Arc<[Block]>,
    },
    /// `text` is `None` once pruned. It is then in `blob`, or else in the blob of this entry.
    Result {
        call: CallId,
        text: Option<Arc<str>>,
        images: Vec<Image>,
        is_error: bool,
        blob: Option<PathBuf>,
        /// It holds a user's decision or instructions to follow, and so is never pruned.
        is_protected: bool,
    },
}

/// Errs on the high side for prose, which suits code and numbers.
pub fn estimate_tokens(bytes: usize) -> u64 {
    bytes as u64 * 2 / 7
}

pub fn spec_tokens(spec: &ToolSpec) -> u64 {
    estimate_tokens(spec.name.len() + spec.description.len() + spec.schema.to_string().len())
}

fn image_tokens(images: &[Image]) -> u64 {
    images.iter().map(|image| u64::from(image.width) * u64::from(image.height) / 750).sum()
}

impl Item {
    fn new(seq: Seq, part: Part) -> Self {
        let tokens = match &part {
            Part::Input(input) => estimate_tokens(input.text.len()) + image_tokens(&input.images),
            Part::Reply { blocks, .. } => estimate_tokens(blocks.iter().map(block_bytes).sum()),
            Part::Result { text: None, .. } => POINTER_TOKENS,
            Part::Result { text: Some(text), images, .. } => estimate_tokens(text.len()) + image_tokens(images),
        };
        Self { seq, part, tokens: tokens + FRAMING_TOKENS }
    }

    /// The tokens that pruning it would free.
    pub fn prunable_tokens(&self) -> u64 {
        match &self.part {
            Part::Result { text: Some(text), images, is_protected: false, .. }
                if text.len() >= MIN_PRUNED_BYTES || !images.is_empty() =>
            {
                self.tokens.saturating_sub(POINTER_TOKENS + FRAMING_TOKENS).max(1)
            }
            _ => 0,
        }
    }

    pub fn is_reply(&self) -> bool {
        matches!(self.part, Part::Reply { .. })
    }

    pub fn is_prompt(&self) -> bool {
        matches!(&self.part, Part::Input(input) if input.source == Source::User)
    }

    /// Replaces the text of an input or a result, and drops its images.
    fn replace_text(&mut self, new: impl FnOnce(&str) -> Arc<str>) {
        let mut part = self.part.clone();
        if let Part::Input(Input { text, images, .. }) | Part::Result { text: Some(text), images, .. } = &mut part {
            (*text, *images) = (new(text), Vec::new());
        }
        *self = Self::new(self.seq, part);
    }

    pub fn images(&self) -> &[Image] {
        match &self.part {
            Part::Input(Input { images, .. }) | Part::Result { images, .. } => images,
            Part::Reply { .. } => &[],
        }
    }
}

fn block_bytes(block: &Block) -> usize {
    match block {
        Block::Text { text, .. } | Block::Thinking { text, .. } => text.len(),
        Block::Call(call) => call.name.len() + serde_json::to_vec(&call.input).map_or(0, |json| json.len()),
    }
}

impl History {
    pub fn tokens(&self) -> u64 {
        self.compacted_tokens() + self.items.iter().map(|item| item.tokens).sum::<u64>()
    }

    /// The text of the last reply.
    pub fn last_reply_text(&self) -> String {
        let last = self.items.iter().rev().find_map(|item| match &item.part {
            Part::Reply { blocks, .. } => Some(blocks),
            _ => None,
        });
        last.map(|blocks| Block::words(blocks)).unwrap_or_default()
    }

    pub fn compacted_tokens(&self) -> u64 {
        self.compacted.as_ref().map_or(0, |(progress, summary)| estimate_tokens(progress.len() + summary.len()))
    }

    /// Context goes before the user's prompt of the same `turn`, so that the model reads the prompt last.
    pub(super) fn push_input(&mut self, seq: Seq, input: Input, turn: Option<Seq>) {
        let mut index = self.items.len();
        if let Source::Context { label } = &input.source {
            Arc::make_mut(&mut self.labels).insert(label.clone(), seq);
            let just_said = |item: &&Item| turn.is_some_and(|turn| item.seq > turn) && item.is_prompt();
            index -= self.items.iter().rev().take_while(just_said).count();
        }
        self.items.insert(index, Item::new(seq, Part::Input(input)));
    }

    pub(super) fn push_reply(&mut self, seq: Seq, reply: &Reply) {
        self.items
            .push(Item::new(seq, Part::Reply { model: reply.metrics.model.clone(), blocks: reply.blocks.clone() }));
    }

    pub(super) fn push_result(&mut self, seq: Seq, result: &CallResult, tool: ToolTraits) {
        let part = Part::Result {
            call: result.call.clone(),
            text: Some(result.text.clone()),
            images: result.images.clone(),
            is_error: result.outcome != Outcome::Done,
            blob: result.blob.clone(),
            is_protected: tool.survives_pruning
                || matches!(result.decision, Some(Decision::Denied | Decision::AllowedInPart)),
        };
        self.items.push(Item::new(seq, part));
    }

    pub(super) fn prune(&mut self, before: Seq) {
        for item in self.items.iter_mut().filter(|item| item.seq < before && item.prunable_tokens() > 0) {
            if let Part::Result { text, images, .. } = &mut item.part {
                (*text, *images) = (None, Vec::new());
                item.tokens = POINTER_TOKENS + FRAMING_TOKENS;
            }
        }
    }

    pub(super) fn compact(&mut self, keep_from: Seq, progress: Arc<str>, summary: Arc<str>) {
        self.items.retain(|item| item.seq >= keep_from);
        Arc::make_mut(&mut self.labels).retain(|_, seq| *seq >= keep_from);
        self.compacted = Some((progress, summary));
    }

    pub(super) fn drop_images(&mut self) {
        for item in self.items.iter_mut().filter(|item| !item.images().is_empty()) {
            item.replace_text(|text| {
                format!("{text}\n[An image was here. The service refused it, so it was removed.]").into()
            });
        }
    }

    pub(super) fn withhold(&mut self, entries: &[Seq], note: &Arc<str>) {
        for item in self.items.iter_mut().filter(|item| entries.contains(&item.seq)) {
            item.replace_text(|_| note.clone());
        }
    }
}
