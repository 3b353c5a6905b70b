//! Checkpoints on real folders, changed by a real shell.

mod last_copy;
mod recording;
mod restoring;
mod reviewing;
mod storage;

use std::collections::BTreeMap;
use std::process::Command;
use std::time::SystemTime;

use super::*;
use crate::protocol::{Node, Outcome};
use crate::workspace::{Review, file_node, read_node};

struct Project {
    _folder: tempfile::TempDir,
    config: Config,
    checkpoints: Arc<Checkpoints>,
}

impl Project {
    /// One project small enough to be scanned, and one large enough to be watched.
    fn both(set_up: &str) -> [Self; 2] {
        let padding = "mkdir padding; n=0; while [ $n -lt 110 ]; do : > padding/$n; n=$((n+1)); done";
        [Self::new(set_up), Self::new(&format!("{padding}; {set_up}"))]
    }

    fn new(set_up: &str) -> Self {
        Self::with(set_up, |_| {})
    }

    fn with(set_up: &str, adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut config = Config::for_test(folder.path());
        adjust(&mut config);
        let checkpoints = Checkpoints::open(&config, &config.paths.root, &SessionId::new("one"));
        let project = Self { _folder: folder, config, checkpoints };
        project.user(set_up);
        project
    }

    /// As another process would.
    fn open(&self, session: &str) -> Arc<Checkpoints> {
        Checkpoints::open(&self.config, &self.config.paths.root, &SessionId::new(session))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.config.paths.root.join(name)
    }

    fn user(&self, script: &str) {
        self.output(script);
    }

    fn output(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.path("")).env("HOME", &self.config.paths.home);
        shell.envs(
            ["AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"].map(|it| (format!("GIT_{it}"), "t")),
        );
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    fn command(&self, turn: Seq, script: &str) -> Recorded {
        let watch = self.checkpoints.watch(turn, Origin::Call, None);
        self.user(script);
        self.checkpoints.after_command(watch, turn)
    }

    fn tool(&self, turn: Seq, name: &str, text: &str) -> Option<String> {
        let before = read_node(&self.path(name), u64::MAX).unwrap();
        let change = FileChange { path: self.path(name), before, after: file_node(text), group: None };
        let result = Review::new(vec![change], &self.config.paths.root).apply(&[], &self.checkpoints, turn).remove(0);
        assert_eq!(result.outcome, Outcome::Done, "{}", result.text);
        result.warning
    }

    fn restore(&self, restore: Restore) -> RestorePlan {
        self.checkpoints.restore(&restore, &[]).unwrap()
    }

    /// As a user who changes nothing in the preview. Returns what starts unselected, each with the reason.
    fn undo_as_offered(&self) -> Vec<(String, String)> {
        let files = self.checkpoints.plan(&Restore::Undo).unwrap().files.into_iter();
        let unselected: Vec<_> = files.filter_map(|file| Some((file.diff.path, file.unselected?))).collect();
        let names: Vec<_> = unselected.iter().map(|(name, _)| name.clone()).collect();
        self.checkpoints.restore(&Restore::Undo, &names).unwrap();
        unselected
    }

    fn refusal(&self, restore: Restore) -> String {
        format!("{:#}", self.checkpoints.restore(&restore, &[]).unwrap_err())
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|_| "absent".to_owned())
    }

    fn files(&self) -> BTreeMap<PathBuf, Node> {
        let mut files = BTreeMap::new();
        let mut folders = vec![self.config.paths.root.clone()];
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                let node = read_node(&path, u64::MAX).unwrap();
                folders.extend(matches!(node, Node::Folder { .. }).then(|| path.clone()));
                files.extend((!path.parent().unwrap().ends_with("padding")).then_some((path, node)));
            }
        }
        files
    }
}

fn names(recorded: &Recorded) -> Vec<&str> {
    recorded.files.iter().map(|file| file.path.as_str()).collect()
}

/// Returns once the files that exist are clearly older than any that come later.
fn let_the_file_clock_tick() {
    let written = SystemTime::now();
    while !stamps::is_clearly_before(written, SystemTime::now()) {
        std::thread::yield_now();
    }
}
