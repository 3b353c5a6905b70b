//! A language server's answer as lines for the model: places with their text, or an outline.

use std::collections::HashMap;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::config::Paths;
use crate::lsp::{MAX_DOCUMENT_BYTES, Position, path_of};
use crate::policy::Policy;
use crate::sys::{paths, text};
use crate::tools::Output;
use crate::workspace::read_text;

const MAX_LINES: usize = 200;
const MAX_LINE_CHARS: usize = 140;
const MAX_HOVER_BYTES: usize = 4_000;

pub struct Listing<'a> {
    paths: &'a Paths,
    policy: &'a Policy,
    /// The file that was asked about.
    file: PathBuf,
    texts: HashMap<PathBuf, Option<String>>,
    lines: Vec<String>,
    count: usize,
}

impl<'a> Listing<'a> {
    pub fn new(paths: &'a Paths, policy: &'a Policy, file: PathBuf) -> Self {
        Self { paths, policy, file, texts: HashMap::new(), lines: Vec::new(), count: 0 }
    }

    /// It blocks.
    pub fn of(mut self, answer: &Value) -> Output {
        if let Some(contents) = answer.get("contents") {
            let parts = contents.as_array().map_or(std::slice::from_ref(contents), Vec::as_slice);
            let parts: Vec<_> = parts.iter().filter_map(|part| part.as_str().or(part["value"].as_str())).collect();
            return Output::new("found", text::sanitize(text::head(&parts.join("\n"), MAX_HOVER_BYTES)));
        }
        self.add_all(answer, 0);
        match self.count - self.lines.len() {
            _ if self.count == 0 => {
                self.lines.push("Nothing found. Check the line and the name, or use Grep.".to_owned())
            }
            0 => {}
            more => self.lines.push(format!("[{more} more not shown.]")),
        }
        Output::new(text::counted(self.count, "place"), self.lines.join("\n"))
    }

    fn add_all(&mut self, items: &Value, depth: usize) {
        for item in items.as_array().map_or(std::slice::from_ref(items), Vec::as_slice) {
            // A call of the hierarchy, or a symbol, wraps its place.
            let place = ["from", "to", "location"].iter().find_map(|key| item.get(key)).unwrap_or(item);
            let start =
                ["targetSelectionRange", "selectionRange", "range"].iter().find_map(|key| place.get(key)?.get("start"));
            let Some(Ok(start)) = start.map(Position::deserialize) else { continue };
            let path = match place.get("uri").or(place.get("targetUri")) {
                Some(uri) => path_of(uri),
                None => Some(self.file.clone()),
            };
            if let Some(path) = path.filter(|path| self.policy.may_read(path)) {
                self.add(path, start, depth);
            }
            if let Some(children) = item.get("children") {
                self.add_all(children, depth + 1);
            }
        }
    }

    fn add(&mut self, path: PathBuf, start: Position, depth: usize) {
        self.count += 1;
        if self.lines.len() == MAX_LINES {
            return;
        }
        // Reading a file outside the workspace needs the user's yes, so only its name is given.
        let is_inside = self.paths.workspace().any(|folder| paths::resolve(&path).starts_with(folder));
        let text = self
            .texts
            .entry(path.clone())
            .or_insert_with(|| is_inside.then(|| read_text(&path, MAX_DOCUMENT_BYTES))?);
        let line = text.as_ref().and_then(|text| text.lines().nth(start.line));
        let column = line.map_or(start.character.saturating_add(1), |line| start.column_in(line));
        let code = text::one_line(line.unwrap_or_default(), MAX_LINE_CHARS);
        let name = paths::shown(&path, &self.paths.cwd);
        self.lines.push(format!("{}{name}:{}:{column}: {code}", "  ".repeat(depth), start.line.saturating_add(1)));
    }
}
