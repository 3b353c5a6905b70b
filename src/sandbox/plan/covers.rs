//! Stand-ins for the hidden files of a workspace, and keeping them out of commits.
//!
//! Git must not take a stand-in for an edit, nor a hidden folder for a deletion. So a stand-in has the name, size and
//! mode of the real thing, and git is shown copies of its own settings with three additions: an ignore rule, which
//! keeps an untracked stand-in out; an attribute; and the filter that it names, which reads a tracked one as whatever
//! the index already holds. The real repository is never touched.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::git::Repository;
use super::secrets::{Hides, Secrets};
use super::{Mount, MountKind, Scratch};

/// A comment in most files of settings, so that a program that loads one finds it empty.
const NOTICE: &[u8] = b"# hidden by the sandbox\n";
/// Beyond this, a stand-in is a hole that takes no space.
const MAX_PADDING: u64 = 16 << 10;

const FILTER: &[u8] =
    b"\n[filter \"longrein-hidden\"]\nclean = git cat-file blob :0:%f\nsmudge = cat\nrequired = true\n";
const ATTRIBUTES: &[u8] = b" filter=longrein-hidden -text -ident -working-tree-encoding\n";

pub struct Covers {
    root: PathBuf,
    secrets: Secrets,
    pub is_stale: bool,
    mounts: Vec<Mount>,
    /// The files of git's that were copied, each with its state at the time.
    copied: Vec<(PathBuf, Stamp)>,
}

type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

impl Covers {
    pub fn new(root: &Path, hides: Hides) -> Self {
        let secrets = Secrets::new(root, hides);
        Self { root: root.to_owned(), secrets, is_stale: true, mounts: Vec::new(), copied: Vec::new() }
    }

    pub fn look(&mut self) {
        self.is_stale |= self.secrets.refresh();
    }

    /// Earlier stand-ins are left alone, since running commands still use them.
    pub fn current(&mut self, scratch: &Scratch) -> io::Result<&[Mount]> {
        self.look();
        self.is_stale |= self.copied.iter().any(|(path, then)| stamp(path) != *then);
        if self.is_stale {
            (self.mounts, self.copied) = Default::default();
            self.build(scratch)?;
            self.is_stale = false;
        }
        Ok(&self.mounts)
    }

    fn build(&mut self, scratch: &Scratch) -> io::Result<()> {
        let mut by_repository = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
        for path in &self.secrets.found {
            let stand_in = scratch.fresh();
            match imitate(path, &stand_in) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.exists() => continue,
                made => made?,
            }
            self.mounts.push(Mount::new(stand_in, path, MountKind::Cover));
            let mut trees = path.ancestors().skip(1).take_while(|tree| tree.starts_with(&self.root));
            if let Some((tree, repository)) = trees.find_map(|tree| Some((tree, Repository::at(tree)?)))
                && let Ok(inside) = path.strip_prefix(tree)
            {
                by_repository.entry(repository.common).or_default().push(inside.to_owned());
            }
        }
        by_repository.iter().try_for_each(|(common, hidden)| self.brief_git(common, hidden, scratch))
    }

    fn brief_git(&mut self, common: &Path, hidden: &[PathBuf], scratch: &Scratch) -> io::Result<()> {
        let (config, info) = (common.join("config"), common.join("info"));
        if !info.exists() {
            // Only a repository that was made without git's templates lacks it.
            let _ = fs::create_dir(&info);
        }
        let (exclude, attributes) = git_rules(hidden);
        let (config_copy, info_copy) = (scratch.fresh(), scratch.fresh());
        fs::create_dir(&info_copy)?;
        let mut copy = |real: PathBuf, to: PathBuf, addition: &[u8]| {
            self.copied.push((real.clone(), stamp(&real)));
            // A link could lead to a secret, which would then be copied into sight.
            let is_plain = real.symlink_metadata().is_ok_and(|found| found.is_file());
            if !is_plain && addition.is_empty() {
                return Ok(());
            }
            let original =
                if is_plain && !real.parent().is_some_and(Path::is_symlink) { fs::read(real)? } else { vec![] };
            fs::write(to, [&original, addition].concat())
        };
        copy(config.clone(), config_copy.clone(), FILTER)?;
        for (name, addition) in
            [("exclude", &*exclude), ("attributes", &*attributes), ("sparse-checkout", &[]), ("grafts", &[])]
        {
            copy(info.join(name), info_copy.join(name), addition)?;
        }
        self.mounts.push(Mount::new(config_copy, config, MountKind::Cover));
        self.mounts.push(Mount::new(info_copy, info, MountKind::Cover));
        Ok(())
    }
}

/// Makes `stand_in` look like `real`, with nothing of its content.
fn imitate(real: &Path, stand_in: &Path) -> io::Result<()> {
    let found = real.symlink_metadata()?;
    if found.is_symlink() {
        symlink(real.read_link()?, stand_in)
    } else if found.is_dir() {
        fs::create_dir(stand_in)?;
        let mut entries = fs::read_dir(real).into_iter().flatten().flatten();
        entries.try_for_each(|entry| imitate(&entry.path(), &stand_in.join(entry.file_name())))
    } else {
        let mut text = NOTICE.to_vec();
        text.resize(found.len().min(MAX_PADDING) as usize, b'\n');
        let mut file = File::create_new(stand_in)?;
        file.write_all(&text)?;
        file.set_len(found.len())?;
        file.set_permissions(found.permissions())?;
        // Git goes by times. It must never take this one for the real file, nor for one that is still being written.
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1))
    }
}

/// Lines for `info/exclude` and for `info/attributes` that match exactly these paths, and all inside them.
fn git_rules(hidden: &[PathBuf]) -> (Vec<u8>, Vec<u8>) {
    let (mut exclude, mut attributes) = (vec![b'\n'], vec![b'\n']);
    for path in hidden {
        let mut pattern = vec![b'/'];
        for byte in path.as_os_str().as_bytes() {
            match byte {
                b'*' | b'?' | b'[' | b'\\' | b' ' => pattern.extend([b'\\', *byte]),
                b'\n' | b'\r' => pattern.extend(b"[[:cntrl:]]"),
                _ => pattern.push(*byte),
            }
        }
        exclude.extend(pattern.iter().chain(b"\n"));
        let spelt = |byte: &u8| match byte {
            b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let quoted: String = pattern.iter().map(spelt).collect();
        for inside in ["", "/**"] {
            attributes.extend(format!("\"{quoted}{inside}\"").bytes().chain(ATTRIBUTES.iter().copied()));
        }
    }
    (exclude, attributes)
}
