//! Placeholders for the hidden files of a workspace, and keeping them out of commits.
//!
//! Git must not take a placeholder for an edit, nor a hidden folder for a deletion. So a placeholder has the name, size
//! and mode of the real thing, and git is given three additions: an ignore rule, which keeps an untracked placeholder
//! out; an attribute; and the filter that it names, which reads a tracked one as whatever the index already holds.
//!
//! A placeholder cannot be replaced. So a command in which git may have to do that gets the real file, if git's history
//! would show it that file anyway.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::git::{self, Repository};
use super::secrets::{Hides, Secrets};
use super::{Mount, MountKind, Plan, Scratch};
use crate::sys::{lock, paths};

/// A comment in most files of settings, so that a program that loads one finds it empty.
const NOTICE: &[u8] = b"# hidden by the sandbox\n";
/// Beyond this size, a placeholder is a sparse file.
const MAX_PADDING: u64 = 16 << 10;

/// For `GIT_CONFIG_PARAMETERS`.
const FILTER: &str = "'filter.longrein-hidden.clean=git cat-file blob :0:%f' 'filter.longrein-hidden.smudge=cat' \
    'filter.longrein-hidden.required=true'";
/// The same for the user's and the system's settings, in case a program clears the environment.
const FILTER_SECTION: &[u8] =
    b"\n[filter \"longrein-hidden\"]\nclean = git cat-file blob :0:%f\nsmudge = cat\nrequired = true\n";
const ATTRIBUTES: &[u8] = b" filter=longrein-hidden -text -ident -working-tree-encoding\n";

pub struct Covers {
    root: PathBuf,
    secrets: Secrets,
    pub is_stale: bool,
    /// By hidden path.
    placeholders: BTreeMap<PathBuf, PathBuf>,
    /// By git's file.
    copies: BTreeMap<PathBuf, Extended>,
}

/// A file of git's with our addition.
struct Extended {
    path: PathBuf,
    /// Of the original, when it was copied.
    stamp: Stamp,
    addition: Vec<u8>,
}

type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
}

impl Covers {
    pub fn new(root: &Path, hides: Hides) -> Self {
        let secrets = Secrets::new(root, hides);
        Self { root: root.to_owned(), secrets, is_stale: true, placeholders: BTreeMap::new(), copies: BTreeMap::new() }
    }

    pub fn rescan(&mut self) {
        self.is_stale |= self.secrets.refresh();
    }

    /// Adds the covers for `command` to its plan. Returns the hidden files that it can read all the same.
    pub fn add_to(
        &mut self,
        plan: &mut Plan,
        command: &str,
        home: &Path,
        scratch: &Scratch,
    ) -> io::Result<Vec<PathBuf>> {
        self.refresh(plan, scratch)?;
        let by_tree = by_working_tree(&self.root, self.placeholders.keys());
        let mut readable = Vec::new();
        let mut additions = BTreeMap::<PathBuf, Vec<u8>>::new();
        for (tree, mut hidden) in by_tree {
            if let Some(tree) = tree.filter(|tree| plan.lies_in_writable(tree) && git::may_rewrite_files(command)) {
                let stored = git::readable_from_history(tree, &hidden);
                hidden.retain(|path| !stored.iter().any(|stored| stored == path));
                readable.extend(stored);
                // At another size than in the index, git takes the user's edited file for one that it must reset.
                for (path, size) in git::sizes_in_index(tree, &hidden) {
                    if let Some(placeholder) = self.placeholders.get(&path) {
                        resize(placeholder, size)?;
                    }
                }
                // Those were our own opens.
                lock(&plan.opens).take();
            }
            for path in hidden.iter().map(|path| path.to_path_buf()) {
                if plan.readable.contains(&path) {
                    plan.covers.push(Mount::new(&path, &path, MountKind::Protected));
                    readable.push(path.clone());
                } else {
                    plan.covers.push(Mount::new(&self.placeholders[&path], &path, MountKind::Cover));
                }
                plan.secrets.push(path);
            }
            if let Some((tree, repository)) =
                tree.and_then(|tree| Some((tree, Repository::at(tree)?))).filter(|_| !hidden.is_empty())
            {
                if ["add", "commit", "status"].iter().any(|it| !git::arguments_of(command, it).is_empty()) {
                    plan.left_out.extend(git::untracked(tree, &hidden, home));
                }
                let (exclude, attributes) = git_rules(hidden.iter().filter_map(|path| path.strip_prefix(tree).ok()));
                additions.entry(repository.common.join("info/attributes")).or_default().extend(attributes);
                // Such a command is to change the real file. The filter then makes git refuse an untracked placeholder.
                if !command.contains("info/exclude") {
                    additions.entry(repository.common.join("info/exclude")).or_default().extend(exclude);
                }
            }
        }
        if !additions.is_empty() {
            plan.git_settings = FILTER;
            let outer = [home.join(".gitconfig"), home.join(".config/git/config"), "/etc/gitconfig".into()];
            let outer = outer.iter().filter(|path| path.is_file()).map(|path| paths::resolve(path));
            let outer = outer.filter(|path| !plan.lies_in_writable(path) && !plan.guards(path));
            additions.extend(outer.map(|path| (path, FILTER_SECTION.to_vec())));
        }
        additions.into_iter().try_for_each(|(real, addition)| self.cover_with_copy(real, addition, plan, scratch))?;
        Ok(readable)
    }

    /// The same where a hidden file cannot be covered, only refused.
    pub fn add_refused_to(&mut self, plan: &mut Plan, command: &str) -> Vec<PathBuf> {
        self.rescan();
        let mut readable = Vec::new();
        for (tree, mut hidden) in by_working_tree(&self.root, self.secrets.found.iter()) {
            if let Some(tree) = tree.filter(|tree| plan.lies_in_writable(tree) && git::may_rewrite_files(command)) {
                let stored = git::readable_from_history(tree, &hidden);
                hidden.retain(|path| !stored.iter().any(|stored| stored == path));
                readable.extend(stored);
            }
            for path in hidden.into_iter().map(Path::to_owned) {
                if plan.readable.contains(&path) {
                    plan.protected.push(path.clone());
                    readable.push(path);
                } else {
                    plan.refused.push(path);
                }
            }
        }
        readable
    }

    /// Earlier placeholders are left alone, since running commands still use them.
    fn refresh(&mut self, plan: &Plan, scratch: &Scratch) -> io::Result<()> {
        self.rescan();
        if !self.is_stale {
            return Ok(());
        }
        (self.placeholders, self.copies) = Default::default();
        for path in &self.secrets.found {
            let placeholder = scratch.fresh();
            match create_placeholder(path, &placeholder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound && !path.exists() => continue,
                made => made?,
            }
            if !placeholder.is_symlink() {
                lock(&plan.opens).watch(&placeholder, Some(path));
            }
            self.placeholders.insert(path.clone(), placeholder);
        }
        self.is_stale = false;
        Ok(())
    }

    fn cover_with_copy(
        &mut self,
        real: PathBuf,
        addition: Vec<u8>,
        plan: &mut Plan,
        scratch: &Scratch,
    ) -> io::Result<()> {
        // A link could lead to a secret, which would then be copied to where commands can read it.
        let target = paths::resolve(&real);
        if target != real && (plan.guards(&target) || self.secrets.found.contains(&target) || !target.is_file()) {
            return Err(io::Error::other(format!("{} lies behind a link; make it a plain file", real.display())));
        }
        let real = target;
        if !real.exists() {
            // Only what exists can be covered. Git takes an empty file for none.
            let _ = Mount::create_mount_point_for(false, &real);
        }
        let now = stamp(&real);
        if self.copies.get(&real).is_none_or(|copy| copy.stamp != now || copy.addition != addition) {
            let path = scratch.fresh();
            let original = if real.is_file() { fs::read(&real)? } else { Vec::new() };
            fs::write(&path, [&*original, &addition].concat())?;
            if real.ends_with("attributes") {
                lock(&plan.opens).watch(&path, None);
            }
            self.copies.insert(real.clone(), Extended { path, stamp: now, addition });
        }
        plan.covers.push(Mount::new(&self.copies[&real].path, real, MountKind::Cover));
        Ok(())
    }
}

fn by_working_tree<'a>(
    root: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> BTreeMap<Option<&'a Path>, Vec<&'a Path>> {
    let mut by_tree = BTreeMap::<_, Vec<&Path>>::new();
    for path in paths {
        let mut trees = path.ancestors().skip(1).take_while(|tree| tree.starts_with(root));
        by_tree.entry(trees.find(|tree| tree.join(".git").exists())).or_default().push(path);
    }
    by_tree
}

/// Makes `placeholder` look like `real`, with nothing of its content.
fn create_placeholder(real: &Path, placeholder: &Path) -> io::Result<()> {
    let found = real.symlink_metadata()?;
    if found.is_symlink() {
        symlink(real.read_link()?, placeholder)
    } else if found.is_dir() {
        fs::create_dir(placeholder)?;
        let mut entries = fs::read_dir(real).into_iter().flatten().flatten();
        entries.try_for_each(|entry| create_placeholder(&entry.path(), &placeholder.join(entry.file_name())))
    } else {
        let file = File::create_new(placeholder)?;
        file.set_permissions(found.permissions())?;
        fill(file, found.len())
    }
}

fn resize(placeholder: &Path, size: u64) -> io::Result<()> {
    let found = placeholder.metadata()?;
    if found.len() == size || found.permissions().readonly() {
        return Ok(());
    }
    fill(File::create(placeholder)?, size)
}

fn fill(mut file: File, size: u64) -> io::Result<()> {
    let mut text = NOTICE.to_vec();
    text.resize(size.min(MAX_PADDING) as usize, b'\n');
    file.write_all(&text)?;
    file.set_len(size)?;
    // Git goes by times. It must never take this one for the real file, nor for one that is still being written.
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(1))
}

/// Lines for `info/exclude` and for `info/attributes` that match exactly these paths, and all inside them.
fn git_rules<'a>(hidden: impl Iterator<Item = &'a Path>) -> (Vec<u8>, Vec<u8>) {
    let mut exclude = vec![b'\n'];
    let mut attributes = vec![b'\n'];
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
        let escape = |byte: &u8| match byte {
            b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
            _ => format!("\\{byte:03o}"),
        };
        let quoted: String = pattern.iter().map(escape).collect();
        for inside in ["", "/**"] {
            attributes.extend(format!("\"{quoted}{inside}\"").bytes().chain(ATTRIBUTES.iter().copied()));
        }
    }
    (exclude, attributes)
}
