//! Jupyter notebooks: their cells as text, and changes of one cell that keep every other byte of the file.

use std::collections::HashSet;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::matching;
use super::text::text_of;
use crate::protocol::{FileChange, Node};
use crate::sys::text;

const MAX_OUTPUT_BYTES: usize = 2_000;

pub struct Notebook<'a> {
    text: &'a str,
    /// The list of cells, with its brackets.
    list: Range<usize>,
    cells: Vec<(Range<usize>, Value)>,
    /// From format 4.5 on, every cell has an id.
    has_ids: bool,
}

pub enum CellEdit {
    Replace { id: String, source: String, kind: Option<CellKind> },
    Insert { after: Option<String>, source: String, kind: CellKind },
    Delete { id: String },
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CellKind {
    Code,
    Markdown,
    Raw,
}

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    cells: &'a RawValue,
    nbformat: u32,
    #[serde(default)]
    nbformat_minor: u32,
}

pub fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ipynb"))
}

/// Refuses a change that leaves a notebook invalid, unless it was so before.
pub fn ensure_valid(change: &FileChange) -> Result<()> {
    if !is_notebook(&change.path) || !matches!(change.after, Node::File { .. }) {
        return Ok(());
    }
    let is_new = !matches!(&change.before, Node::File { bytes, .. } if !bytes.is_empty());
    let checks: [fn(&str) -> Result<()>; 2] = [|text| Notebook::parse(text).map(drop), ensure_complete];
    let [before, after] = [&change.before, &change.after].map(|node| text_of(node).unwrap_or_default());
    let kept = checks.into_iter().filter(|check| is_new || check(&before).is_ok()).try_for_each(|check| check(&after));
    kept.context("This would leave the notebook invalid, so nothing was written. NotebookEdit changes cells safely")
}

/// What Jupyter requires besides what is needed to read the cells.
fn ensure_complete(text: &str) -> Result<()> {
    let whole: Value = text.parse()?;
    ensure!(whole["metadata"].is_object() && whole["nbformat_minor"].is_u64(), "it needs metadata and nbformat_minor");
    let mut ids = HashSet::new();
    for (index, cell) in whole["cells"].as_array().into_iter().flatten().enumerate() {
        ensure!(cell["metadata"].is_object(), "cell {index} has no metadata");
        ensure!(
            cell["cell_type"] != "code" || cell.get("execution_count").is_some(),
            "cell {index} has no execution_count"
        );
        ensure!(cell["id"].as_str().is_none_or(|id| ids.insert(id)), "cell {index} has the id of another");
    }
    Ok(())
}

impl<'a> Notebook<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let stored: Stored = serde_json::from_str(text)?;
        ensure!(stored.nbformat == 4, "its format is not 4");
        let span = |raw: &RawValue| {
            let start = raw.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + raw.get().len()
        };
        let mut cells = Vec::new();
        for (index, raw) in serde_json::from_str::<Vec<&RawValue>>(stored.cells.get())?.into_iter().enumerate() {
            let cell: Value = serde_json::from_str(raw.get())?;
            let kind =
                CellKind::deserialize(&cell["cell_type"]).with_context(|| format!("cell {index} has no type"))?;
            let source = &cell["source"];
            let has_source =
                source.is_string() || source.as_array().is_some_and(|lines| lines.iter().all(Value::is_string));
            ensure!(has_source, "cell {index} has no source");
            ensure!(
                cell["outputs"].is_array() == (kind == CellKind::Code),
                "cell {index}: code, and only code, has outputs"
            );
            cells.push((span(raw), cell));
        }
        Ok(Self { text, list: span(stored.cells), cells, has_ids: stored.nbformat_minor >= 5 })
    }

    /// The cells with their outputs, and the pictures among those, in Base64.
    pub fn render(&self) -> (String, Vec<String>) {
        let mut shown = String::new();
        let mut pictures = Vec::new();
        for (index, (_, cell)) in self.cells.iter().enumerate() {
            let kind = cell["cell_type"].as_str().unwrap_or_default();
            shown += &format!("<cell id=\"{}\" type=\"{kind}\">\n", self.id_of(index));
            shown.extend(joined(&cell["source"]).lines().flat_map(|line| [line, "\n"]));
            for output in cell["outputs"].as_array().into_iter().flatten() {
                let picture = ["image/png", "image/jpeg"].iter().find_map(|kind| output["data"].get(kind));
                pictures.extend(picture.map(|lines| joined(lines).replace('\n', "")));
                let words = match picture {
                    Some(_) => format!("[picture {}]", pictures.len()),
                    None => output_text(output),
                };
                shown += &format!("<output>\n{}\n</output>\n", words.trim_end());
            }
            shown += "</cell>\n";
        }
        (shown, pictures)
    }

    /// The text of the file after the edit.
    pub fn edit(&self, edit: &CellEdit) -> Result<String> {
        let (range, new) = match edit {
            CellEdit::Replace { id, source, kind } => {
                let index = self.index_of(id)?;
                (self.cells[index].0.clone(), self.spelt(&with_source(self.cells[index].1.clone(), source, *kind)))
            }
            CellEdit::Insert { after, source, kind } => {
                let mut cell = json!({ "metadata": {} });
                if self.has_ids {
                    cell["id"] = format!("{:08x}", fastrand::u32(..)).into();
                }
                let cell = self.spelt(&with_source(cell, source, Some(*kind)));
                let gap = self.gap();
                match (after, self.cells.first()) {
                    (Some(id), _) => {
                        let end = self.cells[self.index_of(id)?].0.end;
                        (end..end, format!(",{gap}{cell}"))
                    }
                    (None, Some((first, _))) => (first.start..first.start, format!("{cell},{gap}")),
                    (None, None) => (self.list.clone(), format!("[{gap}{cell}\n ]")),
                }
            }
            CellEdit::Delete { id } => {
                let index = self.index_of(id)?;
                let span = &self.cells[index].0;
                match (index.checked_sub(1), self.cells.get(index + 1)) {
                    (_, Some((next, _))) => (span.start..next.start, String::new()),
                    (Some(before), None) => (self.cells[before].0.end..span.end, String::new()),
                    (None, None) => (self.list.clone(), "[]".to_owned()),
                }
            }
        };
        let mut text = self.text.to_owned();
        text.replace_range(range, &new);
        Ok(text)
    }

    /// Replaces text in the cells' sources. `None` if no cell has `old`.
    pub fn replace(&self, old: &str, new: &str, all: bool) -> Result<Option<String>> {
        let sources = self.cells.iter().map(|(_, cell)| joined(&cell["source"])).enumerate();
        let found: Vec<_> = sources.filter(|(_, source)| source.contains(old)).collect();
        if found.len() > 1 && !all {
            let ids: Vec<_> = found.iter().map(|(index, _)| self.id_of(*index)).collect();
            bail!(
                "old_string is in the cells {}. Add the lines around the one you mean, or set replace_all.",
                ids.join(", ")
            );
        }
        let mut text = self.text.to_owned();
        for (index, source) in found.iter().rev() {
            let (span, cell) = &self.cells[*index];
            let source = matching::replace(source, old, new, all)?;
            text.replace_range(span.clone(), &self.spelt(&with_source(cell.clone(), &source, None)));
        }
        Ok((!found.is_empty()).then_some(text))
    }

    fn id_of(&self, index: usize) -> String {
        self.cells[index].1["id"].as_str().map_or_else(|| format!("cell-{index}"), str::to_owned)
    }

    /// A cell is known by its id, or by its place from 0, as `cell-2` or `2`.
    fn index_of(&self, id: &str) -> Result<usize> {
        let by_place = || id.trim_start_matches("cell-").parse().ok().filter(|index| *index < self.cells.len());
        self.cells.iter().position(|(_, cell)| cell["id"] == id).or_else(by_place).with_context(|| {
            let ids: Vec<_> = (0..self.cells.len()).map(|index| self.id_of(index)).collect();
            format!("There is no cell {id:?}. Use one of: {}", text::one_line(&ids.join(", "), 2_000))
        })
    }

    /// The line end and indentation before a cell. Jupyter's own, if there is no cell.
    fn gap(&self) -> &str {
        self.cells.first().and_then(|(first, _)| self.text.get(self.list.start + 1..first.start)).unwrap_or("\n  ")
    }

    /// A cell in the file's own layout.
    fn spelt(&self, cell: &Value) -> String {
        let gap = self.gap();
        let Some((_, indent)) = gap.rsplit_once('\n') else { return cell.to_string() };
        let step = &indent.as_bytes()[..indent.len() / 2];
        let mut bytes = Vec::new();
        let formatter = serde_json::ser::PrettyFormatter::with_indent(step);
        // Writing a value to memory cannot fail.
        let _ = cell.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter));
        String::from_utf8_lossy(&bytes).replace('\n', gap)
    }
}

/// The outputs of a code cell go, since they are not those of the new source.
fn with_source(mut cell: Value, source: &str, kind: Option<CellKind>) -> Value {
    cell["source"] = source.split_inclusive('\n').collect();
    if let Some(kind) = kind {
        cell["cell_type"] = json!(kind);
    }
    let is_code = cell["cell_type"] == "code";
    if is_code {
        cell["outputs"] = json!([]);
        cell["execution_count"] = Value::Null;
    }
    if let Some(fields) = cell.as_object_mut() {
        let foreign: &[&str] = if is_code { &["attachments"] } else { &["outputs", "execution_count"] };
        fields.retain(|name, _| !foreign.contains(&name.as_str()));
        fields.sort_keys();
    }
    cell
}

/// The format allows one string, or a list of lines.
fn joined(lines: &Value) -> String {
    match lines {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn output_text(output: &Value) -> String {
    let whole = match output["traceback"].as_array() {
        Some(frames) => {
            let frames: Vec<_> = frames.iter().filter_map(Value::as_str).collect();
            format!("{}: {}\n{}", joined(&output["ename"]), joined(&output["evalue"]), frames.join("\n"))
        }
        None => output.get("text").or(output["data"].get("text/plain")).map_or("[not text]".to_owned(), joined),
    };
    let clean = text::sanitize(&whole);
    match text::head(&clean, MAX_OUTPUT_BYTES) {
        start if start.len() < clean.len() => format!("{start}\n[{} more bytes]", clean.len() - start.len()),
        all => all.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// With a number and an escape that a parser would write differently.
    const METADATA: &str = r#""metadata": {"step": 1e-05, "name": "\u00e9"}"#;

    proptest! {
        #![proptest_config(crate::sys::seeded(100))]

        #[test]
        fn edits_keep_it_valid_and_leave_the_rest_alone(edits in prop::collection::vec((0..3, 0..4usize, "[a\"\\\\\né]{0,5}"), 1..10)) {
            let mut text = format!("{{\n \"cells\": [],\n {METADATA},\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}}\n");
            let mut expected: Vec<String> = Vec::new();
            for (verb, place, source) in edits {
                let id = place.to_string();
                let exists = place < expected.len();
                let edit = match verb {
                    0 if exists => {
                        expected[place].clone_from(&source);
                        CellEdit::Replace { id, source, kind: Some(CellKind::Markdown) }
                    }
                    1 if exists => {
                        expected.remove(place);
                        CellEdit::Delete { id }
                    }
                    _ => {
                        expected.insert(if exists { place + 1 } else { 0 }, source.clone());
                        CellEdit::Insert { after: exists.then_some(id), source, kind: CellKind::Code }
                    }
                };
                text = Notebook::parse(&text).unwrap().edit(&edit).unwrap();
                let sources: Vec<_> = Notebook::parse(&text).unwrap().cells.iter().map(|(_, cell)| joined(&cell["source"])).collect();
                prop_assert_eq!(&sources, &expected);
                prop_assert!(text.contains(METADATA));
            }
        }
    }
}
