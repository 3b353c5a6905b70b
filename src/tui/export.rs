//! The conversation as Markdown, for `/export` and `/copy`.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use crate::protocol::{Entry, FileDiff, LineKind, Record, Source, ToolView};
use crate::sys::text::{one_line, sanitize};

pub fn markdown(entries: &[Arc<Entry>]) -> String {
    let mut parts = Vec::new();
    let mut titles = std::collections::HashMap::new();
    let mut answering = false;
    for entry in entries {
        match &entry.record {
            Record::Input { input, .. } if input.source == Source::User => {
                parts.push(format!("## You\n\n{}", input.text));
                answering = false;
            }
            Record::Reply(reply) => {
                parts.extend((!std::mem::replace(&mut answering, true)).then(|| "## longrein".to_owned()));
                parts.extend(Some(reply.text()).filter(|text| !text.is_empty()));
            }
            Record::CallStarted { call, title, .. } => drop(titles.insert(call, title.as_str())),
            Record::Result(result) => {
                let title = one_line(titles.get(&result.call).unwrap_or(&""), 400);
                let body = match &result.view {
                    ToolView::Diff { files } => fenced("diff", &files.iter().map(patch).collect::<String>()),
                    ToolView::Text { summary } if !summary.is_empty() => fenced("", summary),
                    _ => fenced("", &result.text),
                };
                parts.push(format!("**{}** {title}\n\n{body}", result.tool));
            }
            _ => {}
        }
    }
    sanitize(&(parts.join("\n\n") + "\n")).into_owned()
}

/// Never replaces a file.
pub fn save(path: &Path, text: &str) -> Result<()> {
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("Cannot export to {}; name another file with /export FILE", path.display()))
}

pub fn last_answer(entries: &[Arc<Entry>]) -> Option<String> {
    entries.iter().rev().find_map(|entry| match &entry.record {
        Record::Reply(reply) => Some(reply.text()).filter(|text| !text.trim().is_empty()),
        _ => None,
    })
}

pub fn code_blocks(markdown: &str) -> Vec<String> {
    let (mut blocks, mut open) = (Vec::new(), None::<String>);
    for event in Parser::new(markdown) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(_)), _) => open = Some(String::new()),
            (Event::Text(text), Some(block)) => block.push_str(&text),
            (Event::End(TagEnd::CodeBlock), _) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

pub fn patch(file: &FileDiff) -> String {
    let mut text = format!("--- {0}\n+++ {0}\n", file.path);
    for hunk in &file.hunks {
        text += &format!("@@ -{} +{} @@\n", hunk.old_start, hunk.new_start);
        for line in &hunk.lines {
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
        let output = "a\n```\n# not a heading\n";
        assert_eq!(
            code_blocks(&format!("Text\n\n{}\n\n- item\n  ```sh\n  ls\n  ```", fenced("", output))),
            [output, "ls\n"]
        );
    }
}
