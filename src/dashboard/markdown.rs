//! Markdown as a tree that the page turns into elements.
//!
//! HTML stays text, an image becomes a link to it, and only `http` and `https` links keep their address.

use pulldown_cmark::{CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag};
use serde::Serialize;

/// Elements that nest deeper are left out, and their text is kept.
const MAX_DEPTH: usize = 32;
/// The unfinished block of a stream is parsed again for every delta up to this size.
const SMALL_BLOCK_BYTES: usize = 2 << 10;
/// A larger one is parsed again once it has grown by this fraction, which keeps the total work linear.
const GROWTH_DIVISOR: usize = 16;

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum MarkdownNode {
    Text(String),
    Element(MarkdownElement),
}

#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MarkdownElement {
    tag: HtmlTag,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// The first number of an ordered list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    /// The word after a fence.
    #[serde(skip_serializing_if = "Option::is_none")]
    language: Option<String>,
    children: Vec<MarkdownNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
enum HtmlTag {
    A,
    Blockquote,
    Br,
    Code,
    Em,
    H3,
    H4,
    Hr,
    Li,
    Ol,
    P,
    Pre,
    S,
    Span,
    Strong,
    Table,
    Td,
    Th,
    Thead,
    Tr,
    Ul,
}

/// How a delta changes the reply that is streaming.
#[derive(Debug, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum MarkdownDelta {
    /// Both replace the previous `unfinished`. The blocks in `finished` are not sent again.
    Replace { finished: Vec<MarkdownNode>, unfinished: Vec<MarkdownNode> },
    /// Plain text for the end of `unfinished`, until that is parsed again.
    Append { text: String },
}

/// Parses a growing text. The offsets are in bytes.
#[derive(Default)]
pub struct MarkdownStream {
    unfinished_start: usize,
    parsed_end: usize,
    sent_end: usize,
}

pub fn parse(text: &str) -> Vec<MarkdownNode> {
    parse_blocks(text).0
}

impl MarkdownStream {
    /// `text` is all that has streamed so far.
    pub fn update(&mut self, text: &str) -> MarkdownDelta {
        let tail = text.get(self.unfinished_start..).unwrap_or_default();
        let growth = text.len().saturating_sub(self.parsed_end);
        if tail.len() > SMALL_BLOCK_BYTES && growth < tail.len() / GROWTH_DIVISOR {
            let unsent = text.get(self.sent_end..).unwrap_or_default().to_owned();
            self.sent_end = text.len();
            return MarkdownDelta::Append { text: unsent };
        }
        // The parser would drop trailing white space, so it is left for the next `Append`.
        let trimmed = tail.trim_end();
        self.parsed_end = text.len();
        self.sent_end = self.unfinished_start + trimmed.len();

        let (mut finished, starts) = parse_blocks(trimmed);
        // A block may still join the one before it until its first line is complete: `2` can become `2. item`.
        let last_newline = tail.rfind('\n').unwrap_or(0);
        let finished_count = starts.iter().rposition(|start| *start < last_newline).unwrap_or(0);
        if finished_count > 0 {
            let before = tail.get(..starts[finished_count]).unwrap_or_default();
            self.unfinished_start += before.rfind(['\n', '\r']).map_or(0, |newline| newline + 1);
        }
        let unfinished = finished.split_off(finished_count);
        MarkdownDelta::Replace { finished, unfinished }
    }
}

/// The top-level blocks, and the offset at which each starts.
fn parse_blocks(text: &str) -> (Vec<MarkdownNode>, Vec<usize>) {
    let mut tree = TreeBuilder::default();
    let mut starts = Vec::new();
    for (event, range) in
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).into_offset_iter()
    {
        if tree.open.is_empty() {
            starts.push(range.start);
        }
        tree.add(event);
    }
    starts.truncate(tree.blocks.len());
    (tree.blocks, starts)
}

#[derive(Default)]
struct TreeBuilder {
    blocks: Vec<MarkdownNode>,
    /// Outermost first.
    open: Vec<MarkdownElement>,
    /// How many elements beyond [`MAX_DEPTH`] are open.
    skipped: usize,
}

impl TreeBuilder {
    fn add(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.start(self.element(&tag)),
            Event::End(_) => self.end(),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text(&text),
            Event::Code(code) => {
                self.start(MarkdownElement::new(HtmlTag::Code));
                self.text(&code);
                self.end();
            }
            Event::SoftBreak | Event::HardBreak => self.push(MarkdownElement::new(HtmlTag::Br)),
            Event::Rule => self.push(MarkdownElement::new(HtmlTag::Hr)),
            // The other events need options that are off.
            _ => {}
        }
    }

    fn element(&self, tag: &Tag) -> MarkdownElement {
        let html_tag = match tag {
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if is_web_address(dest_url) => {
                return MarkdownElement { href: Some(dest_url.to_string()), ..MarkdownElement::new(HtmlTag::A) };
            }
            Tag::List(Some(start)) => {
                return MarkdownElement { start: Some(*start), ..MarkdownElement::new(HtmlTag::Ol) };
            }
            Tag::List(None) => HtmlTag::Ul,
            Tag::Item => HtmlTag::Li,
            Tag::Paragraph | Tag::HtmlBlock => HtmlTag::P,
            // The page's own headings take the first two levels.
            Tag::Heading { level: HeadingLevel::H1 | HeadingLevel::H2, .. } => HtmlTag::H3,
            Tag::Heading { .. } => HtmlTag::H4,
            Tag::BlockQuote(_) => HtmlTag::Blockquote,
            Tag::CodeBlock(CodeBlockKind::Fenced(words)) => {
                let language = words.split([' ', ',']).next().filter(|word| !word.is_empty()).map(str::to_lowercase);
                return MarkdownElement { language, ..MarkdownElement::new(HtmlTag::Pre) };
            }
            Tag::CodeBlock(_) => HtmlTag::Pre,
            Tag::Table(_) => HtmlTag::Table,
            Tag::TableHead => HtmlTag::Thead,
            Tag::TableRow => HtmlTag::Tr,
            Tag::TableCell if self.open.last().is_some_and(|parent| parent.tag == HtmlTag::Thead) => HtmlTag::Th,
            Tag::TableCell => HtmlTag::Td,
            Tag::Emphasis => HtmlTag::Em,
            Tag::Strong => HtmlTag::Strong,
            Tag::Strikethrough => HtmlTag::S,
            _ => HtmlTag::Span,
        };
        MarkdownElement::new(html_tag)
    }

    fn start(&mut self, element: MarkdownElement) {
        if self.open.len() < MAX_DEPTH {
            self.open.push(element);
        } else {
            self.skipped += 1;
        }
    }

    fn end(&mut self) {
        if self.skipped > 0 {
            self.skipped -= 1;
        } else if let Some(mut element) = self.open.pop() {
            if element.children.is_empty() {
                element.children.extend(element.href.clone().map(MarkdownNode::Text));
            }
            self.push(element);
        }
    }

    fn text(&mut self, text: &str) {
        let siblings = self.siblings();
        match siblings.last_mut() {
            Some(MarkdownNode::Text(last)) => last.push_str(text),
            _ => siblings.push(MarkdownNode::Text(text.to_owned())),
        }
    }

    fn push(&mut self, element: MarkdownElement) {
        self.siblings().push(MarkdownNode::Element(element));
    }

    fn siblings(&mut self) -> &mut Vec<MarkdownNode> {
        self.open.last_mut().map_or(&mut self.blocks, |parent| &mut parent.children)
    }
}

impl MarkdownElement {
    fn new(tag: HtmlTag) -> Self {
        Self { tag, href: None, start: None, language: None, children: Vec::new() }
    }
}

fn is_web_address(address: &str) -> bool {
    let scheme = address.split_once("://").map_or("", |(scheme, _)| scheme);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(nodes: &[MarkdownNode]) -> String {
        let node = |node: &MarkdownNode| match node {
            MarkdownNode::Text(text) => text.clone(),
            MarkdownNode::Element(MarkdownElement { tag, href, children, .. }) => {
                let href = href.as_ref().map(|href| format!("={href}")).unwrap_or_default();
                format!("{tag:?}{href}[{}]", outline(children))
            }
        };
        nodes.iter().map(node).collect()
    }

    #[test]
    fn only_web_links_are_kept_and_html_is_text() {
        let cases = [
            ("~~x~~ ``a`b``", "P[S[x] Code[a`b]]"),
            ("|a\\|b|\n|-|\n|c|", "Table[Thead[Th[a|b]]Tr[Td[c]]]"),
            ("a <b>c</b>", "P[a <b>c</b>]"),
            ("<script>x</script>", "P[<script>x</script>]"),
            ("[a](HTTPS://example.invalid)", "P[A=HTTPS://example.invalid[a]]"),
            ("[a](javascript:x//http://y) [b](/api) <file:///c>", "P[Span[a] Span[b] Span[file:///c]]"),
            ("![](http://example.invalid/a)", "P[A=http://example.invalid/a[http://example.invalid/a]]"),
        ];
        for (text, expected) in cases {
            assert_eq!(outline(&parse(text)), expected);
        }
    }

    #[test]
    fn nesting_stops_at_the_limit_and_keeps_the_text() {
        let nodes = parse(&format!("{} deep\n\nafter", ">".repeat(10_000)));
        assert_eq!(
            outline(&nodes),
            format!("{}deep{}P[after]", "Blockquote[".repeat(MAX_DEPTH), "]".repeat(MAX_DEPTH))
        );
    }

    #[test]
    fn a_stream_gives_the_same_tree_for_any_size_of_delta() {
        let text = "# Héron\n\none\n#two\n\n1. a\n\n2. b\n   - c\n\n| d |\n|---|\n| e |\n| f |\n\n\
                    ```\ng\n\nh\n```\n\n    code\n\n---\n> i\n\nTitle\n===\nend";
        for step in 1..20 {
            let mut stream = MarkdownStream::default();
            let mut nodes = Vec::new();
            let mut last = Vec::new();
            for end in text.char_indices().map(|(at, _)| at).step_by(step).chain([text.len()]) {
                let MarkdownDelta::Replace { finished, unfinished } = stream.update(text.get(..end).unwrap()) else {
                    panic!("a small block is always parsed");
                };
                nodes.extend(finished);
                last = unfinished;
            }
            nodes.extend(last);
            assert_eq!(outline(&nodes), outline(&parse(text)), "deltas of {step}");
        }
    }

    #[test]
    fn a_long_block_costs_linear_work_and_loses_no_text() {
        let mut stream = MarkdownStream::default();
        let mut text = String::new();
        let mut shown = String::new();
        let mut sent_bytes = 0;
        for _ in 0..10_000 {
            text += "twenty bytes of text ";
            match stream.update(&text) {
                MarkdownDelta::Replace { unfinished, .. } => {
                    shown = outline(&unfinished).trim_end_matches(']').to_owned();
                    sent_bytes += shown.len();
                }
                MarkdownDelta::Append { text } => shown += &text,
            }
        }
        assert_eq!(shown.trim_end(), format!("P[{}", text.trim_end()));
        assert!(sent_bytes < (GROWTH_DIVISOR + 2) * text.len(), "{sent_bytes}");
    }
}
