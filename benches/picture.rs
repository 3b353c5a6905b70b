//! Draws `docs/screen.svg` from the real screen of the tour: `cargo bench --bench picture`.
//!
//! It is among the benches only because they are what can drive the built binary.

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::{fs, io};

use support::*;
use vt100::{Cell, Color, Screen};

const SIZE: (u16, u16) = (132, 42);
/// In pixels: a cell's width and height, and the margin.
const CELL: (f32, f32) = (8.4, 17.0);
const MARGIN: f32 = 12.0;
const INK: &str = "#d4d7dd";
const PAPER: &str = "#16181d";

fn main() -> io::Result<()> {
    let scene = Scene::new().without_keys().env("COLORTERM", "truecolor");
    let terminal = scene.terminal([], &[BINARY, "--demo"], SIZE);
    terminal.wait_for("y apply").wait_armed();
    terminal.send("j").wait_for("▎[x] test.sh").send(" ").wait_for("left out");
    // Syntax colours come a moment after the text.
    std::thread::sleep(std::time::Duration::from_secs(1));
    fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/screen.svg"), terminal.inspect(svg))
}

fn svg(screen: &Screen) -> String {
    let (width, height) = (f32::from(SIZE.0) * CELL.0 + 2.0 * MARGIN, f32::from(SIZE.1) * CELL.1 + 2.0 * MARGIN);
    let (mut backgrounds, mut texts) = (String::new(), String::new());
    for row in 0..SIZE.1 {
        let cells: Vec<_> = (0..SIZE.0).filter_map(|column| Some((column, screen.cell(row, column)?))).collect();
        let y = MARGIN + f32::from(row) * CELL.1;
        for run in cells.chunk_by(|one, next| look(one.1) == look(next.1)) {
            let (ink, paper, weight) = look(run[0].1);
            let x = |column: u16| format!("{:.1}", MARGIN + f32::from(column) * CELL.0);
            if paper != PAPER {
                let (x, width) = (x(run[0].0), run.len() as f32 * CELL.0);
                backgrounds +=
                    &format!("<rect x='{x}' y='{y}' width='{width:.1}' height='{}' fill='{paper}'/>\n", CELL.1);
            }
            // Each character is placed by itself, so that the picture holds in any font.
            let marks =
                run.iter().filter_map(|(column, cell)| Some((x(*column), cell.contents().trim().chars().next()?)));
            let (places, text): (Vec<_>, String) = marks.unzip();
            if !text.is_empty() {
                let (places, text) = (places.join(" "), text.replace('&', "&amp;").replace('<', "&lt;"));
                texts += &format!("<text x='{places}' y='{}' fill='{ink}'{weight}>{text}</text>\n", y + 13.0);
            }
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width:.0} {height:.0}' font-size='14' \
         font-family='Menlo, Consolas, DejaVu Sans Mono, monospace'>\n\
         <rect width='100%' height='100%' rx='8' fill='{PAPER}'/>\n{backgrounds}{texts}</svg>\n"
    )
}

fn look(cell: &Cell) -> (String, String, &'static str) {
    let hex = |colour: Color, default: &str| match colour {
        Color::Rgb(red, green, blue) => format!("#{red:02x}{green:02x}{blue:02x}"),
        Color::Default | Color::Idx(_) => default.to_owned(),
    };
    let (ink, paper) = (hex(cell.fgcolor(), INK), hex(cell.bgcolor(), PAPER));
    let weight = if cell.bold() { " font-weight='bold'" } else { "" };
    if cell.inverse() { (paper, ink, weight) } else { (ink, paper, weight) }
}
