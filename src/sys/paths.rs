//! Turning paths as people and models write them into absolute ones, and back.

use std::borrow::Cow;
use std::io;
use std::path::{Component, Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

const MAX_COMPARED_NAMES: usize = 50_000;
/// The kernel gives up on a chain of links at the same length.
const MAX_LINKS: usize = 40;

/// Makes `written` absolute, expanding `~` and folding `.` and `..` by their spelling alone.
pub fn absolute(written: impl AsRef<Path>, cwd: &Path, home: &Path) -> PathBuf {
    let written = written.as_ref();
    let joined = written.strip_prefix("~").map_or_else(|_| cwd.join(written), |rest| home.join(rest));
    let mut folded = PathBuf::new();
    for component in joined.components() {
        match component {
            Component::ParentDir => drop(folded.pop()),
            Component::CurDir => {}
            other => folded.push(other),
        }
    }
    folded
}

/// Where an absolute path leads once every link is followed, spelt as it is stored. The path, and a link's target, need
/// not exist.
pub fn resolve(path: &Path) -> PathBuf {
    resolve_with(path, &Path::read_link)
}

type ReadLink<'a> = &'a dyn Fn(&Path) -> io::Result<PathBuf>;

/// Like [`resolve`], with a custom function to read links.
pub fn resolve_with(path: &Path, read_link: ReadLink) -> PathBuf {
    let mut links_left = MAX_LINKS;
    super::spelling::stored(&follow(PathBuf::new(), path, read_link, &mut links_left))
}

fn follow(mut reached: PathBuf, rest: &Path, read_link: ReadLink, links_left: &mut usize) -> PathBuf {
    for component in rest.components() {
        match component {
            Component::ParentDir => drop(reached.pop()),
            Component::CurDir => {}
            other => {
                reached.push(other);
                if *links_left > 0
                    && let Ok(target) = read_link(&reached)
                {
                    *links_left -= 1;
                    reached.pop();
                    reached = follow(reached, &target, read_link, links_left);
                }
            }
        }
    }
    reached
}

/// A name as it looks: accents composed, and lookalike spaces and quotes plain.
pub fn plain_name(name: &str) -> Cow<'_, str> {
    if name.is_ascii() { name.into() } else { name.nfc().map(super::text::plain_form).collect() }
}

/// An absolute path, with each name that does not exist replaced by the only one in its folder that looks the same.
pub fn real_spelling(path: &Path) -> PathBuf {
    let may_differ = |name: &&str| name.contains(|c: char| !c.is_ascii() || " '\"".contains(c));
    let lookalike = |folder: &Path, name: &str| {
        let wanted = plain_name(name);
        let names = folder.read_dir().ok()?.flatten().take(MAX_COMPARED_NAMES).map(|entry| entry.file_name());
        let mut alike = names.filter(|real| real.to_str().is_some_and(|real| plain_name(real) == wanted));
        alike.next().filter(|_| alike.next().is_none())
    };
    path.iter().fold(PathBuf::new(), |folder, name| {
        let missing = name.to_str().filter(may_differ).filter(|name| folder.join(name).symlink_metadata().is_err());
        let real = missing.and_then(|name| lookalike(&folder, name));
        folder.join(real.as_deref().unwrap_or(name))
    })
}

/// A path as it is shown: relative to `base` if inside it, otherwise whole.
pub fn shown(path: &Path, base: &Path) -> String {
    match path.strip_prefix(base) {
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        Ok(inside) => inside.display().to_string(),
        Err(_) => super::temp::public_name(path).as_deref().unwrap_or(path).display().to_string(),
    }
}

/// The programs of this name in the folders of `path`, in their order. A relative folder is passed over.
pub fn programs<'a>(name: &'a str, path: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
    which::which_in_global(name, Some(path)).into_iter().flatten().filter(|found| found.is_absolute())
}

/// Replaces each `${NAME}` by that folder. The result must not be read by a shell.
pub fn fill_in(text: &str, folders: &[(&str, PathBuf)]) -> String {
    let with = |text: String, (name, folder): &(&str, PathBuf)| {
        text.replace(&format!("${{{name}}}"), &folder.to_string_lossy())
    };
    folders.iter().fold(text.to_owned(), with)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn spellings_become_absolute() {
        for (written, expected) in [("a/../b", "/w/b"), ("~/x", "/h/x"), ("/../y/./z", "/y/z"), ("~x", "/w/~x")] {
            assert_eq!(absolute(written, Path::new("/w"), Path::new("/h")), Path::new(expected));
        }
    }

    #[test]
    fn dangling_and_looping_links_resolve() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        symlink("missing/../target", root.join("dangling")).unwrap();
        symlink("loop", root.join("loop")).unwrap();
        assert_eq!(resolve(&root.join("dangling/new")), root.join("target/new"));
        assert_eq!(resolve(&root.join("loop")), root.join("loop"));
    }
}
