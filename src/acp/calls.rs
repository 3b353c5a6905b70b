//! Tool calls and their changes, in the shapes that an editor draws.

use std::path::Path;

use agent_client_protocol::v1::schema::{
    self as acp, Diff, ToolCallContent, ToolCallId, ToolCallLocation, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;

use crate::protocol::{
    self, AgentId, CallId, CallResult, ChangeKind, FileDiff, Hunk, LineKind, Outcome, SessionInfo, ToolCall, ToolView,
};
use crate::sys::{paths, text};

const TITLE_CHARS: usize = 200;

/// A call's id is unique only within its agent's log.
pub fn id(agent: &AgentId, call: &CallId) -> ToolCallId {
    ToolCallId::new(if agent.is_lead() { call.to_string() } else { format!("{agent}/{call}") })
}

pub fn title(agent: &AgentId, tool: &str, subject: &str) -> String {
    let who = if agent.is_lead() { String::new() } else { format!("[{agent}] ") };
    text::one_line(&text::reveal(format!("{who}{tool} {subject}").trim_end()), TITLE_CHARS)
}

pub fn kind(tool: &str, session: &SessionInfo) -> ToolKind {
    match session.tools.of(tool) {
        protocol::ToolKind::Read => ToolKind::Read,
        protocol::ToolKind::Edit => ToolKind::Edit,
        protocol::ToolKind::Search => ToolKind::Search,
        protocol::ToolKind::Execute => ToolKind::Execute,
        protocol::ToolKind::Fetch => ToolKind::Fetch,
        protocol::ToolKind::Delegate | protocol::ToolKind::Todos => ToolKind::Think,
        protocol::ToolKind::Plan => ToolKind::SwitchMode,
        protocol::ToolKind::Question | protocol::ToolKind::Answer | protocol::ToolKind::Other => ToolKind::Other,
    }
}

/// A call as the model requested it, before the permission check.
pub fn proposed(agent: &AgentId, call: &ToolCall, session: &SessionInfo) -> acp::ToolCall {
    let argument = |name: &str| call.input.get(name).and_then(Value::as_str);
    let subject = ["file_path", "command", "pattern", "url", "description"].into_iter().find_map(argument);
    let line = call.input.get("offset").and_then(Value::as_u64).and_then(|line| u32::try_from(line).ok());
    let location = argument("file_path")
        .map(|path| ToolCallLocation::new(paths::absolute(path, &session.cwd, &session.home)).line(line));
    acp::ToolCall::new(id(agent, &call.id), title(agent, &call.name, subject.unwrap_or_default()))
        .kind(kind(&call.name, session))
        .locations(location.into_iter().collect())
        .raw_input(Value::Object(call.input.clone()))
}

pub fn finished(result: &CallResult, root: &Path) -> ToolCallUpdateFields {
    let done = result.outcome == Outcome::Done;
    let status = if done { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
    let fields = ToolCallUpdateFields::new().status(status);
    match &result.view {
        ToolView::Diff { files } if done => {
            let content: Vec<_> = files.iter().flat_map(|file| changes(file, None, root)).collect();
            fields.content(content).locations(locations(files, root))
        }
        _ => fields.content(vec![verbatim(&result.text)]),
    }
}

pub fn locations(files: &[FileDiff], root: &Path) -> Vec<ToolCallLocation> {
    let first_change = |hunk: &Hunk| {
        let context = hunk.lines.iter().take_while(|line| line.kind == LineKind::Context).count();
        u32::try_from(hunk.new_start + context).ok()
    };
    let location =
        |file: &FileDiff| ToolCallLocation::new(root.join(&file.path)).line(file.hunks.first().and_then(first_change));
    files.iter().map(location).collect()
}

/// One diff of the whole file if its new text is known, or else one for each hunk.
pub fn changes(file: &FileDiff, whole: Option<&str>, root: &Path) -> Vec<ToolCallContent> {
    let diff = |old: String, new: String| {
        let old = (file.kind != ChangeKind::Created).then_some(old);
        ToolCallContent::from(Diff::new(root.join(&file.path), new).old_text(old))
    };
    let of_hunk = |hunk| diff(without(hunk, LineKind::Added).concat(), without(hunk, LineKind::Removed).concat());
    let mut content: Vec<_> = match whole.filter(|_| !file.hunks.is_empty()) {
        Some(new) => vec![diff(reverted(new, &file.hunks), new.to_owned())],
        None => file.hunks.iter().map(of_hunk).collect(),
    };
    let change_note = match file.kind {
        ChangeKind::Deleted => Some("deleted"),
        ChangeKind::Created if file.hunks.is_empty() => Some("created"),
        ChangeKind::Created | ChangeKind::Modified => None,
    };
    let notes: Vec<_> = change_note.into_iter().chain(file.notes.iter().map(String::as_str)).collect();
    if !notes.is_empty() {
        content.push(verbatim(&format!("{}: {}", file.path, notes.join(", "))));
    }
    content
}

/// Editors render text as Markdown, so this wraps it in a fence longer than any that it contains.
pub fn verbatim(content: &str) -> ToolCallContent {
    let longest = content.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text::sanitize(content.trim_end())).into()
}

fn without(hunk: &Hunk, kind: LineKind) -> Vec<&str> {
    hunk.lines.iter().filter(|line| line.kind != kind).map(|line| &*line.text).collect()
}

fn reverted(new: &str, hunks: &[Hunk]) -> String {
    let mut lines: Vec<_> = new.split_inclusive('\n').collect();
    for hunk in hunks.iter().rev() {
        let start = hunk.new_start.saturating_sub(1).min(lines.len());
        let end = (start + without(hunk, LineKind::Removed).len()).min(lines.len());
        lines.splice(start..end, without(hunk, LineKind::Added));
    }
    // A proposal's lines end in LF, while a hunk's end as they do in the file.
    lines.concat().replace("\r\n", "\n")
}
