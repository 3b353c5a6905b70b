//! The agents that `--continue` brings back: teammates, and sub-agents at work in the background.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::AgentId;
use crate::sys::{files, lock};

const FORMAT_VERSION: u32 = 1;

pub struct Roster {
    path: PathBuf,
    stored: Mutex<Stored>,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    agents: Vec<Enlisted>,
}

/// All that it takes to start an agent, or start it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Enlisted {
    pub name: AgentId,
    pub parent: AgentId,
    pub agent_type: String,
    pub role: Option<String>,
    pub prompt: String,
    pub since: Timestamp,
    /// It lives on after its first answer.
    pub teammate: bool,
    /// It can change nothing until its parent has approved a plan.
    pub needs_plan: bool,
    /// The name of the worktree that it was given to work in.
    pub worktree: Option<String>,
}

impl Roster {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("roster.json");
        let read = || -> Result<Stored> {
            let Some(text) = files::read_typed(&path)? else {
                return Ok(Stored { version: FORMAT_VERSION, agents: Vec::new() });
            };
            let version = serde_json::from_str::<serde_json::Value>(&text)?["version"].as_u64().unwrap_or(0);
            ensure!(version <= FORMAT_VERSION.into(), "it has format {version}; upgrade longrein to open it");
            Ok(serde_json::from_str(&text)?)
        };
        let stored = read().with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path, stored: Mutex::new(stored) })
    }

    pub fn agents(&self) -> Vec<Enlisted> {
        lock(&self.stored).agents.clone()
    }

    pub fn enlist(&self, agent: Enlisted) -> Result<()> {
        self.change(|agents| {
            agents.retain(|other| other.name != agent.name);
            agents.push(agent);
        })
    }

    pub fn discharge(&self, name: &AgentId) -> Result<()> {
        self.change(|agents| agents.retain(|agent| agent.name != *name))
    }

    fn change(&self, change: impl FnOnce(&mut Vec<Enlisted>)) -> Result<()> {
        let mut stored = lock(&self.stored);
        let before = stored.agents.clone();
        change(&mut stored.agents);
        if stored.agents == before {
            return Ok(());
        }
        files::save(&self.path, &serde_json::to_vec_pretty(&*stored)?)
            .with_context(|| format!("cannot save {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let (folder, fixture) = (tempfile::tempdir().unwrap(), include_str!("../../tests/fixtures/roster-1.json"));
        let path = folder.path().join("roster.json");
        std::fs::write(&path, fixture).unwrap();
        let roster = Roster::open(folder.path()).unwrap();
        let ada = roster.agents().remove(0);
        roster.discharge(&ada.name).unwrap();
        roster.enlist(ada).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), fixture.trim_end());
    }
}
