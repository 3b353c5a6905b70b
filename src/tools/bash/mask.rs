//! Masking secret values in output that arrives in pieces.

use std::cmp::Reverse;

const MASK: &str = "[value hidden]";

#[derive(Default)]
pub struct Mask {
    /// The longest first, since one may hold another.
    values: Vec<String>,
    /// The end of the text so far, while it may be the start of a value.
    pending: String,
}

impl Mask {
    pub fn new(mut values: Vec<String>) -> Self {
        values.retain(|value| !value.is_empty());
        values.sort_by_key(|value| Reverse(value.len()));
        Self { values, pending: String::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Returns as much as is certain. With `is_last`, that is everything.
    pub fn push(&mut self, piece: &str, is_last: bool) -> String {
        let text = std::mem::take(&mut self.pending) + piece;
        let mut starts = [false; 256];
        self.values.iter().for_each(|value| starts[usize::from(value.as_bytes()[0])] = true);
        let mut masked = String::with_capacity(text.len());
        let mut rest = text.as_str();
        while let Some(at) = rest.bytes().position(|byte| starts[usize::from(byte)]) {
            let (plain, candidate) = rest.split_at(at);
            masked.push_str(plain);
            if !is_last && self.values.iter().any(|value| value.len() > candidate.len() && value.starts_with(candidate))
            {
                self.pending = candidate.to_owned();
                return masked;
            }
            let value = self.values.iter().find(|value| candidate.starts_with(*value));
            let (taken, after) = candidate.split_at(value.map_or(candidate.ceil_char_boundary(1), String::len));
            masked.push_str(if value.is_some() { MASK } else { taken });
            rest = after;
        }
        masked + rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_result_does_not_depend_on_where_the_text_was_cut() {
        let text: Vec<char> = "é héron-long, héron, hér".chars().collect();
        for size in 1..text.len() {
            let mut mask = Mask::new(vec!["héron".into(), "héron-long".into()]);
            let masked: String = text.chunks(size).map(|piece| mask.push(&String::from_iter(piece), false)).collect();
            assert_eq!(masked + &mask.push("", true), "é [value hidden], [value hidden], hér");
        }
    }
}
