//! Turns the difference between two frames into the bytes of one synchronised write.
//!
//! ratatui's own `Terminal` starts every frame blank and compares every cell. Here a frame changes parts of the last
//! one, so a key costs the composer's rows and a reply its text, whatever the size of the window.

use std::fmt::Write;

use ratatui::buffer::{Buffer, Cell, CellWidth};
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::{Color, Modifier};

use super::Drawn;

#[derive(Default)]
pub struct Painter {
    next: Buffer,
    shown: Buffer,
    caret: Option<Position>,
    /// False until the first frame, which must clear the screen.
    cleared: bool,
}

impl Painter {
    pub fn new(size: Size) -> Self {
        let blank = Buffer::empty(Rect::from(size));
        Self { next: blank.clone(), shown: blank, caret: None, cleared: false }
    }

    /// Empty if nothing has changed.
    pub fn frame(&mut self, draw: impl FnOnce(&mut Buffer) -> Drawn) -> String {
        let Drawn { areas, caret } = draw(&mut self.next);
        let mut writer = AnsiWriter::default();
        if !std::mem::replace(&mut self.cleared, true) {
            writer.out.push_str("\x1b[2J");
        }
        let screen = self.next.area;
        let width = usize::from(screen.width);
        for line in areas.iter().flat_map(|area| area.intersection(screen).rows()) {
            let next = &self.next.content[usize::from(line.y) * width..][..width];
            let shown = &mut self.shown.content[usize::from(line.y) * width..][..width];
            let first = usize::from(line.x);
            if let Some(last) = (first..line.right().into()).rfind(|x| next[*x] != shown[*x]) {
                writer.row(line.as_position(), next, shown, last);
                shown[first..=last].clone_from_slice(&next[first..=last]);
            }
        }
        if writer.out.is_empty() && caret == self.caret {
            return String::new();
        }
        self.caret = caret;
        writer.set_style(&Cell::EMPTY);
        if let Some(caret) = caret {
            writer.move_to(caret);
            writer.out.push_str("\x1b[?25h");
        }
        format!("\x1b[?2026h\x1b[?25l{}\x1b[?2026l", writer.out)
    }
}

#[derive(Default)]
struct AnsiWriter {
    out: String,
    /// Where the terminal's cursor is, if we can be sure.
    at: Option<Position>,
    style: (Color, Color, Modifier),
}

impl AnsiWriter {
    /// No cell before `x` or after `last` differs.
    fn row(&mut self, Position { mut x, y }: Position, next: &[Cell], shown: &[Cell], last: usize) {
        // Cells before this column may have been overwritten or uncovered by a neighbour.
        let mut stale_until = 0;
        while let Some(cell) = next.get(usize::from(x)).filter(|_| usize::from(x) <= last || x < stale_until) {
            let old = &shown[usize::from(x)];
            let width = cell.cell_width().max(1);
            if cell != old || x < stale_until {
                stale_until = stale_until.max(x + old.cell_width());
                let at = Position::new(x, y);
                self.move_to(at);
                self.set_style(cell);
                if has_ambiguous_width(cell.symbol()) {
                    // It may come out narrower, or wider: blank its cells first, and redraw all that follows.
                    self.out.extend(std::iter::repeat_n(' ', width.into()));
                    self.at = None;
                    self.move_to(at);
                    self.at = None;
                    stale_until = u16::MAX;
                } else {
                    self.at = Some(Position::new(x + width, y));
                }
                self.out.push_str(if cell.symbol().contains(char::is_control) { " " } else { cell.symbol() });
            }
            x += width;
        }
    }

    fn move_to(&mut self, to: Position) {
        if self.at.replace(to) != Some(to) {
            _ = write!(self.out, "\x1b[{};{}H", to.y + 1, to.x + 1);
        }
    }

    fn set_style(&mut self, cell: &Cell) {
        const CODES: [(Modifier, &str); 6] = [
            (Modifier::BOLD, ";1"),
            (Modifier::DIM, ";2"),
            (Modifier::ITALIC, ";3"),
            (Modifier::UNDERLINED, ";4"),
            (Modifier::REVERSED, ";7"),
            (Modifier::CROSSED_OUT, ";9"),
        ];
        let style = (cell.fg, cell.bg, cell.modifier);
        if std::mem::replace(&mut self.style, style) != style {
            self.out.push_str("\x1b[0");
            self.out.extend(CODES.iter().filter(|(flag, _)| cell.modifier.contains(*flag)).map(|(_, code)| *code));
            self.colour(cell.fg, 30);
            self.colour(cell.bg, 40);
            self.out.push('m');
        }
    }

    /// The sixteen named colours get their own codes, which are all that some terminals know.
    fn colour(&mut self, colour: Color, base: usize) {
        use Color::*;
        const DARK: [Color; 8] = [Black, Red, Green, Yellow, Blue, Magenta, Cyan, Gray];
        const BRIGHT: [Color; 8] =
            [DarkGray, LightRed, LightGreen, LightYellow, LightBlue, LightMagenta, LightCyan, White];
        let among = |names: [Color; 8]| names.iter().position(|name| *name == colour);
        _ = match colour {
            Reset => Ok(()),
            Rgb(red, green, blue) => write!(self.out, ";{};2;{red};{green};{blue}", base + 8),
            Indexed(index) => write!(self.out, ";{};5;{index}", base + 8),
            _ => write!(self.out, ";{}", base + among(DARK).or(among(BRIGHT).map(|index| index + 60)).unwrap_or(9)),
        };
    }
}

/// Terminals disagree on the width of emoji, and of whatever is made of several code points.
fn has_ambiguous_width(symbol: &str) -> bool {
    let mut chars = symbol.chars();
    matches!(chars.next(), Some('\u{2600}'..='\u{26ff}' | '\u{1f000}'..='\u{1faff}')) || chars.next().is_some()
}

#[cfg(test)]
mod tests {
    use ratatui::style::Style;

    use super::*;

    fn show(painter: &mut Painter, text: &str) -> String {
        painter.frame(|buffer| {
            buffer.reset();
            buffer.set_string(0, 0, text, Style::new());
            Drawn { areas: vec![buffer.area], caret: None }
        })
    }

    #[test]
    fn only_what_changed_is_written() {
        let mut painter = Painter::new(Size::new(20, 2));
        assert!(show(&mut painter, "one").contains("\x1b[2J"));
        assert_eq!(show(&mut painter, "one"), "");
        assert_eq!(show(&mut painter, "ore"), "\x1b[?2026h\x1b[?25l\x1b[1;2Hr\x1b[?2026l");
    }

    #[test]
    fn wide_characters_leave_nothing_behind() {
        let mut painter = Painter::new(Size::new(20, 2));
        let mut terminal = vt100::Parser::default();
        for text in ["abcdef", "你好x", "a你好", "a b", "日本語", ""] {
            terminal.process(show(&mut painter, text).as_bytes());
            assert_eq!(terminal.screen().contents().trim_end(), text);
        }
    }

    #[test]
    fn the_cursor_is_placed_anew_after_a_doubtful_width() {
        for emoji in ["⚠️", "👩‍👩‍👧", "🫩"] {
            let frame = show(&mut Painter::new(Size::new(20, 2)), &format!("{emoji}x"));
            assert!(frame.contains(&format!("{emoji}\x1b[1;3Hx")), "{frame:?}");
        }
    }
}
