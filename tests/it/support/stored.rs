//! The session that a scene's runs have stored.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::Scene;

impl Scene {
    /// The folder of its only session.
    pub fn session(&self) -> PathBuf {
        let only = |folder: PathBuf| {
            let entries = fs::read_dir(folder).expect("a session is stored").flatten().map(|entry| entry.path());
            let mut folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
            assert_eq!(folders.len(), 1, "{folders:?}");
            folders.remove(0)
        };
        only(only(self.path("~/.local/share/longrein/projects")).join("sessions"))
    }

    /// Adds so many prompts to that session, each with the answer "It works."
    pub fn lengthen_session(&self, turns: usize) {
        let log = self.session().join("lead.jsonl");
        let mut text = self.content(&log).expect("the session has a log");
        let last: Value = text.lines().next_back().and_then(|line| line.parse().ok()).expect("the log has an entry");
        let blocks = json!([{"type": "text", "text": "It **works**."}]);
        let turn = [
            json!({"type": "turn_started"}),
            json!({"type": "input", "input": {"source": {"from": "user"}, "text": "Again"}}),
            json!({"type": "reply", "blocks": blocks, "stop": "finished", "model": "a/b", "usage": {}, "duration_ms": 1}),
            json!({"type": "turn_ended", "end": {"reason": "done"}}),
        ];
        let first = last["seq"].as_u64().expect("entries are numbered") + 1;
        for (mut entry, seq) in turn.into_iter().cycle().take(4 * turns).zip(first..) {
            (entry["seq"], entry["at"]) = (seq.into(), last["at"].clone());
            text += &format!("{entry}\n");
        }
        self.file(log, text);
    }
}
