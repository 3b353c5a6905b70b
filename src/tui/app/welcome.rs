//! The first screen, above the notices of the start, until the session has anything else to show.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::App;
use crate::protocol::Mode;
use crate::sys::text::one_line;
use crate::tui::keymap::Action;
use crate::tui::layout::PaneId;
use crate::tui::modals::pickers::age;
use crate::tui::text::{clip, clip_line, clip_start, width};

const LABEL_COLUMNS: usize = 11;
const NAME_CHARS: usize = 400;

/// Where rows are short, those with the lowest rank go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    OlderSession,
    Gap,
    LastSession,
    Key,
    Fact,
}

impl App {
    /// Returns the part of the conversation's `area` that is left.
    pub(super) fn draw_welcome(&self, area: Rect, buffer: &mut Buffer) -> Rect {
        let notices = self.session.panes[PaneId::Conversation as usize].wanted_rows(area.width);
        let available = usize::from(area.height.saturating_sub(notices));
        let mut rows = self.welcome_rows(area.width.into());
        while rows.len() > available
            && let Some((least, _)) =
                rows.iter().enumerate().min_by_key(|(index, (rank, _))| (*rank, usize::MAX - index))
        {
            rows.remove(least);
        }
        for ((_, line), row) in rows.iter().zip(area.rows()) {
            buffer.set_line(row.x, row.y, &clip_line(line, row.width.into()), row.width);
        }
        Rect { y: area.y + rows.len() as u16, height: area.height - rows.len() as u16, ..area }
    }

    fn welcome_rows(&self, columns: usize) -> Vec<(Rank, Line<'static>)> {
        let paths = &self.ui.config.paths;
        let theme = &self.ui.theme;
        let keys = &self.ui.keys;
        let available = columns.saturating_sub(LABEL_COLUMNS);
        let row = |label: &str, style: Style, value: &str, note: &str| {
            let label = Span::styled(format!("{label:0$} ", LABEL_COLUMNS - 1), style);
            Line::from(vec![label, Span::raw(one_line(value, NAME_CHARS)), Span::styled(note.to_owned(), theme.muted)])
        };
        let fact = |label, value: &str, note: &str| (Rank::Fact, row(label, theme.muted, value, note));
        let gap = || (Rank::Gap, Line::default());

        let version = Span::styled(concat!(" ", env!("CARGO_PKG_VERSION")), theme.muted);
        let folder = match paths.cwd.strip_prefix(&paths.home) {
            Ok(below) => format!("~/{}", below.display()),
            Err(_) => paths.cwd.display().to_string(),
        };
        let mut rows = vec![(Rank::Fact, Line::from(vec![Span::styled("longrein", theme.heading), version]))];
        rows.push(fact("Folder", &clip_start(&folder, available), ""));
        rows.extend(self.workspace.branch.iter().map(|branch| fact("Branch", branch, "")));
        if let Some(status) = &self.session.lead.state.status {
            rows.push(fact("Model", status.model.as_str(), ""));
            rows.push(fact("Mode", status.mode.name(), meaning(status.mode)));
        }
        rows.push(gap());
        let tips = [
            (Action::Palette, "find any command"),
            (Action::NextMode, "change the mode"),
            (Action::Interrupt, "interrupt; twice, go back to an earlier prompt"),
        ];
        let tips = tips.into_iter().map(|(action, tip)| (keys.label(action), tip)).filter(|(key, _)| !key.is_empty());
        rows.extend(tips.map(|(key, tip)| (Rank::Key, row(&key, theme.key, tip, ""))));
        rows.push(gap());
        for (index, session) in self.session.recent.iter().enumerate() {
            let (rank, label) = if index == 0 { (Rank::LastSession, "/resume") } else { (Rank::OlderSession, "") };
            let when = format!("  {}", age(session.updated));
            rows.push((
                rank,
                row(label, theme.key, &clip(&session.title, available.saturating_sub(width(&when))), &when),
            ));
        }
        rows.extend((!self.session.recent.is_empty()).then(gap));
        rows
    }
}

fn meaning(mode: Mode) -> &'static str {
    match mode {
        Mode::Default => ": asks before edits and commands",
        Mode::Review => ": runs commands, asks about changes",
        Mode::AcceptEdits => ": edits unasked, asks before commands",
        Mode::Plan => ": plans, and changes nothing",
        Mode::Sandboxed | Mode::Auto => ": edits and runs commands unasked",
        Mode::DontAsk => ": denies what it would ask about",
        Mode::BypassPermissions => ": asks almost nothing",
    }
}
