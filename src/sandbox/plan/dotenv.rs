//! The `.env` files that the user can let commands read, and the values that are then masked in their output.

use std::path::Path;

use crate::sys::files;

/// A shorter value would mask ordinary words and numbers.
const MIN_BYTES: usize = 4;
const MIN_DIGITS: usize = 6;
const ORDINARY: &str = "0.0.0.0 127.0.0.1 debug development error false http https info local localhost none null \
    production staging test true warn warning";
const SECRET_WORDS: [&str; 5] = ["KEY", "PASS", "PIN", "SECRET", "TOKEN"];

pub fn is_dotenv(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name == ".env" || name.as_encoded_bytes().starts_with(b".env."))
}

/// Each value as it is written and as a program may print it, and the password of an address on its own.
pub fn values_in(path: &Path) -> Vec<String> {
    values(&files::read_text_file(path).ok().flatten().unwrap_or_default())
}

fn values(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for line in text.lines() {
        // A line without a name continues a quoted value, or is a comment that may hold an old one.
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_.-# \t".contains(c));
        let entry = line.split_once('=').filter(|(name, value)| is_name(name) && !(name.len() > 40 && value.len() < 3));
        let (name, value) = entry.unwrap_or(("", if line.trim_start().starts_with('#') { "" } else { line }));
        let value = value.trim();
        let quote = value.chars().next().filter(|c| "\"'`".contains(*c));
        let inner = match quote {
            Some(quote) => value.split_at(1).1.rsplit_once(quote).map_or(value.split_at(1).1, |(inner, _)| inner),
            None => value.split(" #").next().unwrap_or_default().trim_end_matches(['"', '\'', ' ']),
        };
        let login = inner.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        let password = login.and_then(|(login, _)| Some(login.split_once(':')?.1));
        let is_named_secret = SECRET_WORDS.iter().any(|word| name.to_uppercase().contains(word));
        let forms = [inner].into_iter().chain(inner.split("\\n")).chain(password);
        let is_ordinary = |form: &&str| {
            let is_small_number = form.len() < MIN_DIGITS && form.bytes().all(|byte| byte.is_ascii_digit());
            is_small_number && !is_named_secret || ORDINARY.split(' ').any(|word| word.eq_ignore_ascii_case(form))
        };
        found.extend(forms.filter(|form| form.len() >= MIN_BYTES && !is_ordinary(form)).map(str::to_owned));
    }
    found.sort();
    found.dedup();
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_found_in_each_spelling() {
        let text = "# A note\nPORT=3000\nDEBUG=true\nexport A='one two' # why\nB=plain # why\n# OLD=stale\n\
            URL=db://me:hunter@h/x\nPEM=\"first\nsecond\"\nPIN=4711\n";
        assert_eq!(
            values(text),
            ["4711", "db://me:hunter@h/x", "first", "hunter", "one two", "plain", "second", "stale"]
        );
    }
}
