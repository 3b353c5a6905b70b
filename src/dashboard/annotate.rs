//! What the routes add to each event, so that the page keeps no history and parses nothing.

use std::time::Instant;

use serde::Serialize;

use super::markdown::{self, MarkdownDelta, MarkdownNode, MarkdownStream};
use crate::protocol::{Block, Body, Live, Question, Record};
use crate::view::{AgentView, ViewChange};

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Annotations {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<ViewChange>,
    /// One document for a plan, or one for each block of a reply. That of a block other than text is empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    markdown: Vec<Vec<MarkdownNode>>,
    /// Comes with streamed text.
    #[serde(skip_serializing_if = "Option::is_none")]
    markdown_delta: Option<MarkdownDelta>,
}

/// Must be given every event of one agent, from the start of its log.
#[derive(Default)]
pub struct Annotator {
    view: AgentView,
    stream: MarkdownStream,
}

impl Annotator {
    pub fn annotate(&mut self, body: &Body) -> Annotations {
        let changes = self.apply(body);
        let markdown_delta =
            matches!(body, Body::Live(Live::Text(_))).then(|| self.stream.update(&self.view.state.text));
        Annotations { changes, markdown: documents(body), markdown_delta }
    }

    /// Call this in place of [`Self::annotate`] for an entry that the page already has.
    pub fn apply(&mut self, body: &Body) -> Vec<ViewChange> {
        let changes = self.view.apply(body, Instant::now());
        if self.view.state.text.is_empty() {
            self.stream = MarkdownStream::default();
        }
        changes
    }
}

fn documents(body: &Body) -> Vec<Vec<MarkdownNode>> {
    let document = |block: &Block| match block {
        Block::Text { text, .. } => markdown::parse(text),
        Block::Thinking { .. } | Block::Call(_) => Vec::new(),
    };
    match body {
        Body::Committed(entry) if let Record::Reply(reply) = &entry.record => {
            reply.blocks.iter().map(document).collect()
        }
        Body::Live(Live::Asked(ask)) if let Question::Plan { plan } = &ask.question => vec![markdown::parse(plan)],
        _ => Vec::new(),
    }
}
