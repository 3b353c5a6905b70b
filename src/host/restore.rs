//! Recorded changes: showing them, taking them back with their todos, and telling the model that they were.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;

use super::session::Session;
use crate::context::{ContextQuery, ContextSource};
use crate::lsp;
use crate::protocol::{
    AgentId, CallId, CallResult, DiffScope, Entry, FileDiff, Notice, Outcome, Record, Restore, RestorePlan, Seq,
    Source, Timeline, Todo, ToolView,
};
use crate::session::SessionDir;
use crate::sys;
use crate::tools::names::TODO_WRITE;
use crate::workspace::Checkpoints;

const MAX_NAMED: usize = 5;
/// Starts the id of a call that put the todo list back.
const RESTORE_CALL_PREFIX: &str = "user-restore-";

pub async fn changes(session: &Session, extent: DiffScope) -> Result<Vec<FileDiff>> {
    let checkpoints = session.checkpoints.clone();
    let project = session.project.clone();
    sys::blocking(move || {
        let mut diffs = checkpoints.changes(extent)?;
        lsp::attach(&project.language_servers.introduced(), &mut diffs, &project.config.paths.root);
        Ok(diffs)
    })
    .await
}

pub async fn plan_restore(session: &Session, restore: Restore) -> Result<RestorePlan> {
    let checkpoints = session.checkpoints.clone();
    sys::blocking(move || checkpoints.plan(&restore)).await
}

/// A whole turn cannot be taken back while one is running, since it would go on from files that are gone.
pub async fn restore(session: &Session, restore: Restore, leave_out: Vec<String>) -> Result<RestorePlan> {
    let is_part = matches!(restore, Restore::Part { .. });
    ensure!(is_part || !session.bus.is_busy(), "The agent is still working. Stop it with Esc first.");
    let checkpoints = session.checkpoints.clone();
    let folder = session.services.folder.clone();
    let verb = if restore == Restore::Redo { "Redid" } else { "Undid" };
    let left_out = leave_out.clone();
    let restoring = sys::blocking(move || {
        let plan = checkpoints.restore(&restore, &leave_out)?;
        anyhow::Ok((plan, if is_part { Vec::new() } else { todo_records(&checkpoints, &folder) }))
    });
    let (plan, records) = restoring.await?;
    let restored = plan.files.iter().map(|file| file.diff.path.clone()).filter(|path| !left_out.contains(path));
    let names = sys::text::listed(restored, MAX_NAMED);
    let notice = (!names.is_empty()).then(|| Record::Notice(Notice::info(format!("{verb} changes to {names}."))));
    notice.into_iter().chain(records).for_each(|record| session.lead.record(record));
    Ok(plan)
}

/// Tells the model of restored files. It also covers a restore by `longrein undo`, which does not write to the log.
pub struct RestoreContext {
    pub checkpoints: Arc<Checkpoints>,
    pub folder: SessionDir,
}

#[async_trait]
impl ContextSource for RestoreContext {
    async fn gather(&self, query: &ContextQuery) -> Vec<Record> {
        if !query.agent.is_lead() {
            return Vec::new();
        }
        let checkpoints = self.checkpoints.clone();
        let folder = self.folder.clone();
        sys::blocking(move || {
            let Some(news) = checkpoints.take_restore_notice() else { return Vec::new() };
            [vec![ContextQuery::record("changes taken back", news)], todo_records(&checkpoints, &folder)].concat()
        })
        .await
    }
}

/// A call in the user's name that makes the todo list agree with the files, if it does not.
fn todo_records(checkpoints: &Checkpoints, folder: &SessionDir) -> Vec<Record> {
    let Ok(undone) = checkpoints.undone_turns() else { return Vec::new() };
    let Ok(log) = folder.entries(&AgentId::lead()) else { return Vec::new() };
    let Some(todos) = todos_without(&undone, log.map_while(Result::ok)) else { return Vec::new() };
    let call = CallId::new(format!("{RESTORE_CALL_PREFIX}{}", uuid::Uuid::new_v4().simple()));
    let title = "Put back with the files".to_owned();
    let lines: String = todos.iter().map(|todo| format!("\n- {} ({})", todo.content, todo.status.words())).collect();
    let result = CallResult {
        call: call.clone(),
        tool: TODO_WRITE.into(),
        outcome: Outcome::Done,
        text: format!("The list now has {}.{lines}", sys::text::counted(todos.len(), "item")).into(),
        images: Vec::new(),
        view: ToolView::Checklist { todos },
        blob: None,
        seen: Vec::new(),
        decision: None,
        duration_ms: 0,
    };
    vec![Record::CallStarted { call, tool: result.tool.clone(), title }, Record::Result(result)]
}

/// The last list that the model wrote outside the `undone` turns. `None` if that is the one in force.
fn todos_without(undone: &BTreeSet<Seq>, log: impl Iterator<Item = Entry>) -> Option<Vec<Todo>> {
    // Each list, with whether it is still valid. A turn that mail began belongs to the prompt before it.
    let mut lists = Timeline::<(bool, Vec<Todo>)>::default();
    let mut turn = 0;
    let mut is_undone = false;
    for entry in log {
        lists.follow(&entry);
        match entry.record {
            Record::TurnStarted => {
                turn = entry.seq;
                is_undone |= undone.contains(&turn);
            }
            Record::Input { input, .. } if input.source == Source::User => is_undone = undone.contains(&turn),
            Record::Result(CallResult { call, view: ToolView::Checklist { todos }, .. }) => {
                lists.push(entry.seq, (!is_undone && !call.as_str().starts_with(RESTORE_CALL_PREFIX), todos));
            }
            _ => {}
        }
    }
    let wanted =
        lists.iter().rfind(|(_, (stands, _))| *stands).map(|(_, (_, todos))| todos.clone()).unwrap_or_default();
    lists.last().is_some_and(|(.., in_force)| *in_force != wanted).then_some(wanted)
}
