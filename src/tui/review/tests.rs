use anyhow::anyhow;
use crossterm::event::{KeyCode, KeyEvent};
use insta::assert_snapshot;

use super::*;
use crate::protocol::*;
use crate::tui::diff::tests::{file, painted, text_of, two_hunks};
use crate::tui::effect::{Effect, Query};
use crate::tui::keymap::Keymap;

/// What a dialog has inside its border at 80x24.
const ROOM: Size = Size::new(78, 17);

fn screen_in(dialog: &mut Box<dyn Modal>, available: Size) -> String {
    let size = dialog.size(available);
    let body = text_of(&painted(size.width, size.height, |area, canvas| dialog.draw(area, canvas)));
    let hint = |(action, word)| format!("{} {word}", Keymap::default().label(action));
    format!("{}\n{body}\n{}", dialog.title(), dialog.hints().into_iter().map(hint).collect::<Vec<_>>().join(" · "))
}

fn screen(dialog: &mut Box<dyn Modal>) -> String {
    screen_in(dialog, ROOM)
}

/// Types `keys`, drawing before each, and returns the effects of them all.
fn press(dialog: &mut Box<dyn Modal>, keys: &str) -> Vec<Effect> {
    let mut effects = Vec::new();
    for key in keys.chars() {
        screen(dialog);
        let key = KeyEvent::from(match key {
            '\r' => KeyCode::Enter,
            '\t' => KeyCode::Tab,
            '\x1b' => KeyCode::Esc,
            '⌫' => KeyCode::Backspace,
            '←' => KeyCode::Left,
            '↓' => KeyCode::Down,
            other => KeyCode::Char(other),
        });
        effects.extend(dialog.handle(Keymap::default().resolve(key, &dialog.actions())));
    }
    effects
}

fn answers(effects: Vec<Effect>) -> Vec<Answer> {
    let answer = |effect| if let Effect::Send(Request::Answer { answer, .. }) = effect { Some(answer) } else { None };
    effects.into_iter().filter_map(answer).collect()
}

fn queries(effects: Vec<Effect>) -> Vec<Query> {
    effects
        .into_iter()
        .filter_map(|effect| if let Effect::Fetch(query) = effect { Some(query) } else { None })
        .collect()
}

fn ask(question: Question) -> Ask {
    Ask { id: 1, calls: vec![CallId::new("call")], question }
}

fn open(question: Question) -> Box<dyn Modal> {
    DialogFactory::default().open(AgentId::lead(), &ask(question))
}

fn approval(preview: Preview) -> Approval {
    let reasons = Vec::new();
    let rules = Vec::new();
    Approval { tool: "Bash".into(), title: "make gen".into(), preview, reasons, rules, risk: None, can_try: false }
}

fn edits(files: Vec<FileDiff>, output: Option<&str>) -> Question {
    let proposals = files.iter().map(|_| Some("proposed\n".into())).collect();
    let groups = files.iter().map(|file| file.path.starts_with(".git").then(|| ".git".into())).collect();
    Question::Approval(approval(Preview::Changes {
        files: files.into(),
        proposals,
        groups,
        output: output.map(Into::into),
    }))
}

fn command(command: &str, risk: Option<&str>) -> Question {
    let span = command.find("touch").map(|start| (start, start + "touch b".len()));
    Question::Approval(Approval {
        reasons: vec![Reason { span, ..Reason::new("no rule allows it") }],
        rules: vec!["Bash(touch *)".into()],
        risk: risk.map(Into::into),
        can_try: true,
        ..approval(Preview::Command { command: command.into(), cwd: "/w".into() })
    })
}

fn choices() -> Question {
    let option = |label: &str| ChoiceOption { label: label.into(), description: format!("About {label}") };
    let choice = |question: &str, multiple| Choice {
        question: question.into(),
        options: ["A", "B"].map(option).into(),
        multiple,
    };
    Question::Choices { choices: vec![choice("Which one?", false), choice("Which ones?", true)] }
}

fn blocked(grant: Option<Grant>) -> Question {
    let then = crate::protocol::AfterGrant::RunsAgain;
    Question::Blocked { command: "curl example.com".into(), what: "a connection to example.com".into(), grant, then }
}

fn without(rejected: &[(usize, Option<usize>, Option<&str>)]) -> Answer {
    let rejection =
        |&(file, hunk, comment): &(_, _, Option<&str>)| Rejection { file, hunk, comment: comment.map(Into::into) };
    Answer::Allow(Consent { rejected: rejected.iter().map(rejection).collect(), ..Consent::default() })
}

#[test]
fn keys_give_the_answers_that_they_promise() {
    let two = || edits(vec![two_hunks("a"), two_hunks("b")], None);
    let grouped = || edits(vec![file(".git/a", "", "\0"), file("bin", "", "\0"), file(".git/b", "", "\0")], Some(""));
    let touch = || command("ls && touch b", None);
    let risky = || command("touch b", Some("it is for good"));
    let plan = || Question::Plan { plan: "# Plan".into() };
    let deny = |comment: Option<&str>| Some(Answer::Deny { comment: comment.map(Into::into) });
    let allow = |rules: &[&str], word: Option<&str>| {
        let rules = rules.iter().map(|rule| rule.to_string()).collect();
        Some(Answer::Allow(Consent { rules, confirmation: word.map(Into::into), rejected: Vec::new() }))
    };
    let chosen = |first: &str, second: &[&str]| {
        Some(Answer::Chosen { answers: vec![vec![first.into()], second.iter().map(|each| each.to_string()).collect()] })
    };
    let cases = [
        (two(), "y", allow(&[], None)),
        (two(), "j y", Some(without(&[(0, Some(1), None)]))),
        (two(), "j  y", allow(&[], None)),
        (two(), "jj cnot yet\ry", Some(without(&[(1, Some(0), Some("not yet"))]))),
        (two(), "]fy", Some(without(&[(1, Some(0), None), (1, Some(1), None)]))),
        (two(), "cuse a map\r", deny(Some("use a map"))),
        (two(), "cyes\x1b", None),
        (two(), "at", None),
        (grouped(), " y", Some(without(&[(0, None, None), (2, None, None)]))),
        (touch(), "n", deny(None)),
        (touch(), "\x1b", deny(None)),
        (touch(), "\r ", None),
        (touch(), "t", Some(Answer::Try)),
        (touch(), "a⌫⌫b)\r", allow(&["Bash(touch b)"], None)),
        (touch(), "pyn", None),
        (touch(), "p\x1by", allow(&[], None)),
        (risky(), "y\ryes\r", None),
        (risky(), "yno\rconfirm\r", allow(&[], Some("confirm"))),
        (risky(), "a\rconfirm\r", allow(&["Bash(touch *)"], Some("confirm"))),
        (plan(), "y", Some(Answer::Plan { plan: "# Plan".into(), mode: Mode::Default })),
        (plan(), "a", Some(Answer::Plan { plan: "# Plan".into(), mode: Mode::AcceptEdits })),
        (plan(), "csmaller\r", deny(Some("smaller"))),
        (choices(), "\r\r", chosen("A", &["A"])),
        (choices(), "2 j \r", chosen("B", &["A", "B"])),
        (choices(), "1←3mine\r23and\r\r", chosen("mine", &["B", "and"])),
        (choices(), "\x1b", deny(None)),
        (blocked(Some(Grant::Port(80))), "y", Some(Answer::Grant { always: false })),
        (blocked(Some(Grant::Port(80))), "a", Some(Answer::Grant { always: true })),
        (blocked(None), "yau", Some(Answer::Unconfined)),
    ];
    for (question, keys, expected) in cases {
        assert_eq!(answers(press(&mut open(question), keys)), Vec::from_iter(expected), "{keys:?}");
    }
}

#[test]
fn questions_at_80_by_24() {
    let long: String = (1..=30).map(|n| format!("echo {n}\n")).collect();
    let cases = [
        (edits(vec![two_hunks("f.txt")], None), "j cweakens the test\r"),
        (edits(vec![file("gen.rs", "a\n", "b\n"), file(".git/index", "", "\0")], Some(&long)), ""),
        (edits(Vec::new(), Some("")), ""),
        (command(&format!("ls && touch b && echo {}\u{202e}\nrm c", "x".repeat(70)), None), "a"),
        (command(&long, Some("it cannot be undone")), "y"),
        (choices(), "1j "),
        (Question::Plan { plan: "# Plan\n1. Rename `old`\n2. Run the **tests**".into() }, "c"),
        (blocked(Some(Grant::Host("example.com".into()))), ""),
    ];
    let shown = cases.map(|(question, keys)| {
        let mut dialog = open(question);
        press(&mut dialog, keys);
        for (width, height) in [(1, 1), (3, 2), (9, 4), (140, 3)] {
            screen_in(&mut dialog, Size::new(width, height));
        }
        screen(&mut dialog)
    });
    assert_snapshot!(shown.join("\n\n"));
}

#[test]
fn a_wide_dialog_has_the_output_beside_the_changes() {
    let mut dialog =
        DialogFactory::default().open(AgentId::new("scout"), &ask(edits(vec![file("f", "a\n", "b\n")], Some("done"))));
    assert_snapshot!(screen_in(&mut dialog, Size::new(140, 40)));
}

#[test]
fn what_was_left_out_stays_out_after_another_file_is_edited() {
    let questions = DialogFactory::default();
    let mut dialog =
        questions.open(AgentId::lead(), &ask(edits(vec![two_hunks("a"), file("d/b", "x\n", "y\n")], None)));
    assert!(matches!(&press(&mut dialog, "j cno\rje")[..], [Effect::Edit { name, .. }] if name == "b"));
    assert_eq!(answers(dialog.receive(Fetched::Edited("proposed\n".into()))), []);
    assert_eq!(
        answers(dialog.receive(Fetched::Edited("z\n".into()))),
        [Answer::Revise { file: 1, text: "z\n".into() }]
    );

    let mut dialog =
        questions.open(AgentId::lead(), &ask(edits(vec![two_hunks("a"), file("d/b", "x\n", "z\n")], None)));
    assert_eq!(answers(press(&mut dialog, "y")), [without(&[(0, Some(1), Some("no"))])]);
}

fn reviewing(files: Vec<FileDiff>) -> Box<dyn Modal> {
    let mut dialog = changes(DiffScope::Session);
    assert_eq!(queries(dialog.start()), [Query::Changes(DiffScope::Session)]);
    dialog.receive(Fetched::Changes(DiffScope::Session, Ok(files)));
    dialog
}

#[test]
fn comments_on_lines_become_one_prompt() {
    let mut dialog = reviewing(vec![two_hunks("a.txt")]);
    press(&mut dialog, "cwhy?\rj↓↓↓↓↓cshorter\r");
    assert_snapshot!(screen(&mut dialog));
    let [Effect::Send(Request::Submit { input, .. }), Effect::Close] = &press(&mut dialog, "\r")[..] else { panic!() };
    let expected =
        "My comments on the changes:\n\na.txt:1 (a removed line)\n> top old\nwhy?\n\na.txt:14\n> end fresh\nshorter";
    assert_eq!(&*input.text, expected);
    assert!(
        matches!(&press(&mut dialog, "clater\r\x1b")[..], [Effect::Close, Effect::Draft(text)] if text.ends_with("later"))
    );
}

#[test]
fn aborting_a_review_keeps_its_comments() {
    let mut dialog = reviewing(vec![two_hunks("a.txt")]);
    assert!(!dialog.actions().contains(&Action::Abort));
    press(&mut dialog, "cwhy?\r");
    assert!(dialog.actions().contains(&Action::Abort));
    let effects = dialog.handle(InputEvent::Action(Action::Abort));
    assert!(matches!(&effects[..], [Effect::Close, Effect::Draft(text)] if text.ends_with("why?")));
}

#[test]
fn a_review_goes_on_from_the_file_after_one_that_is_reverted() {
    let mut dialog = reviewing(["a", "b", "c", "d"].map(two_hunks).into());
    press(&mut dialog, "]]");
    dialog.receive(Fetched::Changes(DiffScope::Session, Ok(["a", "b", "d"].map(two_hunks).into())));
    press(&mut dialog, "R");
    assert!(screen(&mut dialog).contains("Revert d?"));
}

#[test]
fn a_revert_waits_for_enter() {
    let part = |hunk| Query::Restore {
        restore: Restore::Part { extent: DiffScope::Session, shown: two_hunks("a"), hunk },
        leave_out: Vec::new(),
    };
    for (keys, expected) in [("jr\r", vec![part(Some(1))]), ("R\r", vec![part(None)]), ("rr\r", Vec::new())] {
        assert_eq!(queries(press(&mut reviewing(vec![two_hunks("a")]), keys)), expected, "{keys:?}");
    }
}

fn prompts() -> Vec<UserPrompt> {
    vec![UserPrompt { turn: 2, text: "first".into() }, UserPrompt { turn: 9, text: "second".into() }]
}

fn plan() -> RestorePlan {
    let restored = |path, uncertain, conflict: Option<&str>| RestoredFile {
        diff: file(path, "new\n", "old\n"),
        uncertain,
        conflict: conflict.map(Into::into),
        unselected: None,
    };
    let files = vec![restored("a", false, Some("you changed the same lines")), restored("b", true, None)];
    RestorePlan { turn: Some(2), files, not_covered: vec!["big.iso is too large".into()], other_branch: None }
}

#[test]
fn an_undo_goes_ahead_once_its_conflict_is_left_out() {
    let mut dialog = undo(Restore::Undo, prompts());
    assert!(press(&mut dialog, "\r").is_empty(), "nothing has been shown yet");
    dialog.receive(Fetched::PlanRestore(Ok(plan())));
    assert_snapshot!(screen(&mut dialog));
    assert_eq!(queries(press(&mut dialog, "\r")), []);
    assert_eq!(
        queries(press(&mut dialog, " \r\r")),
        [Query::Restore { restore: Restore::Undo, leave_out: vec!["a".into()] }]
    );
}

#[test]
fn a_rewind_takes_back_what_was_chosen() {
    let chosen = |keys: &str| {
        let mut picker = rewind(prompts());
        let Some(Effect::Open(mut dialog)) = press(&mut picker, "k\r").pop() else { panic!() };
        assert_eq!(queries(dialog.start()), [Query::PlanRestore(Restore::Since { turn: 2 })]);
        dialog.receive(Fetched::PlanRestore(Ok(plan())));
        let effects = press(&mut dialog, keys);
        (dialog, effects)
    };
    let rewinds = |effects: &[Effect]| matches!(effects, [Effect::Close, Effect::Send(Request::Rewind { turn: 2 }), Effect::Draft(text), _] if text == "first");
    assert!(rewinds(&chosen("\t\r").1));

    let (mut both, effects) = chosen(" \r");
    assert_eq!(queries(effects).len(), 1);
    assert!(both.receive(Fetched::Restore(Err(anyhow!("disk full")))).is_empty());
    assert_snapshot!(screen(&mut both));
    assert!(rewinds(&both.receive(Fetched::Restore(Ok(plan())))));

    let (mut code, _) = chosen("\t\t \r");
    assert!(matches!(&code.receive(Fetched::Restore(Ok(plan())))[..], [Effect::Close, Effect::Toast(_)]));
}
