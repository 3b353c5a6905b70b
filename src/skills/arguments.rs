//! Filling in a skill's placeholders.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::sys::text;

/// One pass, so an argument that looks like a placeholder stays as it is. A number without an argument stays too,
/// since it may be a price or a shell variable, and so does a placeholder after a backslash. Also returns whether any
/// argument was used.
pub fn fill(body: &str, arguments: &str, folder: &str) -> (String, bool) {
    static PLACEHOLDER: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r"\$\{CLAUDE_SKILL_DIR\}|\\?\$(?:ARGUMENTS(?:\[([0-9]+)\]|(?-u:\b))|([0-9]+)(\.[0-9])?)")
    });
    let Ok(placeholder) = &*PLACEHOLDER else { return (body.to_owned(), false) };
    let words = text::words(arguments);
    let arguments = arguments.trim();
    let mut is_used = false;
    let filled = placeholder.replace_all(body, |found: &Captures| {
        let argument = match found.get(1).or(found.get(2)) {
            _ if let Some(literal) = found[0].strip_prefix('\\') => return literal.to_owned(),
            _ if found[0].ends_with('}') => return folder.to_owned(),
            _ if found.get(3).is_some() => None,
            Some(index) => index.as_str().parse().ok().and_then(|at: usize| words.get(at)).map(String::as_str),
            None => Some(arguments),
        };
        is_used |= argument.is_some();
        argument.unwrap_or(&found[0]).to_owned()
    });
    (filled.into_owned(), is_used)
}

/// Takes out each ``!`command` ``, and each fenced block that opens with `!`. A note stands in its place.
pub fn without_commands(body: &str) -> (String, Vec<String>) {
    static COMMAND: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"(?m)^```![ ]*\n([^`]+)\n```$|(^|[ \t\n])!`([^`\n]+)`"));
    let Ok(command) = &*COMMAND else { return (body.to_owned(), Vec::new()) };
    let mut commands = Vec::new();
    let text = command.replace_all(body, |found: &Captures| {
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let written = [part(1), part(3)].concat();
        let note = format!("{}[the output of `{written}`, below]", part(2));
        commands.push(written);
        note
    });
    (text.into_owned(), commands)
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
            ("Run ${CLAUDE_SKILL_DIR}/go", "fast", "Run /s/go"),
            (r"$0: \$1 \$ARGUMENTS \$x", "a b", r"a: $1 $ARGUMENTS \$x"),
            ("[$ARGUMENTS]", "", "[]"),
        ];
        for (body, arguments, expected) in cases {
            assert_eq!(fill(body, arguments, "/s").0, expected);
        }
    }

    #[test]
    fn commands_are_found_only_where_they_are_meant() {
        let (text, commands) = without_commands("!`date` and !`ls $0`, but no`!`x` or wow!`y`\n```!\na\nb\n```\n");
        assert_eq!(commands, ["date", "ls $0", "a\nb"]);
        assert!(text.starts_with("[the output of `date`, below] and [the output"), "{text}");
    }
}
