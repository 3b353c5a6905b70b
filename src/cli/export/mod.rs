//! `export`: a stored session, for a reader or for a benchmark's tools.

mod atif;

use std::io::{self, Write};

use anyhow::Result;

use super::{CliResult, Failure, print, session_target};
use crate::config::Config;
use crate::protocol::{AgentId, Entry, SessionId};
use crate::session::{SessionDir, Sessions};
use crate::view::Transcript;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum ExportFormat {
    /// The conversation, as /export saves it
    Markdown,
    /// Every step of every agent, in the Agent Trajectory Interchange Format
    Atif,
}

pub fn run(config: &Config, id: Option<&str>, format: ExportFormat) -> CliResult {
    let id = id.map_or_else(|| session_target::latest(config), |id| Ok(SessionId::new(id))).map_err(Failure::Usage)?;
    let folder = Sessions::of(&config.paths.project).find(&id).map_err(Failure::Usage)?;
    let lead = entries(&folder, &AgentId::lead())?;
    match format {
        ExportFormat::Markdown => {
            let mut transcript = Transcript::default();
            lead.iter().for_each(|entry| transcript.apply(entry));
            write!(io::stdout(), "{}", transcript.markdown())?;
        }
        ExportFormat::Atif => {
            let others = folder.agents().into_iter().filter(|agent| !agent.is_lead());
            let others = others.map(|agent| Ok((entries(&folder, &agent)?, agent))).collect::<Result<Vec<_>>>()?;
            print::json(&atif::trajectory(&folder.id, &lead, &others)?)?;
        }
    }
    Ok(0)
}

fn entries(folder: &SessionDir, agent: &AgentId) -> Result<Vec<Entry>> {
    folder.entries(agent)?.collect()
}
