//! Where a repository keeps its files, and what it holds of the hidden ones.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Plan;

/// The subcommands that replace files in the working tree.
const REWRITING: &str = "am bisect checkout cherry-pick merge mv pull rebase reset restore revert rm sparse-checkout \
    stash submodule switch";
/// How many hidden files of one repository are looked up in it.
const MAX_FILES: usize = 256;

pub struct Repository {
    /// `.git` in the working tree: a folder, or a file that names one.
    entry: PathBuf,
    /// Holds the objects, the settings and the hooks. For a linked worktree it is in the main one.
    pub common: PathBuf,
}

impl Repository {
    pub fn at(tree: &Path) -> Option<Self> {
        let entry = tree.join(".git");
        if entry.symlink_metadata().ok()?.is_dir() {
            return Some(Self { common: entry.clone(), entry });
        }
        let named = |file: &Path, base: &Path| {
            let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
            base.join(text.trim_start_matches("gitdir:").trim()).canonicalize().ok()
        };
        let own = named(&entry, tree)?;
        // A command could have written this file to name any folder, so that folder must own up to this tree.
        if let Some(common) = named(&own.join("commondir"), &own) {
            let is_linked = own.parent()? == common.join("worktrees") && named(&own.join("gitdir"), &own)? == entry;
            return is_linked.then_some(Self { entry, common });
        }
        let settings = fs::read_to_string(Some(own.join("config")).filter(|file| file.is_file())?).ok()?;
        let claimed = settings.lines().find_map(|line| line.trim().strip_prefix("worktree = "))?;
        (own.join(claimed).canonicalize().ok()? == tree).then_some(Self { entry, common: own })
    }

    /// A mount cannot be renamed, so the git folder cannot be swapped for another.
    pub fn pin(&self, plan: &mut Plan) {
        if self.entry == self.common && plan.lies_in_writable(&self.common) {
            plan.writable.push(self.common.clone());
        } else {
            plan.protect(self.entry.clone());
        }
    }
}

/// The git folder that a push to `path` writes. Git tries these endings in this order.
pub fn local_git_folder(path: &Path) -> Option<PathBuf> {
    let with_ending = |ending: &&str| {
        let mut folder = path.components().as_path().as_os_str().to_owned();
        folder.push(ending);
        Path::new(&folder).canonicalize().ok().filter(|it| it.join("objects").is_dir() && it.join("HEAD").is_file())
    };
    ["/.git", "", ".git/.git", ".git"].iter().find_map(with_ending)
}

/// The words after `subcommand`, for each time that `command` gives it to git.
pub fn arguments_of<'a>(command: &'a str, subcommand: &str) -> Vec<Vec<&'a str>> {
    let arguments = |part: &'a str| {
        let mut words = part.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        words.find(|word| *word == "git")?;
        while let Some(word) = words.next() {
            if word == "-C" || word == "-c" {
                words.next();
            } else if !word.starts_with('-') {
                return (word == subcommand).then(|| words.collect());
            }
        }
        None
    };
    command.split([';', '&', '|', '(', ')', '\n']).filter_map(arguments).collect()
}

/// The `hidden` files of `tree` that git outside the sandbox lists as untracked.
pub fn untracked(tree: &Path, hidden: &[&Path], home: &Path) -> Vec<PathBuf> {
    let names: Vec<_> = hidden.iter().filter_map(|path| path.strip_prefix(tree).ok()).take(MAX_FILES).collect();
    if names.is_empty() {
        return Vec::new();
    }
    let mut git = reading_git(tree);
    // The user's own ignore rules count too.
    git.env("HOME", home).args(["ls-files", "--others", "--exclude-standard", "-z", "--"]).args(names);
    let listed = git.output().map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listed).split_terminator('\0').map(|name| tree.join(name)).collect()
}

pub fn may_rewrite_files(command: &str) -> bool {
    let words = command.split(|c: char| c.is_whitespace() || ";&|()".contains(c));
    let mut after_git = words.skip_while(|word| *word != "git");
    after_git.any(|word| REWRITING.split(' ').any(|subcommand| subcommand == word))
}

pub fn is_tracked(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    path.parent().and_then(|folder| git_output(folder, &["ls-files", "--", &name])).is_some_and(|it| !it.is_empty())
}

/// The size that the index of `tree` has for each of the `hidden` files that is tracked.
pub fn sizes_in_index(tree: &Path, hidden: &[&Path]) -> Vec<(PathBuf, u64)> {
    let names = hidden.iter().filter(|path| path.is_file()).filter_map(|path| path.strip_prefix(tree).ok()?.to_str());
    let arguments: Vec<_> = ["ls-files", "--debug", "-z", "--"].into_iter().chain(names.take(MAX_FILES)).collect();
    let output = Some(arguments).filter(|all| all.len() > 4).and_then(|all| git_output(tree, &all)).unwrap_or_default();
    // Each name ends with a zero byte. Lines of figures follow, and the last of them starts with the size.
    let output = String::from_utf8_lossy(&output);
    let pieces: Vec<_> = output.split('\0').collect();
    let entry = |pair: &[&str]| {
        let size = pair[1].split_once("size: ")?.1.split_whitespace().next()?.parse().ok()?;
        Some((tree.join(pair[0].rsplit('\n').next()?), size))
    };
    pieces.windows(2).filter_map(entry).collect()
}

/// Those of the `hidden` files and folders of `tree` that are tracked, and whose bytes git would show to anyone.
pub fn readable_from_history(tree: &Path, hidden: &[&Path]) -> Vec<PathBuf> {
    let lines = |arguments: &[&str], names: &[&str], end: char| {
        let output = git_output(tree, &[arguments, &["--"], names].concat()).unwrap_or_default();
        String::from_utf8_lossy(&output).split_terminator(end).map(str::to_owned).collect::<Vec<_>>()
    };
    let names: Vec<_> =
        hidden.iter().filter_map(|path| path.strip_prefix(tree).ok()?.to_str()).take(MAX_FILES).collect();
    let staged = lines(&["ls-files", "--stage", "-z"], &names, '\0');
    let staged = staged.iter().filter_map(|line| line.split_once('\t'));
    let is_file = |name: &str| tree.join(name).symlink_metadata().is_ok_and(|found| found.is_file());
    let (entries, tracked): (Vec<_>, Vec<_>) = staged.filter(|(_, name)| is_file(name)).take(MAX_FILES).unzip();
    if tracked.is_empty() {
        return Vec::new();
    }
    let hashes = lines(&["hash-object", "--no-filters"], &tracked, '\n');
    let is_stored =
        |entry: &str, hash: &str| entry.contains(hash) || git_output(tree, &["cat-file", "-e", hash]).is_some();
    let files = tracked.iter().zip(entries).zip(&hashes).filter(|((_, entry), hash)| is_stored(entry, hash));
    let stored: Vec<_> = files.map(|((name, _), _)| tree.join(name)).collect();
    hidden.iter().filter(|path| is_among(path, &stored)).map(|path| path.to_path_buf()).collect()
}

/// For a folder, whether all that it holds is.
fn is_among(path: &Path, files: &[PathBuf]) -> bool {
    match fs::read_dir(path) {
        Ok(entries) if !path.is_symlink() => entries.flatten().all(|entry| is_among(&entry.path(), files)),
        _ => files.iter().any(|file| file == path),
    }
}

/// Runs git outside the sandbox, for a subcommand that only reads. Neither the repository's settings nor a folder
/// in the user's `PATH` can make it run a program. `None` if it fails.
pub fn git_output(folder: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let output = reading_git(folder).args(arguments).output().ok()?;
    output.status.success().then_some(output.stdout)
}

fn reading_git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin:/run/current-system/sw/bin");
    git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_LITERAL_PATHSPECS", "1"), ("GIT_NO_LAZY_FETCH", "1")]);
    git.args(["-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]).current_dir(folder);
    git.stdin(Stdio::null()).stderr(Stdio::null());
    git
}
