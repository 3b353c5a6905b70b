//! Keys and words at a dialog.

use super::*;
use crate::tui::diff::tests::two_hunks;

fn edits() -> Question {
    let files = [two_hunks("a"), two_hunks("b")].into();
    let proposals = vec![Some("proposed\n".into()); 2];
    let mut question = command();
    if let Question::Approval(approval) = &mut question {
        approval.preview = Preview::Changes { files, proposals, groups: Vec::new(), output: None };
        approval.reasons = vec![Reason { is_routine: true, ..Reason::new("no rule allows it") }];
    }
    question
}

fn command() -> Question {
    Question::Approval(Approval {
        tool: "Bash".into(),
        title: "touch a".into(),
        preview: Preview::Command { command: "touch a".into(), cwd: "/".into() },
        reasons: Vec::new(),
        rules: vec!["Bash(touch *)".into()],
        risk: None,
        can_try: true,
    })
}

fn choice() -> Question {
    let option = |label: &str| ChoiceOption { label: label.into(), description: String::new() };
    Question::Choices {
        choices: vec![Choice { question: "Which?".into(), options: ["A", "B"].map(option).into(), multiple: false }],
    }
}

fn asked(question: Question) -> Harness {
    let mut harness = Harness::new(80, 24);
    harness.live(Live::Asked(Arc::new(Ask { id: 1, calls: Vec::new(), question }))).wait(400);
    harness
}

impl Harness {
    fn typing_slowly(&mut self, text: &str) -> &mut Self {
        text.chars().fold(self, |harness, key| harness.key(KeyCode::Char(key)).wait(700))
    }

    /// Fails if anything else was asked of the session or the editor.
    fn answers(&mut self) -> Vec<Answer> {
        let answer = |task| match task {
            Task::Send(Request::Answer { answer, .. }) => Some(answer),
            Task::Fetch(_, Query::Branch) => None,
            other => panic!("{other:?}"),
        };
        self.tasks.drain(..).filter_map(answer).collect()
    }
}

#[test]
fn a_sentence_becomes_the_comment_whatever_it_starts_with() {
    let blocked = || Question::Blocked {
        command: "curl x".into(),
        what: "x".into(),
        grant: Some(Grant::Port(80)),
        then: crate::protocol::AfterGrant::Continues,
    };
    let plan = || Question::Plan { plan: "# Plan".into() };
    let sentences = [
        "Actually no",
        "yes, but later",
        "no",
        "a map is better",
        "use a map",
        "try again",
        "edit b",
        "can you not",
        "please stop",
        "just a",
        "fix it",
        "skip a",
        "k then",
        "2 is enough",
        "Go on",
        "你好",
    ];
    for sentence in sentences {
        for question in [edits(), command(), blocked(), plan()] {
            let mut harness = asked(question);
            assert_eq!(harness.typing_slowly(sentence).wait(5_000).answers(), [], "{sentence}");
            assert_eq!(harness.typing("\r").answers(), [Answer::Deny { comment: Some(sentence.into()) }]);
        }
        let chosen = asked(choice()).typing_slowly(sentence).typing("\r").answers();
        assert_eq!(chosen, [Answer::Chosen { answers: vec![vec![sentence.into()]] }]);
    }
}

#[test]
fn words_take_back_what_their_keys_did_and_nothing_earlier() {
    let mut harness = asked(edits());
    harness.typing("j ").wait(1_000).typing("]fix").typing("\x1by\r");
    let rejected = vec![Rejection { file: 0, hunk: Some(1), comment: None }];
    assert_eq!(harness.answers(), [Answer::Allow(Consent { rejected, ..Consent::default() })]);
}

#[test]
fn a_single_key_answers_after_a_silence_unless_it_is_taken_back() {
    let allowed = [Answer::Allow(Consent::default())];
    assert_eq!(asked(command()).typing("y").wait(600).answers(), []);
    assert_eq!(asked(command()).typing("y").wait(700).answers(), allowed);
    assert_eq!(asked(command()).typing("yy").wait(700).answers(), allowed);
    assert_eq!(asked(command()).typing("y\x1b").wait(5_000).answers(), []);
    assert_eq!(asked(command()).typing("y").key(KeyCode::Backspace).wait(5_000).answers(), []);
    assert_eq!(asked(command()).typing("y").live(Live::Settled(1)).ask(2).wait(5_000).answers(), []);
}

#[test]
fn arrows_pick_an_answer_for_enter() {
    assert_eq!(asked(edits()).typing("\r").answers(), []);
    assert_eq!(asked(edits()).key(KeyCode::Right).typing("\r").answers(), [Answer::Allow(Consent::default())]);
    let mut harness = asked(command());
    assert!(harness.key(KeyCode::Down).key(KeyCode::Down).screen().contains("Enter: deny"), "{}", harness.screen());
    assert_eq!(harness.typing("\r").answers(), [Answer::Deny { comment: None }]);
}

#[test]
fn words_and_enter_do_not_confirm_an_undo_or_an_offer_to_go_on() {
    let file = RestoredFile { diff: two_hunks("a"), uncertain: false, conflict: None, unselected: None };
    let plan = RestorePlan { files: vec![file], ..RestorePlan::default() };
    let mut undo = Harness::new(80, 24);
    undo.typing("/undo\r").update(Message::Fetched(Origin::Layer(1), Fetched::PlanRestore(Ok(plan))));
    let mut offer = Harness::new(80, 24);
    offer.record(Record::TurnEnded { end: TurnEnd::MaxTurns }).wait(50).wait(400);
    for mut harness in [undo, offer] {
        harness.tasks.clear();
        assert_eq!(harness.typing_slowly("you wait").typing("\r").answers(), []);
        assert_eq!(harness.draft(), "you wait");
    }
}

#[test]
fn a_plan_returns_to_the_mode_that_was_chosen_and_not_to_one_stepped_through() {
    let step = KeyCode::BackTab;
    let model = ModelName::new("a/b");
    let mut harness = Harness::new(80, 24);
    let mut approved_after = |mode, enter: &dyn Fn(&mut Harness)| {
        let confinement = Confinement::Full;
        let spend = Spend::default();
        let status = Status {
            model: model.clone(),
            effort: None,
            mode,
            confinement,
            context_used: 0,
            context_window: 1,
            spend,
            colour: None,
        };
        enter(harness.live(Live::Status(Arc::new(status))));
        let ask = Ask { id: 1, calls: Vec::new(), question: Question::Plan { plan: String::new() } };
        harness.live(Live::Asked(Arc::new(ask))).wait(400).tasks.clear();
        let answers = harness.typing("y\r").live(Live::Settled(1)).answers();
        let [Answer::Plan { mode, .. }] = answers[..] else { panic!("{answers:?}") };
        mode
    };
    assert_eq!(approved_after(Mode::AcceptEdits, &|harness| _ = harness.typing("/plan\r")), Mode::AcceptEdits);
    assert_eq!(approved_after(Mode::Default, &|harness| _ = harness.key(step).wait(90).key(step)), Mode::Default);
    assert_eq!(approved_after(Mode::AcceptEdits, &|harness| _ = harness.key(step)), Mode::AcceptEdits);
}
