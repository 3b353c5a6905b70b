//! From a response's bytes to text for a model.

use anyhow::{Result, bail, ensure};
use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::node::Node;

use crate::sys::{files, text};
use crate::tools::deep_stack::on_deep_stack;

const SKIPPED: [&str; 9] = ["script", "style", "noscript", "template", "svg", "iframe", "canvas", "img", "select"];
/// Browsers give up at half this depth.
const MAX_DEPTH: usize = 1_024;
/// Parsing time grows with the square of the depth, so a page that plainly exceeds it is not parsed at all.
const MAX_UNCLOSED_TAGS: usize = 5_000;
const TOO_DEEP: &str = "The page is nested too deeply to read. Try another source.";

pub async fn text_of(body: Vec<u8>, content_type: String) -> Result<String> {
    on_deep_stack(move || {
        let content_type = content_type.to_lowercase();
        let kind = content_type.split(';').next().unwrap_or_default().trim();
        let start = String::from_utf8_lossy(&body[..body.len().min(1_024)]).to_lowercase();
        let is_html = kind.contains("html") || (kind.is_empty() && start.contains("<html"));
        let declared =
            charset(&content_type).or_else(|| charset(&start).filter(|_| is_html).map(Encoding::output_encoding));
        // The body may have been cut inside a character.
        let whole_lines = body.iter().rposition(u8::is_ascii).map_or(&body[..], |last| &body[..=last]);
        let (decoded, ..) = declared.unwrap_or_else(|| files::encoding_of(whole_lines)).decode(&body);
        let is_media = ["image/", "audio/", "video/", "font/", "application/pdf"].iter().any(|it| kind.starts_with(it));
        if (is_media && !kind.ends_with("xml")) || decoded.contains('\0') {
            bail!("This is not text ({}). If you need the file, download it with Bash.", text::one_line(kind, 80));
        }
        let converted = if is_html { markdown(&decoded)?.into() } else { decoded };
        Ok(text::sanitize(&converted).into_owned())
    })
    .await?
}

fn charset(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    Encoding::for_label(rest.trim_start_matches(['"', '\'']).split(['"', '\'', ';', ' ', '>', '/']).next()?.as_bytes())
}

fn markdown(html: &str) -> Result<String> {
    let tags = html.matches('<').count();
    let closing = html.matches("</").count();
    ensure!(tags.saturating_sub(2 * closing) <= MAX_UNCLOSED_TAGS, TOO_DEEP);
    let converter = HtmlToMarkdown::builder().skip_tags(SKIPPED.to_vec()).build();
    let tree = converter.html_to_tree(html)?;
    ensure!(fits(&tree.root(), MAX_DEPTH), TOO_DEEP);
    Ok(converter.convert(&tree)?)
}

fn fits(node: &Node, levels: usize) -> bool {
    levels > 0 && std::iter::successors(node.first_child(), Node::next_sibling).all(|child| fits(&child, levels - 1))
}
