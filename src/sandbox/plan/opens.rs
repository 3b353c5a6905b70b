//! Noticing that a program has opened the placeholder of a hidden file, which it cannot tell from an empty file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// How many placeholders are watched at a time.
#[cfg(target_os = "linux")]
const MAX_WATCHED: usize = 256;
/// With these a command reads whole folders, whatever is in them.
const SEARCHERS: &str = "ack ag du fd find git rg rsync tar tree xargs zip";
/// These never need settings from a file that they are not given.
const UTILITIES: &str =
    "[ awk cat cd cp cut echo egrep exit grep head ls printf pwd sed sort tail tee test tr true uniq wc";
const ARCHIVERS: &str = "7z 7za bsdtar cpio jar pax rsync tar zip";

#[derive(Debug, Default)]
pub struct OpenWatcher {
    #[cfg(target_os = "linux")]
    queue: Option<std::os::fd::OwnedFd>,
    /// The hidden file of each watch. `None` is a file that only git opens.
    #[cfg(target_os = "linux")]
    watched: std::collections::HashMap<i32, Option<PathBuf>>,
    /// Read from the queue, and not yet taken.
    pending: Opened,
    /// The files that the user has been asked or told about, and has not opened to commands.
    pub asked: BTreeSet<PathBuf>,
    /// The untracked files that git is known to leave out.
    pub named_as_left_out: BTreeSet<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Opened {
    pub files: BTreeSet<PathBuf>,
    pub by_git_too: bool,
}

#[cfg(target_os = "linux")]
impl OpenWatcher {
    pub fn watch(&mut self, placeholder: &Path, hidden: Option<&Path>) {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        if self.queue.is_none() {
            self.queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let Some(queue) = &self.queue else { return };
        if let Ok(number) = inotify::add_watch(queue, placeholder, WatchFlags::OPEN) {
            self.watched.insert(number, hidden.map(Path::to_owned));
        }
        if let Some(oldest) = self.watched.keys().min().copied().filter(|_| self.watched.len() > MAX_WATCHED) {
            self.watched.remove(&oldest);
            let _ = inotify::remove_watch(queue, oldest);
        }
    }

    /// What [`Self::take`] would return.
    pub fn peek(&mut self) -> &Opened {
        let opened = &mut self.pending;
        let Some(queue) = &self.queue else { return opened };
        let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
        let mut events = rustix::fs::inotify::Reader::new(queue, &mut buffer);
        while let Ok(event) = events.next() {
            match self
                .watched
                .get(&event.wd())
                .filter(|_| event.events().contains(rustix::fs::inotify::ReadFlags::OPEN))
            {
                Some(Some(hidden)) => drop(opened.files.insert(hidden.clone())),
                Some(None) => opened.by_git_too = true,
                None => {}
            }
        }
        opened
    }
}

#[cfg(not(target_os = "linux"))]
impl OpenWatcher {
    pub fn watch(&mut self, _stand_in: &Path, _hidden: Option<&Path>) {}

    pub fn peek(&mut self) -> &Opened {
        &self.pending
    }
}

impl OpenWatcher {
    /// What any command has opened since the last call.
    pub fn take(&mut self) -> Opened {
        self.peek();
        std::mem::take(&mut self.pending)
    }
}

fn among(list: &str, word: &str) -> bool {
    list.split(' ').any(|item| item == word)
}

fn is_recursive(word: &&str) -> bool {
    word.starts_with('-') && word.contains(['r', 'R', 'a'])
}

/// Whether `command` copies or archives files that it does not name one by one.
pub fn copies_folders(command: &str) -> bool {
    command.split([';', '|', '&', '(', '\n']).any(|part| {
        let words: Vec<_> = part.split_whitespace().map(|word| word.rsplit('/').next().unwrap_or(word)).collect();
        let is_wide = |word: &&str| is_recursive(word) || among("find xargs", word);
        words.iter().any(|word| among(ARCHIVERS, word)) || words.contains(&"cp") && words.iter().any(is_wide)
    })
}

/// Whether `command` probably opened a hidden file only in passing, as a search does.
pub fn is_incidental_read(command: &str, succeeded: bool) -> bool {
    // A quoted pattern may hold what would otherwise end a part.
    let unquoted: String = command.split(['"', '\'']).step_by(2).collect();
    let unquoted = unquoted.replace(">&", ">");
    let parts = unquoted.split([';', '|', '&', '\n']).map(|part| part.split_whitespace().collect::<Vec<_>>());
    let parts: Vec<_> = parts.filter(|words| !words.is_empty()).collect();
    let searches = |words: &Vec<&str>| {
        among(SEARCHERS, words[0]) || among("cp egrep grep", words[0]) && words.iter().any(is_recursive)
    };
    let runs_no_program = parts.iter().all(|words| among(SEARCHERS, words[0]) || among(UTILITIES, words[0]));
    runs_no_program || succeeded && parts.iter().any(|words| words[0] != "git" && searches(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_is_told_from_a_program() {
        for command in ["grep -rn 'a|b' . 2>&1 | head", "git status && git diff", "cd src; rg -uu x"] {
            assert!(is_incidental_read(command, false), "{command}");
        }
        for command in ["npm test | grep ok", "git status && python3 app.py"] {
            assert!(!is_incidental_read(command, true), "{command}");
        }
    }
}
