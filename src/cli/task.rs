//! `longrein task`: the project's task board, from the shell.

use super::{CliResult, print};
use crate::config::Config;
use crate::protocol::SessionId;
use crate::tasks::Board;

#[derive(Debug, clap::Subcommand)]
pub enum TaskCommand {
    /// Add a task, and print its id
    Add {
        /// What is to be done, in a line
        subject: String,
        /// What is to be done, in full
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        description: String,
        /// A task that must be completed first. Repeatable
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        blocked_by: Vec<String>,
    },
    /// List the tasks
    List,
    /// Show one task
    Show {
        /// Its number
        id: String,
    },
}

pub fn run(config: &Config, command: Option<&TaskCommand>, json: bool) -> CliResult {
    // It claims nothing, so it needs no session of its own.
    let board = Board::new(&config.paths.project, SessionId::new("shell"));
    let (task, words) = match command.unwrap_or(&TaskCommand::List) {
        TaskCommand::List => return list(&board, json),
        TaskCommand::Add { subject, description, blocked_by } => {
            let task = board.create(subject, description, blocked_by)?;
            let id = task.id.clone();
            (task, id)
        }
        TaskCommand::Show { id } => {
            let task = board.get(id)?;
            let words = task.details();
            (task, words)
        }
    };
    if json {
        print::json(&task)?
    } else {
        print::line(&words)?
    }
    Ok(0)
}

fn list(board: &Board, json: bool) -> CliResult {
    let listing = board.list();
    listing.damaged.iter().for_each(|damage| print::warning(damage));
    if json {
        print::json(&listing.tasks)?;
    } else if listing.tasks.is_empty() {
        print::line("This project has no tasks. `longrein task add SUBJECT` adds one.")?;
    } else {
        let rows = listing.tasks.iter().map(|task| [task.id.clone(), task.status_summary(), task.subject.clone()]);
        print::table(&rows.collect::<Vec<_>>())?;
    }
    Ok(0)
}
