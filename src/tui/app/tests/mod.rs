//! The app without a host or a terminal: messages in, tasks and frames out, on a clock that the test moves.

use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Message, Task, *};
use crate::config::Config;
use crate::protocol::*;
use crate::tui::terminal::Drawn;
use crate::view::highlight::Highlighter;

mod answers;
mod queue;

struct Harness {
    app: App,
    buffer: Buffer,
    now: Instant,
    seq: Seq,
    tasks: Vec<Task>,
    drawn: Drawn,
    _root: tempfile::TempDir,
}

impl Harness {
    fn new(width: u16, height: u16) -> Self {
        let root = tempfile::tempdir().unwrap();
        let ui = UiContext::new(&Config::for_test(root.path()), Highlighter::new(|| {})).unwrap();
        let opened = Arc::new(crate::protocol::SessionInfo {
            id: SessionId::new("s"),
            is_demo: false,
            modes: vec![Mode::Default, Mode::AcceptEdits, Mode::Plan],
            default_mode: Mode::Default,
            cwd: ui.config.paths.cwd.clone(),
            root: ui.config.paths.root.clone(),
            home: ui.config.paths.home.clone(),
            max_turns: ui.config.settings.max_turns,
            max_budget_usd: None,
            tools: ui.config.tools.kinds(),
        });
        let now = Instant::now();
        let buffer = Buffer::empty(Rect::new(0, 0, width, height));
        let app = App::new(ui, opened, now);
        let mut harness = Self { app, buffer, now, seq: 0, tasks: Vec::new(), drawn: Drawn::default(), _root: root };
        harness.live(Live::CaughtUp).tasks.clear();
        harness
    }

    fn update(&mut self, message: Message) -> &mut Self {
        self.tasks.extend(self.app.update(message, self.now));
        self.wait(0)
    }

    fn wait(&mut self, millis: u64) -> &mut Self {
        self.now += Duration::from_millis(millis);
        if self.app.deadline().is_some_and(|deadline| deadline <= self.now) {
            self.tasks.extend(self.app.update(Message::Tick, self.now));
        }
        if let Some(damage) = self.app.frames.due(self.now) {
            self.drawn = self.app.draw(damage, &mut self.buffer, self.now).0;
        }
        self
    }

    fn input(&mut self, incoming: TerminalEvent) -> &mut Self {
        self.update(Message::Terminal(incoming))
    }

    fn key(&mut self, key: impl Into<KeyEvent>) -> &mut Self {
        self.input(TerminalEvent::Key(key.into()))
    }

    fn control(&mut self, c: char) -> &mut Self {
        self.key(KeyEvent::new(KeyCode::Char(c), KeyModifiers::CONTROL))
    }

    /// A key every 80 ms.
    fn typing(&mut self, text: &str) -> &mut Self {
        for c in text.chars() {
            let code = match c {
                '\r' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                c => KeyCode::Char(c),
            };
            self.key(code).wait(80);
        }
        self
    }

    fn live(&mut self, live: Live) -> &mut Self {
        self.update(Message::Event(Event { agent: AgentId::lead(), body: Body::Live(live) }))
    }

    fn record(&mut self, record: Record) -> &mut Self {
        self.seq += 1;
        let entry = Entry { seq: self.seq, at: jiff::Timestamp::UNIX_EPOCH, record };
        self.update(Message::Event(Event { agent: AgentId::lead(), body: Body::Committed(Arc::new(entry)) }))
    }

    fn ask(&mut self, id: AskId) -> &mut Self {
        let approval = Approval {
            tool: "Bash".into(),
            title: format!("touch {id}"),
            preview: Preview::Command { command: format!("touch {id}"), cwd: "/".into() },
            reasons: Vec::new(),
            rules: Vec::new(),
            risk: None,
            can_try: false,
        };
        self.live(Live::Activity(Activity::Working));
        self.live(Live::Asked(Arc::new(Ask { id, calls: Vec::new(), question: Question::Approval(approval) })))
    }

    /// The commands sent since the last call, in a few words each.
    fn sent(&mut self) -> Vec<String> {
        let words = |task| match task {
            Task::Send(Request::Submit { input, when, .. }) => Some(format!("{when:?} {}", input.text)),
            Task::Send(Request::Answer { ask, answer: Answer::Allow(_) }) => Some(format!("allow {ask}")),
            Task::Send(Request::Interrupt { .. }) => Some("interrupt".to_owned()),
            Task::Send(request) => Some(format!("{request:?}")),
            Task::Quit(code) => Some(format!("quit {code}")),
            _ => None,
        };
        self.tasks.drain(..).filter_map(words).collect()
    }

    fn draft(&self) -> String {
        self.app.composer.field.text()
    }

    fn screen(&self) -> String {
        let rows = self.buffer.content.chunks(self.buffer.area.width.into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).chain(["\n"]).collect::<String>()).collect()
    }
}

const NOTHING: [&str; 0] = [];

#[test]
fn a_dialog_takes_keys_only_after_a_pause_on_screen() {
    let mut harness = Harness::new(80, 24);
    assert_eq!(harness.ask(1).wait(399).typing("y").wait(2_000).sent(), NOTHING);
    assert_eq!(harness.draft(), "y");
    assert_eq!(harness.key(KeyCode::Backspace).wait(400).typing("y\r").sent(), ["allow 1"]);
    // The next in the queue starts over, so a doubled key cannot answer it.
    assert_eq!(harness.ask(2).wait(1_000).live(Live::Settled(1)).typing("y").wait(2_000).sent(), NOTHING);
}

#[test]
fn a_draft_keeps_the_keys_until_tab() {
    let mut harness = Harness::new(80, 24);
    assert_eq!(
        harness.typing("yes 1").ask(1).typing(" please").wait(5_000).typing("y").wait(2_000).typing("x").sent(),
        NOTHING
    );
    assert!(harness.screen().contains("Tab to answer"), "{}", harness.screen());
    // A Tab in the midst of typing was not aimed at the dialog.
    assert_eq!(harness.typing("\ty").sent(), NOTHING);
    assert_eq!(harness.wait(400).typing("\ty\r").sent(), ["allow 1"]);
    assert_eq!(harness.draft(), "yes 1 pleaseyxy");
}

#[test]
fn a_dialog_leaves_the_end_of_the_conversation_in_sight() {
    let mut harness = Harness::new(80, 24);
    harness.live(Live::Text("words\n\n".repeat(30) + "This is why.")).ask(1);
    assert!(harness.screen().contains("This is why.") && harness.screen().contains("touch 1"), "{}", harness.screen());
}

#[test]
fn a_paste_never_answers() {
    for paste in [TerminalEvent::Paste("y".into()), TerminalEvent::Burst("yes".into())] {
        let mut harness = Harness::new(80, 24);
        assert_eq!(harness.ask(1).wait(1_000).input(paste).wait(2_000).sent(), NOTHING);
        assert!(harness.screen().contains("› y"), "{}", harness.screen());
    }
}

#[test]
fn a_dialog_that_cannot_be_seen_does_not_arm() {
    assert_eq!(Harness::new(10, 3).ask(1).wait(1_000).typing("y").wait(2_000).sent(), NOTHING);
    let mut covered = Harness::new(80, 24);
    assert_eq!(covered.typing("/help\r").ask(1).wait(1_000).typing("\x1by").wait(2_000).sent(), NOTHING);
}

#[test]
fn no_timer_runs_at_rest_or_while_a_question_waits() {
    let mut harness = Harness::new(160, 45);
    assert_eq!(harness.typing("hi").app.frames.deadline(), None);
    assert!(harness.live(Live::Activity(Activity::Thinking)).wait(50).app.frames.deadline().is_some());
    assert_eq!(harness.ask(1).wait(400).app.frames.deadline(), None);
    harness.live(Live::Settled(1)).live(Live::Activity(Activity::Idle));
    assert_eq!(harness.wait(50).app.frames.deadline(), None);
}

#[test]
fn a_key_redraws_only_the_composer_and_a_stream_waits_for_its_frame() {
    let mut harness = Harness::new(160, 45);
    harness.live(Live::Text("streamed".into())).key(KeyCode::Char('x'));
    assert_eq!(harness.drawn.areas, [Rect::new(0, 41, 160, 4)]);
    assert!(harness.screen().contains("› x") && !harness.screen().contains("streamed"));
    assert!(harness.wait(50).screen().contains("streamed"));
}

#[test]
fn a_reply_redraws_only_its_text_and_looks_as_in_a_whole_frame() {
    let text = "## Title\n\nSome **bold** words, 日本語\tand a line that is long enough to wrap in the pane. \n\n- one\n- two\n\n";
    let pieces: Vec<char> = text.repeat(8).chars().collect();
    let mut harness = Harness::new(120, 20);
    harness.app.session.is_fresh = false;
    harness.live(Live::Text("Start. ".into())).wait(50);
    for piece in pieces.chunks(7) {
        let before = harness.buffer.clone();
        harness.live(Live::Text(piece.iter().collect::<String>())).wait(50);
        let is_reported = |at| harness.drawn.areas.iter().any(|area| area.contains(at));
        assert!(before.area.positions().all(|at| before[at] == harness.buffer[at] || is_reported(at)));
        assert!(harness.drawn.areas.iter().all(|area| area.height == 1));
        let partial = harness.buffer.clone();
        harness.app.draw(Damage::All, &mut harness.buffer, harness.now);
        assert_eq!(partial, harness.buffer);
    }
}

#[test]
fn a_reply_stays_in_its_pane_when_the_window_shrinks() {
    let mut harness = Harness::new(80, 45);
    harness.app.session.is_fresh = false;
    harness.update(Message::Toast(Notice::info("word ".repeat(70))));
    for height in (1..=45).rev() {
        harness.buffer = Buffer::empty(Rect::new(0, 0, 80, height));
        harness.input(TerminalEvent::Resized).live(Live::Text("A line.\n\n".into())).wait(50);
        let partial = harness.buffer.clone();
        harness.app.draw(Damage::All, &mut harness.buffer, harness.now);
        assert_eq!(partial, harness.buffer, "at {height} rows");
    }
}

#[test]
fn the_draft_goes_where_its_first_character_says() {
    let cases: [(&str, &[&str]); 9] = [
        ("hi\r", &["Steer hi"]),
        ("a\\\rb\r", &["Steer a\nb"]),
        ("  \r", &[]),
        ("!ls -l\r", &["Shell { command: \"ls -l\" }"]),
        ("/pin keep it\r", &["Pin { text: \"keep it\" }"]),
        ("/comp\r", &["Compact { focus: None }"]),
        ("/model a/b high\r", &["SetModel(\"a/b\")", "SetEffort(Some(High))"]),
        ("/etc/hosts is wrong\r", &["Steer /etc/hosts is wrong"]),
        ("/quit\r", &["quit 0"]),
    ];
    for (typed, expected) in cases {
        assert_eq!(Harness::new(80, 24).typing(typed).sent(), expected, "{typed:?}");
    }
}

#[test]
fn a_chip_is_never_a_command() {
    let page = "![badge](x)\n".repeat(20);
    let sent = Harness::new(80, 24).input(TerminalEvent::Paste(page.clone())).typing("\r").sent();
    assert_eq!(sent, [format!("Steer {}", page.trim_end())]);
}

#[test]
fn an_unknown_command_stays_in_the_draft_and_a_custom_one_is_sent() {
    let mut harness = Harness::new(80, 24);
    assert_eq!(harness.typing("/hlep me\r").sent(), NOTHING);
    assert!(harness.screen().contains("the nearest is /help") && harness.draft() == "/hlep me");
    let custom = CustomCommand { name: "hlep".into(), description: String::new(), argument_hint: None };
    harness.update(Message::Fetched(Origin::Composer, Fetched::Commands(vec![custom])));
    assert_eq!(harness.typing("\r").sent(), ["Steer /hlep me"]);
}

#[test]
fn queued_input_comes_back_only_if_it_was_withdrawn() {
    let mut harness = Harness::new(80, 24);
    assert_eq!(harness.live(Live::Activity(Activity::Working)).typing("later\t").sent(), ["AfterTurn later"]);
    harness.record(Record::Queued { input: Input::user("later"), when: When::AfterTurn }).key(KeyCode::Up);
    assert_eq!((harness.sent().len(), harness.draft()), (1, String::new()));
    assert_eq!(harness.record(Record::Withdrawn { queued: 1 }).draft(), "later");
}

#[test]
fn escape_interrupts_and_at_rest_twice_rewinds() {
    let mut harness = Harness::new(80, 24);
    harness.record(Record::TurnStarted).record(Record::Input { input: Input::user("first"), queued: None });
    assert_eq!(harness.live(Live::Activity(Activity::Thinking)).typing("\x1b").sent(), ["interrupt"]);
    assert!(harness.live(Live::Activity(Activity::Idle)).typing("\x1bx\x1b").app.modals.is_empty());
    assert_eq!(harness.typing("\x1b").app.modals.len(), 1);
}

#[test]
fn control_c_clears_without_losing_the_draft_and_twice_quits() {
    let mut harness = Harness::new(80, 24);
    assert_eq!(harness.typing("precious").control('c').draft(), "");
    assert_eq!(harness.key(KeyCode::Up).draft(), "precious");
    assert_eq!(harness.control('c').sent(), NOTHING);
    assert_eq!(harness.control('c').sent(), ["quit 0"]);
}

#[test]
fn an_earlier_prompt_is_found_also_by_words_that_do_not_show() {
    let mut harness = Harness::new(80, 24);
    let long = "a ".repeat(400) + "Heron";
    harness.update(Message::Fetched(Origin::Composer, Fetched::History(vec![long.clone(), "later".into()])));
    assert_eq!(harness.control('r').typing("heron\r").draft(), long);
}

#[test]
fn only_the_first_copy_that_is_not_confirmed_is_explained() {
    let mut harness = Harness::new(80, 24);
    let copied = || Message::Copied { lines: 2, confirmed: false };
    assert!(harness.update(copied()).screen().contains("/export"));
    let screen = harness.update(copied()).screen();
    assert!(screen.contains("Sent 2 lines") && !screen.contains("/export"), "{screen}");
}

#[test]
fn a_user_who_is_away_is_notified() {
    let notified = |harness: &mut Harness| harness.tasks.drain(..).any(|task| matches!(task, Task::Notify(_)));
    let mut harness = Harness::new(80, 24);
    assert!(!notified(harness.ask(1)));
    assert!(notified(harness.input(TerminalEvent::Focus(false)).ask(2)));
    assert!(harness.app.title().starts_with("Needs you"));
}

#[test]
fn the_panes_show_one_agent_at_a_time() {
    let child =
        || Message::Event(Event { agent: AgentId::new("scout"), body: Body::Live(Live::Text("found it".into())) });
    let mut harness = Harness::new(80, 24);
    assert!(!harness.update(child()).wait(50).screen().contains("found it"));
    assert!(matches!(harness.typing("/watch scout\r").tasks.last(), Some(Task::Replay)));
    harness.live(Live::Text("the lead's".into())).update(child()).live(Live::CaughtUp);
    assert!(harness.screen().contains("found it") && !harness.screen().contains("the lead's"));
    assert!(!harness.typing("\x1b").screen().contains("watching scout"));
}

#[test]
fn other_agents_are_named_with_what_they_do() {
    let mut harness = Harness::new(80, 24);
    let record = Record::CallStarted { call: CallId::new("1"), tool: "Edit".into(), title: "b.py".into() };
    let started = Body::Committed(Arc::new(Entry { seq: 1, at: jiff::Timestamp::UNIX_EPOCH, record }));
    let [working, thinking] = [Activity::Working, Activity::Thinking].map(|it| Body::Live(Live::Activity(it)));
    for (name, body) in [("bo", working), ("bo", started), ("cy", thinking)] {
        harness.update(Message::Event(Event { agent: AgentId::new(name), body }));
    }
    assert!(harness.wait(50).screen().contains("with 2 agents · bo: Edit b.py · cy: thinking"), "{}", harness.screen());
}

#[test]
fn tasks_completed_in_this_session_still_count_after_a_look_at_another_agent() {
    let board = |status| {
        let task = crate::protocol::Task {
            id: "1".into(),
            subject: "Paint".into(),
            description: String::new(),
            status,
            owner: None,
            blocked_by: Vec::new(),
            depends_on: Vec::new(),
            worktree: None,
        };
        Live::Tasks([task].into())
    };
    let mut harness = Harness::new(160, 45);
    harness.live(board(WorkStatus::Pending)).live(board(WorkStatus::Completed)).app.watch(AgentId::new("scout"));
    harness.app.watch(AgentId::lead());
    assert!(
        harness.live(board(WorkStatus::Completed)).live(Live::CaughtUp).screen().contains("Todos 1/1"),
        "{}",
        harness.screen()
    );
}

#[test]
fn a_listing_makes_way_for_the_review_of_a_merge() {
    let offer =
        RowOption { key: 'm', label: "merge".into(), draft: None, act: RowAction::Merge { worktree: "w".into() } };
    let report = Report { rows: vec![Row { offers: vec![offer], ..Row::new("", "w", "") }], ..Report::default() };
    let mut harness = Harness::new(80, 24);
    harness.typing("/agents\r").update(Message::Fetched(Origin::Layer(1), Fetched::Report(report))).typing("m\r");
    assert!(
        harness.app.modals.is_empty() && matches!(harness.tasks.last(), Some(Task::Fetch(_, Query::RowAction { .. })))
    );
}

#[test]
fn a_report_opens_details_and_takes_offers() {
    let offer = RowOption { key: 'e', label: "edit".into(), draft: Some("old".into()), act: RowAction::EditSummary };
    let row = Row {
        detail: Some("the detail".into()),
        offers: vec![offer],
        share: Some(0.5),
        ..Row::new("Part", "Summary", "1k")
    };
    let report =
        Report { title: "Context".into(), rows: vec![Row::new("Part", "Tools", "2k"), row], empty: String::new() };
    let mut harness = Harness::new(80, 24);
    harness.typing("/context\r").update(Message::Fetched(Origin::Layer(1), Fetched::Report(report)));
    assert!(harness.screen().contains("› Summary  ████████░░░░░░░░ 1k") && !harness.screen().contains("the detail"));
    assert!(harness.typing("\r").screen().contains("the detail"));
    let acted = Query::RowAction { act: RowAction::EditSummary, text: Some("older".into()) };
    assert!(matches!(harness.typing("e\rer\r").tasks.last(), Some(Task::Fetch(_, query)) if *query == acted));
}

#[test]
fn nothing_breaks_at_any_size() {
    use KeyCode::*;
    let mut random = fastrand::Rng::with_seed(11);
    let keys = [Up, Down, Left, Enter, Tab, Esc, Backspace, PageUp, PageDown, F(1), F(2), F(3), F(4), F(5)];
    let commands =
        ["/help\r", "/theme\r", "/effort\r", "/cost\r", "/vim\r", "/diff\r", "/rewind\r", "/", "@", "你好 y"];
    let kinds =
        [MouseEventKind::Down(MouseButton::Left), MouseEventKind::Drag(MouseButton::Left), MouseEventKind::ScrollDown];
    let mut harness = Harness::new(80, 24);
    for step in 0..2_500 {
        match random.u8(..10) {
            0 => {
                let mut side = |sizes: [u16; 8]| sizes[random.usize(..8)];
                let area = Rect::new(0, 0, side([1, 2, 4, 10, 24, 25, 80, 121]), side([1, 2, 3, 9, 10, 11, 14, 24]));
                harness.buffer = Buffer::empty(area);
                harness.input(TerminalEvent::Resized)
            }
            1 => harness.control('c').typing(commands[random.usize(..commands.len())]),
            2 => harness.control(['o', 'f', 'r', 'j', 'u'][random.usize(..5)]),
            3 => harness.input(TerminalEvent::Paste("あ\t👩‍👩‍👧\n".repeat(random.usize(..14)))),
            4 if random.bool() => harness.ask(step % 2).wait(400),
            4 => harness.live(Live::Settled(0)).live(Live::Settled(1)).live(Live::Activity(Activity::Idle)),
            5 => {
                let column = random.u16(..125);
                let row = random.u16(..25);
                harness.input(TerminalEvent::Mouse(MouseEvent {
                    kind: kinds[random.usize(..3)],
                    column,
                    row,
                    modifiers: KeyModifiers::NONE,
                }))
            }
            6 => harness.record(Record::Queued { input: Input::user("あ".repeat(500)), when: When::Steer }),
            _ => harness.key(keys[random.usize(..keys.len())]),
        };
        assert!(harness.drawn.caret.is_none_or(|caret| harness.buffer.area.contains(caret)), "step {step}");
    }
}
