//! Filling in a skill's placeholders.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::sys::text;

/// One pass, so an argument that looks like a placeholder stays as it is. A number without an argument stays too,
/// since it may be a price or a shell variable. Arguments that have no placeholder are added at the end.
pub fn fill(body: &str, arguments: &str, folder: &str) -> String {
    static PLACEHOLDER: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r"\$\{CLAUDE_SKILL_DIR\}|\$ARGUMENTS(?:\[([0-9]+)\]|(?-u:\b))|\$([0-9]+)(\.[0-9])?")
    });
    let Ok(placeholder) = &*PLACEHOLDER else { return body.to_owned() };
    let words = text::words(arguments);
    let arguments = arguments.trim();
    let mut is_used = false;
    let filled = placeholder.replace_all(body, |found: &Captures| {
        let argument = match found.get(1).or(found.get(2)) {
            _ if found[0].ends_with('}') => return folder.to_owned(),
            _ if found.get(3).is_some() => None,
            Some(index) => index.as_str().parse().ok().and_then(|at: usize| words.get(at)).map(String::as_str),
            None => Some(arguments),
        };
        is_used |= argument.is_some();
        argument.unwrap_or(&found[0]).to_owned()
    });
    if is_used || arguments.is_empty() { filled.into_owned() } else { format!("{filled}\n\nArguments: {arguments}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_once() {
        let cases = [
            ("Fix $ARGUMENTS.", " a  b ", "Fix a  b."),
            ("$1 then $0, $ARGUMENTS[1]", r#""a b" it's"#, "it's then a b, it's"),
            ("$0 $1", "$1 $ARGUMENTS", "$1 $ARGUMENTS"),
            ("$0 costs $0.50 or $20", "tea", "tea costs $0.50 or $20"),
            ("Run ${CLAUDE_SKILL_DIR}/go", "fast", "Run /s/go\n\nArguments: fast"),
            ("[$ARGUMENTS]", "", "[]"),
        ];
        for (body, arguments, expected) in cases {
            assert_eq!(fill(body, arguments, "/s"), expected);
        }
    }
}
