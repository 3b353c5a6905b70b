//! Long pastes and images, shown in the draft as chips: placeholders such as `[Image #1]`. Deleting a chip drops its
//! content.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::config::Paths;
use crate::protocol::Image;
use crate::sys::text::{compact_number, counted};

/// A paste within both limits is shown as it is.
const MAX_PLAIN_LINES: usize = 10;
const MAX_PLAIN_BYTES: usize = 1_000;
/// A line up to this long, such as a path or a name, counts as typed.
const MAX_UNMARKED_BYTES: usize = 300;
const IMAGE_EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

#[derive(Default)]
pub struct Attachments {
    /// Each with its chip.
    items: Vec<(String, Content)>,
    numbered: usize,
    /// Every paste that is long enough to be material rather than words of the prompt, with or without a chip.
    pasted: Vec<Arc<str>>,
}

enum Content {
    Text(String),
    Image(Image),
    /// An image that is being read, from a file or else the clipboard.
    Loading(Option<PathBuf>),
}

impl Attachments {
    /// What to put in the draft for a paste.
    pub fn paste(&mut self, text: String) -> String {
        if text.trim().contains('\n') || text.len() > MAX_UNMARKED_BYTES {
            self.pasted.push(text.trim().into());
        }
        let size = match text.lines().count() {
            ..=MAX_PLAIN_LINES if text.len() <= MAX_PLAIN_BYTES => return text,
            1 => format!("{} characters", compact_number(text.chars().count() as u64)),
            lines => counted(lines, "line"),
        };
        self.add(|number| format!("[Paste #{number}: {size}]"), Content::Text(text))
    }

    pub fn expect_image(&mut self, path: Option<PathBuf>) -> String {
        self.add(image_chip, Content::Loading(path))
    }

    /// Re-attaches the images of a recalled input, and returns its text with new chips for them.
    pub fn reattach(&mut self, text: &str, images: &[Image]) -> String {
        let mut pieces = text.split("[Image #");
        let mut adopted = pieces.next().unwrap_or_default().to_owned();
        let mut images = images.iter().cloned();
        for piece in pieces {
            adopted += &match piece.split_once(']').and_then(|(_, rest)| Some((images.next()?, rest))) {
                Some((image, rest)) => self.add(image_chip, Content::Image(image)) + rest,
                None => format!("[Image #{piece}"),
            };
        }
        adopted
    }

    /// Where the next image is to be read from.
    pub fn next_to_load(&self) -> Option<Option<PathBuf>> {
        self.items
            .iter()
            .find_map(|(_, content)| if let Content::Loading(path) = content { Some(path.clone()) } else { None })
    }

    /// Completes the first loading image. On failure, returns its chip, the text to put in its place, and the error.
    pub fn finish_loading(&mut self, picture: Result<Image>) -> Option<(String, String, anyhow::Error)> {
        let index = self.items.iter().position(|(_, content)| matches!(content, Content::Loading(_)))?;
        let written = self.next_to_load().flatten().map(|path| path.display().to_string()).unwrap_or_default();
        match picture {
            Ok(image) => {
                self.items[index].1 = Content::Image(image);
                None
            }
            Err(error) => Some((self.items.remove(index).0, written, error)),
        }
    }

    /// One pass, so that pasted text which looks like a chip stays text.
    pub fn expand(&self, mut draft: &str) -> String {
        let mut whole = String::new();
        while let Some((chip, text)) = self.first_paste(draft)
            && let Some((before, after)) = draft.split_once(chip)
        {
            whole.extend([before, text]);
            draft = after;
        }
        whole + draft
    }

    /// The pastes that `text` still holds unchanged, in its order.
    pub fn pasted_in(&self, text: &str) -> Vec<Arc<str>> {
        let mut found: Vec<_> = self.pasted.iter().filter_map(|pasted| Some((text.find(&**pasted)?, pasted))).collect();
        found.sort();
        found.into_iter().map(|(_, pasted)| pasted.clone()).collect()
    }

    /// The chip and the text of the first paste in `draft`.
    pub fn first_paste(&self, draft: &str) -> Option<(&str, &str)> {
        self.present(draft).find_map(|(chip, content)| match content {
            Content::Text(text) => Some((chip.as_str(), text.as_str())),
            Content::Image(_) | Content::Loading(_) => None,
        })
    }

    /// `None` while one of them is loading.
    pub fn images(&self, draft: &str) -> Option<Vec<Image>> {
        let image = |(_, content): &(String, Content)| match content {
            Content::Text(_) => None,
            Content::Image(image) => Some(Some(image.clone())),
            Content::Loading(_) => Some(None),
        };
        self.present(draft).filter_map(image).collect()
    }

    pub fn chips(&self) -> Vec<&str> {
        self.items.iter().map(|(chip, _)| chip.as_str()).collect()
    }

    /// In the order of their chips in `draft`.
    fn present(&self, draft: &str) -> impl Iterator<Item = &(String, Content)> {
        let mut found: Vec<_> = self.items.iter().filter_map(|items| Some((draft.find(&items.0)?, items))).collect();
        found.sort_by_key(|(at, _)| *at);
        found.into_iter().map(|(_, items)| items)
    }

    fn add(&mut self, chip: impl FnOnce(usize) -> String, content: Content) -> String {
        self.numbered += 1;
        let chip = chip(self.numbered);
        self.items.push((chip.clone(), content));
        chip
    }
}

fn image_chip(number: usize) -> String {
    format!("[Image #{number}]")
}

/// The files, if `text` is what a terminal types when images are dropped on it: quoted, escaped, or as addresses.
pub fn image_paths(text: &str, paths: &Paths) -> Option<Vec<PathBuf>> {
    let image = |word: &str| {
        let from_address = reqwest::Url::parse(word).ok().filter(|url| url.scheme() == "file");
        let whole = word.starts_with(['/', '~']).then(|| paths.absolute(word));
        let path = from_address.and_then(|url| url.to_file_path().ok()).or(whole)?;
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        (IMAGE_EXTENSIONS.contains(&extension.as_str()) && path.is_file()).then_some(path)
    };
    let text = Some(text.trim()).filter(|text| (1..=16 << 10).contains(&text.len()))?;
    image(text).map(|path| vec![path]).or_else(|| shell_words(text).iter().map(|word| image(word)).collect())
}

fn shell_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', None) => word.extend(chars.next()),
            ('\'' | '"', None) => quote = Some(c),
            _ if Some(c) == quote => quote = None,
            (' ' | '\n', None) => words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty())),
            _ => word.push(c),
        }
    }
    words.push(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn pasted_text_that_looks_like_a_chip_stays_text() {
        let mut attachments = Attachments::default();
        let tricky = "[Paste #2: 11 lines]\n".repeat(11);
        let chips = [attachments.paste(tricky.clone()), attachments.paste("b\n".repeat(11))];
        assert_eq!(chips, ["[Paste #1: 11 lines]", "[Paste #2: 11 lines]"]);
        assert_eq!(attachments.expand(&chips.join(" ")), format!("{tricky} {}", "b\n".repeat(11)));
    }

    #[test]
    fn dropped_images_are_known_in_every_spelling() {
        let root = tempfile::tempdir().unwrap();
        let paths = Config::for_test(root.path()).paths;
        let path = paths.home.join("a b.PNG");
        std::fs::write(&path, "").unwrap();
        let plain = path.display().to_string();
        let address = format!("file://{}", plain.replace(' ', "%20"));
        for text in [format!("'{plain}' "), plain.replace(' ', "\\ "), address, "~/a b.PNG".into(), plain.clone()] {
            assert_eq!(image_paths(&text, &paths), Some(vec![path.clone()]), "{text}");
        }
        assert_eq!(image_paths(&format!("'{plain}' \"{plain}\""), &paths).unwrap().len(), 2);
        for text in [format!("see '{plain}'"), "/none.png".into(), String::new()] {
            assert_eq!(image_paths(&text, &paths), None, "{text}");
        }
    }
}
