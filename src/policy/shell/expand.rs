//! From a word to arguments, in the shell's order: braces, tildes, splitting, file names.

use std::path::Path;

use globset::GlobBuilder;

use super::syntax::is_name;
use super::{UNKNOWN, WorkingDir};

/// A word that would become more arguments than this is unknown text.
const MAX_ARGUMENTS: usize = 2_000;
/// So is one with more characters than this that has braces to expand.
const MAX_BRACED_CHARS: usize = 1_000;

/// One character of a word whose variables are filled in, with what may still happen to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Atom {
    /// Typed without quotes.
    Bare(char),
    /// From a variable without quotes: it splits and matches files.
    Expanded(char),
    Literal(char),
    /// Marks quotes, so that an empty word is still an argument.
    Quotes,
}

use Atom::{Bare, Expanded, Literal, Quotes};

impl Atom {
    fn char(self) -> Option<char> {
        match self {
            Bare(c) | Expanded(c) | Literal(c) => Some(c),
            Quotes => None,
        }
    }
}

pub fn text(atoms: &[Atom]) -> String {
    atoms.iter().filter_map(|atom| atom.char()).collect()
}

/// `entries_left` is what remains of the command's allowance of folder entries to look at.
pub fn arguments(atoms: Vec<Atom>, home: &str, folder: &WorkingDir, entries_left: &mut usize) -> Vec<String> {
    let Some(words) = braces(atoms) else { return vec![UNKNOWN.into()] };
    let mut arguments = Vec::new();
    for word in words {
        let word = tilde(word, home);
        for field in word.split(|atom| matches!(atom, Expanded(' ' | '\t' | '\n'))).filter(|field| !field.is_empty()) {
            match file_names(field, folder, entries_left) {
                Some(names) if names.is_empty() => arguments.push(text(field)),
                Some(names) => arguments.extend(names),
                None => arguments.push(text(field).replace(['*', '?', '['], "\0")),
            }
        }
    }
    arguments
}

fn braces(atoms: Vec<Atom>) -> Option<Vec<Vec<Atom>>> {
    if atoms.len() > MAX_BRACED_CHARS && atoms.contains(&Bare('{')) {
        return None;
    }
    let mut waiting = vec![atoms];
    let mut done = Vec::new();
    while let Some(word) = waiting.pop() {
        let mut openings = (0..word.len()).filter(|at| word[*at] == Bare('{'));
        let Some((open, (close, choices))) = openings.find_map(|open| Some((open, choices(&word, open)?))) else {
            done.push(word);
            continue;
        };
        // `{$,}HOME` would put a new expansion together, and bash pairs a stray `}` in a way of its own.
        let count = |c: char| word.iter().filter(|atom| **atom == Bare(c)).count();
        if count('$') > 0 || count('}') > count('{') || done.len() + waiting.len() + choices.len() > MAX_ARGUMENTS {
            return None;
        }
        waiting.extend(choices.iter().rev().map(|choice| [&word[..open], choice, &word[close + 1..]].concat()));
    }
    let has_stray = |word: &Vec<Atom>| {
        let after_close = word.iter().skip_while(|atom| **atom != Bare('{')).skip_while(|atom| **atom != Bare('}'));
        after_close.skip_while(|atom| **atom != Bare(',')).any(|atom| *atom == Bare('}'))
    };
    (!done.iter().any(has_stray)).then_some(done)
}

/// Where the brace at `open` closes, and what it stands for, if it is one that expands.
fn choices(word: &[Atom], open: usize) -> Option<(usize, Vec<Vec<Atom>>)> {
    let mut depth = 0;
    let mut choices = Vec::new();
    let mut from = open + 1;
    for (at, atom) in word.iter().enumerate().skip(open + 1) {
        match atom {
            Bare('{') => depth += 1,
            Bare('}') if depth > 0 => depth -= 1,
            Bare(',') if depth == 0 => {
                choices.push(word[from..at].to_vec());
                from = at + 1;
            }
            Bare('}') if choices.is_empty() => return Some((at, sequence(&word[from..at])?)),
            Bare('}') => {
                choices.push(word[from..at].to_vec());
                return Some((at, choices));
            }
            _ => {}
        }
    }
    None
}

/// `{1..5}` is spelt out. Any other range is unknown text.
fn sequence(inside: &[Atom]) -> Option<Vec<Vec<Atom>>> {
    let written = text(inside);
    let (first, last) = written.split_once("..")?;
    let number = |text: &str| text.parse::<u8>().ok().filter(|number| number.to_string() == text);
    Some(match (number(first), number(last)) {
        (Some(first), Some(last)) if first <= last => {
            (first..=last).map(|number| number.to_string().chars().map(Literal).collect()).collect()
        }
        _ => vec![vec![Literal(UNKNOWN)]],
    })
}

/// At the start of a word, or of the value in `name=value`.
pub fn tilde(mut word: Vec<Atom>, home: &str) -> Vec<Atom> {
    let equals = word.iter().position(|atom| *atom == Bare('='));
    let start = equals.filter(|at| is_name(&text(&word[..*at]))).map_or(0, |at| at + 1);
    if word.get(start) == Some(&Bare('~')) {
        let length = word[start..].iter().take_while(|atom| **atom != Bare('/')).count();
        let directory = if length == 1 { home } else { "\0" };
        word.splice(start..start + length, directory.chars().map(Literal));
    }
    word
}

/// The files that a pattern matches: none if it is no pattern, and `None` if that cannot be told.
fn file_names(field: &[Atom], folder: &WorkingDir, entries_left: &mut usize) -> Option<Vec<String>> {
    if !is_pattern(field) {
        return Some(Vec::new());
    }
    if !folder.is_sure_of(&text(field)) {
        return None;
    }
    let mut names = Vec::new();
    for base in &folder.candidates {
        let mut found = vec![String::new()];
        for (index, component) in field.split(|atom| atom.char() == Some('/')).enumerate() {
            if index > 0 {
                found.iter_mut().for_each(|path| path.push('/'));
            }
            if is_pattern(component) {
                found = matching(component, base, &found, entries_left)?;
            } else {
                found.iter_mut().for_each(|path| path.push_str(&text(component)));
            }
        }
        names.extend(found.into_iter().filter(|path| base.join(path).symlink_metadata().is_ok()));
    }
    names.sort();
    names.dedup();
    (names.len() <= MAX_ARGUMENTS).then_some(names)
}

fn is_pattern(atoms: &[Atom]) -> bool {
    let find = |c: char| atoms.iter().rposition(|atom| *atom == Bare(c) || *atom == Expanded(c));
    find('*').is_some() || find('?').is_some() || (find('[').is_some() && find(']').is_some())
}

fn matching(component: &[Atom], base: &Path, parents: &[String], entries_left: &mut usize) -> Option<Vec<String>> {
    let written = text(component);
    let has_class = written.contains('[');
    let to_glob = |atom: &Atom| match *atom {
        Bare(c) | Expanded(c) if !"{}\\".contains(c) => Some(c.to_string()),
        Quotes => Some(String::new()),
        _ if has_class => None,
        other => other.char().map(|c| if c.is_ascii_punctuation() { format!("\\{c}") } else { c.to_string() }),
    };
    // Named classes, and classes or `?` beyond ASCII, depend on the locale.
    if ["[:", "[=", "[."].iter().any(|named| written.contains(named)) || (has_class && !written.is_ascii()) {
        return None;
    }
    let pattern: String = component.iter().map(to_glob).collect::<Option<_>>()?;
    let glob = GlobBuilder::new(&pattern).backslash_escape(true).build().ok()?;
    let glob = globset::GlobSet::new([glob]).ok()?;
    let mut found = Vec::new();
    for parent in parents {
        for entry in base.join(parent).read_dir().into_iter().flatten().flatten() {
            *entries_left = entries_left.checked_sub(1)?;
            let name = entry.file_name().into_string().ok()?;
            if !name.is_ascii() && (has_class || written.contains('?')) {
                return None;
            }
            if (written.starts_with('.') || !name.starts_with('.')) && glob.is_match(&name) {
                found.push(format!("{parent}{name}"));
            }
        }
    }
    Some(found)
}
