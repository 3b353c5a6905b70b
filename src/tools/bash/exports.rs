//! The variables that commands have exported or unset, which later commands start with.
//!
//! They are kept as changes to the environment that the runner gives, since that differs from command to command. They
//! are applied by the shell itself, so none reaches a process outside the sandbox.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use crate::sandbox::is_relay_folder;
use crate::sys::text::shell_quoted;

/// Of the script that applies them.
const MAX_BYTES: usize = 64 << 10;

const SET_BY_THE_SHELL: [&str; 4] = ["_", "OLDPWD", "PWD", "SHLVL"];
/// With these the shell would read the next command differently from the gate.
const CHANGE_SHELL_BEHAVIOR: [&str; 9] =
    ["CDPATH", "ENV", "EXECIGNORE", "GLOBIGNORE", "HOME", "IFS", "POSIXLY_CORRECT", "PS4", "SHELLOPTS"];

/// A Python environment defines this when it is activated, and functions do not last.
const DEACTIVATE: &str = r#"deactivate() { _bin=$VIRTUAL_ENV/bin:; case $PATH in *"$_bin"*)
PATH=${PATH%%"$_bin"*}${PATH#*"$_bin"};; esac; unset VIRTUAL_ENV VIRTUAL_ENV_PROMPT; }"#;

#[derive(Clone, Default, PartialEq)]
pub struct Exports(BTreeMap<String, Change>);

#[derive(Clone, PartialEq)]
enum Change {
    Unset,
    Set(String),
    /// Text before and after the runner's value, as in `PATH=bin:$PATH`.
    Around(String, String),
}

impl Exports {
    /// Replaces these exports, given what `export -p` printed before they were applied and when the command ended.
    /// Returns a note for the model if something does not last.
    pub fn update(&mut self, before: &[u8], after: &[u8], is_confined: bool) -> Option<String> {
        // The usual command changes no variable, and there are none from earlier ones.
        let settable = |listing| <[u8]>::split(listing, |byte| *byte == b'\n').filter(|line| !is_shells_own(line));
        if settable(before).eq(settable(after)) {
            self.0.clear();
            return None;
        }
        let before = parse(before);
        let mut after = parse(after);
        if let Some(path) = after.get_mut("PATH") {
            *path = path.split(':').filter(|folder| !is_relay_folder(folder)).collect::<Vec<_>>().join(":");
        }
        let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
        let mut changes = BTreeMap::new();
        let mut discarded = Vec::new();
        for name in names.into_iter().filter(|name| !SET_BY_THE_SHELL.contains(&name.as_str())) {
            let change = match (before.get(name), after.get(name)) {
                (old, new) if old == new => continue,
                (_, None) => Change::Unset,
                (old, Some(new)) => {
                    match old.filter(|old| !old.is_empty()).and_then(|old| new.split_once(old.as_str())) {
                        Some((start, end)) => Change::Around(start.to_owned(), end.to_owned()),
                        None => Change::Set(new.clone()),
                    }
                }
            };
            let is_the_sandboxs = is_confined && (name == "TMPDIR" || name.to_lowercase().ends_with("_proxy"));
            if is_the_sandboxs || name.starts_with("BASH") || CHANGE_SHELL_BEHAVIOR.contains(&name.as_str()) {
                discarded.push(name.as_str());
            } else {
                changes.insert(name.clone(), change);
            }
        }
        let updated = Self(changes);
        if updated.script().len() > MAX_BYTES {
            return Some(format!("Its variables do not last, since they take more than {} KiB.", MAX_BYTES >> 10));
        }
        *self = updated;
        (!discarded.is_empty())
            .then(|| format!("The change to {} does not last to the next command.", discarded.join(", ")))
    }

    pub fn script(&self) -> String {
        let line = |(name, change): (&String, &Change)| match change {
            Change::Unset => format!("unset {name}\n"),
            Change::Set(value) => format!("export {name}={}\n", shell_quoted(value)),
            Change::Around(start, end) => {
                format!("export {name}={}\"${name}\"{}\n", shell_quoted(start), shell_quoted(end))
            }
        };
        let deactivate = self.0.contains_key("VIRTUAL_ENV").then(|| format!("{DEACTIVATE}\n"));
        self.0.iter().map(line).chain(deactivate).collect()
    }

    /// As `NAME=value` for the gate, to which a zero byte is text that it does not know.
    pub fn pairs(&self) -> Vec<String> {
        let pair = |(name, change): (&String, &Change)| match change {
            Change::Unset => format!("{name}="),
            Change::Set(value) => format!("{name}={value}"),
            Change::Around(start, end) => format!("{name}={start}\0{end}"),
        };
        self.0.iter().map(pair).collect()
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }
}

/// Whether a line of `export -p` declares one of [`SET_BY_THE_SHELL`].
fn is_shells_own(line: &[u8]) -> bool {
    let name = line.strip_prefix(b"declare -x ").and_then(|rest| rest.split(|byte| *byte == b'=').next());
    name.is_some_and(|name| SET_BY_THE_SHELL.iter().any(|own| own.as_bytes() == name))
}

/// Reads the output of `export -p`, in which bash and dash quote in their own ways. A command may have forged it.
fn parse(listing: &[u8]) -> BTreeMap<String, String> {
    let is_name = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut bytes = listing.iter().copied().peekable();
    let mut variables = BTreeMap::new();
    while bytes.peek().is_some() {
        let line = String::from_utf8_lossy(&unquoted_line(&mut bytes)).into_owned();
        let Some((declaration, value)) = line.split_once('=') else { continue };
        let words: Vec<&str> = declaration.split(' ').collect();
        // No program is given an array.
        let is_array = words.iter().any(|word| word.starts_with('-') && word.contains(['a', 'A']));
        if let Some(name) = words.last().filter(|name| is_name(name) && !is_array && !value.contains('\0')) {
            variables.insert((*name).to_owned(), value.to_owned());
        }
    }
    variables
}

fn unquoted_line(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Vec<u8> {
    let mut line = Vec::new();
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'\n') {
        let has_escapes = byte == b'$' && bytes.next_if_eq(&b'\'').is_some();
        let quote = if has_escapes { b'\'' } else { byte };
        if !matches!(quote, b'\'' | b'"') {
            line.extend(if byte == b'\\' { bytes.next() } else { Some(byte) });
            continue;
        }
        while let Some(byte) = bytes.next().filter(|byte| *byte != quote) {
            line.extend(match byte {
                b'\\' if has_escapes => escaped(bytes),
                // Bash 3.2 also puts a backslash before a line end.
                b'\\' if quote == b'"' => bytes.next_if(|next| b"\"\\$`\n".contains(next)).or(Some(byte)),
                _ => Some(byte),
            });
        }
    }
    line
}

/// What follows a backslash in `$'…'`.
fn escaped(bytes: &mut Peekable<impl Iterator<Item = u8>>) -> Option<u8> {
    let digits = std::iter::from_fn(|| bytes.next_if(|byte| (b'0'..=b'7').contains(byte))).take(3);
    let octal = digits.map(|digit| digit - b'0').reduce(|value, digit| value.wrapping_mul(8).wrapping_add(digit));
    octal.or_else(|| {
        let letter = bytes.next()?;
        let controls = b"abtnvfr".iter().zip(7..).chain([(&b'E', 27), (&b'e', 27)]);
        Some(controls.into_iter().find(|(name, _)| **name == letter).map_or(letter, |(_, control)| control))
    })
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn any_value_is_read_back_as_each_shell_lists_it() {
        let values =
            ["", "a b", "it's \"so\"", "$HOME `x` \\ \\\\n", "line\nend\n", "\t\u{1b}\u{1}7\u{7f}", "é=ü", "$'x'"];
        for (shell, locale) in [("bash", "C"), ("bash", "C.UTF-8"), ("sh", "C")] {
            let given: BTreeMap<_, _> = (0..).map(|at| format!("V{at}")).zip(values.map(str::to_owned)).collect();
            let output = Command::new(shell).args(["-c", "export -p"]).envs(&given).env("LC_ALL", locale).output();
            let mut read = parse(&output.unwrap().stdout);
            read.retain(|name, _| given.contains_key(name));
            assert_eq!(read, given, "{shell} {locale}");
        }
    }

    #[test]
    fn a_line_end_is_read_with_or_without_a_backslash_before_it() {
        let read = parse(b"declare -x A=\"1\\\n2\"\ndeclare -x B=\"1\\\\\n2\"\n");
        assert_eq!([&read["A"], &read["B"]], ["1\n2", "1\\\n2"]);
    }

    #[test]
    fn a_forged_listing_gives_only_names_and_quoted_text() {
        let mut exports = Exports::default();
        exports.update(b"", b"export 'a;b'=1\nexport A=$(x)\ndeclare -ax B=([0]=1)\nexport C=\"open", true);
        assert_eq!(exports.script(), "export A='$(x)'\nexport C='open'\n");
    }

    #[test]
    fn an_addition_follows_the_runners_value_and_the_sandboxs_own_do_not_last() {
        let mut exports = Exports::default();
        let note =
            exports.update(b"export O=-p1\nexport TMPDIR=/tmp\n", b"export O='-p1 -x'\nexport TMPDIR=/a\n", true);
        assert_eq!(exports.script(), "export O=''\"$O\"' -x'\n");
        assert_eq!(note.as_deref(), Some("The change to TMPDIR does not last to the next command."));
    }
}
