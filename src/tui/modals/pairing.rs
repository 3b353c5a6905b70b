//! `/remote`: the link for a device, and then the question about the device that has used it.

use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use ratatui::layout::{Rect, Size};
use ratatui::style::{Color, Style};
use ratatui::text::Line;

use super::{SCROLLING, WIDTH, draw_rows, movement, paragraphs};
use crate::protocol::{Candidate, DeviceAccess, PairingRequest, Request};
use crate::sys::text::one_line;
use crate::tui::effect::{Effect, Fetched, Query};
use crate::tui::keymap::Action;
use crate::tui::view::{Canvas, InputEvent, Modal, View};

/// Dark on light whatever the theme, as scanners expect.
const CODE_STYLE: Style = Style::new().fg(Color::Indexed(16)).bg(Color::Indexed(231));
const MIN_TEXT_COLUMNS: u16 = 30;

pub struct Pairing {
    access: DeviceAccess,
    stage: Stage,
    top: usize,
    page: u16,
}

enum Stage {
    Connecting,
    Offered { link: String, code: Vec<String> },
    Asking(Candidate),
    Failed(String),
}

impl Pairing {
    pub fn new(access: DeviceAccess) -> Self {
        Self { access, stage: Stage::Connecting, top: 0, page: 0 }
    }

    fn text(&self, has_code: bool) -> String {
        let access = self.access.words();
        match &self.stage {
            Stage::Connecting => "Connecting to the gateway…".to_owned(),
            Stage::Offered { link, .. } => {
                let how = if has_code { "Scan the code, or open" } else { "A larger window shows a QR code. Open" };
                format!(
                    "{how} this link on your device. It works once, for five minutes.\n\n{link}\n\nIt is for {access}."
                )
            }
            Stage::Asking(Candidate { name, code }) => format!(
                "\"{}\" has used the link. Pair it only if your device shows {code}.\n\nIt gets {access}.",
                one_line(name, 60)
            ),
            Stage::Failed(cause) => cause.clone(),
        }
    }

    /// The rows of the QR code and their width, if there is room for it beside the text.
    fn code(&self, room: Size) -> Option<(&[String], u16)> {
        let Stage::Offered { code, .. } = &self.stage else { return None };
        let width = u16::try_from(code.first()?.chars().count()).ok()?;
        (code.len() <= room.height.into() && width + MIN_TEXT_COLUMNS <= room.width).then_some((code, width))
    }
}

impl Modal for Pairing {
    fn title(&self) -> String {
        if matches!(self.stage, Stage::Asking(_)) { "Pair this device?" } else { "Pair a device" }.to_owned()
    }

    fn size(&self, available: Size) -> Size {
        match self.code(available) {
            Some((code, width)) => Size::new(available.width.min(width + WIDTH / 2), code.len() as u16),
            None => {
                let width = available.width.min(WIDTH);
                Size::new(width, paragraphs(&self.text(false), width).len().min(available.height.into()) as u16)
            }
        }
    }

    fn start(&mut self) -> Vec<Effect> {
        vec![Effect::Fetch(Query::PairingLink(self.access))]
    }
}

impl View for Pairing {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        let code = self.code(area.as_size());
        for (row, y) in code.iter().flat_map(|(rows, _)| *rows).zip(area.y..) {
            canvas.buffer.set_string(area.x, y, row, CODE_STYLE);
        }
        let indent = code.map_or(0, |(_, width)| width + 2);
        let beside = Rect { x: area.x + indent, width: area.width - indent, ..area };
        let rows: Vec<Line> = paragraphs(&self.text(code.is_some()), beside.width);
        self.page = area.height;
        draw_rows(&rows, &mut self.top, beside, canvas);
    }

    fn actions(&self) -> Vec<Action> {
        self.hints().into_iter().map(|(action, _)| action).chain(SCROLLING).collect()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        match self.stage {
            Stage::Offered { .. } => vec![(Action::Accept, "copy the link"), (Action::Cancel, "withdraw it")],
            Stage::Asking(_) => vec![(Action::Allow, "pair it"), (Action::Cancel, "refuse")],
            Stage::Connecting | Stage::Failed(_) => vec![(Action::Cancel, "close")],
        }
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        self.top = self.top.saturating_add_signed(movement(&input, self.page));
        let decide = |agrees| vec![Effect::Send(Request::Pairing(PairingRequest::Decide(agrees))), Effect::Close];
        match (input, &self.stage) {
            (InputEvent::Action(Action::Cancel), Stage::Failed(_)) => vec![Effect::Close],
            (InputEvent::Action(Action::Cancel), _) => decide(false),
            (InputEvent::Action(Action::Allow), Stage::Asking(_)) => decide(true),
            (InputEvent::Action(Action::Accept), Stage::Offered { link, .. }) => vec![Effect::Copy(link.clone())],
            _ => Vec::new(),
        }
    }

    fn receive(&mut self, fetched: Fetched) -> Vec<Effect> {
        match fetched {
            Fetched::PairingLink(Ok(link)) => {
                self.stage = Stage::Offered { code: qr_code(&link), link };
                return vec![Effect::Fetch(Query::NextDevice)];
            }
            Fetched::NextDevice(Ok(candidate)) => self.stage = Stage::Asking(candidate),
            Fetched::PairingLink(Err(error)) | Fetched::NextDevice(Err(error)) => {
                self.stage = Stage::Failed(format!("{error:#}"));
            }
            _ => {}
        }
        Vec::new()
    }
}

/// With half the usual margin, so that it fits more windows.
fn qr_code(link: &str) -> Vec<String> {
    let Ok(code) = QrCode::with_error_correction_level(link, EcLevel::L) else { return Vec::new() };
    let drawn = code.render::<Dense1x2>().quiet_zone(false).build();
    let width = code.width();
    [""].into_iter().chain(drawn.lines()).chain([""]).map(|row| format!("  {row:width$}  ")).collect()
}
