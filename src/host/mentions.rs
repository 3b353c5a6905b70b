//! `@file` in a prompt: the file is read in the user's name, and the model gets it as context.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use unicode_width::UnicodeWidthChar;

use crate::config::Paths;
use crate::context::{ContextSource, Expansion, UserCall};
use crate::mcp::Servers;
use crate::protocol::{Notice, Record};
use crate::sys::paths::real_spelling;
use crate::tools;

const MAX_MENTIONS: usize = 20;
/// Of a path that no space ends.
const MAX_UNSPACED_CHARS: usize = 256;
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

pub struct Mentions;

#[async_trait]
impl ContextSource for Mentions {
    async fn expand(&self, prompt: &str, paths: &Paths) -> Result<Vec<Expansion>> {
        let files = files_in(prompt, paths);
        let warning = (files.len() > MAX_MENTIONS).then(|| {
            let text = format!("Only the first {MAX_MENTIONS} files that you named are attached.");
            Expansion::Record(Record::Notice(Notice::warning(text)))
        });
        let reads = files.into_iter().take(MAX_MENTIONS).map(|file| {
            let absolute = paths.absolute(&file);
            let real = Some(real_spelling(&absolute)).filter(|real| *real != absolute);
            let file = real.map_or(file, |real| real.to_string_lossy().into_owned());
            let if_it_fails = Some(format!("{file} is not attached."));
            Expansion::Call(UserCall { call: tools::read_call(&file), subject: file, if_it_fails })
        });
        Ok(warning.into_iter().chain(reads).collect())
    }
}

/// The files that a prompt would attach, as it writes them.
pub fn files_in(prompt: &str, paths: &Paths) -> Vec<String> {
    mentions(prompt, &|written| paths.temp.resolve(&real_spelling(&paths.absolute(written))).is_file())
}

/// `@SERVER:URI` does the same for a resource of an MCP server.
pub struct ResourceMentions(pub Arc<Servers>);

#[async_trait]
impl ContextSource for ResourceMentions {
    async fn expand(&self, prompt: &str, _: &Paths) -> Result<Vec<Expansion>> {
        let named = prompt.split_whitespace().filter_map(|word| from_mark(word).strip_prefix('@')?.split_once(':'));
        let of_servers =
            named.filter(|(name, uri)| !uri.is_empty() && self.0.known().iter().any(|it| it.name() == *name));
        let reads = of_servers.take(MAX_MENTIONS).map(|(server, uri)| {
            let uri = uri.trim_end_matches(['.', ',', ';', '?', '!', ')']);
            let subject = format!("{server}:{uri}");
            let if_it_fails = Some(format!("{subject} is not attached."));
            Expansion::Call(UserCall { call: tools::resource_call(server, uri), subject, if_it_fails })
        });
        Ok(reads.collect())
    }
}

/// The files that a prompt names: `@path`, `@"path with spaces"`, and the plain path of an image.
fn mentions(prompt: &str, is_file: &dyn Fn(&str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    let mut rest = prompt.trim_start();
    while !rest.is_empty() && found.len() <= MAX_MENTIONS {
        rest = from_mark(rest);
        let (marked, start) = rest.strip_prefix('@').map_or((false, rest), |start| (true, start));
        let quoted =
            ['"', '\''].into_iter().filter(|_| marked).find_map(|quote| start.strip_prefix(quote)?.split_once(quote));
        let (word, after) = quoted.or_else(|| start.split_once(char::is_whitespace)).unwrap_or((start, ""));
        let bare = word.trim_matches(|c: char| c.is_ascii_punctuation() && !"/~_.-".contains(c)).trim_end_matches('.');
        let is_image = |path: &str| {
            Path::new(path)
                .extension()
                .is_some_and(|extension| IMAGE_EXTENSIONS.iter().any(|image| extension.eq_ignore_ascii_case(image)))
        };
        let whole = [word, bare].into_iter().find(|path| (marked || is_image(path)) && is_file(path));
        let part = || unspaced_starts(word).filter(|_| marked && quoted.is_none()).find(|path| is_file(path));
        let (path, after) = match whole {
            Some(path) => (Some(path), after),
            None => part().map_or((None, after), |path| (Some(path), start.split_at(path.len()).1)),
        };
        if let Some(path) = path.map(str::to_owned).filter(|path| !found.contains(path)) {
            found.push(path);
        }
        rest = after.trim_start();
    }
    found
}

/// Skips the start of the first word, if that is punctuation, or text without spaces, which runs into a mention.
fn from_mark(text: &str) -> &str {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let mark = word
        .match_indices('@')
        .map(|(at, _)| at)
        .find(|at| word.split_at(*at).0.chars().next_back().is_none_or(is_boundary));
    text.split_at(mark.unwrap_or(0)).1
}

/// Where a path at the start of `word` may end although no space follows, the longest first.
fn unspaced_starts(word: &str) -> impl Iterator<Item = &str> {
    let ends = word
        .char_indices()
        .take(MAX_UNSPACED_CHARS)
        .filter(|(at, c)| {
            is_boundary(*c) || word.split_at(*at).1.strip_prefix('.').is_some_and(|rest| rest.starts_with(is_boundary))
        })
        .map(|(at, _)| at);
    ends.collect::<Vec<_>>().into_iter().rev().map(|end| word.split_at(end).0)
}

/// Punctuation that is rare in paths and addresses, and the scripts that put no spaces between words: the wide ones and
/// Thai.
fn is_boundary(c: char) -> bool {
    !(c.is_alphanumeric() || c.width() == Some(0) || "./_-+~".contains(c))
        || c.width() == Some(2)
        || ('\u{e00}'..='\u{e7f}').contains(&c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_as_people_write_them() {
        let is_file = |path: &str| ["a.rs", "my notes.txt", "shot.PNG", "example.com", "计划.md"].contains(&path);
        let cases: [(&str, &[&str]); 10] = [
            ("see @a.rs, then @a.rs.", &["a.rs"]),
            ("@\"my notes.txt\" and\n@a.rs", &["my notes.txt", "a.rs"]),
            ("what is in `shot.PNG`?", &["shot.PNG"]),
            ("a.rs is mine; write to me@example.com", &[]),
            ("请看@计划.md，然后看（@a.rs）", &["计划.md", "a.rs"]),
            ("@a.rsと@計画.mdを見て", &["a.rs"]),
            ("写给josé@example.com", &[]),
            ("请看:“@计划.md”,再看(@a.rs)吧", &["计划.md", "a.rs"]),
            ("@a.rs——这个 @计划.md.然后 @shot.PNG.bak", &["a.rs", "计划.md"]),
            ("@missing @ @\"", &[]),
        ];
        for (prompt, expected) in cases {
            assert_eq!(mentions(prompt, &is_file), expected, "{prompt}");
        }
    }
}
