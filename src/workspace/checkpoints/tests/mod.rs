//! Checkpoints on real folders, changed by a real shell.

mod recording;
mod restoring;
mod storage;

use std::collections::BTreeMap;
use std::process::Command;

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
        let checkpoints = Checkpoints::open(&config, &config.places.root, &SessionId::new("one"));
        let project = Self { _folder: folder, config, checkpoints };
        project.user(set_up);
        project
    }

    /// As another process would.
    fn open(&self, session: &str) -> Arc<Checkpoints> {
        Checkpoints::open(&self.config, &self.config.places.root, &SessionId::new(session))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.config.places.root.join(name)
    }

    fn user(&self, script: &str) {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }

    fn command(&self, turn: Seq, script: &str) -> Recorded {
        let watch = self.checkpoints.before_command(turn);
        self.user(script);
        self.checkpoints.after_command(watch, turn)
    }

    fn tool(&self, turn: Seq, name: &str, text: &str) -> Option<String> {
        let before = read_node(&self.path(name), u64::MAX).unwrap();
        let change = FileChange { path: self.path(name), before, after: file_node(text), group: None };
        let landed = Review::new(vec![change], &self.config.places.root).land(&[], &self.checkpoints, turn).remove(0);
        assert_eq!(landed.outcome, Outcome::Done, "{}", landed.text);
        landed.warning
    }

    fn restore(&self, restore: Restore) -> RestorePlan {
        self.checkpoints.restore(&restore, &[]).unwrap()
    }

    fn refusal(&self, restore: Restore) -> String {
        format!("{:#}", self.checkpoints.restore(&restore, &[]).unwrap_err())
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|_| "absent".to_owned())
    }

    fn files(&self) -> BTreeMap<PathBuf, Node> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.config.places.root.clone()]);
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
