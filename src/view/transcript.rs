//! The conversation as Markdown.

use std::collections::HashMap;
use std::sync::Arc;

use crate::protocol::{CallId, CallResult, Entry, FileDiff, LineKind, Record, Seq, Source, Timeline, ToolView};
use crate::sys::text::{head, one_line, sanitize, tail};

/// How much of a call's output is kept. The session's log has the rest.
const OUTPUT_BYTES: usize = 1_000;
const PATCH_BYTES: usize = 8_000;

/// What was said and done, without what was rewound.
#[derive(Default)]
pub struct Transcript {
    parts: Timeline<Part>,
    /// Of the calls that are running.
    titles: HashMap<CallId, String>,
}

enum Part {
    Prompt(Arc<str>),
    Answer(String),
    Call(String),
}

impl Transcript {
    pub fn apply(&mut self, entry: &Entry) {
        self.parts.follow(entry);
        let part = match &entry.record {
            Record::Input { input, .. } if input.source == Source::User => Part::Prompt(input.text.clone()),
            Record::Reply(reply) => match reply.text() {
                text if text.trim().is_empty() => return,
                text => Part::Answer(text),
            },
            Record::Result(result) => Part::Call(call(result, &self.titles.remove(&result.call).unwrap_or_default())),
            Record::CallStarted { call, title, .. } => {
                return drop(self.titles.insert(call.clone(), one_line(title, 400)));
            }
            _ => return,
        };
        self.parts.push(entry.seq, part);
    }

    /// `None` while it is empty.
    pub fn last_seq(&self) -> Option<Seq> {
        self.parts.iter().next_back().map(|(seq, _)| *seq)
    }

    pub fn markdown(&self) -> String {
        let mut blocks = Vec::new();
        let mut speaker = "";
        for (_, part) in self.parts.iter() {
            let (heading, text) = match part {
                Part::Prompt(text) => ("## You", &**text),
                Part::Answer(text) | Part::Call(text) => ("## longrein", text.as_str()),
            };
            blocks.extend((std::mem::replace(&mut speaker, heading) != heading).then_some(heading));
            blocks.push(text);
        }
        sanitize(&(blocks.join("\n\n") + "\n")).into_owned()
    }
}

fn call(result: &CallResult, title: &str) -> String {
    let body = match &result.view {
        ToolView::Diff { files } => {
            let patches: String = files.iter().map(patch).collect();
            let more = if patches.len() > PATCH_BYTES { "…" } else { "" };
            fenced("diff", &format!("{}{more}", head(&patches, PATCH_BYTES)))
        }
        ToolView::Text { summary } if !summary.is_empty() => fenced("", summary),
        _ => {
            let more = if result.text.len() > OUTPUT_BYTES { "…" } else { "" };
            fenced("", &format!("{more}{}", tail(&result.text, OUTPUT_BYTES)))
        }
    };
    format!("**{}** {title}\n\n{body}", result.tool)
}

pub fn patch(file: &FileDiff) -> String {
    let mut text = format!("--- {0}\n+++ {0}\n", file.path);
    for hunk in &file.hunks {
        text += &format!("@@ -{} +{} @@\n", hunk.old_start, hunk.new_start);
        for line in hunk.lines.iter() {
            let sign = match line.kind {
                LineKind::Context => ' ',
                LineKind::Removed => '-',
                LineKind::Added => '+',
            };
            text += &format!("{sign}{}\n", line.text.trim_end_matches(['\r', '\n']));
        }
    }
    text
}

/// With a fence longer than any run of backticks in the text.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_cannot_close_its_own_fence() {
        assert_eq!(fenced("", "a\n```\n# not a heading\n"), "````\na\n```\n# not a heading\n````");
    }
}
