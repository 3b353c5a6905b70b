//! Cutting text into the terms that are searched for.
//!
//! Chinese and Japanese are written without spaces, so each of their characters is a term, and each pair of
//! neighbours too. That needs no dictionary, and the pairs rank whole words above stray characters.

use std::collections::BTreeSet;

/// The FNV-1a hash of a word. Forgotten facts are stored as these, so it can never change.
pub type Term = u32;

const EMPTY: Term = 0x811c_9dc5;

/// Words that nearly any note might hold.
const STOP_WORDS: &str = "a about all am an and are as at be been but by called can do does for from had has have he her \
    his how i if in is it its like m me my name named of on or our prefer project s she so than that the their then \
    there they this to use user was we were what when where which who will with you your";
const UNSPACED_STOP_WORDS: [&str; 14] =
    ["用户", "项目", "名字", "喜欢", "的", "是", "叫", "我", "ユーザー", "プロジェクト", "です", "は", "の", "を"];

pub fn for_each(text: &str, mut take: impl FnMut(Term)) {
    let mut word = Word::NONE;
    let mut before = None;
    for c in text.chars().chain([' ']) {
        // Full-width letters and digits, as East Asian keyboards type them.
        let c = if ('！'..='～').contains(&c) { char::from_u32(u32::from(c) - 0xfee0).unwrap_or(c) } else { c };
        let previous = before.take();
        if c.is_ascii_alphanumeric() {
            word.push(c.to_ascii_lowercase());
            continue;
        }
        let stands_alone = is_unspaced(c);
        if !stands_alone && c.is_alphanumeric() {
            c.to_lowercase().for_each(|lower| word.push(lower));
        } else if word.length > 0 {
            take(std::mem::replace(&mut word, Word::NONE).singular);
        }
        if stands_alone {
            take(*before.insert(hash(EMPTY, c)));
            previous.into_iter().for_each(|previous| take(hash(previous, c)));
        }
    }
}

/// Hashed incrementally, without allocating, since a search reads every stored word.
struct Word {
    whole: Term,
    /// Without the last letter, if that may be a plural's.
    singular: Term,
    length: usize,
    last: char,
}

impl Word {
    const NONE: Self = Self { whole: EMPTY, singular: EMPTY, length: 0, last: ' ' };

    fn push(&mut self, c: char) {
        let whole = hash(self.whole, c);
        let singular = if c == 's' && self.last != 's' && self.length > 2 { self.whole } else { whole };
        *self = Self { whole, singular, length: self.length + 1, last: c };
    }
}

pub fn all(text: &str) -> BTreeSet<Term> {
    let mut terms = BTreeSet::new();
    for_each(text, |term| _ = terms.insert(term));
    terms
}

/// The terms of `text` without stop words.
pub fn rare(text: &str) -> BTreeSet<Term> {
    let rest = UNSPACED_STOP_WORDS.iter().fold(text.to_owned(), |rest, common| rest.replace(common, " "));
    &all(&rest) - &all(STOP_WORDS)
}

/// The [`rare`] terms, or all if the text has only common ones.
pub fn keywords(text: &str) -> BTreeSet<Term> {
    Some(rare(text)).filter(|rare| !rare.is_empty()).unwrap_or_else(|| all(text))
}

fn hash(start: Term, c: char) -> Term {
    let step = |hash: Term, byte: u8| (hash ^ Term::from(byte)).wrapping_mul(0x0100_0193);
    if c.is_ascii() { step(start, c as u8) } else { c.encode_utf8(&mut [0; 4]).bytes().fold(start, step) }
}

/// Kana, Han and Hangul.
fn is_unspaced(c: char) -> bool {
    matches!(c,
        '\u{3041}'..='\u{30fa}' | '\u{30fc}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}'
        | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9d}' | '\u{20000}'..='\u{323af}')
}
