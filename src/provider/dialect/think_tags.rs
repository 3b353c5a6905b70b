//! Separates reasoning that a local server leaves in the text, between `<think>` tags. Only a tag that opens the
//! reply counts, so that a model can still write about such tags.

use crate::provider::reply_builder::Kind;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";
/// Leading white space beyond this is taken for text.
const MAX_BUFFERED: usize = 64;

#[derive(Default)]
pub struct ThinkTags {
    state: State,
    /// What may turn out to be the start of a tag.
    buffered: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    Inside,
    JustAfter,
    Text,
}

impl ThinkTags {
    /// Splits `piece` into thinking and text, holding back what may be part of a tag. Either may be empty.
    pub fn push(&mut self, piece: &str) -> [(Kind, String); 2] {
        let all = std::mem::take(&mut self.buffered) + piece;
        let mut thinking = "";
        let mut rest = all.as_str();
        if self.state == State::Start {
            match rest.trim_start().strip_prefix(OPEN) {
                Some(inside) => (self.state, rest) = (State::Inside, inside),
                None if rest.len() < MAX_BUFFERED && OPEN.starts_with(rest.trim_start()) => {
                    (self.buffered, rest) = (rest.to_owned(), "");
                }
                None => self.state = State::Text,
            }
        }
        if self.state == State::Inside {
            if let Some(halves) = rest.split_once(CLOSE) {
                (self.state, (thinking, rest)) = (State::JustAfter, halves);
            } else {
                let tag = rest.rfind('<').filter(|at| CLOSE.starts_with(rest.split_at(*at).1));
                let (settled, buffered) = rest.split_at(tag.unwrap_or(rest.len()));
                (thinking, self.buffered, rest) = (settled, buffered.to_owned(), "");
            }
        }
        if self.state == State::JustAfter {
            rest = rest.trim_start();
            self.state = if rest.is_empty() { State::JustAfter } else { State::Text };
        }
        [(Kind::Thinking, thinking.to_owned()), (Kind::Text, rest.to_owned())]
    }

    /// Whether all further content is text, and so need not go through [`push`](Self::push).
    pub fn is_done(&self) -> bool {
        self.state == State::Text
    }

    pub fn finish(&mut self) -> (Kind, String) {
        (if self.state == State::Inside { Kind::Thinking } else { Kind::Text }, std::mem::take(&mut self.buffered))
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
                let mut tags = ThinkTags::default();
                let (first, second) = reply.split_at(cut);
                let mut found = [String::new(), String::new()];
                for (kind, text) in [tags.push(first), tags.push(second)].into_iter().flatten().chain([tags.finish()]) {
                    found[usize::from(kind == Kind::Text)] += &text;
                }
                assert_eq!(found, expected, "cut at {cut}");
            }
        }
    }
}
