//! Contents by their hash, shared by all sessions and processes of a project.
//!
//! Contents are appended to one pack, and their places to an index of 32-byte rows, under the index's lock. A large
//! content is cut into chunks where its own bytes say, so that its next version shares most of them. Bytes go
//! first and only some callers sync: after a crash the pack may have bytes that no row names, or the index rows that lead
//! nowhere, and both are set aside. A content is checked against its hash whenever it is read.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use fastcdc::v2020::StreamCDC;

use super::kept::{Blob, Kept};
use super::reserve;
use crate::protocol::Node;
use crate::sys::{files, lock};

/// The first row holds this, the format's version, and the number in the pack's name.
const MARK: Blob = Blob(*b"longrein-blobs\0\0");
/// Version 1 had only [`Encoding::Plain`].
const VERSION: u64 = 2;
const ROW_BYTES: u64 = 32;
/// The encoding is the top byte of a row's length.
const ENCODING_SHIFT: u32 = 56;
const MIN_CHUNK_BYTES: usize = 16 << 10;
const USUAL_CHUNK_BYTES: usize = 64 << 10;
const MAX_CHUNK_BYTES: usize = 256 << 10;
const DAMAGED: &str = "its recorded copy is damaged";

pub struct Store {
    folder: PathBuf,
    generation: u64,
    index: File,
    pack: File,
    known: Mutex<Known>,
}

struct Known {
    paths: HashMap<Blob, Place>,
    /// How much of the index has been read.
    read_to: u64,
    added: u64,
}

/// Where a content is in the pack. There is one for every file, so it is kept as small as its row.
#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    length_and_encoding: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Plain,
    Lz4,
    /// The hashes of its chunks, in order.
    Chunks,
}

impl Place {
    fn length(self) -> u64 {
        self.length_and_encoding & ((1 << ENCODING_SHIFT) - 1)
    }

    fn is(self, encoding: Encoding) -> bool {
        self.length_and_encoding >> ENCODING_SHIFT == encoding as u64
    }

    fn row(self, blob: Blob) -> Vec<u8> {
        row(blob, (self.offset, self.length_and_encoding))
    }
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
        if version < VERSION {
            index.write_all_at(&row(MARK, (VERSION, generation)), 0)?;
        }
        let pack = open_private(&pack_path(folder, generation))?;
        let mut known = Known { paths: HashMap::new(), read_to: ROW_BYTES, added: 0 };
        known.catch_up(&index, &pack)?;
        drop(held);
        Ok(Self { folder: folder.to_owned(), generation, index, pack, known: Mutex::new(known) })
    }

    /// What it takes in the pack, without its chunks.
    pub fn length_of(&self, blob: Blob) -> Option<u64> {
        lock(&self.known).paths.get(&blob).map(|place| place.length())
    }

    /// `blobs`, and the chunks that they are made of.
    pub fn with_chunks(&self, mut blobs: HashSet<Blob>) -> Result<HashSet<Blob>> {
        let mut chunks = Vec::new();
        for blob in &blobs {
            let place = lock(&self.known).paths.get(blob).copied();
            if let Some(place) = place.filter(|place| place.is(Encoding::Chunks)) {
                chunks.extend(listed_in(&self.read(place)?));
            }
        }
        blobs.extend(chunks);
        Ok(blobs)
    }

    /// How many bytes this process has added.
    pub fn added(&self) -> u64 {
        lock(&self.known).added
    }

    /// The size of the pack in `folder`, without reading its index.
    pub fn size_in(folder: &Path) -> u64 {
        packs(folder).filter_map(|pack| Some(pack.metadata().ok()?.len())).sum()
    }

    /// Fails with `StorageFull` if the pack would outgrow `max_total` bytes.
    pub fn put(&self, mut content: impl Read, max_total: u64) -> io::Result<Blob> {
        let mut start = Vec::with_capacity(MIN_CHUNK_BYTES);
        if content.by_ref().take(MAX_CHUNK_BYTES as u64 + 1).read_to_end(&mut start)? <= MAX_CHUNK_BYTES {
            return self.put_whole(&start, max_total);
        }
        let mut hasher = blake3::Hasher::new();
        let mut list = Vec::new();
        for chunk in StreamCDC::new(start.chain(content), MIN_CHUNK_BYTES, USUAL_CHUNK_BYTES, MAX_CHUNK_BYTES) {
            let bytes = chunk?.data;
            hasher.update(&bytes);
            list.extend(self.put_whole(&bytes, max_total)?.0);
        }
        self.append(hasher.finalize().into(), &list, Encoding::Chunks, max_total)
    }

    fn put_whole(&self, bytes: &[u8], max_total: u64) -> io::Result<Blob> {
        let blob = blake3::hash(bytes).into();
        if self.length_of(blob).is_some() {
            return Ok(blob);
        }
        match lz4_flex::block::compress_prepend_size(bytes) {
            compressed if compressed.len() < bytes.len() => self.append(blob, &compressed, Encoding::Lz4, max_total),
            _ => self.append(blob, bytes, Encoding::Plain, max_total),
        }
    }

    fn append(&self, blob: Blob, bytes: &[u8], encoding: Encoding, max_total: u64) -> io::Result<Blob> {
        let mut known = lock(&self.known);
        let _held = Held::take(&self.index)?;
        let offset = known.catch_up(&self.index, &self.pack)?;
        if known.paths.contains_key(&blob) {
            return Ok(blob);
        }
        let length = bytes.len() as u64;
        // A few lines still fit on a full disk, and are worth more than part of a large file.
        if offset + length > max_total || length >= MIN_CHUNK_BYTES as u64 && reserve::is_full(&self.folder) {
            return Err(ErrorKind::StorageFull.into());
        }
        let place = Place { offset, length_and_encoding: length | (encoding as u64) << ENCODING_SHIFT };
        self.pack
            .write_all_at(bytes, offset)
            .and_then(|()| self.index.write_all_at(&place.row(blob), known.read_to))
            .inspect_err(|_| drop(self.pack.set_len(offset)))?;
        known.read_to += ROW_BYTES;
        known.added += length;
        known.paths.insert(blob, place);
        Ok(blob)
    }

    pub fn keep(&self, node: &Node, max_total: u64) -> io::Result<Kept> {
        Ok(match node {
            Node::Absent => Kept::Absent,
            Node::File { bytes, mode } => Kept::File { blob: self.put(&bytes[..], max_total)?, mode: *mode },
            Node::Link { target } => Kept::Link { blob: self.put(target.as_os_str().as_bytes(), max_total)? },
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
        let place = self.place_of(blob)?;
        let mut bytes = self.read(place)?;
        if place.is(Encoding::Chunks) {
            for chunk in listed_in(&std::mem::take(&mut bytes)) {
                bytes.extend(self.read(self.place_of(chunk)?)?);
            }
        }
        ensure!(Blob::from(blake3::hash(&bytes)) == blob, DAMAGED);
        Ok(bytes)
    }

    fn place_of(&self, blob: Blob) -> Result<Place> {
        let mut known = lock(&self.known);
        if !known.paths.contains_key(&blob) {
            let _held = Held::take(&self.index)?;
            known.catch_up(&self.index, &self.pack)?;
        }
        known.paths.get(&blob).copied().context("its recorded copy is gone")
    }

    fn read(&self, place: Place) -> Result<Vec<u8>> {
        let mut bytes = vec![0; place.length() as usize];
        self.pack.read_exact_at(&mut bytes, place.offset)?;
        if place.is(Encoding::Lz4) {
            lz4_flex::block::decompress_size_prepended(&bytes).context(DAMAGED)
        } else {
            Ok(bytes)
        }
    }

    pub fn sync(&self) -> io::Result<()> {
        self.pack.sync_data().and_then(|()| self.index.sync_data())
    }

    /// Drops every other content. No other process may have the store open.
    pub fn retain(self, live: &HashSet<Blob>) -> io::Result<()> {
        let path = pack_path(&self.folder, self.generation + 1);
        let mut pack = open_private(&path)?;
        pack.set_len(0)?;
        let mut paths: Vec<_> = lock(&self.known).paths.drain().filter(|(blob, _)| live.contains(blob)).collect();
        paths.sort_unstable_by_key(|(_, place)| place.offset);
        let (mut index, mut end) = (row(MARK, (VERSION, self.generation + 1)), 0);
        let copied = paths.into_iter().try_for_each(|(blob, place)| {
            (&self.pack).seek(SeekFrom::Start(place.offset))?;
            index.extend(Place { offset: end, ..place }.row(blob));
            end += io::copy(&mut (&self.pack).take(place.length()), &mut pack)?;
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
            self.paths.reserve(rows as usize);
            for _ in 0..rows {
                let (blob, (offset, length_and_encoding)) = read_row(&mut reader)?;
                let place = Place { offset, length_and_encoding };
                if offset.saturating_add(place.length()) > size {
                    index.set_len(self.read_to)?;
                    break;
                }
                self.paths.insert(blob, place);
                self.read_to += ROW_BYTES;
            }
        }
        Ok(size)
    }
}

fn listed_in(list: &[u8]) -> impl Iterator<Item = Blob> {
    list.as_chunks().0.iter().copied().map(Blob)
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
