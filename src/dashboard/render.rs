//! Colours for code and drawings of diagrams, as the terminal has them. The page asks for those that come into view.

use std::sync::Mutex;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::HttpError;
use crate::sys::lock;
use crate::view::diagram::{Diagram, Diagrams};
use crate::view::highlight::{Highlighter, Token};

const MAX_LINES: usize = 2_000;
const MAX_DIAGRAM_BYTES: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Renderer {
    highlighter: Highlighter,
    diagrams: Mutex<Diagrams>,
    /// Changes when a worker has more.
    progress: watch::Receiver<()>,
}

#[derive(Deserialize)]
pub struct Code {
    /// A fence's word or a file's path.
    language: String,
    text: String,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Rendered {
    /// For each line, ranges of its bytes and what they are.
    Lines(Vec<Vec<(usize, usize, Token)>>),
    Diagram(String),
}

pub async fn code(State(dashboard): super::State, Json(code): Json<Code>) -> Result<Json<Rendered>, HttpError> {
    let renderer = &dashboard.renderer;
    let mut progress = renderer.progress.clone();
    let rendering = async {
        loop {
            if let Some(rendered) = renderer.known(&code) {
                return Json(rendered);
            }
            let _ = progress.changed().await;
        }
    };
    let late = |_| HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "That took too long to draw.");
    tokio::time::timeout(TIMEOUT, rendering).await.map_err(late)
}

impl Renderer {
    pub fn new() -> Self {
        let (sender, progress) = watch::channel(());
        Self { highlighter: Highlighter::new(move || sender.send_replace(())), diagrams: Mutex::default(), progress }
    }

    /// `None` while a worker is at it. What is too large, or cannot be drawn, stays plain.
    fn known(&self, Code { language, text }: &Code) -> Option<Rendered> {
        let count = text.lines().count();
        if language == "mermaid" && text.len() <= MAX_DIAGRAM_BYTES {
            let mut diagrams = lock(&self.diagrams);
            let diagram = diagrams.get(text, usize::MAX);
            diagrams.start(&self.highlighter.wake);
            return match diagram {
                Diagram::Pending => None,
                Diagram::Drawn(drawing) => Some(Rendered::Diagram(drawing)),
                Diagram::TooWide | Diagram::Failed => Some(Rendered::Lines(Vec::new())),
            };
        }
        if count > MAX_LINES || language.is_empty() {
            return Some(Rendered::Lines(Vec::new()));
        }
        let colours = self.highlighter.colours(language, "", text);
        let runs = |line| colours.runs(line).iter().map(|(range, token)| (range.start, range.end, *token)).collect();
        (colours.known_lines() == count).then(|| Rendered::Lines((0..count).map(runs).collect()))
    }
}
