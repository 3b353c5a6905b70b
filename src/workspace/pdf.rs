//! The text of a PDF's pages.
//!
//! On a damaged file the parser may panic, overflow its stack, loop or exhaust memory. So it runs in a process of its
//! own, which is longrein's program again under [`HELPER_NAME`]. That reads the file from standard input, and writes a
//! line of JSON with the number of pages and then one for each page.

use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::sys::process::{Supervised, own_program};
use crate::sys::text::{counted, head, sanitize};

pub const HELPER_NAME: &str = "longrein-pdf";
pub(super) const MAX_BYTES: u64 = 128 << 20;
const MAX_PAGES: usize = 20;
const MAX_MEMORY_BYTES: u64 = 2 << 30;
const MAX_TEXT_BYTES: u64 = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn is_pdf(start: &[u8]) -> bool {
    start.starts_with(b"%PDF-")
}

/// The helper's whole job. `pages` counts from 1.
pub fn serve(pages: impl Iterator<Item = u32>, mut input: impl Read, mut output: impl Write) -> Result<()> {
    let _ = setrlimit(Resource::Data, Rlimit { current: Some(MAX_MEMORY_BYTES), maximum: Some(MAX_MEMORY_BYTES) });
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    let mut document = pdf_extract::Document::load_mem(&bytes)?;
    if document.is_encrypted() {
        document.decrypt("")?;
    }
    let total = document.get_pages().len();
    writeln!(output, "{total}")?;
    for page in pages.filter(|page| *page as usize <= total) {
        let extracted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut text = String::new();
            pdf_extract::output_doc_page(&document, &mut pdf_extract::PlainTextOutput::new(&mut text), page).ok()?;
            Some(text)
        }));
        writeln!(output, "{}", serde_json::json!(extracted.ok().flatten()))?;
    }
    Ok(())
}

/// Returns a summary, and the text for the model. `pages` is as the model wrote it, such as `3` or `1-4,9`.
pub async fn read(bytes: Vec<u8>, name: &str, pages: Option<&str>, max_bytes: usize) -> Result<(String, String)> {
    let wanted = page_numbers(pages.unwrap_or("1-"))?;
    let extracted = tokio::time::timeout(TIMEOUT, extract(bytes, &wanted)).await;
    let extracted = extracted.with_context(|| format!("{name} took over {TIMEOUT:?} to read. Try fewer pages"))??;
    let mut lines = extracted.lines();
    let Some(total @ 1..) = lines.next().and_then(|line| line.parse::<u32>().ok()) else {
        bail!("{name} is a damaged PDF, or needs a password. Try `pdftotext` in Bash, or ask for another copy.");
    };
    let has_pages = counted(total as usize, "page");
    ensure!(wanted[0] <= total, "{name} has only {has_pages}. Use smaller numbers.");
    let mut text = String::new();
    let mut shown = Vec::new();
    let mut unreadable = 0;
    for page in wanted.iter().filter(|page| **page <= total) {
        let content: Option<String> = lines.next().and_then(|line| serde_json::from_str(line).ok()).flatten();
        unreadable += usize::from(content.is_none());
        let content = sanitize(match content.as_deref().map(str::trim) {
            None => "[This page cannot be read. Try `pdftotext` in Bash.]",
            Some("") => {
                "[No text: it may be a scan, or damaged. Make a picture of it with `pdftoppm -png`, and Read that.]"
            }
            Some(content) => content,
        });
        if !shown.is_empty() && text.len() + content.len() > max_bytes {
            break;
        }
        let cut = if content.len() > max_bytes { "\n[The page is cut here.]" } else { "" };
        text += &format!("--- Page {page} of {total} ---\n{}{cut}\n", head(&content, max_bytes));
        shown.push(*page);
    }
    ensure!(unreadable < shown.len(), "{name} is a damaged PDF: its pages cannot be read. Try `pdftotext` in Bash.");
    let last = shown.last().copied().unwrap_or(total);
    let next = wanted.get(shown.len()).copied().unwrap_or(last + 1);
    if next <= total {
        text += &format!("[Read on with pages \"{next}-\".]\n");
    }
    let summary = if shown.len() == total as usize { has_pages } else { format!("{} of {has_pages}", shown.len()) };
    Ok((summary, text + "[Text only: pictures and layout are left out.]"))
}

/// In order, and at most [`MAX_PAGES`].
fn page_numbers(written: &str) -> Result<Vec<u32>> {
    let range = |part: &str| {
        let (first, last) = part.split_once(['-', '–']).unwrap_or((part, part));
        let first: u32 = first.trim().parse().ok().filter(|first| (1..1_000_000).contains(first))?;
        let last = if last.trim().is_empty() { u32::MAX } else { last.trim().parse().ok()? };
        (first <= last).then(|| (first..=last).take(MAX_PAGES))
    };
    let ranges: Option<Vec<_>> = written.split(',').map(range).collect();
    let mut pages: Vec<u32> =
        ranges.context("Write pages as 3, 1-5 or 1-4,9, counting from 1.")?.into_iter().flatten().collect();
    pages.sort_unstable();
    pages.dedup();
    pages.truncate(MAX_PAGES);
    Ok(pages)
}

async fn extract(bytes: Vec<u8>, pages: &[u32]) -> Result<String> {
    let mut command = tokio::process::Command::new(own_program()?);
    command.arg0(HELPER_NAME).args(pages.iter().map(u32::to_string)).env_clear();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut helper = Supervised::spawn(command).context("cannot start the PDF reader")?;
    let mut output = Vec::new();
    if let (Some(mut stdin), Some(stdout)) = (helper.stdin.take(), helper.stdout.take()) {
        // If the helper has died, its output says how far it got.
        let _ = stdin.write_all(&bytes).await;
        drop(stdin);
        stdout.take(MAX_TEXT_BYTES).read_to_end(&mut output).await?;
    }
    Ok(String::from_utf8_lossy(&output).into_owned())
}
