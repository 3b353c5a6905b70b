//! Commands that are typed during a turn.

use super::*;

fn at_work() -> Bench {
    let mut bench = Bench::new(80, 24);
    bench.record(Record::TurnStarted).live(Live::Activity(Activity::Working));
    bench
}

impl Bench {
    fn end_turn(&mut self, end: TurnEnd) -> &mut Self {
        self.record(Record::TurnEnded { end }).live(Live::Activity(Activity::Idle)).wait(40)
    }
}

#[test]
fn they_stay_in_sight_and_run_one_by_one_after_the_turn() {
    let mut bench = at_work();
    assert_eq!(bench.typing("!make\r/compact now\rwhy?\t").sent(), NOTHING);
    assert!(["!make", "/compact now", "why?"].iter().all(|line| bench.screen().contains(line)), "{}", bench.screen());
    assert_eq!(bench.end_turn(TurnEnd::Done).sent(), ["Shell { command: \"make\" }"]);
    for next in ["Compact { focus: Some(\"now\") }", "Steer why?"] {
        assert_eq!(bench.live(Live::Activity(Activity::Working)).live(Live::Activity(Activity::Idle)).sent(), [next]);
    }
}

#[test]
fn after_an_interrupt_they_wait_for_enter_or_go_back_to_the_draft() {
    let mut bench = at_work();
    assert_eq!(bench.typing("!make\r!git push\r\x1b").end_turn(TurnEnd::Interrupted).sent(), ["interrupt"]);
    assert_eq!(bench.key(KeyCode::Up).draft(), "!git push");
    assert_eq!(bench.control('u').typing("\r").sent(), ["Shell { command: \"make\" }"]);
}

#[test]
fn an_undo_is_never_queued_and_stays_in_the_draft() {
    let mut bench = at_work();
    assert!(bench.typing("/undo\r").screen().contains("The agent is at work"));
    assert!(bench.end_turn(TurnEnd::Done).app.modals.is_empty());
    assert_eq!(bench.draft().trim(), "/undo");
}
