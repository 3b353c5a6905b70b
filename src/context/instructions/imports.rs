//! `@path` in an instruction file.

use std::ops::Range;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Parser, Tag};

use crate::sys::paths;

const MAX_IMPORTS: usize = 500;

/// What follows each `@` that starts a word outside code and comments. A space is part of it if escaped.
pub fn of(text: &str) -> Vec<&str> {
    if !text.contains('@') {
        return Vec::new();
    }
    let quoted = Parser::new(text).into_offset_iter().filter_map(|(event, range)| match event {
        Event::Code(_) | Event::Start(Tag::CodeBlock(_)) => Some(range),
        Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
            let html = text.get(range.clone())?.trim_start();
            html.starts_with("<!--").then_some(range)
        }
        _ => None,
    });
    let quoted: Vec<Range<usize>> = quoted.collect();
    let written_at = |(at, _): (usize, &str)| {
        let (before, rest) = text.split_at(at);
        let starts_word = before.chars().next_back().is_none_or(|c| c.is_whitespace() || "(*_：，".contains(c));
        let is_quoted = quoted.get(quoted.partition_point(|range| range.end <= at)).is_some_and(|it| it.contains(&at));
        let mut escaped = false;
        let ends = |c: char| !std::mem::replace(&mut escaped, c == '\\') && (c.is_whitespace() || "，。；".contains(c));
        (starts_word && !is_quoted).then(|| rest.strip_prefix('@')?.split(ends).next())?
    };
    text.match_indices('@').filter_map(written_at).filter(|written| !written.is_empty()).take(MAX_IMPORTS).collect()
}

/// The file that an import names, with or without the punctuation of the sentence around it.
pub fn locate(written: &str, folder: &Path, home: &Path) -> Option<PathBuf> {
    let bare = written.split('#').next()?.trim_end_matches(['.', ',', ';', ':', '!', '?', ')', '*', '_']);
    let to_path = |spelling: &str| paths::absolute(spelling.replace("\\ ", " "), folder, home);
    [written, bare].into_iter().map(to_path).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_are_found_outside_code() {
        let text = "@a.md and (@my\\ b.md), not me@c.md or `see @d.md`\n\n```\n@e.md\n```\n\n    @f.md\n\n\
            <!-- @g.md -->\n\n- @~/__h__.md\n";
        assert_eq!(of(text), ["a.md", "my\\ b.md),", "~/__h__.md"]);
    }
}
