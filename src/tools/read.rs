//! Reads a page of a text file or a notebook, some pages of a PDF, or a picture.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Call, MAX_RESULT_CHARS, ModelFacts, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::ToolCall;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Effect, ToolSpec};
use crate::sys::{blocking, paths};
use crate::tools::Definition;
use crate::workspace::{self, PageRequest, ReadOutput, pdf};

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits { kind: ToolKind::Read, is_essential: true, ..ToolTraits::named("Read") },
    build: |services| Some(Arc::new(Read { has_large_pages: services.config.settings.aids.large_pages })),
};

/// The size of a page for a window of up to 224,000 tokens, and its number of lines.
const PAGE_BYTES: usize = 28_000;
const PAGE_LINES: usize = 2_000;
const MAX_PAGE_BYTES: usize = 112_000;
const MIN_PAGE_BYTES: usize = 1_000;
/// Room in a result for the notes after the page.
const NOTES_BYTES: usize = MAX_RESULT_CHARS - PAGE_BYTES;

pub struct Read {
    has_large_pages: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    file_path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Number of lines
    limit: Option<usize>,
    /// Of a PDF, such as 1-5
    pages: Option<String>,
}

/// The most characters of a result of this tool that a model with this window is given.
pub fn max_result_chars(tool: &str, window: u64) -> usize {
    if tool == DEFINITION.traits.name { page_bytes(window).max(PAGE_BYTES) + NOTES_BYTES } else { MAX_RESULT_CHARS }
}

/// About a thirtieth of a large window. A small one gets what fits in a result.
fn page_bytes(window: u64) -> usize {
    let window = usize::try_from(window).unwrap_or(usize::MAX);
    (window / 8).clamp(PAGE_BYTES, MAX_PAGE_BYTES).min(window.saturating_sub(MIN_PAGE_BYTES)).max(MIN_PAGE_BYTES)
}

impl Read {
    fn page(&self, window: u64) -> PageRequest {
        let max_bytes = page_bytes(window).min(if self.has_large_pages { usize::MAX } else { PAGE_BYTES });
        PageRequest { first: 0, max_lines: PAGE_LINES * (max_bytes / PAGE_BYTES).max(1), max_bytes }
    }

    fn spec_with(PageRequest { max_lines, max_bytes, .. }: PageRequest) -> ToolSpec {
        let description = format!(
            "Reads a file. It takes text, images, PDFs and notebooks. A call gives up to {max_lines} lines or {} KB, \
             and says how to read on. Each line starts with its number and →, which are not part of the file.",
            max_bytes / 1_000
        );
        spec_of::<Parameters>(DEFINITION.traits.name, &description)
    }
}

#[async_trait]
impl Tool for Read {
    fn spec(&self) -> ToolSpec {
        Self::spec_with(PageRequest { first: 0, max_lines: PAGE_LINES, max_bytes: PAGE_BYTES })
    }

    fn spec_for(&self, model: &ModelFacts) -> Option<ToolSpec> {
        Some(Self::spec_with(self.page(model.window)))
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { file_path, offset, limit, pages } = parse_arguments(arguments)?;
        ensure!(!file_path.is_empty(), "file_path is empty. Give the path of a file.");
        let path = scope.paths.absolute(file_path);
        let name = paths::shown(&path, &scope.paths.cwd);
        let pages = pages.filter(|pages| !pages.trim().is_empty());
        let mut page = self.page(scope.window);
        page.first = offset.unwrap_or(1).saturating_sub(1);
        page.max_lines = limit.filter(|limit| *limit > 0).unwrap_or(page.max_lines);
        scope.paths.temp.will_read(&path);
        // Resolved now, so that a symlink cannot be retargeted after the permission check.
        let resolved = scope.paths.temp.resolve(&path);
        Ok(Prepared::run(name.clone(), vec![Effect::Read(path)], async move |call: Call| {
            let shown = name.clone();
            let read =
                blocking(move || workspace::read(&resolved, &shown, page, || call.cancel.is_cancelled())).await?;
            Ok(match read {
                ReadOutput::Page { summary, mut text, seen, images } => {
                    text += if pages.is_some() { "\n[Ignored: `pages`, since this is not a PDF.]" } else { "" };
                    Output { seen: Vec::from_iter(seen), images, ..Output::new(summary, text) }
                }
                ReadOutput::Image(image) => {
                    let summary = format!("image, {}×{}", image.width, image.height);
                    Output { images: vec![image], ..Output::new(&summary, format!("{name}: {summary}")) }
                }
                ReadOutput::Pdf(bytes) => {
                    let (summary, mut text) = pdf::read(bytes, &name, pages.as_deref(), page.max_bytes).await?;
                    let has_lines = page.first > 0 || limit.is_some();
                    text += if has_lines { "\n[Ignored: `offset` and `limit`. A PDF is read by `pages`.]" } else { "" };
                    Output::new(summary, text)
                }
            })
        }))
    }
}

/// For a file that the user named.
pub fn read_call(file: &str) -> ToolCall {
    ToolCall::by_user(DEFINITION.traits.name, Arguments::from_iter([("file_path".to_owned(), file.into())]))
}
