//! Finding the failure that a pipe hides, as in `cargo test | tail`.

/// Follows a command that ends in a pipeline, and reports its exit code and those of its stages. `pipefail` would
/// tell as much, but changes what the command does.
pub const REPORT_STAGES: &str = "\n{ _piped $? ${BASH_VERSION:+${PIPESTATUS[@]}}; } 2>/dev/null";
/// The exit code after SIGPIPE, as in `yes | head`.
const BROKEN_PIPE: i32 = 141;
/// For these, exit code 1 is an answer: nothing matches, or the files differ.
const SEARCH_PROGRAMS: [&str; 7] = ["grep", "egrep", "fgrep", "rg", "pgrep", "diff", "cmp"];

/// False also wherever a further line could be taken for a part of the command.
pub fn may_end_in_pipeline(command: &str) -> bool {
    let last = command.trim_end().lines().next_back().unwrap_or_default();
    last.contains('|') && !last.ends_with(['|', '&', '\\']) && !command.contains("<<")
}

/// The first failure among the stages of the last pipeline of `command`, given what [`REPORT_STAGES`] reported.
pub fn hidden_failure(command: &str, reported: &[i32]) -> Option<i32> {
    let [0, earlier @ .., _] = reported else { return None };
    let pieces = between_pipes(command);
    let failed = |(code, from_end): &(&i32, usize)| match **code {
        0 | BROKEN_PIPE => false,
        1 => !pieces.iter().nth_back(*from_end).is_some_and(|stage| is_search(stage)),
        _ => true,
    };
    earlier.iter().zip((1..=earlier.len()).rev()).find(failed).map(|(code, _)| *code)
}

/// Good enough for a label. What may run is for `policy` to say, which has the real parser.
fn between_pipes(command: &str) -> Vec<&str> {
    let mut quote = None;
    let mut is_escaped = false;
    let is_pipe = |c: char| {
        match c {
            _ if std::mem::take(&mut is_escaped) => {}
            '\\' if quote != Some('\'') => is_escaped = true,
            '\'' | '"' if quote.is_none() => quote = Some(c),
            _ if quote == Some(c) => quote = None,
            _ => return c == '|' && quote.is_none(),
        }
        false
    };
    command.split(is_pipe).collect()
}

fn is_search(stage: &str) -> bool {
    let last_command = stage.trim().rsplit("&&").flat_map(|part| part.rsplit([';', '\n'])).next().unwrap_or_default();
    last_command
        .split_whitespace()
        .find(|word| *word != "git")
        .is_some_and(|program| SEARCH_PROGRAMS.contains(&program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_that_finds_nothing_has_not_failed() {
        let cases: [(&str, &[i32], Option<i32>); 8] = [
            ("pytest 2>&1 | tail", &[0, 1, 0], Some(1)),
            ("pytest | grep -v ok | tail", &[0, 1, 0, 0], Some(1)),
            ("pytest | grep FAIL | tail", &[0, 0, 1, 0], None),
            ("cd src && grep -r 'a|b' . | wc -l", &[0, 1, 0], None),
            (r#"git grep "a\"|b" | head"#, &[0, 1, 0], None),
            ("grep -q a f && pytest | tail", &[0, 1, 0], Some(1)),
            ("grep a missing | wc -l", &[0, 2, 0], Some(2)),
            ("false | false", &[1, 1, 1], None),
        ];
        for (command, reported, failure) in cases {
            assert_eq!(hidden_failure(command, reported), failure, "{command}");
        }
    }
}
