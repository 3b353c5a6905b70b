//! The devices that `sandbox.writable` can name, such as a GPU.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// Through these a command could read memory, or type into the user's programs.
const UNSAFE_DEVICES: [&str; 9] = ["console", "input", "kmem", "mem", "port", "ptmx", "pts", "uhid", "uinput"];
/// Every command has these.
const DEFAULT_DEVICES: [&str; 8] = ["fd", "full", "null", "random", "shm", "tty", "urandom", "zero"];
const NVIDIA_SIGNS: [&str; 4] = ["nvidia-smi has failed", "no cuda gpus", "no cuda-capable device", "initialize nvml"];

pub fn is_device(path: &Path) -> bool {
    path.starts_with("/dev")
}

/// What `granted` names on this machine. A `*` at its end stands for any rest of a name. An error is the reason why
/// it cannot be granted.
pub fn find(granted: &Path) -> Result<Vec<PathBuf>, &'static str> {
    let name = granted.file_name().unwrap_or_default().to_string_lossy();
    let mut found = match name.strip_suffix('*').zip(granted.parent()) {
        Some((start, folder)) => entries(folder).filter(|path| has_start(path, start)).collect(),
        None => vec![granted.to_owned()],
    };
    found.retain(|path| path.exists());
    for path in &found {
        let top = path.iter().nth(2).ok_or("that would be every disk and terminal; name single devices")?;
        let top = top.to_string_lossy();
        let is_console =
            top.strip_prefix("tty").is_some_and(|rest| rest.parse::<u8>().is_ok()) || top.starts_with("vcs");
        if is_console || UNSAFE_DEVICES.contains(&&*top) {
            return Err("through it a command could act outside the sandbox");
        }
        let is_disk = |path: PathBuf| path.metadata().is_ok_and(|found| found.file_type().is_block_device());
        if is_disk(path.clone()) || entries(path).any(is_disk) {
            return Err("a disk gives a command every file on it");
        }
    }
    Ok(found)
}

/// The device of this machine that a failed command's `output` complains of, if that can be granted.
pub fn missed(output: &str, granted: &[PathBuf]) -> Option<PathBuf> {
    let lowered = output.to_lowercase();
    let nvidia = NVIDIA_SIGNS.iter().any(|sign| lowered.contains(sign)).then_some("/dev/nvidia*");
    let signs = ["no such file", "permission denied", "read-only", "open", "not found", "enoent", "eacces"];
    let error_lines = output.lines().filter(|line| signs.iter().any(|sign| line.to_lowercase().contains(sign)));
    let words = error_lines.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"/_-".contains(c)));
    let is_withheld = |path: &PathBuf| {
        let is_usual = path
            .iter()
            .nth(2)
            .is_some_and(|top| DEFAULT_DEVICES.iter().any(|name| top == *name) || has_start(Path::new(top), "std"));
        let may_use = rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok();
        !is_usual && may_use && !granted.iter().any(|given| path.starts_with(given))
    };
    let named = words.filter(|word| word.starts_with("/dev/")).chain(nvidia).map(PathBuf::from);
    named.into_iter().find(|path| find(path).is_ok_and(|found| found.iter().any(is_withheld)))
}

fn has_start(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
