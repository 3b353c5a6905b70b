//! The parser against bash itself. Each command is run with a program `mark` that logs its arguments, and every call
//! that bash makes must be one that we foresaw.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::*;
use crate::sys::env::Env;

fn parts_in(folder: &Path, command: &str) -> Vec<Part> {
    parts(command, folder, Path::new("/nowhere"), &Env::default(), &[])
}

struct Fixture(tempfile::TempDir);

impl Fixture {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["a.txt", "b.txt", ".hidden", "two words.md"] {
            fs::write(folder.path().join(name), "").unwrap();
        }
        fs::create_dir(folder.path().join("bin")).unwrap();
        // Written by another process: a file that this one has open for writing cannot be run while other tests fork.
        let script = r#"printf '%s\n' '#!/bin/sh' 'IFS="|"; printf "%s\001" "$*" >> "$LOG"' > bin/mark"#;
        assert!(Command::new("sh").args(["-c", script]).current_dir(folder.path()).status().unwrap().success());
        fs::set_permissions(folder.path().join("bin/mark"), fs::Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    fn called_by_bash(&self, command: &str) -> Vec<String> {
        let folder = self.0.path();
        let log = self.0.path().join("bin/log");
        fs::write(&log, "").unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", command]).current_dir(folder).env_clear().env("LOG", &log).env("HOME", "/nowhere");
        bash.env("PATH", format!("{}/bin:/usr/bin:/bin", folder.display())).stdin(Stdio::null()).output().unwrap();
        String::from_utf8_lossy(&fs::read(log).unwrap()).split_terminator('\u{1}').map(str::to_owned).collect()
    }

    /// `None` if the command is one that we say we cannot see through.
    fn predicted(&self, command: &str) -> Option<Vec<String>> {
        let mut calls = Vec::new();
        for part in parts_in(self.0.path(), command) {
            match part.kind {
                PartKind::Opaque(_) | PartKind::Unparsable(_) => return None,
                PartKind::Run(run) if run.program() == "mark" => calls.push(run.arguments().join("|")),
                _ => {}
            }
        }
        Some(calls)
    }
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "needs bash 4 or later")]
fn reads_commands_exactly_as_bash_does() {
    let commands = [
        "mark a; mark b & wait\nmark c | mark d && mark e",
        "true\n\\mark x",
        "ma\\\nrk a\\\nb &\\\n& mark c",
        r#"m"ar"k 'a b' c\ d "" $'\x41\t\101' $"e" a#b $ "\$x" "\a""#,
        "$'\\x6dark' a",
        "{mark,a,b} c{d,e{f,g}}h {1..3} {} {x} '{a,b}'",
        "echo `mark a` `mark b` \"`mark c`\"",
        "echo `echo \\`mark a\\``",
        "echo ${x:-`mark a`} \"${x:-$(mark b)}\" $\\\n(mark c)",
        "echo $(case a in a) mark x;; esac) $(echo # )\nmark y\n)",
        "cat <<E\n $(mark a)\n`mark b` \\$(mark no)\nE\nmark c",
        "cat <<'E' >/dev/null | mark a\n$(mark no)\n E\nE\nmark b",
        "cat <<-E\"O\"F; mark a\n\tx\n\tEOF\nmark b",
        "cat <<A <<B\n$(echo\n)\nA\n$(mark b)\nB",
        "cat <<E\nE\\\n\nmark a",
        "echo \"$(cat <<'E'\n1) it's\nE\nmark a\n)\"",
        "mark >/dev/null a 2>&1 b <<< \"$(mark c)\"",
        "mark a 3>&-b",
        "echo ''#; mark a # ; mark no",
        "mark *.txt .h* '*' none* [a]*.txt two* */mar? ~ ~/x x=~/y",
        "x='a b'; y=mark; $y $x \"$x\" ${x}c",
        "for f in *.txt c; do mark $f; done",
        "if mark a; then mark b; fi; case x in x|y) mark c ;; esac",
        "! mark a; time mark b; time { mark c; }; ( (mark d) ); [[ -n $(mark e) || a < b ]]",
        "cat <(mark a); echo $((1 + $(mark b; echo 1)))",
        "f() { mark a; }; f; a[0]=1 b+=2 c=(1 $(mark c)); d=1 mark d",
        "env -u X A=1 nice -n 1 timeout -s KILL 9 nohup mark a; command mark b; exec mark c",
        r#"bash -c 'mark "a b"'; sh -ec "mark c"; eval mark "'d e'"; bash <<< 'mark f'"#,
        "bash <<'E'\nmark a\nE",
        "trap 'mark a' EXIT",
    ];
    let fixture = Fixture::new();
    for command in commands {
        let mut predicted = fixture.predicted(command).unwrap_or_else(|| panic!("not understood: {command}"));
        let mut called = fixture.called_by_bash(command);
        for calls in [&mut predicted, &mut called] {
            calls.sort();
            calls.dedup();
        }
        assert!(!called.is_empty() && predicted == called, "{command}\nforeseen {predicted:?}\ncalled {called:?}");
    }
}

/// Fragments that are harmless in any order, in a folder of their own.
const FRAGMENTS: [&str; 52] = [
    "mark a",
    "mark b",
    " mark c ",
    ";mark d",
    "\nmark e",
    "$(mark f)",
    "`mark g`",
    "echo ",
    " ",
    " ",
    ";",
    "\n",
    "\n",
    " && ",
    " || ",
    " | ",
    "'",
    "'",
    "\"",
    "\"",
    "`",
    "\\",
    "\\\n",
    "$(",
    "(",
    ")",
    ")",
    "${x:-",
    "${x#",
    "}",
    "{ ",
    "; }",
    "{",
    ",",
    "#",
    " #",
    "$",
    "$'",
    "$x",
    "x=",
    " <<E",
    " <<'E'",
    " <<-E",
    "\nE\n",
    "\n\tE\n",
    "E",
    "$((",
    "))",
    "[[ ",
    " ]]",
    " 2>&1",
    "! ",
];

#[test]
fn bash_never_makes_a_call_that_we_did_not_foresee() {
    let fixture = Fixture::new();
    let mut random = fastrand::Rng::with_seed(7);
    let mut checked = 0;
    // Set the variable for a longer search after changing the parser.
    let rounds = std::env::var("SHELL_ROUNDS").map_or(5_000, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let command: String = (0..random.usize(2..10)).map(|_| FRAGMENTS[random.usize(..FRAGMENTS.len())]).collect();
        let Some(predicted) = fixture.predicted(&command).filter(|_| command.contains("mark")) else { continue };
        for call in fixture.called_by_bash(&command) {
            let fits = |known: &String| match known.split_once(UNKNOWN) {
                Some((start, _)) => call.starts_with(start.trim_end_matches('|')),
                None => *known == call,
            };
            assert!(predicted.iter().any(fits), "{command:?} called {call:?}, but we foresaw {predicted:?}");
            checked += 1;
        }
    }
    assert!(checked > 200, "only {checked} calls were compared");
}

#[test]
fn commands_past_the_limits_are_unreadable() {
    let deep = |open: &str, close: &str| format!("{}a{}", open.repeat(5_000), close.repeat(5_000));
    let commands = [
        deep("( ", " )"),
        deep("$(", ")"),
        deep("${a:-", "}"),
        deep("$((", "))"),
        deep("{ ", "; }"),
        deep("f() ", ""),
        deep("case a in a) ", " ;; esac"),
        deep("eval ", ""),
        deep("env ", ""),
        "a;".repeat(60_000),
        "a".repeat(2 << 20),
        "echo a\0b".to_owned(),
    ];
    for command in commands {
        let parts = parts_in(Path::new("/"), &command);
        assert!(parts.iter().any(|part| matches!(part.kind, PartKind::Unparsable(_))), "{command:.40}");
    }
}

#[test]
fn expansions_past_the_limits_are_unknown_text() {
    let doubling = format!("x=ab; {} echo $x", "x=$x$x;".repeat(60));
    for command in [format!("echo {}", "{a,b}".repeat(40)), "echo {1..999999999}".to_owned(), doubling] {
        let Some(Part { kind: PartKind::Run(run), .. }) = parts_in(Path::new("/"), &command).pop() else { panic!() };
        assert!(run.words.len() == 2 && run.words[1].contains(UNKNOWN), "{command}");
    }
}
