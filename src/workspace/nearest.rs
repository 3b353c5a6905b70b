//! What to show a model whose edit matched nothing.

use std::collections::HashMap;

use super::lines::numbered;
use crate::sys::text::head;

const MAX_SHOWN_LINES: usize = 40;
const MAX_LINE_BYTES: usize = 400;
/// How many lines are compared letter by letter.
const MAX_COMPARED_LINES: usize = 20_000;

/// The part of `text` that is most like `wanted`, with advice. Both have LF endings.
pub fn nearest(text: &str, wanted: &str) -> String {
    let file: Vec<&str> = text.lines().collect();
    let wanted: Vec<&str> = wanted.lines().collect();
    let has_number = |line: &&str| line.split_once('→').is_some_and(|(start, _)| start.trim().parse::<u64>().is_ok());
    if wanted.iter().all(has_number) {
        return "Leave out the line numbers and arrows: they are not part of the file.".to_owned();
    }
    let Some(first) = by_equal_lines(&file, &wanted).or_else(|| by_similarity(&file, &wanted)) else {
        return "Nothing in it is close. Read the file, and copy the text from there.".to_owned();
    };
    let real = &file[first..file.len().min(first + wanted.len())];
    let differing = real.iter().zip(&wanted).position(|(real, wanted)| !real.contains(wanted.trim_start()));
    let skipped = differing.unwrap_or(0).saturating_sub(MAX_SHOWN_LINES / 2);
    let shown = real.iter().enumerate().skip(skipped).take(MAX_SHOWN_LINES);
    let shown: String = shown.map(|(at, line)| numbered(first + at, head(line, MAX_LINE_BYTES))).collect();
    let hint = differing.and_then(|at| lookalike(real[at], wanted[at])).unwrap_or_default();
    let place =
        differing.filter(|_| real.len() > 1).map(|at| format!("Line {} is the first that differs. ", first + at + 1));
    let place = place.unwrap_or_default();
    format!("The nearest text is:\n{shown}{place}{hint}Copy the text exactly as it is in the file, and try again.")
}

/// Each line that both have votes, by its length, for where the wanted text would start.
fn by_equal_lines(file: &[&str], wanted: &[&str]) -> Option<usize> {
    let indices: HashMap<&str, usize> = wanted.iter().enumerate().rev().map(|(at, line)| (line.trim(), at)).collect();
    let mut votes = vec![0; file.len()];
    for (at, line) in file.iter().map(|line| line.trim()).enumerate() {
        if let Some(index) = indices.get(line).filter(|_| line.contains(char::is_alphanumeric)) {
            votes[at.saturating_sub(*index)] += line.len();
        }
    }
    (0..file.len()).rev().max_by_key(|at| votes[*at]).filter(|at| votes[*at] > 0)
}

fn by_similarity(file: &[&str], wanted: &[&str]) -> Option<usize> {
    let (index, longest) = wanted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let similarity = |line: &&str| strsim::sorensen_dice(head(line, MAX_LINE_BYTES), head(longest, MAX_LINE_BYTES));
    let scores = file.iter().take(MAX_COMPARED_LINES).map(similarity).enumerate();
    let (at, _) = scores.filter(|(_, score)| *score > 0.25).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(at.saturating_sub(index))
}

/// Names the first character that differs, if it is one that is easily taken for another.
fn lookalike(real: &str, wanted: &str) -> Option<String> {
    let (real, wanted) = real.trim().chars().zip(wanted.trim().chars()).find(|(real, wanted)| real != wanted)?;
    let real_code = u32::from(real);
    let wanted_code = u32::from(wanted);
    (!real.is_ascii() || !wanted.is_ascii())
        .then(|| format!("The file has {real} (U+{real_code:04X}) where you wrote {wanted} (U+{wanted_code:04X}). "))
}
