//! Lays out one item of a diff as rows of the screen.

use std::collections::BTreeMap;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::code::{self, label};
use super::outline::{Item, ItemKind, Lines, NumberedLine, Part, has_two_sides};
use super::selection::{CheckState, Selection};
use super::syntax::Syntax;
use crate::protocol::{ChangeKind, FileDiff, LineKind};
use crate::sys::text::counted;
use crate::tui::text::{self, Wrap};
use crate::tui::theme::Theme;

/// Narrower than this, a line has one number instead of two.
const TWO_NUMBERS_FROM: usize = 70;
/// Under a file's heading, which counts them all.
const MAX_SHOWN_ERRORS: usize = 5;

/// The user's comments on lines.
pub type LineComments = BTreeMap<LineRef, LineComment>;

/// A line of a file, as it is or, if `removed`, as it was.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineRef {
    pub path: String,
    pub number: usize,
    pub removed: bool,
}

#[derive(Clone, Debug)]
pub struct LineComment {
    /// The line that it is about.
    pub quote: String,
    pub text: String,
}

/// Everything that decides how an item looks.
pub struct ItemRenderer<'a> {
    pub files: &'a [FileDiff],
    pub selection: Option<&'a Selection>,
    pub notes: &'a LineComments,
    pub width: usize,
    /// The number of digits in the highest line number.
    pub digits: usize,
    pub side_by_side: bool,
    pub theme: &'a Theme,
}

#[cfg(test)]
thread_local!(pub static LAID_OUT: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

impl ItemRenderer<'_> {
    /// There is at least one row.
    pub fn rows(&self, item: Item, syntax: &mut Syntax) -> Vec<Line<'static>> {
        #[cfg(test)]
        LAID_OUT.set(LAID_OUT.get() + 1);
        match item.kind {
            ItemKind::File => {
                let mut heading = self.file_heading(item.part.file, usize::MAX);
                if self.files[item.part.file].hunks.len() <= 1 {
                    heading.extend(self.rejection_label(item.part));
                }
                let rows = text::wrap(&heading, self.width, Wrap::Words).into_iter().map(|row| self.with_rule(row));
                rows.chain(self.error_rows(&self.files[item.part.file].errors)).collect()
            }
            ItemKind::Hunk => text::wrap(&self.hunk_heading(item.part), self.width, Wrap::Words),
            ItemKind::Lines(lines) => {
                let mut rows = self.lines(item.part, lines, syntax);
                if let Some(note) = self.note(item) {
                    let said = Line::from(Span::styled(format!("  └ {}", label(&note.text)), self.theme.accent));
                    rows.extend(text::wrap(&said, self.width, Wrap::Words));
                }
                rows
            }
        }
    }

    /// The checkbox, path, counts and notes of a file. The path is clipped if they need more than `columns`.
    pub fn file_heading(&self, file: usize, columns: usize) -> Line<'static> {
        let diff = &self.files[file];
        let theme = self.theme;
        let checkbox = self.selection.map(|selection| self.checkbox(selection.check_state(file, diff)));
        let mut details = counts(diff.added, diff.removed, theme);
        match diff.kind {
            ChangeKind::Created => details.push(Span::styled(" new", theme.added)),
            ChangeKind::Deleted => details.push(Span::styled(" deleted", theme.removed)),
            ChangeKind::Modified => {}
        }
        let taken: usize = checkbox.iter().chain(&details).map(Span::width).sum();
        let path = text::clip_start(&label(&diff.path), columns.saturating_sub(taken)).into_owned();
        let group = self.selection.and_then(|selection| selection.group(file));
        let notes = diff.notes.iter().cloned().chain(group.map(|group| format!("all or none of {group}")));
        details.extend(notes.map(|note| Span::styled(format!(" · {}", label(&note)), theme.warning)));
        details.extend(
            (!diff.errors.is_empty())
                .then(|| Span::styled(format!(" · {}", counted(diff.errors.len(), "new error")), theme.error)),
        );
        checkbox.into_iter().chain([Span::styled(path, Style::new().bold())]).chain(details).collect()
    }

    /// Fills a heading's row with a rule, which separates its file from the one before.
    pub fn with_rule(&self, mut row: Line<'static>) -> Line<'static> {
        let rule = "─".repeat(self.width.saturating_sub(row.width() + 1));
        row.extend((!rule.is_empty()).then(|| Span::styled(format!(" {rule}"), self.theme.border)));
        row
    }

    /// The line that a comment on this item is about.
    pub fn line_ref(&self, item: Item) -> Option<LineRef> {
        let ItemKind::Lines(Lines { old, new, .. }) = item.kind else { return None };
        let path = self.files[item.part.file].path.clone();
        Some(LineRef { path, number: new.or(old)?.number(), removed: new.is_none() })
    }

    /// The comment that shows under this item.
    pub fn note(&self, item: Item) -> Option<&LineComment> {
        let ends_line = matches!(item.kind, ItemKind::Lines(Lines { last_piece: true, .. }));
        if ends_line && !self.notes.is_empty() { self.notes.get(&self.line_ref(item)?) } else { None }
    }

    fn error_rows(&self, errors: &[String]) -> Vec<Line<'static>> {
        let rows = |error: &String| {
            let line = Line::from(Span::styled(format!("  ✗ {}", label(error)), self.theme.error));
            text::wrap(&line, self.width, Wrap::Words)
        };
        errors.iter().take(MAX_SHOWN_ERRORS).flat_map(rows).collect()
    }

    fn hunk_heading(&self, part: Part) -> Line<'static> {
        let check_state =
            |selection: &Selection| if selection.is_selected(part) { CheckState::All } else { CheckState::None };
        let checkbox =
            self.selection.filter(|selection| selection.by_hunk()).map(|each| self.checkbox(check_state(each)));
        let name = format!("hunk {} of {}", part.hunk.unwrap_or(0) + 1, self.files[part.file].hunks.len());
        let spans = [Span::raw("  ")].into_iter().chain(checkbox).chain([Span::styled(name, self.theme.hunk)]);
        spans.chain(self.rejection_label(part)).collect()
    }

    fn checkbox(&self, check_state: CheckState) -> Span<'static> {
        match check_state {
            CheckState::All => Span::styled("[x] ", self.theme.good),
            CheckState::Some => Span::styled("[-] ", self.theme.warning),
            CheckState::None => Span::styled("[ ] ", self.theme.warning),
        }
    }

    fn rejection_label(&self, part: Part) -> Option<Span<'static>> {
        let selection = self.selection.filter(|selection| !selection.is_selected(part))?;
        let comment = selection.comment(part).map(|comment| format!(": {}", label(comment))).unwrap_or_default();
        Some(Span::styled(format!(" · left out{comment}"), self.theme.warning))
    }

    fn lines(&self, part: Part, lines: Lines, syntax: &mut Syntax) -> Vec<Line<'static>> {
        let Lines { old, new, .. } = lines;
        if !(self.side_by_side && has_two_sides(&self.files[part.file])) {
            let numbers: &[_] = if self.width >= TWO_NUMBERS_FROM { &[old, new] } else { &[new.or(old)] };
            return self.column(part, lines, new.or(old), numbers, self.width, syntax);
        }
        let half = self.width.saturating_sub(1) / 2;
        let mut left = self.column(part, lines, old, &[old], half, syntax).into_iter();
        let mut right = self.column(part, lines, new, &[new], half, syntax).into_iter();
        let height = left.len().max(right.len());
        let row = |_| {
            let mut row = left.next().unwrap_or_else(|| Line::from(" ".repeat(half)));
            row.push_span(Span::styled("│", self.theme.border));
            row.extend(right.next().into_iter().flatten());
            row
        };
        (0..height).map(row).collect()
    }

    /// The rows of one line, each exactly `width` wide.
    fn column(
        &self,
        part: Part,
        lines: Lines,
        shown: Option<NumberedLine>,
        numbers: &[Option<NumberedLine>],
        width: usize,
        syntax: &mut Syntax,
    ) -> Vec<Line<'static>> {
        let (Some(shown), Some(hunk)) = (shown, part.hunk) else { return Vec::new() };
        let file = &self.files[part.file];
        let theme = self.theme;
        let digits = self.digits;
        let hunk = &file.hunks[hunk].lines;
        let line = &hunk[shown.index()];
        let code = code::spans(hunk, shown.index(), lines, syntax.runs(file, part, shown.index()), theme);
        let (sign, sign_style, background) = match line.kind {
            LineKind::Context => (' ', theme.muted, Style::new()),
            LineKind::Removed => ('-', theme.removed, theme.removed_line),
            LineKind::Added => ('+', theme.added, theme.added_line),
        };
        // With too few colours for a background, the text itself tells the sides apart.
        let base = if background == Style::new() && line.kind != LineKind::Context { sign_style } else { background };
        let left_out = self.selection.is_some_and(|selection| !selection.is_selected(part));
        let columns = width.saturating_sub(numbers.len() * (digits + 1) + 2).max(2);

        let row = |(index, row): (usize, Line<'static>)| {
            let first = index == 0 && lines.piece == 0;
            let number = |side: &Option<NumberedLine>| match side.filter(|_| first) {
                Some(side) => format!("{:>digits$} ", side.number()),
                None => " ".repeat(digits + 1),
            };
            let padding = columns.saturating_sub(row.iter().map(|span| text::width(&span.content)).sum());
            let gutter = [
                Span::styled(numbers.iter().map(number).collect::<String>(), theme.muted),
                Span::styled(format!("{sign}{}", if first { ' ' } else { '↳' }), sign_style),
            ];
            let paint = |span: Span<'static>| match left_out {
                true => span.style(theme.muted),
                false => Span::styled(span.content, base.patch(span.style)),
            };
            gutter.into_iter().chain(row).chain([Span::raw(" ".repeat(padding))]).map(paint).collect()
        };
        text::wrap(&Line::from(code), columns, Wrap::Anywhere).into_iter().enumerate().map(row).collect()
    }
}

/// " +3 -1", without the counts that are zero.
pub fn counts(added: usize, removed: usize, theme: &Theme) -> Vec<Span<'static>> {
    let counts = [('+', added, theme.added), ('-', removed, theme.removed)].into_iter().filter(|each| each.1 > 0);
    counts.map(|(sign, count, style)| Span::styled(format!(" {sign}{count}"), style)).collect()
}

/// How many digits the highest line number has.
pub fn digits(files: &[FileDiff]) -> usize {
    let ends = files.iter().filter_map(|file| file.hunks.last());
    let highest = ends.map(|hunk| hunk.old_start.max(hunk.new_start) + hunk.lines.len()).max();
    highest.unwrap_or(0).max(10).ilog10() as usize + 1
}
