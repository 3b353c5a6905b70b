//! Commands that are typed during a turn.

use super::*;

fn busy_harness() -> Harness {
    let mut harness = Harness::new(80, 24);
    harness.record(Record::TurnStarted).live(Live::Activity(Activity::Working));
    harness
}

impl Harness {
    fn end_turn(&mut self, end: TurnEnd) -> &mut Self {
        self.record(Record::TurnEnded { end }).live(Live::Activity(Activity::Idle)).wait(50)
    }
}

#[test]
fn they_stay_in_sight_and_run_one_by_one_after_the_turn() {
    let mut harness = busy_harness();
    assert_eq!(harness.typing("!make\r/compact now\rwhy?\t").sent(), NOTHING);
    assert!(
        ["!make", "/compact now", "why?"].iter().all(|line| harness.screen().contains(line)),
        "{}",
        harness.screen()
    );
    assert_eq!(harness.end_turn(TurnEnd::Done).sent(), ["Shell { command: \"make\" }"]);
    for next in ["Compact { focus: Some(\"now\") }", "Steer why?"] {
        assert_eq!(harness.live(Live::Activity(Activity::Working)).live(Live::Activity(Activity::Idle)).sent(), [next]);
    }
}

#[test]
fn after_an_interrupt_they_wait_for_enter_or_go_back_to_the_draft() {
    let mut harness = busy_harness();
    assert_eq!(harness.typing("!make\r!git push\r\x1b").end_turn(TurnEnd::Interrupted).sent(), ["interrupt"]);
    assert_eq!(harness.key(KeyCode::Up).draft(), "!git push");
    assert_eq!(harness.control('u').typing("\r").sent(), ["Shell { command: \"make\" }"]);
}

#[test]
fn an_undo_is_never_queued_and_stays_in_the_draft() {
    let mut harness = busy_harness();
    assert!(harness.typing("/undo\r").screen().contains("The agent is at work"));
    assert!(harness.end_turn(TurnEnd::Done).app.modals.is_empty());
    assert_eq!(harness.draft().trim(), "/undo");
}
