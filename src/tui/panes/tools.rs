//! The Tools pane: what commands, searches, other tools and hooks put out, and how long they took.
//! Rewound calls stay, since they ran.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::calls::{Calls, Detail};
use crate::protocol::{Body, ToolKinds};
use crate::tui::effect::Effect;
use crate::tui::keymap::Action;
use crate::tui::pager::Pager;
use crate::tui::view::{Canvas, InputEvent, Pane, View};

pub struct Tools {
    pager: Pager,
    calls: Calls,
}

impl Tools {
    pub fn new(tools: ToolKinds) -> Self {
        Self { pager: Pager::default(), calls: Calls::new(Detail::Full, tools) }
    }
}

impl Pane for Tools {
    fn apply(&mut self, body: &Body) -> Vec<Effect> {
        self.calls.apply(body, &mut self.pager);
        Vec::new()
    }

    fn badge(&self) -> String {
        match (self.calls.running(), self.pager.document.len() / 2) {
            (0, 0) => String::new(),
            (0, all) => all.to_string(),
            (running, _) => format!("{running} running"),
        }
    }
}

impl View for Tools {
    fn draw(&mut self, area: Rect, canvas: &mut Canvas) {
        self.calls.tick(&mut self.pager.document);
        let empty = "The output of commands, searches and hooks shows here.";
        self.pager.draw(area, canvas, |canvas| vec![Line::styled(empty, canvas.theme.muted)]);
    }

    fn actions(&self) -> Vec<Action> {
        self.pager.actions()
    }

    fn hints(&self) -> Vec<(Action, &'static str)> {
        self.pager.hints(&[(Action::Accept, "output")])
    }

    fn handle(&mut self, input: InputEvent) -> Vec<Effect> {
        self.pager.handle(input)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use insta::assert_snapshot;
    use serde_json::json;

    use super::*;
    use crate::protocol::{Ask, CallId, Live, Question};

    type PaneHarness = crate::tui::panes::harness::PaneHarness<Tools>;

    fn print(harness: &mut PaneHarness, id: &str, text: String) {
        harness.live(Live::Output { call: CallId::new(id), text });
    }

    #[test]
    fn every_state_of_a_call() {
        let mut harness = PaneHarness::new(44, 30);
        harness.commit(json!({
            "type": "hook", "event": "Stop", "command": "./lint", "outcome": "failed", "output": "2 errors", "duration_ms": 40
        }));
        harness.run("cargo test --workspace --all-targets --no-fail-fast", 0, "one\ntwo\nthree\n");
        harness.start("edit", "Edit", "a.rs");
        let lines = json!([{"kind": "removed", "text": "old\r\n"}, {"kind": "added", "text": "new\r\n"}]);
        let hunks = json!([{"old_start": 3, "new_start": 3, "lines": lines}]);
        let files = json!([{"path": "a.rs", "kind": "modified", "hunks": hunks, "added": 1, "removed": 1}]);
        harness.finish("edit", "done", "Edited.", json!({"shape": "diff", "files": files}));
        harness.start("sleep", "Bash", "sleep 60");
        harness.finish("sleep", "interrupted", "", json!({"shape": "command", "exit_code": null}));
        harness.start("build", "Bash", "make\nmake install");
        print(&mut harness, "build", (0..20).map(|n| format!("step {n}\n")).collect());
        harness.ask_for("rm", "Bash", "rm -r build");
        let question = Question::Plan { plan: String::new() };
        harness.live(Live::Asked(Arc::new(Ask { id: 1, calls: vec![CallId::new("rm")], question })));
        harness.ask_for("later", "Read", "b.rs");
        let at = harness.find("cargo");
        harness.drag(at, at);
        assert_snapshot!(harness.screen());
        assert_eq!(harness.pane.badge(), "1 running");
    }

    #[test]
    fn unfolding_the_last_call_brings_its_output_into_view() {
        let mut harness = PaneHarness::new(44, 8);
        for id in 'a'..='z' {
            harness.start(&id.to_string(), "Grep", "word");
            harness.finish(&id.to_string(), "done", "1\n2\n3\n4\nlast", json!({"shape": "text", "summary": ""}));
        }
        harness.press("\n");
        assert!(harness.screen().ends_with("│ last"), "{}", harness.screen());
        harness.press("\n");
        assert!(!harness.screen().contains("last"));
    }

    #[test]
    fn memory_levels_off_over_many_loud_commands() {
        let mut harness = PaneHarness::new(44, 20);
        let kept = |harness: &mut PaneHarness| -> usize {
            let document = &mut harness.pane.pager.document;
            (0..document.len()).map(|cell| document.text(cell).len()).sum()
        };
        let output = "0123456789 abcdefgh\n".repeat(1_500);
        harness.start("loud", "Bash", "yes");
        (0..35).for_each(|_| print(&mut harness, "loud", output.clone()));
        assert!(kept(&mut harness) < 130 << 10);
        (0..500).for_each(|n| harness.run(&format!("run {n}"), 0, &output));
        assert!(kept(&mut harness) < 9 << 19);
        harness.press("g");
        let at = harness.find("run 0");
        harness.drag(at, at);
        assert!(harness.screen().contains("the rest is in the session's log"));
    }

    #[test]
    fn live_output_stays_put_while_its_start_is_dropped() {
        let mut harness = PaneHarness::new(44, 10);
        let lines = |range: std::ops::Range<usize>| range.map(|n| format!("{n:09}\n")).collect::<String>();
        harness.start("loud", "Bash", "seq");
        print(&mut harness, "loud", lines(0..6_000));
        print(&mut harness, "loud", lines(6_000..12_000));
        harness.press("\nG");
        harness.act(Action::PageUp);
        let read = harness.screen();
        print(&mut harness, "loud", lines(12_000..14_000));
        assert!(read.contains("000011985") && harness.pane.pager.document.text(1).len() < 70_000, "{read}");
        assert_eq!(harness.screen(), read);
    }
}
