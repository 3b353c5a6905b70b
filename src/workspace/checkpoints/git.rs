//! Where a repository keeps its files, and asking git about its objects.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::change::Blob;

pub struct Repository {
    pub tree: PathBuf,
    /// Holds `HEAD` and the index.
    pub own: PathBuf,
    /// Holds refs and objects. It differs from `own` in a linked worktree.
    pub common: PathBuf,
}

impl Repository {
    pub fn at(tree: &Path) -> Option<Self> {
        let entry = tree.join(".git");
        let named = |file: &Path| {
            let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
            file.with_file_name(text.trim_start_matches("gitdir:").trim()).canonicalize().ok()
        };
        let own = if entry.is_dir() { entry } else { named(&entry)? };
        let common = named(&own.join("commondir")).unwrap_or_else(|| own.clone());
        common.join("objects").is_dir().then(|| Self { tree: tree.to_owned(), own, common })
    }

    pub fn branch(&self) -> Option<String> {
        let head = self.own.join("HEAD");
        Some(branch_in(&fs::read_to_string(Some(head).filter(|head| head.is_file())?).ok()?).to_owned())
    }

    /// Whether `commit` is in the history of a ref, or with `reflog` of a commit that a ref once named.
    pub fn still_reaches(&self, commit: &str, reflog: bool) -> bool {
        let mut git = command(&self.tree);
        git.args(["rev-list", "-1", commit, "--not", "--all"]).args(reflog.then_some("--reflog"));
        git.output().is_ok_and(|output| output.status.success() && output.stdout.is_empty())
    }

    /// The content of each `commit:path`, or `None` where there is no such file. No name may hold a line end.
    pub fn contents(&self, names: Vec<Vec<u8>>) -> io::Result<Vec<Option<Blob>>> {
        let mut git = command(&self.tree);
        let mut git = git.args(["cat-file", "--batch"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (mut input, output) = git.stdin.take().zip(git.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let count = names.len();
        std::thread::spawn(move || names.iter().try_for_each(|name| input.write_all(&[name, &b"\n"[..]].concat())));
        let mut output = BufReader::new(output);
        let contents = (0..count).map(|_| next_content(&mut output)).collect();
        drop(output);
        git.wait()?;
        contents
    }
}

fn next_content(output: &mut impl BufRead) -> io::Result<Option<Blob>> {
    let mut header = Vec::new();
    if output.read_until(b'\n', &mut header)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let header = String::from_utf8_lossy(&header);
    let Some(length) = header.split_whitespace().next_back().and_then(|length| length.parse().ok()) else {
        return Ok(None);
    };
    let mut hasher = blake3::Hasher::new();
    io::copy(&mut output.by_ref().take(length), &mut hasher)?;
    output.read_exact(&mut [0])?;
    Ok(header.contains(" blob ").then(|| hasher.finalize().into()))
}

/// What the text of `HEAD` says is checked out.
pub fn branch_in(head: &str) -> &str {
    head.trim().strip_prefix("ref: ").map_or("a detached HEAD", |name| name.trim_start_matches("refs/heads/"))
}

/// The git folder that one of git's own files is in.
pub fn folder_of(path: &Path) -> &Path {
    let is_git = |folder: &&Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().ends_with(b".git"));
    let plain = path.ancestors().find(|folder| folder.ends_with(".git"));
    plain.or_else(|| path.ancestors().find(is_git)).unwrap_or(path)
}

/// Whether a path in a git folder is in the object database.
pub fn is_object(path: &Path) -> bool {
    below_folder(path).iter().take_while(|name| *name != "refs").any(|name| name == "objects")
}

/// Whether one of git's own files says where a branch, a tag, a stash or `HEAD` is.
pub fn is_ref(path: &Path) -> bool {
    let below = below_folder(path);
    let is_log = below.iter().any(|name| name == "logs");
    let names_one = below.iter().any(|name| ["refs", "reftable", "packed-refs", "HEAD"].iter().any(|it| name == *it));
    names_one && (!is_log || below.ends_with("refs/stash"))
}

fn below_folder(path: &Path) -> &Path {
    path.strip_prefix(folder_of(path)).unwrap_or(path)
}

/// A read-only git command. It runs outside the sandbox, so programs named in the repository's config are disabled.
pub fn command(tree: &Path) -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "-c", "protocol.allow=never"]).env("GIT_NO_LAZY_FETCH", "1");
    git.current_dir(tree).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.stdin(Stdio::null()).stderr(Stdio::null());
    git
}
