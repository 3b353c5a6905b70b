//! The parts of `/export` and `/copy` that only the interface has.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// Never replaces a file.
pub fn save(path: &Path, text: &str) -> Result<()> {
    let written = std::fs::File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("Cannot export to {}; name another file with /export FILE", path.display()))
}

pub fn code_blocks(markdown: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open = None::<String>;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_blocks_are_found_inside_lists_and_longer_fences() {
        assert_eq!(code_blocks("Text\n\n````\na\n```\n````\n\n- item\n  ```sh\n  ls\n  ```"), ["a\n```\n", "ls\n"]);
    }
}
