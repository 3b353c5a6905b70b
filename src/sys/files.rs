//! Reading and saving longrein's own files. The user's files go through `workspace`.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

/// The size limit for settings, instructions and similar files.
pub const MAX_TEXT_FILE_BYTES: u64 = 4 << 20;

/// The process's mask for the modes of new files. Reading it means setting it for a moment, so the first call must
/// come before any other thread starts.
pub fn umask() -> u32 {
    static MASK: std::sync::LazyLock<u32> = std::sync::LazyLock::new(|| {
        let mask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
        rustix::process::umask(mask);
        mask.as_raw_mode() as _
    });
    *MASK
}

/// Creates a folder and its parents, for the user alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file atomically. An existing file keeps its mode and the symlinks to it; a new one is private.
pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = super::paths::resolve(path);
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    create_private_dir(folder)?;
    let mut temp_file = tempfile::Builder::new().prefix(".saving-").tempfile_in(folder)?;
    temp_file.write_all(bytes)?;
    if let Ok(existing) = fs::metadata(&path) {
        temp_file.as_file().set_permissions(existing.permissions())?;
    }
    super::open_file::sync(temp_file.as_file())?;
    temp_file.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Opens a private file for appending, creating it and its folder if need be.
pub fn open_append(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        create_private_dir(folder)?;
    }
    OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Appends a line to a file that other processes append to as well, on a fresh line even after a torn one.
pub fn append_line(path: &Path, line: &str) -> io::Result<File> {
    let mut file = open_append(path)?;
    let mut last = [b'\n'];
    if let Some(at) = file.metadata()?.len().checked_sub(1) {
        file.read_exact_at(&mut last, at)?;
    }
    file.write_all(format!("{}{line}\n", if last == [b'\n'] { "" } else { "\n" }).as_bytes())?;
    Ok(file)
}

/// Removes a folder even if commands left read-only ones in it.
pub fn remove_tree(path: &Path) {
    if fs::remove_dir_all(path).is_ok() {
        return;
    }
    let mut folders = vec![path.to_owned()];
    while let Some(folder) = folders.pop() {
        let _ = fs::set_permissions(&folder, fs::Permissions::from_mode(0o700));
        let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        folders.extend(
            entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path()),
        );
    }
    let _ = fs::remove_dir_all(path);
}

/// Blocks until it has an exclusive lock on `path`. The lock is released when the file is dropped or the process dies.
pub fn lock_file(path: &Path) -> io::Result<File> {
    let file = open_append(path)?;
    file.lock()?;
    Ok(file)
}

/// Reads a hand-edited file in any encoding, with line ends converted to LF. `None` if there is no such file.
pub fn read_text_file(path: &Path) -> io::Result<Option<String>> {
    read_text_file_up_to(path, MAX_TEXT_FILE_BYTES)
}

pub fn read_text_file_up_to(path: &Path, max_bytes: u64) -> io::Result<Option<String>> {
    let length = match fs::metadata(path) {
        Ok(found) if found.is_file() => found.len().min(max_bytes),
        Ok(_) => return Err(io::Error::other("it is not a regular file")),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(error) => return Err(error),
    };
    let mut bytes = Vec::with_capacity(length as usize + 1);
    File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20)));
    }
    let (text, _, _) = encoding_of(&bytes).decode(&bytes);
    Ok(Some(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into_owned() }))
}

/// The encoding that a byte-order mark names, else UTF-16 or UTF-8 if it fits, else the likeliest legacy one.
pub fn encoding_of(bytes: &[u8]) -> &'static encoding_rs::Encoding {
    if let Some((marked, _)) = encoding_rs::Encoding::for_bom(bytes) {
        return marked;
    }
    // Unmarked UTF-16 gives itself away by the zero halves of its ASCII characters.
    let sample = &bytes[..bytes.len().min(512)];
    let zeros = |offset: usize| sample.iter().skip(offset).step_by(2).filter(|byte| **byte == 0).count();
    let most = |count: usize| bytes.len().is_multiple_of(2) && sample.len() >= 4 && count * 3 > sample.len();
    match (zeros(0), zeros(1)) {
        (0, odd) if most(odd) => return encoding_rs::UTF_16LE,
        (even, 0) if most(even) => return encoding_rs::UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => return encoding_rs::UTF_8,
        _ => {}
    }
    let mut detector = chardetng::EncodingDetector::new(chardetng::Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, chardetng::Utf8Detection::Deny)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn typed_files_read_alike_however_they_were_saved() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("f");
        let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
        let forms = [
            b"\xef\xbb\xbfname = M\xc3\xbcller\r\n".to_vec(),
            b"name = M\xfcller\r".to_vec(),
            utf16("\u{feff}name = Müller\r\n"),
            utf16("name = Müller\n"),
        ];
        for bytes in forms {
            fs::write(&path, &bytes).unwrap();
            assert_eq!(read_text_file(&path).unwrap().unwrap(), "name = Müller\n", "{bytes:?}");
        }
        assert_eq!(read_text_file(&folder.path().join("none")).unwrap(), None);
    }

    #[test]
    fn saving_keeps_the_link_and_the_mode() {
        let folder = tempfile::tempdir().unwrap();
        let real = folder.path().join("real");
        let link = folder.path().join("link");
        fs::write(&real, "old").unwrap();
        fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
        symlink("real", &link).unwrap();
        save(&link, b"new").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"new");
        assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);
    }
}
