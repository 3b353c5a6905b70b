//! The state of the interface. [`App::update`] takes a message and returns tasks; it does no I/O and reads no clock.
//!
//! - `input` routes keys and pastes, `mouse` the mouse, and `focus_guard` decides when a dialog may take them.
//! - `events` handles session events, `prompt` sends the draft, `slash` is the table of commands, and
//!   `deferred` holds those that wait for a turn's end.
//! - `frame_scheduler` says when a frame is due, and `draw`, `footer`, `workspace_status` and `welcome` draw it.

mod custom_status;
mod deferred;
mod draw;
mod events;
mod focus_guard;
mod footer;
mod frame_scheduler;
mod input;
mod mouse;
mod prompt;
mod slash;
#[cfg(test)]
mod tests;
mod welcome;
mod workspace_status;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use deferred::Deferred;
use draw::Areas;
pub use focus_guard::FocusGuard;
pub use frame_scheduler::Damage;
use frame_scheduler::FrameScheduler;
pub use slash::offer_fork;
use workspace_status::WorkspaceStatus;

use super::composer::Composer;
use super::effect::{Effect, Fetched, Query};
use super::key_debouncer::KeyDebouncer;
use super::keymap::Action;
use super::layout::{Layout, PaneId};
use super::panes::{Conversation, DiffPane, OldTasks, Todos, Tools};
use super::review::DialogFactory;
use super::terminal::TerminalEvent;
use super::ui::UiContext;
use super::view::{Modal, Pane, View};
use crate::protocol::{AgentId, Ask, Event, Mode, Notice, Request, Seq, SessionId, SessionInfo, SessionSummary};
use crate::view::AgentView;
use crate::view::Transcript;

pub struct App {
    pub ui: UiContext,
    pub frames: FrameScheduler,
    session: Session,
    layout: Layout,
    composer: Composer,
    deferred: Deferred,
    workspace: WorkspaceStatus,
    custom_status: custom_status::CustomStatus,
    /// The mode that approving a plan returns to: the last that the user worked in or chose, not one stepped through.
    mode_before_plan: Option<Mode>,
    /// Opened by the user. The last has the keyboard.
    modals: Vec<Layer>,
    focus_guard: FocusGuard,
    /// The layer that got the last key, and its debouncer.
    debouncer: Option<(u64, KeyDebouncer)>,
    toast: Option<Notice>,
    areas: Areas,
    /// The target that captures the mouse until the button is released.
    dragging: Option<mouse::Target>,
    mouse: bool,
    window_focused: bool,
    /// The user has been told what to do if a copy does not arrive.
    has_explained_copying: bool,
    /// The time of the message being handled.
    now: Instant,
    last_input: Instant,
    /// The last key, if it does more when it is pressed again at once.
    repeatable: Option<(Action, Instant)>,
    layers_opened: u64,
    tasks: Vec<Task>,
}

/// All that is replaced when another session opens.
struct Session {
    info: Arc<SessionInfo>,
    lead: AgentView,
    others: BTreeMap<AgentId, AgentView>,
    transcript: Transcript,
    /// The agent whose events fill the panes.
    watched: AgentId,
    /// Indexed by [`PaneId`].
    panes: [Box<dyn Pane>; 4],
    old_tasks: OldTasks,
    dialog_factory: DialogFactory,
    /// Raised by the agents. The first shows, unless the user is in a pane or a modal.
    dialogs: VecDeque<Layer>,
    caught_up: bool,
    /// Queued input that goes back to the draft once it is withdrawn.
    recalled: Vec<Seq>,
    /// Nothing has been asked or run in it yet.
    is_fresh: bool,
    /// For the first screen.
    recent: Vec<SessionSummary>,
}

struct Layer {
    id: u64,
    modal: Box<dyn Modal>,
    ask: Option<Arc<Ask>>,
}

pub enum Message {
    Terminal(TerminalEvent),
    Event(Event),
    Fetched(Origin, Fetched),
    Toast(Notice),
    /// A copy has finished. It is `confirmed` if a clipboard program reported success.
    Copied {
        lines: usize,
        confirmed: bool,
    },
    Opened(Arc<SessionInfo>),
    /// The session could not be opened, since it is open elsewhere.
    InUse(SessionId),
    /// A prompt from the command line.
    Prompt(String),
    /// A worker has something new to draw.
    Repaint,
    /// [`App::deadline`] has come, and no key is waiting.
    Tick,
}

/// The view that an effect came from, and that its result goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    App,
    Composer,
    Pane(PaneId),
    Layer(u64),
}

/// I/O that the driver performs for the app.
#[derive(Debug)]
pub enum Task {
    Send(Request),
    Fetch(Origin, Query),
    Edit {
        origin: Origin,
        text: String,
        name: String,
    },
    Copy(String),
    Export {
        path: PathBuf,
        text: String,
    },
    Remember(String),
    SaveSetting(&'static str, toml::Value),
    /// Sends a request that leads to another session, or opens this one anew.
    Switch(Request),
    /// Starts the dashboard on this port, or with 0 on any.
    Dashboard(u16),
    /// Delivers the session's events again, from its start.
    Replay,
    Mouse(bool),
    Notify(String),
    Redraw,
    Suspend,
    /// Leaves the session without ending it: for the shell, or for another live session.
    Leave(Option<SessionId>),
    Quit(u8),
}

impl App {
    pub fn new(ui: UiContext, opened: Arc<SessionInfo>, now: Instant) -> Self {
        let settings = &ui.config.settings;
        Self {
            frames: FrameScheduler::new(now),
            session: Session::new(opened, OldTasks::default()),
            layout: Layout::default(),
            composer: Composer::new(ui.config.paths.clone(), slash::suggestions(), settings.ui.vim),
            deferred: Deferred::default(),
            workspace: WorkspaceStatus::default(),
            custom_status: Default::default(),
            mode_before_plan: None,
            modals: Vec::new(),
            focus_guard: FocusGuard::default(),
            debouncer: None,
            toast: None,
            areas: Areas::default(),
            dragging: None,
            mouse: settings.ui.mouse,
            window_focused: true,
            has_explained_copying: false,
            now,
            last_input: now,
            repeatable: None,
            layers_opened: 0,
            tasks: vec![Task::Fetch(Origin::Composer, Query::History)],
            ui,
        }
    }

    pub fn update(&mut self, message: Message, now: Instant) -> Vec<Task> {
        self.now = now;
        match message {
            Message::Terminal(incoming) => self.incoming(incoming),
            Message::Event(event) => self.event(event),
            Message::Fetched(_, Fetched::Branch(branch)) => self.set_branch(branch),
            Message::Fetched(_, Fetched::StatusLine(printed)) => self.set_custom_status(printed),
            Message::Fetched(origin, fetched) => self.fetched(origin, fetched),
            Message::Toast(notice) => self.toast(notice),
            Message::Copied { lines, confirmed } => self.copied(lines, confirmed),
            Message::Opened(opened) => {
                self.session = Session::new(opened, OldTasks::default());
                self.modals = Vec::new();
                self.workspace = WorkspaceStatus::default();
                self.custom_status = Default::default();
                self.layout.set_focus(None);
                self.frames.damage(Damage::All);
            }
            Message::InUse(id) => self.open(Box::new(slash::offer_fork(vec![Effect::Run(format!("/fork {id}"))]))),
            Message::Prompt(text) => self.first_prompt(&text),
            Message::Tick => self.tick(),
            Message::Repaint => self.frames.damage(Damage::Stream),
        }
        std::mem::take(&mut self.tasks)
    }

    /// When there is something to do without any other message.
    pub fn deadline(&self) -> Option<Instant> {
        let answer = self.debouncer.as_ref().and_then(|(_, debouncer)| debouncer.deadline());
        answer.into_iter().chain(self.frames.deadline()).min()
    }

    fn perform(&mut self, origin: Origin, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Send(request) => self.send(request),
                Effect::Fetch(query) => self.tasks.push(Task::Fetch(origin, query)),
                Effect::Edit { text, name } => self.tasks.push(Task::Edit { origin, text, name }),
                Effect::Copy(text) => self.tasks.push(Task::Copy(text)),
                Effect::Toast(notice) => self.toast(notice),
                Effect::Open(modal) => self.open(modal),
                Effect::Close => self.close(origin),
                Effect::Draft(text) => self.draft(origin, text),
                Effect::Run(line) => self.run_command(&line),
                Effect::Press(action) => self.run_action(action),
                Effect::Start(task) => self.tasks.push(task),
                Effect::PreviewTheme(name) => _ = self.show_theme(name.as_deref()),
            }
        }
    }

    fn fetched(&mut self, origin: Origin, fetched: Fetched) {
        self.frames.damage(Damage::All);
        if matches!(fetched, Fetched::Restore(Ok(_))) {
            self.each_pane(|_, pane| pane.files_restored());
        }
        let effects = match origin {
            Origin::App => return self.open_picker(fetched),
            Origin::Composer => self.composer.receive(fetched),
            _ => match (self.view(origin), fetched) {
                (Some(view), fetched) => view.receive(fetched),
                // The view was closed meanwhile, but a failure must still be reported.
                (None, Fetched::Restore(Err(error)) | Fetched::RowAction(Err(error))) => {
                    return self.show_error(format!("{error:#}"));
                }
                (None, _) => return,
            },
        };
        self.perform(origin, effects);
    }

    fn view(&mut self, origin: Origin) -> Option<&mut dyn View> {
        match origin {
            Origin::App | Origin::Composer => None,
            Origin::Pane(pane_id) => Some(self.session.panes[pane_id as usize].as_mut()),
            Origin::Layer(id) => {
                let layer = self.modals.iter_mut().chain(&mut self.session.dialogs).find(|layer| layer.id == id)?;
                Some(layer.modal.as_mut())
            }
        }
    }

    fn each_pane(&mut self, mut visit: impl FnMut(PaneId, &mut dyn Pane) -> Vec<Effect>) {
        for pane_id in PaneId::ALL {
            let effects = visit(pane_id, self.session.panes[pane_id as usize].as_mut());
            self.perform(Origin::Pane(pane_id), effects);
        }
    }

    fn open(&mut self, modal: Box<dyn Modal>) {
        self.add_layer(modal, None, |app, layer| app.modals.push(layer));
    }

    fn add_layer(&mut self, mut modal: Box<dyn Modal>, ask: Option<Arc<Ask>>, insert: impl FnOnce(&mut Self, Layer)) {
        self.layers_opened += 1;
        let id = self.layers_opened;
        let effects = modal.start();
        insert(self, Layer { id, modal, ask });
        self.frames.damage(Damage::All);
        self.perform(Origin::Layer(id), effects);
    }

    fn close(&mut self, origin: Origin) {
        if let Origin::Layer(id) = origin {
            self.modals.retain(|layer| layer.id != id);
            self.session.dialogs.retain(|layer| layer.id != id);
        } else {
            self.layout.set_focus(None);
        }
    }

    /// The dialog that is on screen, or will be with the next frame.
    fn dialog(&self) -> Option<&Layer> {
        self.session.dialogs.front().filter(|_| self.modals.is_empty() && self.layout.focus.is_none())
    }

    fn send(&mut self, request: Request) {
        self.tasks.push(Task::Send(request));
    }

    fn toast(&mut self, notice: Notice) {
        self.toast = Some(notice);
        self.frames.damage(Damage::All);
    }

    fn show_info(&mut self, text: impl Into<String>) {
        self.toast(Notice::info(text));
    }

    fn show_error(&mut self, text: impl Into<String>) {
        self.toast(Notice::error(text));
    }

    /// Returns whether it could be loaded.
    fn show_theme(&mut self, name: Option<&str>) -> bool {
        self.frames.damage(Damage::All);
        self.ui.show_theme(name).map_err(|error| self.show_error(format!("{error:#}"))).is_ok()
    }
}

impl Session {
    fn new(info: Arc<SessionInfo>, old_tasks: OldTasks) -> Self {
        Self {
            lead: AgentView::default(),
            others: BTreeMap::new(),
            transcript: Transcript::default(),
            watched: AgentId::lead(),
            panes: [
                Box::new(Conversation::new(info.tools.clone())),
                Box::new(Todos::new(old_tasks.clone())),
                Box::new(Tools::new(info.tools.clone())),
                Box::new(DiffPane::default()),
            ],
            old_tasks,
            dialog_factory: DialogFactory::default(),
            dialogs: VecDeque::new(),
            caught_up: false,
            recalled: Vec::new(),
            is_fresh: true,
            recent: Vec::new(),
            info,
        }
    }
}
