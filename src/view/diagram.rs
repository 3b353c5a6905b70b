//! Mermaid diagrams, drawn on another thread: routing the edges of a large one takes longer than a frame.

use std::sync::{Arc, OnceLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use mermaid_text::RenderOptions;
use unicode_width::UnicodeWidthStr;

use crate::sys::cache::Cache;
use crate::view::highlight::Wake;

const CACHED_DIAGRAMS: usize = 16;
const MAX_SIZE_DIGITS: usize = 3;
/// How long one diagram may take, at all its widths.
const RENDER_TIMEOUT: Duration = Duration::from_secs(5);
/// Rendering cannot be cancelled. While this many threads are past their timeout, no other is started.
const MAX_OVERDUE: usize = 2;
/// The widths that a diagram is drawn for, so that a resize only has to choose.
const WIDTHS: [usize; 3] = [150, 72, 40];
/// Between layers and between nodes, at the first width. The usual gaps make a short flowchart fill the pane.
const GAPS: (usize, usize) = (4, 2);

/// The ways to draw one diagram, best first, once they are known. There are none if it does not parse or takes too long.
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
    Failed,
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
        let fits = |drawing: &&String| drawing.lines().all(|line| line.trim_end().width() <= columns);
        match drawings.get() {
            None => Diagram::Pending,
            Some(drawings) if drawings.is_empty() => Diagram::Failed,
            Some(drawings) => drawings.iter().find(fits).cloned().map_or(Diagram::TooWide, Diagram::Drawn),
        }
    }

    /// Starts rendering the pending diagrams.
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
        let mut overdue = Vec::new();
        for (source, drawings) in jobs {
            drawings.get_or_init(|| run_with_timeout(RENDER_TIMEOUT, &mut overdue, move |drawn| draw(&source, drawn)));
            wake();
        }
    };
    if let Err(error) = thread::Builder::new().name("diagrams".into()).spawn(work) {
        tracing::warn!(%error, "cannot start drawing diagrams");
    }
    sender
}

/// What `work` sends, on a thread of its own, before it ends, panics or runs out of time.
fn run_with_timeout(
    limit: Duration,
    overdue: &mut Vec<JoinHandle<()>>,
    work: impl FnOnce(&mpsc::Sender<String>) + Send + 'static,
) -> Vec<String> {
    overdue.retain(|thread| !thread.is_finished());
    if overdue.len() >= MAX_OVERDUE {
        return Vec::new();
    }
    let (sender, sent) = mpsc::channel();
    let deadline = Instant::now() + limit;
    let mut drawings = Vec::new();
    let thread = thread::Builder::new().name("diagram".into()).spawn(move || work(&sender));
    loop {
        match sent.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(drawing) => drawings.push(drawing),
            Err(error) => {
                overdue.extend(thread.ok().filter(|_| error == mpsc::RecvTimeoutError::Timeout));
                return drawings;
            }
        }
    }
}

/// Sends each rendering, until the receiver is dropped.
fn draw(source: &str, drawn: &mpsc::Sender<String>) {
    if is_oversized(source) {
        return;
    }
    // A flowchart that is too wide from left to right often fits from top to bottom.
    let (first, rest) = source.trim_start().split_once(['\n', ';']).unwrap_or_default();
    let upright = first.trim_end().strip_suffix(" LR").map(|kind| format!("{kind} TD\n{rest}"));
    for source in [Some(source), upright.as_deref()].into_iter().flatten() {
        let mut narrowest = usize::MAX;
        // From left to right, the label of an edge takes room between the layers.
        let is_tight = upright.as_deref().is_none_or(|upright| upright == source) || !source.contains('|');
        for columns in WIDTHS {
            let gaps_override = (columns == WIDTHS[0] && is_tight).then_some(GAPS);
            let options = RenderOptions { max_width: Some(columns), gaps_override, ..RenderOptions::default() };
            if narrowest > columns
                && let Ok(drawing) = mermaid_text::render_with_options(source, &options)
                && !drawing.trim().is_empty()
            {
                narrowest = drawing.lines().map(str::width).max().unwrap_or(0);
                if drawn.send(drawing).is_err() {
                    return;
                }
            }
        }
    }
}

/// Most diagrams grow with their text, which is bounded. Two kinds take their size from numbers in it.
fn is_oversized(source: &str) -> bool {
    let first = source.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with("%%"));
    let kind = first.unwrap_or_default().to_lowercase();
    let mut numbers = source.split(|c: char| !c.is_ascii_digit());
    (kind.starts_with("packet") || kind.starts_with("block")) && numbers.any(|number| number.len() > MAX_SIZE_DIGITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_kinds_are_drawn_and_absurd_sizes_are_not() {
        let cases = [
            ("flowchart TD\nA[Label] -->|yes| B{Ask}\nB --> A", true),
            ("sequenceDiagram\nA->>B: Label", true),
            ("stateDiagram-v2\n[*] --> Label", true),
            ("classDiagram\nLabel <|-- B", true),
            ("erDiagram\nLabel ||--o{ B : has", true),
            ("gantt\ndateFormat YYYY-MM-DD\nsection S\nLabel :a, 2020-01-01, 9000000d", true),
            ("packet-beta\n0-31: \"Label\"", true),
            ("packet-beta\n0-4000000000: \"Label\"", false),
            ("block-beta\ncolumns 99999999999\nLabel", false),
        ];
        for (source, is_drawn) in cases {
            let (sender, drawn) = mpsc::channel();
            draw(source, &sender);
            assert_eq!(drawn.try_recv().is_ok_and(|drawing| drawing.contains("Label")), is_drawn, "{source}");
        }
    }

    #[test]
    fn a_drawing_that_never_ends_holds_up_no_other_and_few_are_left_running() {
        let mut overdue = Vec::new();
        let mut holds = Vec::new();
        for is_next_drawn in [true, false] {
            let (hold, held) = mpsc::channel::<()>();
            holds.push(hold);
            assert!(run_with_timeout(Duration::ZERO, &mut overdue, move |_| _ = held.recv()).is_empty());
            let next =
                run_with_timeout(Duration::from_secs(120), &mut overdue, |drawn| drawn.send("drawn".into()).unwrap());
            assert_eq!(next == ["drawn"], is_next_drawn);
        }
    }
}
