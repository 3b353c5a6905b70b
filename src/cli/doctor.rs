//! `longrein doctor`: the host's checks, and those that only a front end can make.

use serde_json::{Value, json};

use super::{CliResult, Failure, print, project};
use crate::config::Config;
use crate::host::Audience;
use crate::protocol::{Row, Tone};
use crate::provider::Models;
use crate::tui::Screen;

pub async fn run(config: Config, json: bool) -> CliResult {
    let terminal_check = match Screen::check(&config) {
        Ok(()) => Row::new("Terminal", "Theme and keys", "usable").with_tone(Tone::Good),
        Err(error) => Row::new("Terminal", "Theme and keys", format!("{error:#}")).with_tone(Tone::Error),
    };
    let models = Models::new(&config).map_err(Failure::Usage)?;
    let project = project(config, models, Audience::Script, None)?;
    let mut report = project.doctor(None).await;
    project.shut_down().await;
    report.rows.push(terminal_check);
    if json {
        print::json(&report.rows.iter().map(finding).collect::<Vec<_>>())?;
    } else {
        print::report(&report)?;
    }
    Ok(report.rows.iter().any(|row| row.tone == Tone::Error).into())
}

fn finding(row: &Row) -> Value {
    let status = match row.tone {
        Tone::Plain => "info",
        Tone::Good => "ok",
        Tone::Warning => "warning",
        Tone::Error => "error",
    };
    json!({ "section": row.section, "check": row.label, "status": status, "detail": row.value })
}
