//! A command's output, sanitised once and held in constant memory: its start, its end, and the rest on disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::mask::Mask;
use super::terminal::Terminal;
use crate::sys::files;
use crate::sys::text::{self, Sanitizer};

/// Leaves room in a result for the notes around the output.
pub const MAX_SHOWN_BYTES: usize = 27_000;
const HEAD_BYTES: usize = 10_000;
/// On disk, for one command and for all of a session.
const MAX_BLOB_BYTES: u64 = 16 << 20;
const MAX_SESSION_BYTES: u64 = 256 << 20;

pub struct Capture {
    /// The start of a character whose end has not arrived yet.
    pending: Vec<u8>,
    sanitizer: Sanitizer,
    mask: Mask,
    head: String,
    /// At least the last [`MAX_SHOWN_BYTES`].
    tail: String,
    total: u64,
    blob: Blob,
    /// If the command has one, it gets the output too, and its screen is what the model is shown.
    pub terminal: Option<Terminal>,
}

impl Capture {
    /// `blob` is written only if the output outgrows a result.
    pub fn new(blob: PathBuf) -> Self {
        let blob = Blob { path: blob, file: None, written: 0, failure: None };
        let head = String::new();
        let tail = String::new();
        Self {
            pending: Vec::new(),
            sanitizer: Sanitizer::default(),
            mask: Mask::default(),
            head,
            tail,
            total: 0,
            blob,
            terminal: None,
        }
    }

    /// These values never show, in memory or on disk.
    pub fn masking(self, values: Vec<String>) -> Self {
        Self { mask: Mask::new(values), ..self }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if let Some(terminal) = &mut self.terminal {
            terminal.push(bytes);
        }
        self.pending.extend_from_slice(bytes);
        let cut = self.pending.split_off(self.pending.len() - unfinished(&self.pending));
        let whole = std::mem::replace(&mut self.pending, cut);
        self.take(&String::from_utf8_lossy(&whole));
    }

    /// For when no more will come.
    pub fn finish(&mut self) {
        let rest = std::mem::take(&mut self.pending);
        self.take(&String::from_utf8_lossy(&rest));
        let held_back = self.mask.push("", true);
        self.keep(&held_back);
    }

    fn take(&mut self, piece: &str) {
        // A flood is nearly always plain text, which need not be taken apart. 0xC2 starts the C1 controls.
        let is_plain = |byte: &u8| matches!(byte, b'\n' | b'\t' | 0x20..=0x7e | 0x80..=0xc1 | 0xc3..);
        if self.mask.is_empty() && matches!(self.sanitizer, Sanitizer::Text) && piece.as_bytes().iter().all(is_plain) {
            self.keep(piece);
        } else {
            let clean = self.mask.push(&self.sanitizer.push(piece), false);
            self.keep(&clean);
        }
    }

    fn keep(&mut self, clean: &str) {
        let had_all = self.total <= MAX_SHOWN_BYTES as u64;
        self.total += clean.len() as u64;
        self.tail.push_str(clean);
        if self.total <= MAX_SHOWN_BYTES as u64 {
            return;
        }
        if had_all {
            self.head = text::head(&self.tail, HEAD_BYTES).to_owned();
        }
        self.blob.append(if had_all { &self.tail } else { clean });
        if self.tail.len() > 4 * MAX_SHOWN_BYTES {
            self.tail = text::tail(&self.tail, MAX_SHOWN_BYTES + 4).to_owned();
        }
    }

    /// How many bytes there have been. It serves as a position for [`Self::since`].
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether even the disk no longer takes it.
    pub fn overflows(&self) -> bool {
        self.total > MAX_BLOB_BYTES
    }

    pub fn blob(&self) -> Option<&Path> {
        self.blob.file.as_ref().map(|_| self.blob.path.as_path())
    }

    pub fn last(&self, max_bytes: usize) -> &str {
        text::tail(&self.tail, max_bytes)
    }

    /// All that came after `position`, as far as it was kept.
    pub fn all_since(&self, position: u64) -> String {
        let fresh = usize::try_from(self.total - position).unwrap_or(usize::MAX);
        let stored = self
            .blob()
            .filter(|_| fresh > self.tail.len() && !self.overflows())
            .and_then(|path| std::fs::read(path).ok());
        let stored = stored.as_ref().and_then(|bytes| bytes.get(usize::try_from(position).ok()?..));
        stored.map_or_else(|| self.last(fresh).to_owned(), |bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    /// What came after `position`, without its start if that is more than `max_bytes`.
    pub fn since(&self, position: u64, max_bytes: usize) -> String {
        let fresh = self.total - position;
        if fresh <= max_bytes as u64 {
            return self.last(fresh as usize).to_owned();
        }
        let end = from_line_start(self.last(max_bytes));
        format!("[… {} bytes left out …]\n{end}", fresh - end.len() as u64)
    }

    /// Everything, or its start and end with a note of where the middle is.
    pub fn summary(&self) -> String {
        if self.total <= MAX_SHOWN_BYTES as u64 {
            return self.tail.clone();
        }
        let start =
            self.head.rsplit_once('\n').filter(|(_, cut)| cut.len() < LONG_LINE).map_or(&*self.head, |cut| cut.0);
        let end = from_line_start(self.last(MAX_SHOWN_BYTES - HEAD_BYTES));
        let missing = self.total - (start.len() + end.len()) as u64;
        format!("{start}\n[… {missing} bytes left out. {} …]\n{end}", self.location_note())
    }

    /// Where the output that did not fit can be read.
    pub fn location_note(&self) -> String {
        let path = self.blob.path.display();
        match &self.blob.failure {
            Some(error) => format!("The whole output could not be saved: {error}"),
            None if self.overflows() => format!("Read or Grep the first {} MiB in {path}", MAX_BLOB_BYTES >> 20),
            None => format!("Read or Grep the whole output in {path}"),
        }
    }
}

/// A cut line is dropped, unless it is so long that it may be all there is.
const LONG_LINE: usize = 1_000;

fn from_line_start(end: &str) -> &str {
    end.split_once('\n').filter(|(cut, _)| cut.len() < LONG_LINE).map_or(end, |(_, rest)| rest)
}

/// How many of the last bytes are the start of a character.
fn unfinished(bytes: &[u8]) -> usize {
    let is_start = |count: &usize| {
        let checked = str::from_utf8(&bytes[bytes.len() - count..]);
        checked.is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_start).unwrap_or(0)
}

struct Blob {
    path: PathBuf,
    file: Option<File>,
    written: u64,
    failure: Option<io::Error>,
}

impl Blob {
    fn append(&mut self, clean: &str) {
        if self.failure.is_none() && self.written < MAX_BLOB_BYTES {
            self.failure = self.write(text::head(clean, (MAX_BLOB_BYTES - self.written) as usize)).err();
            self.written += clean.len() as u64;
        }
    }

    fn write(&mut self, clean: &str) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                evict_oldest(&self.path, MAX_SESSION_BYTES - MAX_BLOB_BYTES);
                let file = files::open_append(&self.path)?;
                file.set_len(0)?;
                self.file.insert(file)
            }
        };
        file.write_all(clean.as_bytes())
    }
}

/// Deletes the oldest of the blobs beside `blob` until the rest fit in `max_bytes`.
fn evict_oldest(blob: &Path, max_bytes: u64) {
    let Some(Ok(entries)) = blob.parent().map(fs::read_dir) else { return };
    let measured = |entry: fs::DirEntry| {
        let path = entry.path();
        let found = entry.metadata().ok()?;
        (path.extension() == blob.extension()).then_some((found.modified().ok()?, found.len(), path))
    };
    let mut blobs: Vec<_> = entries.flatten().filter_map(measured).collect();
    blobs.sort();
    let mut kept = 0;
    for (_, bytes, path) in blobs.into_iter().rev() {
        kept += bytes;
        if kept > max_bytes {
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn the_text_does_not_depend_on_where_the_bytes_were_cut() {
        let bytes = b"\x1b[1m\xe6\x97\xa5\xf0\x9f\x99\x82\x1b[0m plain\r\n\xc2\x9b\xff\xe6\x97";
        for size in 1..bytes.len() {
            let mut capture = Capture::new(PathBuf::new());
            bytes.chunks(size).for_each(|piece| capture.push(piece));
            capture.finish();
            assert_eq!(capture.summary(), "日🙂 plain\n\u{fffd}\u{fffd}", "in pieces of {size}");
        }
    }

    #[test]
    fn a_flood_is_bounded_in_memory_and_on_disk() {
        let folder = tempfile::tempdir().unwrap();
        let mut capture = Capture::new(folder.path().join("blobs/1.txt"));
        let piece = "あいう\n".repeat(6_000);
        capture.push(b"first\n");
        while !capture.overflows() {
            capture.push(piece.as_bytes());
            assert!(capture.tail.len() <= 4 * MAX_SHOWN_BYTES);
        }
        let position = capture.total();
        capture.push(b"last\n");
        let summary = capture.summary();
        assert!(summary.starts_with("first\n") && summary.ends_with("last\n") && summary.contains("first 16 MiB"));
        assert!(summary.len() < MAX_SHOWN_BYTES + 300);
        assert_eq!(capture.since(position, 100), "last\n");
        let saved = fs::read_to_string(capture.blob().unwrap()).unwrap();
        assert!(saved.starts_with("first\nあ") && MAX_BLOB_BYTES - (saved.len() as u64) < 3);
    }

    #[test]
    fn the_oldest_blobs_make_room() {
        let folder = tempfile::tempdir().unwrap();
        let names = ["picture.png", "1.txt", "2.txt", "3.txt"];
        for (age, name) in (1..).zip(names) {
            let file = File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(age)).unwrap();
        }
        evict_oldest(&folder.path().join("4.txt"), 25);
        assert_eq!(names.map(|name| folder.path().join(name).exists()), [true, false, true, true]);
    }
}
