//! Reading a git config file, and telling the entries that cannot run a program from the rest.

use std::ops::Range;

/// Sections none of whose keys names a program or another file of settings.
const HARMLESS_SECTIONS: &str = "advice apply blame checkout clean color column feature format gui i18n index log \
    pack rerere stash status versionsort worktree";
/// `*` stands for any subsection.
const HARMLESS_KEYS: &str = "author.email author.name branch.autosetupmerge branch.autosetuprebase branch.sort \
    branch.*.description branch.*.gh-merge-base branch.*.github-pr-owner-number branch.*.merge branch.*.rebase \
    branch.*.vscode-merge-base commit.cleanup commit.gpgsign commit.verbose committer.email committer.name core.abbrev \
    core.autocrlf core.bare core.commentchar core.commitgraph core.compression core.eol core.filemode core.ignorecase \
    core.logallrefupdates core.longpaths core.precomposeunicode core.preloadindex core.quotepath \
    core.repositoryformatversion core.safecrlf core.sparsecheckout core.sparsecheckoutcone core.symlinks \
    core.untrackedcache core.whitespace diff.algorithm diff.colormoved diff.context diff.mnemonicprefix diff.noprefix \
    diff.renamelimit diff.renames diff.submodule extensions.objectformat extensions.partialclone extensions.refstorage \
    extensions.relativeworktrees extensions.worktreeconfig fetch.parallel fetch.prune fetch.prunetags \
    fetch.recursesubmodules fetch.writecommitgraph gc.auto gc.autodetach http.postbuffer http.version init.defaultbranch \
    lfs.repositoryformatversion lfs.*.access lfs.*.locksverify maintenance.auto merge.autostash merge.conflictstyle \
    merge.ff merge.log merge.renamelimit pull.ff pull.rebase push.autosetupremote push.default push.followtags \
    push.recursesubmodules rebase.autosquash rebase.autostash rebase.updaterefs remote.*.fetch remote.*.gh-resolved \
    remote.*.partialclonefilter remote.*.promisor remote.*.prune remote.*.skipdefaultupdate remote.*.tagopt \
    submodule.active submodule.recurse submodule.*.active submodule.*.branch submodule.*.fetchrecursesubmodules \
    submodule.*.ignore submodule.*.shallow tag.gpgsign tag.sort user.email user.name user.useconfigonly";
/// These hold an address or the name of a remote.
const ADDRESS_KEYS: &str =
    "branch.*.pushremote branch.*.remote remote.pushdefault remote.*.pushurl remote.*.url submodule.*.url";
/// For any other, git starts a helper program.
const SCHEMES: &str = "file git git+ssh http https ssh";

#[derive(Clone, Debug)]
pub struct Entry {
    section: String,
    subsection: Option<String>,
    name: String,
    pub value: String,
    /// From the name to the end of the value's last line.
    span: Range<usize>,
}

impl Entry {
    pub fn key(&self) -> String {
        self.key_with(self.subsection.as_deref())
    }

    fn key_with(&self, subsection: Option<&str>) -> String {
        [Some(&*self.section), subsection, Some(&self.name)].into_iter().flatten().collect::<Vec<_>>().join(".")
    }

    /// The key with `*` for its subsection.
    pub fn pattern(&self) -> String {
        self.key_with(self.subsection.as_ref().map(|_| "*"))
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.key() == other.key() && self.value == other.value
    }

    pub fn is_harmless(&self) -> bool {
        let among = |list: &str, word: &str| list.split_ascii_whitespace().any(|item| item == word);
        let pattern = self.pattern();
        if among(ADDRESS_KEYS, &pattern) {
            let (start, rest) = self.value.split_once(':').unwrap_or((&self.value, ""));
            let needs_helper = rest.starts_with(':') || rest.starts_with("//") && !among(SCHEMES, start);
            return !needs_helper && !start.starts_with('-') && !rest.starts_with("//-");
        }
        let is_builtin_update = pattern == "submodule.*.update" && among("checkout merge none rebase", &self.value);
        let is_off = pattern == "core.fsmonitor" && self.value == "false";
        among(HARMLESS_SECTIONS, &self.section) || among(HARMLESS_KEYS, &pattern) || is_builtin_update || is_off
    }

    fn to_text(&self) -> String {
        let quoted =
            |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
        let subsection = self.subsection.as_deref().map(|name| format!(" {}", quoted(name))).unwrap_or_default();
        format!("[{}{subsection}]\n\t{} = {}\n", self.section, self.name, quoted(&self.value))
    }
}

/// `None` for anything but the plain syntax, which is all that git itself writes.
pub fn parse(text: &[u8]) -> Option<Vec<Entry>> {
    let mut reader = Reader { text, at: if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 } };
    let mut header = None;
    let mut entries = Vec::new();
    while let Some(byte) = reader.peek() {
        let start = reader.at;
        match byte {
            b' ' | b'\t' | b'\r' | b'\n' => reader.at += 1,
            b'#' | b';' => drop(reader.take_while(|byte| byte != b'\n')),
            b'[' => header = Some(reader.header()?),
            _ if byte.is_ascii_alphabetic() => {
                let (section, subsection) = header.clone()?;
                let name = reader.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'-').to_lowercase();
                let value = reader.value()?;
                entries.push(Entry { section, subsection, name, value, span: start..reader.at });
            }
            _ => return None,
        }
    }
    (!text.contains(&0)).then_some(entries)
}

/// `text` without the entries in `remove`, which were parsed from it, and with those in `add`.
pub fn edited(text: &[u8], remove: &[&Entry], add: &[&Entry]) -> Vec<u8> {
    let mut edited = text.to_vec();
    for Entry { span, .. } in remove.iter().rev() {
        let indent = text[..span.start].iter().rev().take_while(|byte| b" \t".contains(byte)).count();
        let start = span.start - indent;
        let is_whole_line = start == 0 || text[start - 1] == b'\n';
        edited.drain(start..(span.end + usize::from(is_whole_line)).min(text.len()));
    }
    if !add.is_empty() && !edited.is_empty() && !edited.ends_with(b"\n") {
        edited.push(b'\n');
    }
    edited.extend(add.iter().flat_map(|entry| entry.to_text().into_bytes()));
    edited
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    fn peek(&self) -> Option<u8> {
        self.text.get(self.at).copied()
    }

    fn next(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> String {
        let start = self.at;
        while self.peek().is_some_and(&wanted) {
            self.at += 1;
        }
        String::from_utf8_lossy(&self.text[start..self.at]).into_owned()
    }

    fn header(&mut self) -> Option<(String, Option<String>)> {
        self.at += 1;
        let name = self.take_while(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)).to_lowercase();
        if self.take_while(|byte| b" \t".contains(&byte)).is_empty() {
            let parts = name.split_once('.').map(|(section, rest)| (section.to_owned(), Some(rest.to_owned())));
            return (self.next()? == b']').then(|| parts.unwrap_or((name, None)));
        }
        self.next().filter(|byte| *byte == b'"' && !name.contains('.'))?;
        let mut subsection = Vec::new();
        loop {
            match self.next().filter(|byte| *byte != b'\n')? {
                b'"' => break,
                b'\\' => subsection.push(self.next().filter(|byte| *byte != b'\n')?),
                byte => subsection.push(byte),
            }
        }
        (self.next()? == b']').then(|| (name, Some(String::from_utf8_lossy(&subsection).into_owned())))
    }

    /// Reads up to the line break that ends the entry.
    fn value(&mut self) -> Option<String> {
        self.take_while(|byte| b" \t\r".contains(&byte));
        if self.peek().is_none_or(|byte| byte == b'\n') {
            return Some("true".to_owned());
        }
        self.next().filter(|byte| *byte == b'=')?;
        let mut value = Vec::new();
        let mut kept = 0;
        let mut is_quoted = false;
        while let Some(byte) = self.peek().filter(|byte| *byte != b'\n') {
            self.at += 1;
            match byte {
                b' ' | b'\t' | b'\r' if !is_quoted => {
                    value.extend((!value.is_empty()).then_some(byte));
                    continue;
                }
                b'#' | b';' if !is_quoted => {
                    self.take_while(|byte| byte != b'\n');
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next()? {
                    b'\n' => {}
                    b'\r' if self.peek() == Some(b'\n') => self.at += 1,
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    escaped @ (b'\\' | b'"') => value.push(escaped),
                    _ => return None,
                },
                _ => value.push(byte),
            }
            kept = value.len();
        }
        (!is_quoted).then(|| String::from_utf8_lossy(&value[..kept]).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn risky(text: &str) -> Vec<String> {
        parse(text.as_bytes()).unwrap().iter().filter(|entry| !entry.is_harmless()).map(Entry::key).collect()
    }

    #[test]
    fn only_known_entries_are_harmless() {
        let usual = "[core]\n\tbare = false\n[remote \"o\"]\nurl = git@h:a.git\n[branch \"a/b\"] remote = o ; note\n";
        assert_eq!(risky(usual), [""; 0]);
        let cases = [
            ("[CORE] FsMonitor", "core.fsmonitor"),
            ("[remote \"o\"]\nurl = \"ext\"::sh", "remote.o.url"),
            ("[remote.o]\nuploadpack = x", "remote.o.uploadpack"),
            ("[submodule \"s\"]\nupdate = !x", "submodule.s.update"),
            ("[user]\nname = a # \\\n[alias]\nx = !y", "alias.x"),
            ("[user]\nname = a\\\n[color]\n[include]\npath = x", "include.path"),
        ];
        for (text, key) in cases {
            assert_eq!(risky(text), [key], "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 150, rng_seed: proptest::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn what_is_parsed_is_what_git_reads(body in r#"(\[a\]|\[b "c"\]|k = |\n|\n|\r\n|\\|"|#| |v){0,14}"#) {
            let text = format!("[s]\n{body}");
            let Some(entries) = parse(text.as_bytes()) else { return Ok(()) };
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &text).unwrap();
            let mut git = std::process::Command::new("git");
            let listed = git.args(["config", "--list", "--name-only", "--file"]).arg(file.path()).output().unwrap();
            if listed.status.success() {
                let keys: String = entries.iter().map(|entry| entry.key() + "\n").collect();
                prop_assert_eq!(keys, String::from_utf8(listed.stdout).unwrap());
            }
        }
    }
}
