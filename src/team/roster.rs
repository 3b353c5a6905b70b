//! The agents that `--continue` brings back: teammates, and sub-agents at work in the background.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::protocol::AgentId;
use crate::protocol::RosterEntry;
use crate::sys::{files, lock};

const FORMAT_VERSION: u32 = 1;

pub struct Roster {
    path: PathBuf,
    stored: Mutex<Stored>,
    /// Held during a save, so that readers do not wait for the disk.
    writing: Mutex<()>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    agents: Vec<RosterEntry>,
}

impl Roster {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("roster.json");
        let read = || -> Result<Stored> {
            let Some(text) = files::read_text_file(&path)? else {
                return Ok(Stored { version: FORMAT_VERSION, agents: Vec::new() });
            };
            let version = serde_json::from_str::<serde_json::Value>(&text)?["version"].as_u64().unwrap_or(0);
            ensure!(version <= FORMAT_VERSION.into(), "it has format {version}; upgrade longrein to open it");
            Ok(serde_json::from_str(&text)?)
        };
        let stored = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path, stored: Mutex::new(stored), writing: Mutex::default() })
    }

    pub fn agents(&self) -> Vec<RosterEntry> {
        lock(&self.stored).agents.clone()
    }

    pub fn add_agent(&self, agent: RosterEntry) -> Result<()> {
        self.change(|agents| {
            agents.retain(|other| other.name != agent.name);
            agents.push(agent);
        })
    }

    pub fn remove_agent(&self, name: &AgentId) -> Result<()> {
        self.change(|agents| agents.retain(|agent| agent.name != *name))
    }

    fn change(&self, change: impl FnOnce(&mut Vec<RosterEntry>)) -> Result<()> {
        let _writing = lock(&self.writing);
        let mut agents = self.agents();
        change(&mut agents);
        if agents == self.agents() {
            return Ok(());
        }
        let stored = Stored { version: FORMAT_VERSION, agents };
        let bytes = serde_json::to_vec_pretty(&stored)?;
        *lock(&self.stored) = stored;
        files::save(&self.path, &bytes).with_context(|| format!("cannot save {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let folder = tempfile::tempdir().unwrap();
        let fixture = include_str!("../../tests/fixtures/roster-1.json");
        let path = folder.path().join("roster.json");
        std::fs::write(&path, fixture).unwrap();
        let roster = Roster::open(folder.path()).unwrap();
        let ada = roster.agents().remove(0);
        roster.remove_agent(&ada.name).unwrap();
        roster.add_agent(ada).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), fixture.trim_end());
    }
}
