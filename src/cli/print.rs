//! Printing listings, for people or for scripts.

use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::protocol::{Report, Tone};
use crate::sys::text;

/// A longer cell pushes the rest of its own row along, and not those of the others.
const MAX_COLUMN_WIDTH: usize = 44;

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

pub fn line(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", text::sanitize(line))
}

pub fn warning(line: &str) {
    let _ = writeln!(io::stderr(), "longrein: {}", text::sanitize(line));
}

pub fn table<const N: usize>(rows: &[[String; N]]) -> io::Result<()> {
    let widest =
        |column: usize| rows.iter().map(|row| row[column].width()).filter(|width| *width <= MAX_COLUMN_WIDTH).max();
    let widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    rows.iter().try_for_each(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.replace('\n', " ") + &" ".repeat(width.saturating_sub(cell.width())));
        line(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

pub fn report(report: &Report) -> io::Result<()> {
    if report.rows.is_empty() {
        return line(&report.empty);
    }
    for section in report.rows.chunk_by(|one, next| one.section == next.section) {
        let rows = section.iter().map(|row| {
            let mark = match row.tone {
                Tone::Plain => "",
                Tone::Good => "ok",
                Tone::Warning => "warn",
                Tone::Error => "FAIL",
            };
            [format!("  {mark:4}"), row.label.clone(), row.value.clone()]
        });
        line(&section[0].section)?;
        table(&rows.collect::<Vec<_>>())?;
    }
    Ok(())
}
