//! A content-addressed store, shared by all sessions and processes of a project.
//!
//! Contents are appended to one pack file, and their locations to an index of 32-byte rows, under the index's lock.
//! Large contents are split by content-defined chunking, so that versions share most chunks. The pack is written before
//! the index, and only some callers sync: after a crash, unindexed bytes are ignored and rows that point past the pack
//! are dropped. Every read is verified against its hash.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use fastcdc::v2020::StreamCDC;

use super::change::{Blob, StoredNode};
use super::lazy::{LazyContent, LazyNode};
use super::reserve;
use crate::protocol::Node;
use crate::sys::{files, lock};
use crate::workspace::content::{self, Content};

/// The first row holds this, the format's version, and the number in the pack's name.
const MAGIC: Blob = Blob(*b"longrein-blobs\0\0");
/// Version 1 had only [`Encoding::Plain`].
const VERSION: u64 = 2;
const ROW_BYTES: u64 = 32;
/// The encoding is the top byte of a row's length.
const ENCODING_SHIFT: u32 = 56;
const MIN_CHUNK_BYTES: usize = 16 << 10;
const AVERAGE_CHUNK_BYTES: usize = 64 << 10;
const MAX_CHUNK_BYTES: usize = 256 << 10;
const DAMAGED: &str = "its recorded copy is damaged";

pub struct Store {
    folder: PathBuf,
    generation: u64,
    index: File,
    pack: Arc<File>,
    cache: Mutex<IndexCache>,
}

struct IndexCache {
    locations: HashMap<Blob, Location>,
    /// How much of the index has been read.
    read_to: u64,
    added: u64,
}

/// Where a content is in the pack. There is one for every file, so it is kept as small as its row.
#[derive(Clone, Copy)]
struct Location {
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

impl Location {
    fn length(self) -> u64 {
        self.length_and_encoding & ((1 << ENCODING_SHIFT) - 1)
    }

    fn is(self, encoding: Encoding) -> bool {
        self.length_and_encoding >> ENCODING_SHIFT == encoding as u64
    }

    fn row(self, blob: Blob) -> Vec<u8> {
        row(blob, (self.offset, self.length_and_encoding))
    }

    fn read(self, pack: &File) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length() as usize];
        pack.read_exact_at(&mut bytes, self.offset)?;
        match self.is(Encoding::Lz4) {
            true => lz4_flex::block::decompress_size_prepended(&bytes).map_err(|_| io::Error::other(DAMAGED)),
            false => Ok(bytes),
        }
    }
}

/// Reads one content from the pack, a chunk at a time.
#[derive(Clone)]
pub struct PackReader {
    pack: Arc<File>,
    parts: Arc<[Location]>,
}

impl PackReader {
    /// Returns the size. It fails at the end if what it wrote is not `blob`.
    pub fn copy_to(&self, blob: Blob, output: &mut dyn Write) -> io::Result<u64> {
        let mut hasher = blake3::Hasher::new();
        for part in self.parts.iter() {
            let bytes = part.read(&self.pack)?;
            hasher.update(&bytes);
            output.write_all(&bytes)?;
        }
        if Blob::from(hasher.finalize()) == blob { Ok(hasher.count()) } else { Err(io::Error::other(DAMAGED)) }
    }
}

/// An exclusive file lock, released on drop or when the process dies.
pub struct FileLock<'a>(&'a File);

impl<'a> FileLock<'a> {
    pub fn take(file: &'a File) -> io::Result<Self> {
        file.lock().map(|()| Self(file))
    }
}

impl Drop for FileLock<'_> {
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
        let guard = FileLock::take(&index)?;
        if index.metadata()?.len() < ROW_BYTES {
            index.write_all_at(&row(MAGIC, (VERSION, 0)), 0)?;
        }
        let (magic, (version, generation)) = read_row(&mut &index)?;
        ensure!(magic == MAGIC, "the checkpoints in {} are damaged; remove that folder", folder.display());
        ensure!(version <= VERSION, "the checkpoints were written by a newer longrein; upgrade it");
        if version < VERSION {
            index.write_all_at(&row(MAGIC, (VERSION, generation)), 0)?;
        }
        let pack = open_private(&pack_path(folder, generation))?;
        let mut cache = IndexCache { locations: HashMap::new(), read_to: ROW_BYTES, added: 0 };
        cache.read_new_rows(&index, &pack)?;
        drop(guard);
        Ok(Self { folder: folder.to_owned(), generation, index, pack: pack.into(), cache: Mutex::new(cache) })
    }

    /// The blob's size in the pack, not counting its chunks.
    pub fn length_of(&self, blob: Blob) -> Option<u64> {
        lock(&self.cache).locations.get(&blob).map(|location| location.length())
    }

    /// `blobs`, and the chunks that they are made of.
    pub fn with_chunks(&self, mut blobs: HashSet<Blob>) -> Result<HashSet<Blob>> {
        let mut chunks = Vec::new();
        for blob in &blobs {
            let location = lock(&self.cache).locations.get(blob).copied();
            if let Some(location) = location.filter(|location| location.is(Encoding::Chunks)) {
                chunks.extend(chunks_in(&location.read(&self.pack)?));
            }
        }
        blobs.extend(chunks);
        Ok(blobs)
    }

    /// How many bytes this process has added.
    pub fn added(&self) -> u64 {
        lock(&self.cache).added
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
        for chunk in StreamCDC::new(start.chain(content), MIN_CHUNK_BYTES, AVERAGE_CHUNK_BYTES, MAX_CHUNK_BYTES) {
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
        let mut cache = lock(&self.cache);
        let _guard = FileLock::take(&self.index)?;
        let offset = cache.read_new_rows(&self.index, &self.pack)?;
        if cache.locations.contains_key(&blob) {
            return Ok(blob);
        }
        let length = bytes.len() as u64;
        // On a nearly full disk, small files are still stored, but not chunks of large ones.
        if offset + length > max_total || length >= MIN_CHUNK_BYTES as u64 && reserve::is_full(&self.folder) {
            return Err(ErrorKind::StorageFull.into());
        }
        let location = Location { offset, length_and_encoding: length | (encoding as u64) << ENCODING_SHIFT };
        self.pack
            .write_all_at(bytes, offset)
            .and_then(|()| self.index.write_all_at(&location.row(blob), cache.read_to))
            .inspect_err(|_| drop(self.pack.set_len(offset)))?;
        cache.read_to += ROW_BYTES;
        cache.added += length;
        cache.locations.insert(blob, location);
        Ok(blob)
    }

    pub fn put_node(&self, node: &Node, max_total: u64) -> io::Result<StoredNode> {
        Ok(match node {
            Node::Absent => StoredNode::Absent,
            Node::File { bytes, mode } => StoredNode::File { blob: self.put(&bytes[..], max_total)?, mode: *mode },
            Node::Link { target } => StoredNode::Link { blob: self.put(target.as_os_str().as_bytes(), max_total)? },
            Node::Folder { mode } => StoredNode::Folder { mode: *mode },
        })
    }

    /// Stores what of `node` is only in memory.
    pub fn put_lazy(&self, node: &LazyNode) -> io::Result<StoredNode> {
        match node {
            Node::File { bytes, mode } => {
                let blob = bytes.in_memory().map_or(Ok(bytes.blob), |bytes| self.put(bytes, u64::MAX))?;
                Ok(StoredNode::File { blob, mode: *mode })
            }
            other => self.put_node(&content::load(other)?, u64::MAX),
        }
    }

    pub fn get_node(&self, stored: StoredNode) -> Result<Node> {
        Ok(content::load(&self.get_lazy(stored)?)?)
    }

    pub fn get_lazy(&self, stored: StoredNode) -> Result<LazyNode> {
        Ok(match stored {
            StoredNode::Absent => Node::Absent,
            StoredNode::File { blob, mode } => Node::File { bytes: self.get(blob)?, mode },
            StoredNode::Link { blob } => Node::Link { target: OsStr::from_bytes(&self.get(blob)?.load()?).into() },
            StoredNode::Folder { mode } => Node::Folder { mode },
            StoredNode::NotStored(_) => bail!("it was not recorded"),
        })
    }

    fn get(&self, blob: Blob) -> Result<LazyContent> {
        let location = self.location_of(blob)?;
        let parts = match location.is(Encoding::Chunks) {
            true => {
                chunks_in(&location.read(&self.pack)?).map(|chunk| self.location_of(chunk)).collect::<Result<_>>()?
            }
            false => [location].into(),
        };
        Ok(LazyContent::stored(blob, PackReader { pack: self.pack.clone(), parts })?)
    }

    fn location_of(&self, blob: Blob) -> Result<Location> {
        let mut cache = lock(&self.cache);
        if !cache.locations.contains_key(&blob) {
            let _guard = FileLock::take(&self.index)?;
            cache.read_new_rows(&self.index, &self.pack)?;
        }
        cache.locations.get(&blob).copied().context("its recorded copy is gone")
    }

    pub fn sync(&self) -> io::Result<()> {
        [&*self.pack, &self.index].into_iter().try_for_each(crate::sys::open_file::sync)
    }

    /// Rewrites the pack with only the `live` blobs. No other process may have the store open.
    pub fn retain(self, live: &HashSet<Blob>) -> io::Result<()> {
        let path = pack_path(&self.folder, self.generation + 1);
        let mut pack = open_private(&path)?;
        pack.set_len(0)?;
        let mut locations: Vec<_> =
            lock(&self.cache).locations.drain().filter(|(blob, _)| live.contains(blob)).collect();
        locations.sort_unstable_by_key(|(_, location)| location.offset);
        let mut index = row(MAGIC, (VERSION, self.generation + 1));
        let mut end = 0;
        let copied = locations.into_iter().try_for_each(|(blob, location)| {
            (&*self.pack).seek(SeekFrom::Start(location.offset))?;
            index.extend(Location { offset: end, ..location }.row(blob));
            end += io::copy(&mut (&*self.pack).take(location.length()), &mut pack)?;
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

impl IndexCache {
    /// Reads the rows that other processes have added, and returns the size of the pack. Needs the index's lock.
    fn read_new_rows(&mut self, mut index: &File, pack: &File) -> io::Result<u64> {
        let rows = index.metadata()?.len().saturating_sub(self.read_to) / ROW_BYTES;
        let size = pack.metadata()?.len();
        if rows > 0 {
            index.seek(SeekFrom::Start(self.read_to))?;
            let mut reader = BufReader::new(index);
            self.locations.reserve(rows as usize);
            for _ in 0..rows {
                let (blob, (offset, length_and_encoding)) = read_row(&mut reader)?;
                let location = Location { offset, length_and_encoding };
                if offset.saturating_add(location.length()) > size {
                    index.set_len(self.read_to)?;
                    break;
                }
                self.locations.insert(blob, location);
                self.read_to += ROW_BYTES;
            }
        }
        Ok(size)
    }
}

fn chunks_in(list: &[u8]) -> impl Iterator<Item = Blob> {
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
    let mut blob = [0; 16];
    let mut first = [0; 8];
    let mut second = [0; 8];
    for field in [&mut blob[..], &mut first, &mut second] {
        reader.read_exact(field)?;
    }
    Ok((Blob(blob), (u64::from_le_bytes(first), u64::from_le_bytes(second))))
}
