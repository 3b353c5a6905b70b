//! `/agents` and `/tasks`.

use super::AgentSupervisor;
use crate::protocol::{Activity, Report, Row, RowAction, RowOption, Tone, WorkStatus};
use crate::view::AgentState;

impl AgentSupervisor {
    pub fn agents_report(&self) -> Report {
        let offer = |key, label: &str, draft: Option<&str>, act| RowOption {
            key,
            label: label.to_owned(),
            draft: draft.map(str::to_owned),
            act,
        };
        let mut rows = Vec::new();
        let mut ended = Vec::new();
        let mut occupied = Vec::new();
        for (agent, agent_state) in
            self.bus.agents().into_iter().filter(|(agent, agent_state)| !agent.is_lead() && agent_state.last_seq > 0)
        {
            let transcript = offer('t', "transcript", None, RowAction::OpenTranscript { agent: agent.clone() });
            let Ok(member) = self.members.member(&agent) else {
                ended.push(Row {
                    offers: vec![transcript],
                    ..Row::new("Finished", agent.as_str(), agent_state.spend.to_string())
                });
                continue;
            };
            let message = offer('m', "message", Some(""), RowAction::MessageAgent { agent: agent.clone() });
            let stop = offer('s', "stop", None, RowAction::StopAgent { agent: agent.clone() });
            let roster_entry = &member.roster_entry;
            let checkout = member.current_checkout.get();
            let role = roster_entry.role.as_deref().unwrap_or(&roster_entry.agent_type);
            rows.push(Row {
                tone: if agent_state.asks.is_empty() { Tone::Plain } else { Tone::Warning },
                detail: Some(format!(
                    "{role}, started by {}, in {}\n\n{}",
                    roster_entry.parent,
                    checkout.paths.cwd.display(),
                    roster_entry.prompt
                )),
                offers: vec![transcript, message, stop],
                ..Row::new(
                    "Running",
                    agent.as_str(),
                    format!("{} · {}", agent_state.spend, activity_summary(&agent_state)),
                )
            });
            occupied.push(checkout.paths.root.clone());
        }
        let worktrees = &self.merger.project.worktrees;
        let left_behind = worktrees.names().into_iter().filter(|name| {
            ![&self.merger.main_checkout.paths.root]
                .into_iter()
                .chain(&occupied)
                .any(|root| *root == worktrees.path(name))
        });
        rows.extend(left_behind.map(|name| Row {
            offers: vec![offer('m', "merge", None, RowAction::Merge { worktree: name.clone() })],
            ..Row::new("Worktrees", &name, worktrees.path(&name).display().to_string())
        }));
        rows.extend(ended);
        Report {
            title: "Agents".to_owned(),
            rows,
            empty: "No other agent has run. Ask for a large job to be split among teammates.".to_owned(),
        }
    }

    pub async fn tasks_report(&self) -> Report {
        self.board.publish_board().await;
        let listing = self.board.tasks().await;
        let tasks = listing.tasks.iter().map(|task| Row {
            tone: if task.status == WorkStatus::Completed { Tone::Good } else { Tone::Plain },
            detail: Some(task.details()),
            ..Row::new("", format!("#{} {}", task.id, task.subject), task.status_summary())
        });
        let damaged = listing.damaged.iter().map(|damage| Row { tone: Tone::Error, ..Row::new("Damaged", "", damage) });
        let empty = "No tasks yet. The agent makes them for work that it shares out, and `longrein task add` does too."
            .to_owned();
        Report { title: "Tasks".to_owned(), rows: tasks.chain(damaged).collect(), empty }
    }
}

/// In a few words.
pub fn activity_summary(agent: &AgentState) -> String {
    match (&agent.activity, agent.doing()) {
        _ if !agent.asks.is_empty() => "waits for your answer".to_owned(),
        (Activity::Retrying { cause, .. }, _) => format!("retrying: {cause}"),
        (_, Some(doing)) => doing.to_owned(),
        (_, None) => format!("idle for {} s", agent.idle_since.map_or(0, |since| since.elapsed().as_secs())),
    }
}
