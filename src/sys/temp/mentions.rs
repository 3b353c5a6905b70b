//! Finding the entries of `/tmp` that a text names.

use std::path::Path;

use super::{REAL_TMP, TMP};

const SPELLINGS: [&str; 3] = [TMP, "$TMPDIR", "${TMPDIR}"];
const MAX_MENTIONS: usize = 64;

/// How a command seems to use a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MentionKind {
    /// It may be created as a file.
    NewFile,
    NewFolder,
    /// It has wildcards. `/tmp` alone counts as `*`.
    Pattern,
    Other,
}

/// `cwd` is where the text's relative paths start.
pub fn mentions(text: &str, cwd: &Path) -> Vec<(String, MentionKind)> {
    let is_in_path = |c: char| c.is_alphanumeric() || "._~".contains(c);
    let parent = (cwd.parent() == Some(Path::new(REAL_TMP))).then_some("..");
    let real = (REAL_TMP != TMP).then_some(REAL_TMP);
    let mut found = Vec::new();
    for (at, spelling) in
        SPELLINGS.into_iter().chain(real).chain(parent).flat_map(|spelling| text.match_indices(spelling))
    {
        let (before, rest) = text.split_at(at);
        let rest = rest.trim_start_matches(spelling);
        if before.ends_with(is_in_path) || rest.starts_with(|c| is_in_path(c) || c == '-') {
            continue;
        }
        let rest = rest.trim_start_matches('"').strip_prefix('/').unwrap_or_default();
        let name =
            rest.split(|c: char| c.is_whitespace() || "/'\"`’;|&<>():,\\".contains(c)).next().unwrap_or_default();
        match name {
            "" if spelling == TMP => found.push(("*".to_owned(), MentionKind::Pattern)),
            "" | "." | ".." => {}
            _ if name.contains('$') => {}
            _ => found.push((name.to_owned(), usage(name, before))),
        }
        // In quotes, a name may hold spaces.
        let quote = before.chars().next_back().filter(|c| "'\"".contains(*c));
        let quoted = quote.and_then(|quote| rest.split([quote, '/', '\n']).next());
        found.extend(quoted.filter(|quoted| quoted.contains(' ')).map(|name| (name.to_owned(), usage(name, before))));
    }
    found.truncate(MAX_MENTIONS);
    found
}

fn usage(name: &str, before: &str) -> MentionKind {
    let part = before.rsplit([';', '&', '|', '\n']).next().unwrap_or_default().trim_matches([' ', '"', '\'']);
    if name.contains(['*', '?', '[']) {
        MentionKind::Pattern
    } else if part.starts_with("mkdir") {
        if part.contains(" -p") { MentionKind::NewFolder } else { MentionKind::Other }
    } else if part.ends_with('>') || Path::new(name).extension().is_some() && !part.starts_with("rm ") {
        MentionKind::NewFile
    } else {
        MentionKind::Other
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_as_commands_write_them() {
        let cases: [(&str, &[(&str, MentionKind)]); 7] = [
            ("make >/tmp/log; cat \"$TMPDIR\"/a/b", &[("log", MentionKind::NewFile), ("a", MentionKind::Other)]),
            ("gh pr create --body-file=/tmp/body.md", &[("body.md", MentionKind::NewFile)]),
            ("mkdir -p /tmp/out/deep", &[("out", MentionKind::NewFolder)]),
            ("wc '/tmp/my notes'", &[("my", MentionKind::Other), ("my notes", MentionKind::Other)]),
            ("ls /tmp /tmp/*.csv", &[("*", MentionKind::Pattern), ("*.csv", MentionKind::Pattern)]),
            ("cat /var/tmp/a ./tmp/b /tmpfs/c /tmp/$name /tmp/..", &[]),
            ("git worktree add ../wt", &[("wt", MentionKind::Other)]),
        ];
        for (text, expected) in cases {
            let found = mentions(text, &Path::new(REAL_TMP).join("work"));
            assert_eq!(found.iter().map(|(name, usage)| (&**name, *usage)).collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
