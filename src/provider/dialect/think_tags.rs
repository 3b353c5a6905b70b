//! Separates reasoning that a local server leaves in the text, between `<think>` tags. Only a tag that opens the
//! reply counts, so that a model can still write about such tags.

use crate::provider::draft::Kind;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// Leading white space beyond this is taken for text.
const MAX_HELD: usize = 64;

#[derive(Default)]
pub struct ThinkTags {
    place: Place,
    /// What may turn out to be the start of a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Inside,
    JustAfter,
    Text,
}

impl ThinkTags {
    /// The thinking and the text that `piece` settles. Either may be empty.
    pub fn push(&mut self, piece: &str) -> [(Kind, String); 2] {
        let all = std::mem::take(&mut self.held) + piece;
        let (mut thinking, mut rest) = ("", all.as_str());
        if self.place == Place::Start {
            match rest.trim_start().strip_prefix(OPEN) {
                Some(inside) => (self.place, rest) = (Place::Inside, inside),
                None if rest.len() < MAX_HELD && OPEN.starts_with(rest.trim_start()) => {
                    (self.held, rest) = (rest.to_owned(), "");
                }
                None => self.place = Place::Text,
            }
        }
        if self.place == Place::Inside {
            if let Some(halves) = rest.split_once(CLOSE) {
                (self.place, (thinking, rest)) = (Place::JustAfter, halves);
            } else {
                let tag = rest.rfind('<').filter(|at| CLOSE.starts_with(rest.split_at(*at).1));
                let (settled, held) = rest.split_at(tag.unwrap_or(rest.len()));
                (thinking, self.held, rest) = (settled, held.to_owned(), "");
            }
        }
        if self.place == Place::JustAfter {
            rest = rest.trim_start();
            self.place = if rest.is_empty() { Place::JustAfter } else { Place::Text };
        }
        [(Kind::Thinking, thinking.to_owned()), (Kind::Text, rest.to_owned())]
    }

    pub fn finish(&mut self) -> (Kind, String) {
        (if self.place == Place::Inside { Kind::Thinking } else { Kind::Text }, std::mem::take(&mut self.held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_found_wherever_the_text_is_cut() {
        for (reply, expected) in [
            ("\n<think>a < b</think>\n\nSo <think> it is.", ["a < b", "So <think> it is."]),
            ("<think>never closed </th", ["never closed </th", ""]),
            ("<thin air>", ["", "<thin air>"]),
            ("<th", ["", "<th"]),
        ] {
            for cut in 0..=reply.len() {
                let (mut tags, (first, second)) = (ThinkTags::default(), reply.split_at(cut));
                let mut found = [String::new(), String::new()];
                for (kind, text) in [tags.push(first), tags.push(second)].into_iter().flatten().chain([tags.finish()]) {
                    found[usize::from(kind == Kind::Text)] += &text;
                }
                assert_eq!(found, expected, "cut at {cut}");
            }
        }
    }
}
