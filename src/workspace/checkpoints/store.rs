//! Contents by their hash, shared by all sessions and processes of a project.
//!
//! Contents are appended to one pack, and their places to an index of 32-byte rows, under the index's lock. Bytes go
//! first and nothing is synced: after a crash the pack may have bytes that no row names, or the index rows that lead
//! nowhere, and both are set aside. A content is checked against its hash whenever it is read.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

use super::kept::{Blob, Kept};
use crate::protocol::Node;
use crate::sys::{files, lock};

/// The first row holds this, the format's version, and the number in the pack's name.
const MARK: Blob = Blob(*b"longrein-blobs\0\0");
const VERSION: u64 = 1;
const ROW_BYTES: u64 = 32;

pub struct Store {
    folder: PathBuf,
    generation: u64,
    index: File,
    pack: File,
    known: Mutex<Known>,
}

struct Known {
    /// Offset and length.
    places: HashMap<Blob, (u64, u64)>,
    /// How much of the index has been read.
    read_to: u64,
}

/// Holds a file's lock, which a process also loses by dying.
pub struct Held<'a>(&'a File);

impl<'a> Held<'a> {
    pub fn take(file: &'a File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

pub fn open_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        let index = open_private(&folder.join("index"))?;
        let held = Held::take(&index)?;
        if index.metadata()?.len() < ROW_BYTES {
            index.write_all_at(&row(MARK, (VERSION, 0)), 0)?;
        }
        let (mark, (version, generation)) = read_row(&mut &index)?;
        ensure!(mark == MARK, "the checkpoints in {} are damaged; remove that folder", folder.display());
        ensure!(version <= VERSION, "the checkpoints were written by a newer longrein; upgrade it");
        let pack = open_private(&pack_path(folder, generation))?;
        let mut known = Known { places: HashMap::new(), read_to: ROW_BYTES };
        known.catch_up(&index, &pack)?;
        drop(held);
        Ok(Self { folder: folder.to_owned(), generation, index, pack, known: Mutex::new(known) })
    }

    pub fn length_of(&self, blob: Blob) -> Option<u64> {
        lock(&self.known).places.get(&blob).map(|(_, length)| *length)
    }

    /// The size of the pack in `folder`, without reading its index.
    pub fn size_in(folder: &Path) -> u64 {
        packs(folder).filter_map(|pack| Some(pack.metadata().ok()?.len())).sum()
    }

    /// Fails with `StorageFull` if the pack would outgrow `max_total` bytes.
    pub fn put(&self, mut content: impl Read + Seek, max_total: u64) -> io::Result<Blob> {
        let mut hasher = blake3::Hasher::new();
        let length = io::copy(&mut content, &mut hasher)?;
        let blob = hasher.finalize().into();
        let mut known = lock(&self.known);
        if known.places.contains_key(&blob) {
            return Ok(blob);
        }
        let _held = Held::take(&self.index)?;
        let offset = known.catch_up(&self.index, &self.pack)?;
        if known.places.contains_key(&blob) {
            return Ok(blob);
        }
        if offset + length > max_total {
            return Err(ErrorKind::StorageFull.into());
        }
        content.rewind()?;
        let mut append = || {
            // Hashed again, since a file may have changed meanwhile.
            let (mut buffer, mut rest) = (vec![0; length.clamp(1, 64 << 10) as usize], content.by_ref().take(length));
            hasher.reset();
            while let taken @ 1.. = rest.read(&mut buffer)? {
                self.pack.write_all_at(&buffer[..taken], offset + hasher.count())?;
                hasher.update(&buffer[..taken]);
            }
            let (blob, place) = (hasher.finalize().into(), (offset, hasher.count()));
            self.index.write_all_at(&row(blob, place), known.read_to)?;
            known.read_to += ROW_BYTES;
            known.places.insert(blob, place);
            Ok(blob)
        };
        append().inspect_err(|_: &io::Error| drop(self.pack.set_len(offset)))
    }

    pub fn keep(&self, node: &Node, max_total: u64) -> io::Result<Kept> {
        Ok(match node {
            Node::Absent => Kept::Absent,
            Node::File { bytes, mode } => Kept::File { blob: self.put(Cursor::new(bytes), max_total)?, mode: *mode },
            Node::Link { target } => {
                Kept::Link { blob: self.put(Cursor::new(target.as_os_str().as_bytes()), max_total)? }
            }
            Node::Folder { mode } => Kept::Folder { mode: *mode },
        })
    }

    pub fn node(&self, kept: Kept) -> Result<Node> {
        Ok(match kept {
            Kept::Absent => Node::Absent,
            Kept::File { blob, mode } => Node::File { bytes: self.get(blob)?.into(), mode },
            Kept::Link { blob } => Node::Link { target: OsString::from_vec(self.get(blob)?).into() },
            Kept::Folder { mode } => Node::Folder { mode },
            Kept::Not(_) => bail!("it was not recorded"),
        })
    }

    fn get(&self, blob: Blob) -> Result<Vec<u8>> {
        let mut known = lock(&self.known);
        if !known.places.contains_key(&blob) {
            let _held = Held::take(&self.index)?;
            known.catch_up(&self.index, &self.pack)?;
        }
        let (offset, length) = *known.places.get(&blob).context("its recorded copy is gone")?;
        let mut bytes = vec![0; length as usize];
        self.pack.read_exact_at(&mut bytes, offset)?;
        ensure!(Blob::from(blake3::hash(&bytes)) == blob, "its recorded copy is damaged");
        Ok(bytes)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.pack.sync_data().and_then(|()| self.index.sync_data())
    }

    /// Drops every other content. No other process may have the store open.
    pub fn retain(self, live: &HashSet<Blob>) -> io::Result<()> {
        let path = pack_path(&self.folder, self.generation + 1);
        let mut pack = open_private(&path)?;
        pack.set_len(0)?;
        let mut places: Vec<_> = lock(&self.known).places.drain().filter(|(blob, _)| live.contains(blob)).collect();
        places.sort_unstable_by_key(|(_, place)| *place);
        let (mut index, mut end) = (row(MARK, (VERSION, self.generation + 1)), 0);
        let copied = places.into_iter().try_for_each(|(blob, (offset, length))| {
            (&self.pack).seek(SeekFrom::Start(offset))?;
            index.extend(row(blob, (end, length)));
            end += io::copy(&mut (&self.pack).take(length), &mut pack)?;
            Ok(())
        });
        // Replacing the index is the one step that switches packs.
        copied
            .and_then(|()| pack.sync_data())
            .and_then(|()| files::save(&self.folder.join("index"), &index))
            .inspect_err(|_| drop(fs::remove_file(&path)))?;
        File::open(&self.folder)?.sync_all()?;
        packs(&self.folder).filter(|old| *old != path).try_for_each(fs::remove_file)
    }
}

impl Known {
    /// Reads the rows that other processes have added, and returns the size of the pack. Needs the index's lock.
    fn catch_up(&mut self, mut index: &File, pack: &File) -> io::Result<u64> {
        let (rows, size) = (index.metadata()?.len().saturating_sub(self.read_to) / ROW_BYTES, pack.metadata()?.len());
        if rows > 0 {
            index.seek(SeekFrom::Start(self.read_to))?;
            let mut reader = BufReader::new(index);
            self.places.reserve(rows as usize);
            for _ in 0..rows {
                let (blob, (offset, length)) = read_row(&mut reader)?;
                if offset.saturating_add(length) > size {
                    index.set_len(self.read_to)?;
                    break;
                }
                self.places.insert(blob, (offset, length));
                self.read_to += ROW_BYTES;
            }
        }
        Ok(size)
    }
}

fn pack_path(folder: &Path, generation: u64) -> PathBuf {
    folder.join(format!("{generation}.pack"))
}

fn packs(folder: &Path) -> impl Iterator<Item = PathBuf> {
    super::files_in(folder, "pack")
}

fn row(blob: Blob, (first, second): (u64, u64)) -> Vec<u8> {
    [&blob.0[..], &first.to_le_bytes(), &second.to_le_bytes()].concat()
}

fn read_row(reader: &mut impl Read) -> io::Result<(Blob, (u64, u64))> {
    let (mut blob, mut first, mut second) = ([0; 16], [0; 8], [0; 8]);
    for field in [&mut blob[..], &mut first, &mut second] {
        reader.read_exact(field)?;
    }
    Ok((Blob(blob), (u64::from_le_bytes(first), u64::from_le_bytes(second))))
}
