//! Mermaid diagrams, drawn on another thread: routing the edges of a large one takes longer than a frame.

use std::sync::{Arc, OnceLock, mpsc};

use mermaid_text::RenderOptions;

use crate::tui::cache::Cache;
use crate::tui::highlight::Wake;
use crate::tui::text::width;

const CACHED_DIAGRAMS: usize = 16;
/// The widths that a diagram is drawn for, so that a resize only has to choose.
const WIDTHS: [usize; 3] = [150, 72, 40];
/// Between layers and between nodes, at the first width. The usual gaps make a short flowchart fill the pane.
const GAPS: (usize, usize) = (4, 2);

/// The ways to draw one diagram, best first, once they are known. There are none if it does not parse.
type Drawings = Arc<OnceLock<Vec<String>>>;

pub struct Diagrams {
    known: Cache<String, Drawings>,
    wanted: Vec<(String, Drawings)>,
    worker: Option<mpsc::Sender<(String, Drawings)>>,
}

pub enum Diagram {
    Pending,
    Drawn(String),
    TooWide,
    Invalid,
}

impl Default for Diagrams {
    fn default() -> Self {
        Self { known: Cache::new(CACHED_DIAGRAMS), wanted: Vec::new(), worker: None }
    }
}

impl Diagrams {
    pub fn get(&mut self, source: &str, columns: usize) -> Diagram {
        let source = source.to_owned();
        let drawings = self.known.get(&source).unwrap_or_else(|| {
            let drawings = Drawings::default();
            self.known.insert(source.clone(), drawings.clone());
            self.wanted.push((source, drawings.clone()));
            drawings
        });
        let fits = |drawing: &&String| drawing.lines().all(|line| width(line.trim_end()) <= columns);
        match drawings.get() {
            None => Diagram::Pending,
            Some(drawings) if drawings.is_empty() => Diagram::Invalid,
            Some(drawings) => drawings.iter().find(fits).cloned().map_or(Diagram::TooWide, Diagram::Drawn),
        }
    }

    /// Sets about those that are pending.
    pub fn start(&mut self, wake: &Wake) {
        for job in self.wanted.drain(..) {
            let worker = self.worker.get_or_insert_with(|| spawn(wake.clone()));
            if let Err(mpsc::SendError((_, drawings))) = worker.send(job) {
                drawings.get_or_init(Vec::new);
            }
        }
    }
}

fn spawn(wake: Wake) -> mpsc::Sender<(String, Drawings)> {
    let (sender, jobs) = mpsc::channel::<(String, Drawings)>();
    let work = move || {
        for (source, drawings) in jobs {
            drawings.get_or_init(|| std::panic::catch_unwind(|| draw(&source)).unwrap_or_default());
            wake();
        }
    };
    if let Err(error) = std::thread::Builder::new().name("diagrams".into()).spawn(work) {
        tracing::warn!(%error, "cannot start drawing diagrams");
    }
    sender
}

fn draw(source: &str) -> Vec<String> {
    // A flowchart that is too wide from left to right often fits from top to bottom.
    let (first, rest) = source.trim_start().split_once(['\n', ';']).unwrap_or_default();
    let upright = first.trim_end().strip_suffix(" LR").map(|kind| format!("{kind} TD\n{rest}"));
    let mut drawings = Vec::new();
    for source in [Some(source), upright.as_deref()].into_iter().flatten() {
        let mut narrowest = usize::MAX;
        for columns in WIDTHS {
            let gaps_override = (columns == WIDTHS[0]).then_some(GAPS);
            let options = RenderOptions { max_width: Some(columns), gaps_override, ..RenderOptions::default() };
            if narrowest > columns
                && let Ok(drawing) = mermaid_text::render_with_options(source, &options)
                && !drawing.trim().is_empty()
            {
                narrowest = drawing.lines().map(width).max().unwrap_or(0);
                drawings.push(drawing);
            }
        }
    }
    drawings
}
