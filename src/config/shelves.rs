//! Where skills, commands, agents and rules are kept, by this program and by others.

use std::path::{Path, PathBuf};

use super::Places;

const FOLDERS: [&str; 3] = [".longrein", ".claude", ".agents"];
const MAX_DEPTH: usize = 6;
/// Entries looked at on one shelf, so that a link to a huge folder cannot hold up the start.
const MAX_ENTRIES: usize = 10_000;

/// A folder such as `.claude/skills`.
#[derive(Clone, Debug)]
pub struct Shelf {
    pub folder: PathBuf,
    /// It came with the project, so what it grants needs trust. Otherwise it is the user's own.
    pub in_project: bool,
}

impl Places {
    /// The folders called `kind` that exist, the one that wins first: the working directory's, then those up to the
    /// root, then the user's.
    pub fn shelves(&self, kind: &str) -> Vec<Shelf> {
        let shelf = |base: PathBuf, in_project| Shelf { folder: base.join(kind), in_project };
        let project = self.cwd.ancestors().take_while(|folder| folder.starts_with(&self.root));
        let project = project.filter(|folder| *folder != self.home);
        let project = project.flat_map(|folder| FOLDERS.map(|name| shelf(folder.join(name), true)));
        let own = [self.config.clone()].into_iter().chain(FOLDERS.map(|name| self.home.join(name)));
        project.chain(own.map(|base| shelf(base, false))).filter(|shelf| shelf.folder.is_dir()).collect()
    }
}

impl Shelf {
    /// Its Markdown files in order, through links too. A folder that holds `main_file` stands for that file alone.
    pub fn documents(&self, main_file: Option<&str>) -> Vec<PathBuf> {
        let (mut found, mut budget) = (Vec::new(), MAX_ENTRIES);
        collect(&self.folder, main_file, &mut Vec::new(), &mut budget, &mut found);
        found
    }
}

fn collect(folder: &Path, main: Option<&str>, above: &mut Vec<PathBuf>, budget: &mut usize, found: &mut Vec<PathBuf>) {
    let (Ok(real), Ok(entries)) = (folder.canonicalize(), folder.read_dir()) else { return };
    if above.len() == MAX_DEPTH || above.contains(&real) {
        return;
    }
    let mut paths: Vec<_> = entries.flatten().take(*budget).map(|entry| entry.path()).collect();
    *budget -= paths.len();
    paths.retain(|path| path.file_name().is_some_and(|name| !name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    let is_main = |path: &&PathBuf| main.zip(path.file_name()).is_some_and(|(main, it)| it.eq_ignore_ascii_case(main));
    if let Some(main) = paths.iter().find(is_main).filter(|_| !above.is_empty()) {
        return found.push(main.clone());
    }
    above.push(real);
    for path in paths {
        if path.is_dir() {
            collect(&path, main, above, budget, found);
        } else if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("md")) {
            found.push(path);
        }
    }
    above.pop();
}
