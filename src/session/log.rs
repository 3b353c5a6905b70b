//! One JSONL file: a header, then an entry on each line.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::{Entry, Notice};
use crate::sys::files;
use crate::sys::text::counted;

const FORMAT_VERSION: u32 = 1;
/// A longer entry is written in parts.
const WRITE_BYTES: usize = 256 << 10;

pub struct Log {
    path: PathBuf,
    header: Header,
    /// Holds the lock. `None` until something is written.
    file: Option<Arc<File>>,
    /// The bytes that are whole lines.
    length: u64,
    /// A failed write may have left part of a line after `length`.
    has_partial_line: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "this session is open in another longrein; use `longrein attach`, close it there, or work on a copy with --fork-session"
)]
pub struct InUse;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub longrein_session: u32,
    pub cwd: PathBuf,
    pub created: Timestamp,
}

impl Header {
    pub fn new(cwd: &Path, created: Timestamp) -> Self {
        // JSON cannot hold every path, and this one serves only to find the session again.
        Self { longrein_session: FORMAT_VERSION, cwd: cwd.to_string_lossy().as_ref().into(), created }
    }
}

#[derive(Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub damage: Vec<Notice>,
}

impl Log {
    pub fn open(path: PathBuf, header: Header) -> anyhow::Result<(Self, Contents)> {
        let mut log = Self { path, header, file: None, length: 0, has_partial_line: false };
        if !log.path.exists() {
            return Ok((log, Contents::default()));
        }
        let file = log.locked_file()?;
        let mut reader = Reader::open(&log.path)?;
        let entries = reader.by_ref().collect::<anyhow::Result<_>>()?;
        let mut contents = Contents { entries, damage: Vec::new() };
        log.length = reader.offset;
        if let Some(first) = reader.damaged_lines.first() {
            let lines = counted(reader.damaged_lines.len(), "damaged line");
            let path = log.path.display();
            contents.damage.push(Notice::warning(format!("Skipped {lines} of {path}, first line {first}.")));
        }
        if !reader.line.is_empty() {
            let aside = log.path.with_extension("torn");
            files::open_append(&aside)?.write_all(&[&reader.line, b"\n".as_slice()].concat())?;
            file.set_len(log.length)?;
            let text = format!("The session's last line was cut short, and was set aside in {}.", aside.display());
            contents.damage.push(Notice::warning(text));
        } else if reader.lacks_last_newline {
            file.as_ref().write_all(b"\n")?;
            log.length += 1;
        }
        Ok((log, contents))
    }

    pub fn append(&mut self, entry: &Entry) -> anyhow::Result<()> {
        self.write(entry).with_context(|| format!("cannot save the session to {}", self.path.display()))
    }

    fn write(&mut self, entry: &Entry) -> anyhow::Result<()> {
        let file = self.locked_file()?;
        if self.has_partial_line {
            file.set_len(self.length)?;
        }
        self.has_partial_line = true;
        let mut output = BufWriter::with_capacity(WRITE_BYTES, &*file);
        let written = write_lines((self.length == 0).then_some(&self.header), entry, &mut output);
        // Dropping it would write what a failure has left in it.
        let (mut file, _) = output.into_parts();
        written?;
        self.length = file.stream_position()?;
        self.has_partial_line = false;
        Ok(())
    }

    fn locked_file(&mut self) -> anyhow::Result<Arc<File>> {
        if let Some(file) = &self.file {
            return Ok(file.clone());
        }
        let file = files::open_append(&self.path).with_context(|| format!("cannot open {}", self.path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(self.file.insert(Arc::new(file)).clone()),
            Err(TryLockError::WouldBlock) => Err(InUse.into()),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }

    pub fn entries(&self) -> anyhow::Result<Vec<Entry>> {
        Reader::open(&self.path)?.collect()
    }

    pub fn syncer(&self) -> Syncer {
        Syncer(self.file.clone())
    }
}

fn write_lines(header: Option<&Header>, entry: &Entry, output: &mut dyn Write) -> io::Result<()> {
    if let Some(header) = header {
        serde_json::to_writer(&mut *output, header)?;
        output.write_all(b"\n")?;
    }
    serde_json::to_writer(&mut *output, entry)?;
    output.write_all(b"\n")?;
    output.flush()
}

impl Drop for Log {
    fn drop(&mut self) {
        // Closing is not enough while a syncer, or a child between fork and exec, shares the descriptor.
        if let Some(file) = &self.file {
            let _ = file.unlock();
        }
    }
}

pub struct Syncer(Option<Arc<File>>);

impl Syncer {
    pub fn sync(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |file| crate::sys::open_file::sync(&file))
    }
}

/// The entries of a log, which someone else may be writing. Damaged lines and a torn end are passed over.
pub struct Reader {
    path: PathBuf,
    source: BufReader<File>,
    /// Known once the first entry has been asked for, unless the header is damaged.
    pub header: Option<Header>,
    /// After the end, the torn last line if there is one.
    line: Vec<u8>,
    number: usize,
    offset: u64,
    /// The numbers of those passed over so far.
    pub damaged_lines: Vec<usize>,
    lacks_last_newline: bool,
}

impl Reader {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            source: BufReader::with_capacity(64 << 10, file),
            header: None,
            line: Vec::new(),
            number: 0,
            offset: 0,
            damaged_lines: Vec::new(),
            lacks_last_newline: false,
        })
    }

    fn next_entry(&mut self) -> anyhow::Result<Option<Entry>> {
        loop {
            self.line.clear();
            if self.source.read_until(b'\n', &mut self.line)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            let text = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
            let entry = serde_json::from_slice::<Entry>(text).ok();
            if self.number == 1 {
                self.header = self.read_header(text)?;
            }
            let is_valid =
                entry.is_some() || text.trim_ascii().is_empty() || (self.number == 1 && self.header.is_some());
            self.lacks_last_newline = !self.line.ends_with(b"\n");
            match (is_valid, self.lacks_last_newline) {
                (false, true) => return Ok(None),
                (false, false) => self.damaged_lines.push(self.number),
                (true, _) => {}
            }
            self.offset += self.line.len() as u64;
            if entry.is_some() {
                return Ok(entry);
            }
        }
    }

    fn read_header(&self, line: &[u8]) -> anyhow::Result<Option<Header>> {
        #[derive(Deserialize)]
        struct Versioned {
            longrein_session: u32,
        }
        if let Ok(Versioned { longrein_session: version }) = serde_json::from_slice(line)
            && version > FORMAT_VERSION
        {
            bail!(
                "{} has session format {version}, and this longrein reads up to {FORMAT_VERSION}; upgrade longrein to open it",
                self.path.display()
            );
        }
        Ok(serde_json::from_slice(line).ok())
    }
}

impl Iterator for Reader {
    type Item = anyhow::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_entry().transpose()
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::protocol::Record;

    fn open(path: &Path) -> anyhow::Result<(Log, Contents)> {
        Log::open(path.to_owned(), Header::new(Path::new("/work"), Timestamp::UNIX_EPOCH))
    }

    fn entry(seq: u64) -> Entry {
        Entry { seq, at: Timestamp::UNIX_EPOCH, record: Record::Pinned { text: format!("注 {seq}") } }
    }

    fn written(path: &Path, count: u64) -> Vec<u8> {
        let (mut log, _) = open(path).unwrap();
        (1..=count).for_each(|seq| log.append(&entry(seq)).unwrap());
        fs::read(path).unwrap()
    }

    #[test]
    fn a_log_cut_at_any_byte_keeps_its_whole_entries_and_takes_more() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lead.jsonl");
        let bytes = written(&path, 3);
        for cut in 0..=bytes.len() {
            fs::write(&path, &bytes[..cut]).unwrap();
            let whole_lines = bytes[..(cut + 1).min(bytes.len())].iter().filter(|byte| **byte == b'\n').count() as u64;
            let mut expected: Vec<_> = (1..whole_lines).map(entry).collect();
            let (mut log, contents) = open(&path).unwrap();
            assert_eq!(contents.entries, expected, "cut at {cut}");
            log.append(&entry(9)).unwrap();
            drop(log);
            expected.push(entry(9));
            let (_, contents) = open(&path).unwrap();
            assert_eq!((contents.entries, contents.damage), (expected, vec![]), "cut at {cut}");
        }
    }

    #[test]
    fn damage_in_the_middle_is_reported_and_unknown_data_is_skipped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lead.jsonl");
        let text = String::from_utf8(written(&path, 3)).unwrap();
        let text = text.replace("{\"seq\":2", "oops").replace("\"seq\":3", "\"later\":[1],\"seq\":3");
        fs::write(&path, text + "{\"seq\":4,\"at\":\"2030-01-01T00:00:00Z\",\"type\":\"novel\",\"x\":1}\n").unwrap();
        let (_, contents) = open(&path).unwrap();
        assert_eq!(contents.entries[..2], [entry(1), entry(3)]);
        assert_eq!(contents.entries[2].record, Record::Unknown);
        assert!(contents.damage[0].text.contains("first line 3"), "{:?}", contents.damage);
    }

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lead.jsonl");
        fs::write(&path, "{\"longrein_session\":2}\ntorn").unwrap();
        assert!(open(&path).err().unwrap().to_string().contains("upgrade longrein"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "{\"longrein_session\":2}\ntorn");
    }

    #[test]
    fn an_entry_that_is_written_in_parts_is_whole_and_stays_after_a_failed_write() {
        let folder = tempfile::tempdir().unwrap();
        let (mut log, _) = open(&folder.path().join("lead.jsonl")).unwrap();
        let long = Entry { record: Record::Pinned { text: "注\n".repeat(WRITE_BYTES) }, ..entry(1) };
        log.append(&long).unwrap();
        log.has_partial_line = true;
        log.append(&entry(2)).unwrap();
        assert_eq!(log.entries().unwrap(), [long, entry(2)]);
    }

    #[test]
    fn one_writer_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lead.jsonl");
        written(&path, 1);
        let first = open(&path).unwrap();
        assert!(open(&path).err().unwrap().is::<InUse>());
        drop(first);
        assert!(open(&path).is_ok());
    }

    #[test]
    fn the_remains_of_a_failed_write_are_removed_by_the_next() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lead.jsonl");
        written(&path, 1);
        let (mut log, _) = open(&path).unwrap();
        let writable = log.file.replace(Arc::new(File::open(&path).unwrap())).unwrap();
        assert!(log.append(&entry(2)).unwrap_err().to_string().contains("cannot save the session"));
        writable.as_ref().write_all(b"{\"seq\":2,").unwrap();
        log.file = Some(writable);
        log.append(&entry(3)).unwrap();
        assert_eq!(log.entries().unwrap(), [entry(1), entry(3)]);
    }
}
