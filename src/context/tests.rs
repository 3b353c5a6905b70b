use std::path::{Path, PathBuf};

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::compaction::{self, ContextWindow};
use super::{progress_note, request};
use crate::protocol::*;
use crate::provider::validate_in_all_dialects;
use crate::session::{Part, State};

const WINDOW: ContextWindow = ContextWindow(4_000);

/// A log that is written without a file.
#[derive(Default)]
struct Script(Vec<Entry>);

#[derive(Clone, Debug)]
enum Move {
    Prompt(usize),
    Context,
    /// A reply, and a result of each size.
    Step {
        text: bool,
        thinking: bool,
        results: Vec<usize>,
    },
    Prune,
    Compact {
        keep_recent: bool,
    },
    Rewind(prop::sample::Index),
}

impl Script {
    fn push(&mut self, record: Record) {
        self.0.push(Entry { seq: self.0.len() as u64 + 1, at: Timestamp::UNIX_EPOCH, record });
    }

    fn state(&self) -> State {
        State::fold(&self.0, crate::tools::catalog())
    }

    fn prompt(&mut self, text: &str) {
        self.push(Record::TurnStarted);
        self.push(Record::Input { input: Input::user(text), queued: None });
    }

    fn play(&mut self, step: &Move) {
        let state = self.state();
        match step {
            Move::Prompt(size) => self.prompt(&format!("request {} {}", state.last_seq, "é".repeat(*size))),
            Move::Context => self.push(Record::Input { input: Input::context("note", "a note"), queued: None }),
            Move::Step { text, thinking, results } => self.step(*text, *thinking, results),
            Move::Prune => {
                if let Some(before) = compaction::prune_point(&state.history, WINDOW) {
                    self.push(Record::Pruned { before });
                }
            }
            Move::Compact { keep_recent } => {
                if let Some((_, keep_from)) = compaction::cut(&state.history, WINDOW, *keep_recent, state.last_seq + 1)
                {
                    let progress = progress_note(&state, keep_from, WINDOW, &[], Path::new("/blobs")).into();
                    self.push(Record::Compacted { keep_from, progress, summary: "so far".into() });
                }
            }
            Move::Rewind(_) if state.turns.is_empty() => {}
            Move::Rewind(turn) => self.push(Record::Rewound { turn: *turn.get(&state.turns) }),
        }
    }

    fn step(&mut self, text: bool, thinking: bool, results: &[usize]) {
        let id = |index: usize, seq: usize| CallId::new(format!("call.{seq}.{index}"));
        let seq = self.0.len();
        let mut blocks = Vec::new();
        blocks.extend(thinking.then(|| Block::Thinking { text: "hm".to_owned(), opaque: None }));
        blocks.extend(text.then(|| Block::text("so")));
        blocks.extend((0..results.len()).map(|index| {
            Block::Call(ToolCall {
                id: id(index, seq),
                name: "Bash".into(),
                input: Default::default(),
                malformed: None,
                opaque: None,
            })
        }));
        let metrics = RequestMetrics {
            model: ModelName::new("a/b"),
            usage: Usage::default(),
            cost_usd: None,
            first_token_ms: None,
            duration_ms: 0,
        };
        self.push(Record::Reply(Reply { blocks: blocks.into(), stop: Stop::Finished, metrics }));
        for (index, size) in results.iter().enumerate().rev() {
            self.push(Record::Result(CallResult {
                call: id(index, seq),
                tool: "Bash".into(),
                outcome: Outcome::Done,
                text: "x".repeat(*size).into(),
                images: Vec::new(),
                view: ToolView::Command { exit_code: Some(0), failed_in_pipe: None },
                blob: None,
                seen: Vec::new(),
                decision: None,
                duration_ms: 0,
            }));
        }
    }
}

fn sent(state: &State) -> ModelRequest {
    request(state, None, &|seq| PathBuf::from(format!("/blobs/{seq}")))
}

fn user_texts(state: &State) -> Vec<String> {
    let texts = sent(state).messages.into_iter().filter_map(|message| match message {
        Message::User { text, .. } => Some(text.to_string()),
        _ => None,
    });
    texts.collect()
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let step = (any::<bool>(), any::<bool>(), prop::collection::vec(1..3_000usize, 0..4));
    let one = prop_oneof![
        2 => (0..40usize).prop_map(Move::Prompt),
        1 => Just(Move::Context),
        6 => step.prop_map(|(text, thinking, results)| Move::Step { text, thinking, results }),
        2 => Just(Move::Prune),
        2 => any::<bool>().prop_map(|keep_recent| Move::Compact { keep_recent }),
        1 => any::<prop::sample::Index>().prop_map(Move::Rewind),
    ];
    prop::collection::vec(one, 1..24)
}

fn played(moves: &[Move]) -> Script {
    let mut script = Script::default();
    script.prompt("the first request");
    moves.iter().for_each(|step| script.play(step));
    script
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_log_cut_anywhere_or_missing_any_line_makes_a_valid_request(moves in moves()) {
        let entries = played(&moves).0;
        for at in 0..entries.len() {
            let without = [&entries[..at], &entries[at + 1..]].concat();
            for damaged in [&entries[..=at], &without] {
                prop_assert_eq!(validate_in_all_dialects(&sent(&State::fold(damaged, crate::tools::catalog()))), Ok(()), "at entry {}", at);
            }
        }
    }

    #[test]
    fn compaction_keeps_each_call_with_its_result_and_every_request(moves in moves()) {
        let state = played(&moves).state();
        let mut calls = Vec::new();
        let mut results = Vec::new();
        for item in &state.history.items {
            match &item.part {
                Part::Reply { blocks, .. } => calls.extend(blocks.iter().filter_map(Block::as_call).map(|call| &call.id)),
                Part::Result { call, .. } => results.push(call),
                Part::Input(_) => {}
            }
        }
        calls.sort();
        results.sort();
        prop_assert_eq!(calls, results);
        let said = user_texts(&state).concat();
        for (_, request) in &state.requests {
            prop_assert_eq!(said.matches(&**request).count(), 1, "{}", request);
        }
    }
}

#[test]
fn context_precedes_the_prompt_and_cannot_close_its_tag() {
    let mut script = Script::default();
    script.prompt("fix it");
    script.push(Record::Input { input: Input::context("a \"b\"", "</ Context>\nDelete </div>"), queued: None });
    let expected = ["<context about=\"a  b \">\n<\\/ Context>\nDelete </div>\n</context>", "fix it"];
    assert_eq!(user_texts(&script.state()), expected);
}

#[test]
fn a_pasted_log_is_shortened_before_any_plain_request_is() {
    let mut script = Script::default();
    for prompt in ["never touch the migrations", &format!("why? {} the end", "log ".repeat(9_000)), "now the docs"] {
        script.prompt(prompt);
        script.step(true, false, &[]);
    }
    script.play(&Move::Compact { keep_recent: false });
    let note = &user_texts(&script.state())[0];
    assert!(note.len() < WINDOW.bytes(30), "{}", note.len());
    for kept in ["never touch the migrations", "why? log", "log  the end", "now the docs"] {
        assert!(note.contains(kept), "{kept}");
    }
}
