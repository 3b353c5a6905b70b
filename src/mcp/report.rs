//! `/mcp`, `longrein mcp list`, and the servers' part of `doctor`.

use super::{Phase, Server, Servers};
use crate::protocol::{Report, Row, RowAction, RowOption, Tone};
use crate::sys::text;

impl Servers {
    pub async fn report(&self) -> Report {
        let mut servers = self.all().await.to_vec();
        servers.sort_by(|a, b| a.definition.source.cmp(&b.definition.source));
        let skipped = self.problems().iter().map(|it| Row::new("Skipped", "", it).with_tone(Tone::Error));
        let rows = servers.iter().flat_map(|server| rows(server)).chain(skipped).collect();
        let empty =
            "No MCP servers yet. Add one with `longrein mcp add NAME URL` or `longrein mcp add NAME -- COMMAND`.";
        Report { title: "MCP servers".into(), rows, empty: empty.into() }
    }

    /// Starts the servers if nothing has yet, and waits no longer for them than a first request would.
    pub async fn doctor(&self) -> Vec<Row> {
        let finding = |label: &str, value: String, tone| Row::new("MCP servers", label, value).with_tone(tone);
        let mut found = Vec::new();
        for server in self.ready().await {
            let mut rows = rows(server).into_iter();
            let Some(Row { value, tone, .. }) = rows.next() else { continue };
            found.push(match tone {
                Tone::Plain => {
                    finding(server.name(), format!("{value}; `longrein mcp list` waits longer"), Tone::Warning)
                }
                Tone::Error => {
                    finding(server.name(), format!("{value} (defined in {})", server.definition.source), tone)
                }
                Tone::Good | Tone::Warning => finding(server.name(), value, tone),
            });
            found.extend(rows.map(|left_out| finding(server.name(), left_out.value, left_out.tone)));
        }
        found.extend(self.problems().iter().map(|problem| finding("File", problem.clone(), Tone::Error)));
        if found.is_empty() {
            found.push(finding("Defined", "none; `longrein mcp add` adds one".to_owned(), Tone::Plain));
        }
        found
    }
}

/// The server's own row, then one for each thing of its that was left out.
fn rows(server: &Server) -> Vec<Row> {
    let state = server.state();
    let name = server.name();
    let source = &server.definition.source;
    let offer = |key, label: &str, act| RowOption { key, label: label.into(), draft: None, act };
    let reconnect = offer('r', "reconnect", RowAction::ReconnectServer { name: name.into() });
    let (tone, offers) = match state.phase {
        Phase::Ready(_) => (Tone::Good, vec![reconnect]),
        Phase::Connecting => (Tone::Plain, Vec::new()),
        Phase::Untrusted => (Tone::Warning, Vec::new()),
        Phase::NeedsSignIn => {
            (Tone::Warning, vec![offer('s', "sign in", RowAction::SignIn { name: name.into() }), reconnect])
        }
        Phase::Failed { .. } => (Tone::Error, vec![reconnect]),
    };
    let catalog = &state.catalog;
    let described = server.describe(&state.phase);
    let mut value = described.trim_start_matches("is ").to_owned();
    if tone == Tone::Good {
        let tools = text::counted(catalog.tools.len(), "tool");
        let prompts = text::counted(catalog.prompts.len(), "prompt");
        value += &format!(", {tools}, {prompts}");
    }
    let mut detail = vec![server.definition.target(), format!("It {described}.")];
    if let Phase::Failed { stderr_tail, .. } = &state.phase {
        detail.push(stderr_tail.clone());
    }
    let about = |name: &str, description: &str| format!("{name}: {}", text::one_line(description, 120));
    detail.extend(catalog.tools.iter().map(|tool| about(&tool.spec.name, &tool.spec.description)));
    detail.extend(server.commands().iter().map(|command| about(&format!("/{}", command.name), &command.description)));
    let row = Row { tone, offers, detail: Some(detail.join("\n")), ..Row::new(source, name, value) };
    let left_out = catalog.problems.iter().map(|it| Row::new(source, name, it).with_tone(Tone::Warning));
    [row].into_iter().chain(left_out).collect()
}
