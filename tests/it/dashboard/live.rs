//! `/dashboard`: a session that is open in a terminal, followed and steered over HTTP.

use std::io::{BufRead, BufReader, Lines};
use std::net::TcpStream;
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::*;

struct Follower {
    lines: Lines<BufReader<TcpStream>>,
    session: String,
    since: Instant,
    /// The numbers of the entries that have arrived.
    entries: Vec<u64>,
}

impl Follower {
    fn connect(dashboard: &Dashboard, query: &str) -> Self {
        let mut lines = dashboard.open(&format!("GET /api/live?{query}"), &dashboard.credentials(), "").lines();
        let hello = lines.by_ref().map(Result::unwrap).find(|line| line.starts_with('{')).unwrap();
        let session = hello.parse::<Value>().unwrap()["session"].as_str().unwrap().to_owned();
        Self { lines, session, since: Instant::now(), entries: Vec::new() }
    }

    /// Heartbeats would keep a read waiting for ever, so the timeout is for the whole connection.
    fn line(&mut self) -> Option<String> {
        assert!(self.since.elapsed() < 2 * WAIT_TIMEOUT, "gave up waiting on the stream");
        self.lines.next().map(Result::unwrap)
    }

    /// The body of the next event that has `part` in it.
    fn until(&mut self, part: &str) -> Value {
        self.event_with(part)["body"].take()
    }

    fn event_with(&mut self, part: &str) -> Value {
        loop {
            let line = self.line().expect("the stream goes on");
            let Ok(event) = line.parse::<Value>() else { continue };
            self.entries.extend(event["body"]["committed"]["seq"].as_u64());
            if line.contains(part) {
                return event;
            }
        }
    }

    fn command(&self, dashboard: &Dashboard, command: Value) -> u16 {
        dashboard.post(&format!("/api/live/{}", self.session), &command)
    }

    fn submit(&self, dashboard: &Dashboard, text: &str) -> u16 {
        self.command(dashboard, json!({"command": "submit", "agent": "lead", "text": text, "when": "steer"}))
    }

    #[track_caller]
    fn assert_entries_run_from(&self, first: u64) {
        assert_eq!(self.entries, (first..first + self.entries.len() as u64).collect::<Vec<_>>());
    }
}

#[test]
fn the_first_answer_closes_the_question_on_both_sides() {
    let scene = Scene::new();
    let terminal = scene.screen([write("a.txt", "first\n"), write("b.txt", "second\n"), done()], &[]);
    let dashboard = Dashboard::of(&terminal);
    let mut page = Follower::connect(&dashboard, "");
    let answer = |ask: &Value, word: &str| json!({"command": "answer", "ask": ask, "answer": {"answer": word}});
    assert_eq!(page.submit(&dashboard, " "), 400);
    assert_eq!(page.command(&dashboard, json!({"command": "mode", "mode": "bypassPermissions"})), 400);
    assert_eq!(page.submit(&dashboard, "go"), 204);

    let first = page.until("\"asked\"")["live"]["asked"]["id"].take();
    assert_eq!(page.command(&dashboard, answer(&first, "allow")), 204);
    let second = page.until("\"asked\"")["live"]["asked"]["id"].take();
    terminal.wait_for("second").wait_armed().send("n");
    assert_eq!(page.until("\"settled\"")["live"]["settled"], second);
    page.command(&dashboard, answer(&second, "allow"));
    page.until("turn_ended");
    scene.holds("a.txt", "first\n");
    assert_eq!(scene.content("b.txt"), None);
    assert_lacks(&terminal.provider.turn(2).text(), &[&dashboard.token]);
}

#[test]
fn a_page_that_connects_again_misses_nothing_and_follows_clear() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let terminal = scene.screen([say("half and half").delta_chars(4).stall(1, &gate), done()], &[]);
    let dashboard = Dashboard::of(&terminal);
    let mut page = Follower::connect(&dashboard, "");
    page.submit(&dashboard, "go");
    page.until("half");
    let last = *page.entries.last().unwrap();

    let mut page = Follower::connect(&dashboard, &format!("session={}&after=%7B%22lead%22:{last}%7D", page.session));
    assert_eq!(page.until("half")["live"]["text"], "half");
    terminal.wait_for("Esc interrupt");
    page.command(&dashboard, json!({"command": "interrupt", "agent": "lead"}));
    assert_eq!(page.until("turn_ended")["committed"]["end"]["reason"], "interrupted");
    page.assert_entries_run_from(last + 1);
    gate.open();

    terminal.wait_for("Interrupted.").wait_gone("Esc interrupt").submit("/clear");
    while page.line().is_some() {}
    assert_eq!(page.submit(&dashboard, "too late"), 409);
    let mut next = Follower::connect(&dashboard, &format!("session={}&after=%7B%22lead%22:99%7D", page.session));
    next.submit(&dashboard, "again");
    next.until("turn_ended");
    next.assert_entries_run_from(1);
    terminal.wait_for(DONE);
}

#[test]
fn a_page_that_reconnects_gets_changes_that_depend_on_earlier_entries() {
    let scene = Scene::new();
    let terminal = scene.screen([write("a.txt", "first\n"), say("~~Gone~~")], &[ALLOW]);
    let dashboard = Dashboard::of(&terminal);
    let mut page = Follower::connect(&dashboard, "");
    page.submit(&dashboard, "go");
    assert_eq!(page.event_with("\"queued\"")["changes"][0]["prompts"][0]["text"], "go");
    assert_eq!(page.event_with("\"prompts\"")["changes"], json!([{"change": "queue", "prompts": []}]));
    let ended = page.event_with("turn_ended");
    assert_has(&ended["changes"].to_string(), &["1 file changed"]);

    let last = *page.entries.last().unwrap();
    let query = format!("session={}&after=%7B%22lead%22:{}%7D", page.session, last - 1);
    let mut page = Follower::connect(&dashboard, &query);
    assert_eq!(page.event_with("turn_ended"), ended);
    assert_eq!(page.entries, [last]);
}

#[test]
fn a_page_that_reads_nothing_holds_up_nobody() {
    let scene = Scene::new();
    // The calls and their diffs are more than the sockets hold, and the words more than a subscription does.
    let content = format!("{}\n", "x".repeat(999)).repeat(500);
    let writes = (0..6).map(|number| write(&format!("{number}.txt"), &content).delta_chars(100_000));
    let script: Vec<_> = writes.chain([say("word ".repeat(3_000)).delta_chars(5)]).collect();
    let flags = [ALLOW, "--set=context_window=100000000"];
    let terminal = scene.screen(script, &flags);
    let dashboard = Dashboard::of(&terminal);
    let (mut slow, mut fast) = (Follower::connect(&dashboard, ""), Follower::connect(&dashboard, ""));
    fast.submit(&dashboard, "go");
    assert_eq!(fast.until("turn_ended")["committed"]["end"]["reason"], "done");
    slow.until("turn_ended");
    slow.assert_entries_run_from(1);
    assert_eq!(slow.entries, fast.entries);
}
