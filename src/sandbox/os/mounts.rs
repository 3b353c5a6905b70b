//! Building a command's view of the files: everything read-only, and the plan's mounts on top.
#![expect(unsafe_code)]

use std::ffi::{CStr, CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};
use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{
    MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, mount, mount_bind, mount_change, mount_move,
    move_mount, open_tree,
};
use rustix::thread::UnshareFlags;

use super::wire::MountView;
use super::{helper, network};
use crate::sandbox::plan::{Mount, MountKind};

pub const PROC_FLAGS: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV).union(MountFlags::NOEXEC);
/// A read-only mount does not stop writes to a device, so only these are there at all.
pub const DEVICES: [&str; 6] = ["null", "zero", "full", "random", "urandom", "tty"];
/// Root can steer the kernel through these, without any capability.
const KERNEL_CONTROLS: [&str; 5] = ["/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/acpi"];

/// The machine's own `/dev`, which the session's lies over.
static HOST_DEVICES: OnceLock<OwnedFd> = OnceLock::new();

/// Sets up what all the commands of a session share.
pub fn prepare_session(scratch: &Path) -> io::Result<()> {
    helper::unshare(UnshareFlags::NEWNS)?;
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    let _ = HOST_DEVICES.set(rustix::fs::open("/dev", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
    let dev = scratch.join("dev");
    fs::create_dir(&dev)?;
    mount("tmpfs", &dev, "tmpfs", MountFlags::NOSUID, c"mode=755")?;
    for name in DEVICES.into_iter().filter(|name| Path::new("/dev").join(name).exists()) {
        File::create(dev.join(name))?;
        mount_bind(Path::new("/dev").join(name), dev.join(name))?;
    }
    for (number, name) in ["stdin", "stdout", "stderr"].into_iter().enumerate() {
        symlink(format!("/proc/self/fd/{number}"), dev.join(name))?;
    }
    symlink("/proc/self/fd", dev.join("fd"))?;
    symlink("pts/ptmx", dev.join("ptmx"))?;
    ["pts", "shm"].into_iter().try_for_each(|name| fs::create_dir(dev.join(name)))?;
    mount_move(&dev, "/dev")?;
    mount("devpts", "/dev/pts", "devpts", MountFlags::NOSUID, c"newinstance,ptmxmode=666,mode=620")?;
    fresh_shared_memory()?;
    mount("proc", "/proc", "proc", PROC_FLAGS, None)?;
    if rustix::process::geteuid().is_root() {
        // As mounts of their own, they stay read-only when /proc is made writable again.
        KERNEL_CONTROLS
            .into_iter()
            .filter(|path| Path::new(path).exists())
            .try_for_each(|path| mount_bind(path, path))?;
    }
    Ok(())
}

fn fresh_shared_memory() -> io::Result<()> {
    Ok(mount("tmpfs", "/dev/shm", "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, c"mode=1777")?)
}

/// Moves this thread into a new mount namespace that shows `view`.
pub fn enter(view: &MountView, scratch: &Path) -> Result<()> {
    let devices = view.mounts.iter().filter(|mount| mount.kind == MountKind::Device);
    let mut devices = devices.map(|mount| device(Path::new(&mount.source))).collect::<Vec<_>>().into_iter();
    helper::unshare(UnshareFlags::NEWNS).context("cannot create a mount namespace")?;
    if !view.overlays.is_empty() {
        isolate_try_run(view).context("cannot mount an overlay to try the command on")?;
    }
    // Taken first, while they are still writable and nothing has been mounted over them.
    let scratch_folder = File::open(scratch)?;
    let is_own = |mount: &&Mount| matches!(mount.kind, MountKind::Writable | MountKind::Visible);
    let trees = view.mounts.iter().filter(is_own).map(|mount| copy_of(CWD, source_of(mount, view).as_os_str()));
    let mut trees = trees.collect::<Vec<_>>().into_iter();
    freeze(c"/").context("cannot make the files read-only")?;
    for path in [c"/proc", c"/dev/shm"] {
        set_attributes(CWD, path, 0, &Attributes { clear: READ_ONLY, ..Attributes::default() })?;
    }
    for mount in &view.mounts {
        let tree = match mount.kind {
            MountKind::Writable | MountKind::Visible => trees.next().unwrap_or(Err(Errno::NOENT)),
            MountKind::Device => devices.next().unwrap_or(Err(Errno::NOENT)),
            MountKind::Protected => copy_of(CWD, &mount.target),
            MountKind::Cover => {
                copy_of(scratch_folder.as_fd(), Path::new(&mount.source).strip_prefix(scratch)?.as_ref())
            }
        };
        let placed = match tree {
            Err(Errno::NOENT | Errno::NOTDIR) if mount.kind != MountKind::Cover => Ok(()),
            tree => tree.map_err(io::Error::from).and_then(|tree| place(&tree, mount)),
        };
        placed.with_context(|| format!("cannot mount {} in the sandbox", mount.target.display()))?;
    }
    Ok(())
}

/// Takes a granted device, and makes a point for it. Both work only from the session's own mount namespace.
fn device(path: &Path) -> rustix::io::Result<OwnedFd> {
    let name = path.strip_prefix("/dev").map_err(|_| Errno::INVAL)?;
    let tree = copy_of(HOST_DEVICES.get().ok_or(Errno::NODEV)?.as_fd(), name.as_os_str())?;
    Mount::create_mount_point_for(is_folder(&tree)?, path).map_err(|_| Errno::PERM)?;
    Ok(tree)
}

fn is_folder(tree: &OwnedFd) -> rustix::io::Result<bool> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(tree)?.st_mode) == FileType::Directory)
}

/// A try run reaches neither the session's servers nor its shared memory.
fn isolate_try_run(view: &MountView) -> io::Result<()> {
    helper::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWIPC)?;
    network::raise_loopback()?;
    fresh_shared_memory()?;
    view.overlays.iter().try_for_each(|(lower, folder)| {
        let layers = Layers::create(Path::new(folder))?;
        fs::set_permissions(&layers.upper, fs::metadata(lower)?.permissions())?;
        Ok(mount("overlay", &layers.merged, "overlay", MountFlags::empty(), &*layers.options(Path::new(lower))?)?)
    })
}

/// Where a mount's files come from: in a try run, the overlay takes the place of all that is in its lower layer.
fn source_of(mount: &Mount, view: &MountView) -> PathBuf {
    let source = Path::new(&mount.source);
    let overlaid =
        |(lower, folder): &(_, _)| Some(Layers::at(Path::new(folder)).merged.join(source.strip_prefix(lower).ok()?));
    view.overlays.iter().find_map(overlaid).unwrap_or_else(|| source.to_owned())
}

fn copy_of(folder: BorrowedFd, path: &OsStr) -> rustix::io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    open_tree(folder, path, flags | OpenTreeFlags::AT_SYMLINK_NOFOLLOW)
}

fn place(tree: &OwnedFd, mount: &Mount) -> io::Result<()> {
    // What the user mounts later must not show up here, writable.
    let set = if matches!(mount.kind, MountKind::Writable | MountKind::Device) { 0 } else { READ_ONLY };
    let attributes = Attributes { set, propagation: PRIVATE, ..Attributes::default() };
    if mount.kind != MountKind::Cover {
        set_attributes(tree.as_fd(), c"", libc::AT_EMPTY_PATH | AT_RECURSIVE, &attributes)?;
    }
    let attach = || move_mount(tree, "", CWD, &*mount.target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH);
    match (attach(), mount.kind) {
        (Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS), MountKind::Protected | MountKind::Cover) => Ok(()),
        // It lies in the private /tmp.
        (Err(Errno::NOENT), _) => {
            Mount::create_mount_point_for(is_folder(tree)?, Path::new(&mount.target))?;
            Ok(attach()?)
        }
        (attached, _) => Ok(attached?),
    }
}

/// Makes a mount and all below it read-only, and deaf to mounts made elsewhere. It does not allocate.
pub fn freeze(path: &CStr) -> rustix::io::Result<()> {
    set_attributes(
        CWD,
        path,
        AT_RECURSIVE,
        &Attributes { set: READ_ONLY, propagation: PRIVATE, ..Attributes::default() },
    )
}

const READ_ONLY: u64 = libc::MOUNT_ATTR_RDONLY;
const PRIVATE: u64 = MountPropagationFlags::PRIVATE.bits() as u64;
const AT_RECURSIVE: libc::c_int = OpenTreeFlags::AT_RECURSIVE.bits() as libc::c_int;

/// The kernel's `struct mount_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    set: u64,
    clear: u64,
    propagation: u64,
    user_namespace: u64,
}

fn set_attributes(at: BorrowedFd, path: &CStr, flags: libc::c_int, attributes: &Attributes) -> rustix::io::Result<()> {
    let attributes = std::ptr::from_ref(attributes);
    let size = size_of::<Attributes>();
    // SAFETY: the path and the attributes outlive the call, which only reads them.
    match unsafe { libc::syscall(libc::SYS_mount_setattr, at.as_raw_fd(), path.as_ptr(), flags, attributes, size) } {
        0 => Ok(()),
        _ => Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::PERM)),
    }
}

/// The folders of one overlay.
pub struct Layers {
    /// Takes all that is changed.
    pub upper: PathBuf,
    work: PathBuf,
    pub merged: PathBuf,
}

impl Layers {
    pub fn at(folder: &Path) -> Self {
        Self { upper: folder.join("upper"), work: folder.join("work"), merged: folder.join("merged") }
    }

    pub fn create(folder: &Path) -> io::Result<Self> {
        let layers = Self::at(folder);
        [&layers.upper, &layers.work, &layers.merged].into_iter().try_for_each(fs::create_dir_all)?;
        Ok(layers)
    }

    pub fn options(&self, lower: &Path) -> io::Result<CString> {
        // `volatile`, because an unmount would otherwise sync the whole disk for files that are thrown away.
        let mut options = b"userxattr,volatile".to_vec();
        for (name, path) in [(",lowerdir=", lower), (",upperdir=", &self.upper), (",workdir=", &self.work)] {
            options.extend(name.bytes());
            for byte in path.as_os_str().as_bytes() {
                options.extend(b"\\,:".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
            }
        }
        Ok(CString::new(options)?)
    }
}
