//! File systems on which one file answers to several spellings: those of macOS, and Windows' drives under WSL.
//!
//! A path is brought to the spelling that its folder lists, so that equal files have equal paths. A name that does not
//! exist yet has no such spelling, so guards also compare [`folded`] names.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use super::platform::Platform;

/// macOS shows most of this volume at the root too, and no link says so.
const DATA_VOLUME: &str = "/System/Volumes/Data";

/// One form for all the spellings that some file system takes for the same name, such as `S`, `s` and `ſ`.
pub fn folded(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    // HFS+ passes over these.
    let is_ignored = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let letters = name.nfd().filter(|c| !is_ignored(c));
    letters.flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfc().collect()
}

fn is_alike(one: &OsStr, other: &OsStr) -> bool {
    match one.is_ascii() && other.is_ascii() {
        true => one.eq_ignore_ascii_case(other),
        false => folded(&one.to_string_lossy()) == folded(&other.to_string_lossy()),
    }
}

/// Like [`Path::strip_prefix`], in any spelling.
pub fn strip_alike<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    let mut rest = path.iter();
    folder.iter().all(|name| rest.next().is_some_and(|own| is_alike(own, name))).then_some(rest.as_path())
}

/// Whether `path` is `folder` or lies in it, in a spelling that its file system takes. Neither need exist.
pub fn is_within(path: &Path, folder: &Path) -> bool {
    strip_alike(path, folder).is_some() && (path.starts_with(folder) || is_ignored_at(path))
}

/// Whether other spellings lead to the same place. Even a case-sensitive volume of macOS ignores the form of accents.
pub fn is_ignored_at(path: &Path) -> bool {
    Platform::BUILT == Platform::MacOs || path.parent().is_some_and(is_ignored_in)
}

/// Whether the folder is seen to ignore case. One that is missing or has no name to try counts as its parent does.
pub fn is_ignored_in(folder: &Path) -> bool {
    let in_folder = |folder: &Path| {
        let other = names_in(folder).find_map(|name| in_other_case(&name))?;
        Some(folder.join(&other).symlink_metadata().is_ok() && !names_in(folder).any(|name| name == other))
    };
    folder.ancestors().find_map(in_folder).unwrap_or(false)
}

/// A path without links, with each name that exists spelt as its folder lists it.
pub fn stored(path: &Path) -> PathBuf {
    let mut reached = PathBuf::new();
    for name in path {
        reached.push(name);
        if let Some(listed) = stored_name(&reached) {
            reached.set_file_name(listed);
        }
        if Platform::BUILT == Platform::MacOs
            && let Some(shown) = shown_in(&reached, Path::new(DATA_VOLUME), Path::new("/"))
        {
            reached = shown;
        }
    }
    reached
}

/// The name under which the folder lists this file, if it exists and that name is another.
pub fn stored_name(path: &Path) -> Option<OsString> {
    let name = path.file_name()?;
    // Where spelling counts, this one failed look-up is all that it costs.
    if Platform::BUILT != Platform::MacOs
        && !other_spellings(name).any(|other| path.with_file_name(other).symlink_metadata().is_ok())
    {
        return None;
    }
    let found = path.symlink_metadata().ok()?;
    let from_system = (Platform::BUILT == Platform::MacOs && !found.is_symlink()).then(|| path.canonicalize().ok());
    // The `realpath` of macOS gives stored names, which spares a listing.
    if let Some(real) = from_system.flatten().as_deref().and_then(Path::file_name).filter(|real| is_alike(real, name)) {
        return (real != name).then(|| real.to_owned());
    }
    let folder = path.parent()?;
    let mut alike = None;
    for listed in names_in(folder) {
        if listed == name {
            return None;
        }
        alike = alike.or_else(|| is_alike(&listed, name).then_some(listed));
    }
    // A short name of Windows, such as `ENV~1`, is like none.
    let is_it = |listed: &OsString| folder.join(listed).symlink_metadata().is_ok_and(|it| is_same_file(&it, &found));
    alike.or_else(|| names_in(folder).find(is_it))
}

/// The path under `root` of the very file that `path` names under `volume`.
fn shown_in(path: &Path, volume: &Path, root: &Path) -> Option<PathBuf> {
    let shown = root.join(path.strip_prefix(volume).ok()?);
    is_same_file(&shown.symlink_metadata().ok()?, &path.symlink_metadata().ok()?).then_some(shown)
}

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

fn names_in(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name())
}

fn in_other_case(name: &OsStr) -> Option<OsString> {
    [name.to_ascii_uppercase(), name.to_ascii_lowercase()].into_iter().find(|other| other != name)
}

fn other_spellings(name: &OsStr) -> impl Iterator<Item = OsString> {
    let text = name.to_str().filter(|text| !text.is_ascii());
    let forms = text.map(|text| [text.to_uppercase(), text.to_lowercase(), text.nfc().collect(), text.nfd().collect()]);
    let forms = forms.into_iter().flatten().map(OsString::from).filter(move |other| other != name);
    in_other_case(name).into_iter().chain(forms)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn spellings_of_one_name_fold_alike() {
        let pairs = [
            (".ENV", ".env"),
            ("CAFE\u{301}", "caf\u{e9}"),
            (".mcp.j\u{17f}on", ".mcp.json"),
            (".hus\u{212a}y", ".husky"),
            (".\u{1e9e}h", ".ssh"),
            ("con\u{fb01}g", "config"),
            (".g\u{200c}it", ".git"),
        ];
        for (written, plain) in pairs {
            assert_eq!(folded(written), plain);
        }
        assert_ne!(folded("cafe"), folded("caf\u{e9}"));
        assert_eq!(strip_alike(Path::new("/A/b/C"), Path::new("/a/B")), Some(Path::new("C")));
        assert_eq!(strip_alike(Path::new("/a/bc"), Path::new("/a/b")), None);
    }

    #[test]
    fn a_name_is_respelt_only_if_it_leads_to_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("Src")).unwrap();
        fs::write(root.join("Src/caf\u{e9}"), "").unwrap();
        let written = root.join("SRC/CAF\u{c9}");
        let expected = if written.exists() { root.join("Src/caf\u{e9}") } else { written.clone() };
        assert_eq!(stored(&written), expected);
        assert_eq!(stored(&root.join("Src/New")), root.join("Src/New"));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn two_names_of_one_file_stay_apart_where_case_counts() {
        let folder = tempfile::tempdir().unwrap();
        let [lower, upper] = ["a", "A"].map(|name| folder.path().join(name));
        fs::write(&lower, "").unwrap();
        fs::hard_link(&lower, &upper).unwrap();
        assert_eq!([stored_name(&lower), stored_name(&upper)], [None, None]);
        assert!(!is_within(&upper, &lower));
    }

    #[test]
    fn a_file_of_the_data_volume_takes_its_name_at_the_root_if_it_has_one() {
        let folder = tempfile::tempdir().unwrap();
        let (root, volume) = (folder.path(), folder.path().join("volume"));
        fs::create_dir(&volume).unwrap();
        for path in [volume.join("shared"), volume.join("own"), root.join("own")] {
            fs::write(path, "").unwrap();
        }
        fs::hard_link(volume.join("shared"), root.join("shared")).unwrap();
        assert_eq!(shown_in(&volume.join("shared"), &volume, root), Some(root.join("shared")));
        assert_eq!(shown_in(&volume.join("own"), &volume, root), None);
    }
}
