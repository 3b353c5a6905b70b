//! Reading a file for a model, a bounded page at a time. Every error is written for the model.

use std::fs;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::Encoding;

use super::codec::Codec;
use super::images::{MAX_IMAGE_BYTES, is_image, picture};
use super::notebook::{Notebook, is_notebook};
use super::text::Text;
use super::{MAX_EDITABLE_BYTES, format_size, lines, pdf, seen, writer};
use crate::protocol::{Image, SeenFile};
use crate::sys::text::{counted, head};

const MAX_NOTEBOOK_PICTURES: usize = 4;
const CHUNK_BYTES: u64 = 256 << 10;

pub enum ReadOutput {
    Page {
        summary: String,
        text: String,
        seen: Option<SeenFile>,
        images: Vec<Image>,
    },
    Image(Image),
    /// For [`pdf::read`].
    Pdf(Vec<u8>),
}

#[derive(Clone, Copy, Default)]
pub struct PageRequest {
    /// Counting from 0.
    pub first: usize,
    pub max_lines: usize,
    pub max_bytes: usize,
}

/// `path` is resolved, and messages call it `name`.
pub fn read(path: &Path, name: &str, request: PageRequest, is_cancelled: impl Fn() -> bool) -> Result<ReadOutput> {
    let unreadable = |error: io::Error| match writer::is_not_found(&error) {
        true => anyhow!("{name} does not exist. {}", suggestion(path)),
        false => anyhow!("Cannot read {name}: {error}. Check the path, or use Bash."),
    };
    let metadata = fs::metadata(path).map_err(unreadable)?;
    ensure!(!metadata.is_dir(), "{name} is a folder. List it with Glob, or give the path of a file.");
    let mut file = writer::open_regular(path, &metadata).map_err(unreadable)?;
    let mut more = |bytes: &mut Vec<u8>, most: u64| file.by_ref().take(most).read_to_end(bytes).map_err(unreadable);
    let mut bytes = Vec::new();
    more(&mut bytes, CHUNK_BYTES)?;
    if is_image(&bytes) {
        more(&mut bytes, MAX_IMAGE_BYTES)?;
        return picture(&bytes).map(ReadOutput::Image).with_context(|| format!("Cannot show {name}"));
    }
    if pdf::is_pdf(&bytes) {
        ensure!(
            metadata.len() <= pdf::MAX_BYTES,
            "{name} is over {}. Use `pdftotext` in Bash.",
            format_size(pdf::MAX_BYTES)
        );
        more(&mut bytes, pdf::MAX_BYTES)?;
        return Ok(ReadOutput::Pdf(bytes));
    }
    let binary = || {
        anyhow!(
            "{name} is a binary file of {}. Inspect it with Bash, e.g. `file` or `xxd`.",
            format_size(metadata.len())
        )
    };
    let PageRequest { first, max_bytes, .. } = request;
    let mut page = Page { request, ..Page::default() };
    if metadata.len() <= MAX_EDITABLE_BYTES {
        more(&mut bytes, MAX_EDITABLE_BYTES)?;
        let bytes: Arc<[u8]> = bytes.into();
        let text = Text::of(&bytes).ok_or_else(binary)?;
        let all = lines::split(&text.string);
        if let Some(Ok(notebook)) = is_notebook(path).then(|| Notebook::parse(&text.string)) {
            return page.of_notebook(name, &notebook, seen::seen(path, &bytes, Vec::new(), all.len()));
        }
        all.iter().for_each(|line| page.push(line));
        let shown = vec![(first, first + page.whole_lines)];
        let seen = seen::seen(path, &bytes, shown, all.len());
        return page.finish(name, Some(all.len()), text.codec.encoding, Some(seen));
    }
    // Too large to edit, so it need not be hashed, held or read to its end.
    let whole_lines = bytes.iter().rposition(|byte| *byte == b'\n').map_or(bytes.len(), |end| end & !1);
    let codec = Codec::detect(&bytes[..whole_lines]).ok_or_else(binary)?;
    let mut decoder = codec.encoding.new_decoder_with_bom_removal();
    let mut chunk = String::with_capacity(4 * CHUNK_BYTES as usize);
    let mut line = String::new();
    while !bytes.is_empty() && !page.is_full {
        ensure!(!is_cancelled(), "The read was interrupted.");
        chunk.clear();
        let _ = decoder.decode_to_string(&bytes, &mut chunk, false);
        for piece in chunk.split_inclusive('\n') {
            line.push_str(head(piece, (2 * max_bytes).saturating_sub(line.len())));
            if piece.ends_with('\n') {
                page.push(&line);
                line.clear();
            }
        }
        if line.len() > max_bytes && page.passed >= first {
            page.push(&std::mem::take(&mut line));
        }
        bytes.clear();
        more(&mut bytes, CHUNK_BYTES)?;
    }
    if !line.is_empty() {
        page.push(&line);
    }
    let total = (!page.is_full).then_some(page.passed);
    page.finish(name, total, codec.encoding, None)
}

#[derive(Default)]
struct Page {
    request: PageRequest,
    passed: usize,
    text: String,
    whole_lines: usize,
    /// Its only line is longer than a page.
    is_cut: bool,
    is_full: bool,
}

impl Page {
    /// Its lines are those of the cells as shown. So the file counts as seen only if all of them are.
    fn of_notebook(mut self, name: &str, notebook: &Notebook, mut seen: SeenFile) -> Result<ReadOutput> {
        let (cells, pictures) = notebook.render();
        let all = lines::split(&cells);
        all.iter().for_each(|line| self.push(line));
        if self.whole_lines == all.len() {
            seen.add(&[(0, seen.total_lines)]);
        }
        let on_page = (1..).zip(&pictures).filter(|(number, _)| self.text.contains(&format!("→[picture {number}]\n")));
        let decoded =
            on_page.filter_map(|(number, encoded)| Some((number, picture(&STANDARD.decode(encoded).ok()?).ok()?)));
        let (numbers, attached): (Vec<usize>, Vec<Image>) = decoded.take(MAX_NOTEBOOK_PICTURES).unzip();
        let mut output = self.finish(name, Some(all.len()), encoding_rs::UTF_8, Some(seen))?;
        if let ReadOutput::Page { text, images, .. } = &mut output {
            if !pictures.is_empty() {
                *text += &format!("\n[Of {}, these are attached: {numbers:?}.]", counted(pictures.len(), "picture"));
            }
            *text +=
                "\n[A notebook, shown by cell. NotebookEdit, which ToolSearch finds, replaces, adds or deletes one.]";
            *images = attached;
        }
        Ok(output)
    }

    fn push(&mut self, line: &str) {
        let PageRequest { first, max_lines, max_bytes } = self.request;
        let index = self.passed;
        let content = lines::parts(line).0;
        self.passed += 1;
        if index < first || self.is_full {
            return;
        }
        if self.whole_lines < max_lines && self.text.len() + content.len() <= max_bytes {
            self.text += &lines::numbered(index, content);
            self.whole_lines += 1;
            return;
        }
        (self.is_full, self.is_cut) = (true, self.whole_lines == 0);
        if self.is_cut {
            self.text = lines::numbered(index, head(content, max_bytes));
        }
    }

    fn finish(
        self,
        name: &str,
        total: Option<usize>,
        encoding: &'static Encoding,
        seen: Option<SeenFile>,
    ) -> Result<ReadOutput> {
        let Self { request: PageRequest { first, max_bytes, .. }, mut text, .. } = self;
        let end = first + self.whole_lines + usize::from(self.is_cut);
        let summary = match total {
            Some(0) => {
                return Ok(ReadOutput::Page {
                    summary: "empty".into(),
                    text: "[The file is empty.]".into(),
                    seen,
                    images: Vec::new(),
                });
            }
            Some(total) if first >= total => bail!("{name} has only {}. Use a smaller offset.", counted(total, "line")),
            Some(total) if first == 0 && end == total => counted(total, "line"),
            Some(total) => format!("lines {}-{end} of {total}", first + 1),
            None => format!("lines {}-{end} of a very large file", first + 1),
        };
        if self.is_cut {
            text += &format!(
                "[Line {end} is cut here. For more of it use Grep, or Bash: sed -n {end}p FILE | cut -b {max_bytes}-{}]\n",
                2 * max_bytes
            );
        }
        if total.is_none_or(|total| end < total) {
            text += &format!("[Shown: {summary}. Read on with offset {}.]\n", end + 1);
        }
        if encoding != encoding_rs::UTF_8 {
            text += &format!("[Decoded from {}. Edits keep that encoding.]\n", encoding.name());
        }
        text.pop();
        Ok(ReadOutput::Page { summary, text, seen, images: Vec::new() })
    }
}

/// A neighbour with much the same name, if there is one.
fn suggestion(path: &Path) -> String {
    let wanted = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let neighbours = path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let names = neighbours.take(5_000).filter_map(|entry| entry.file_name().into_string().ok());
    let scored = names.map(|name| (strsim::damerau_levenshtein(&name.to_lowercase(), &wanted), name));
    match scored.filter(|(distance, _)| *distance <= 2 && distance * 3 < wanted.len()).min() {
        Some((_, name)) => format!("The same folder has {name}: read that, or find the file with Glob."),
        None => "Find the file with Glob.".to_owned(),
    }
}
