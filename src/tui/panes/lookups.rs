//! Folds neighbouring reads and searches into the row of the first, which unfolds to a line for each.

use crate::protocol::ToolKind;
use crate::sys::text::{counted, one_line};
use crate::tui::pager::{CellKind, Document};

/// More subjects than this would not fit in any row.
const MAX_LISTED: usize = 12;
const SUBJECT_CHARS: usize = 200;

/// Lookups that succeeded, with nothing shown between them.
pub struct Lookups {
    /// The headline's cell. The list is in the next.
    cell: usize,
    /// The cell after those of the last lookup.
    end: usize,
    reads: usize,
    searches: usize,
    subjects: Vec<String>,
    /// The line of the first, until a second joins it.
    first_line: Option<String>,
}

impl Lookups {
    /// Takes the finished lookup whose headline is `cell` into `run`, or starts a new run with it. Returns the cell
    /// of the list, if it was taken.
    pub fn add(
        run: &mut Option<Self>,
        cell: usize,
        (tool, kind): (&str, ToolKind),
        note: &str,
        document: &mut Document,
    ) -> Option<usize> {
        let headline = one_line(document.text(cell), SUBJECT_CHARS);
        let line = format!("{headline}  {note}\n");
        run.take_if(|run| run.end != cell);
        let run =
            run.get_or_insert(Self { cell, end: cell, reads: 0, searches: 0, subjects: Vec::new(), first_line: None });
        run.end = cell + 2;
        run.count(kind, headline.strip_prefix(tool).unwrap_or_default().trim());
        if run.cell == cell {
            run.first_line = Some(line);
            return None;
        }
        if let Some(first) = run.first_line.take() {
            document.edit(run.cell + 1).set_text(first);
        }
        document.append(run.cell + 1, &line);
        (cell..run.end).for_each(|folded| document.edit(folded).set_text(""));
        run.show(document);
        Some(run.cell + 1)
    }

    fn count(&mut self, kind: ToolKind, subject: &str) {
        let is_read = kind == ToolKind::Read;
        *(if is_read { &mut self.reads } else { &mut self.searches }) += 1;
        let name = subject.rsplit('/').next().filter(|_| is_read).unwrap_or(subject);
        if self.subjects.len() < MAX_LISTED && !self.subjects.iter().any(|known| known == name) {
            self.subjects.push(name.to_owned());
        }
    }

    fn show(&self, document: &mut Document) {
        let searches = format!("{} {}", self.searches, if self.searches == 1 { "search" } else { "searches" });
        let name = match (self.reads, self.searches) {
            (0, _) => searches,
            (reads, 0) => counted(reads, "read"),
            (reads, _) => format!("{}, {searches}", counted(reads, "read")),
        };
        let cell = document.edit(self.cell);
        cell.set_text(format!("{name}: {}", self.subjects.join(", ")));
        if let CellKind::Headline(headline) = &mut cell.kind {
            headline.name_bytes = name.len();
            headline.note.clear();
        }
    }
}
