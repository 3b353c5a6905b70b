//! What each system does in its own way with a file.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// After a power cut, nothing that was written later is on the disk without this file's data.
#[cfg(not(target_os = "macos"))]
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// `sync_data` would empty the drive's whole cache, which is slow, and fails on a network volume. A barrier keeps the
/// order of writes all the same.
#[cfg(target_os = "macos")]
#[expect(unsafe_code)]
pub fn sync(file: &File) -> io::Result<()> {
    // SAFETY: the file is open, and the request takes no argument.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_BARRIERFSYNC) } {
        -1 => Ok(rustix::fs::fsync(file)?),
        _ => Ok(()),
    }
}

/// Where an open file is, with links resolved.
pub fn path_of(file: &File) -> io::Result<PathBuf> {
    cfg_select! {
        target_os = "macos" => {
            let path = rustix::fs::getpath(file)?.into_bytes();
            Ok(<std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(path).into())
        }
        _ => { Path::new("/proc/self/fd").join(file.as_raw_fd().to_string()).read_link() }
    }
}

/// Copies the access control list, which on Linux is one of the extended attributes.
#[cfg(target_os = "macos")]
#[expect(unsafe_code)]
pub fn copy_access_list(from: &Path, to: &File) -> io::Result<()> {
    let from = File::open(from)?;
    // SAFETY: both files are open, and the state may be null.
    match unsafe { libc::fcopyfile(from.as_raw_fd(), to.as_raw_fd(), std::ptr::null_mut(), libc::COPYFILE_ACL) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Whether the file system may give every file one mode, whatever it was created with, as Windows' drives do.
pub fn may_have_fixed_mode(path: &Path) -> bool {
    let Ok(system) = rustix::fs::statfs(path) else { return false };
    cfg_select! {
        target_os = "macos" => {
            let name: Vec<u8> = system.f_fstypename.iter().map(|c| c.cast_unsigned()).take_while(|c| *c != 0).collect();
            [&b"exfat"[..], b"msdos", b"smbfs"].contains(&&name[..])
        }
        // 9P, FUSE, FAT, exFAT and SMB.
        _ => { [0x0102_1997, 0x6573_5546, 0x4d44, 0x2011_bab0, 0xfe53_4d42].contains(&(system.f_type as u32)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_file_is_found_behind_its_link() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        sync(&File::create(root.join("real")).unwrap()).unwrap();
        std::os::unix::fs::symlink("real", root.join("link")).unwrap();
        assert_eq!(path_of(&File::open(root.join("link")).unwrap()).unwrap(), root.join("real"));
    }
}
