//! `/agents` and `/tasks`.

use std::sync::Arc;

use anyhow::Result;

use super::Crew;
use crate::protocol::{Act, AgentId, Offer, Report, Row, Tone, WorkStatus};

impl Crew {
    pub fn agents_report(&self) -> Report {
        let offer = |key, label: &str, draft: Option<&str>, act| Offer {
            key,
            label: label.to_owned(),
            draft: draft.map(str::to_owned),
            act,
        };
        let (mut rows, mut ended, mut seats) = (Vec::new(), Vec::new(), Vec::new());
        for (agent, present) in
            self.hub.agents().into_iter().filter(|(agent, present)| !agent.is_lead() && present.last_seq > 0)
        {
            let transcript = offer('t', "transcript", None, Act::OpenTranscript { agent: agent.clone() });
            let Ok(member) = self.member(&agent) else {
                ended.push(Row {
                    offers: vec![transcript],
                    ..Row::new("Finished", agent.as_str(), present.spend.to_string())
                });
                continue;
            };
            let message = offer('m', "message", Some(""), Act::MessageAgent { agent: agent.clone() });
            let stop = offer('s', "stop", None, Act::StopAgent { agent: agent.clone() });
            let (enlisted, site) = (&member.enlisted, member.seat.get());
            let role = enlisted.role.as_deref().unwrap_or(&enlisted.agent_type);
            rows.push(Row {
                tone: if present.asks.is_empty() { Tone::Plain } else { Tone::Warning },
                detail: Some(format!(
                    "{role}, started by {}, in {}\n\n{}",
                    enlisted.parent,
                    site.places.cwd.display(),
                    enlisted.prompt
                )),
                offers: vec![transcript, message, stop],
                ..Row::new("Running", agent.as_str(), format!("{} · {}", present.spend, present.doing()))
            });
            seats.push(site.places.root.clone());
        }
        let worktrees = &self.project.worktrees;
        let left_behind = worktrees.names().into_iter().filter(|name| {
            ![&self.home.places.root].into_iter().chain(&seats).any(|seat| *seat == worktrees.path(name))
        });
        rows.extend(left_behind.map(|name| Row {
            offers: vec![offer('m', "merge", None, Act::Merge { worktree: name.clone() })],
            ..Row::new("Worktrees", &name, worktrees.path(&name).display().to_string())
        }));
        rows.extend(ended);
        Report {
            title: "Agents".to_owned(),
            rows,
            empty: "No other agent has run. Ask for a large job to be split among teammates.".to_owned(),
        }
    }

    pub async fn tasks_report(self: &Arc<Self>) -> Report {
        self.show_board().await;
        let listing = self.tasks().await;
        let tasks = listing.tasks.iter().map(|task| Row {
            tone: if task.status == WorkStatus::Completed { Tone::Good } else { Tone::Plain },
            detail: Some(task.particulars()),
            ..Row::new("", format!("#{} {}", task.id, task.subject), task.standing())
        });
        let damaged = listing.damaged.iter().map(|damage| Row { tone: Tone::Error, ..Row::new("Damaged", "", damage) });
        let empty = "No tasks yet. The agent makes them for work that it shares out, and `longrein task add` does too."
            .to_owned();
        Report { title: "Tasks".to_owned(), rows: tasks.chain(damaged).collect(), empty }
    }

    pub fn dismiss(&self, agent: &AgentId) -> Result<()> {
        self.member(agent).map(|member| member.dismissal.cancel())
    }
}
