//! Sessions apart from their terminal.

use serde_json::Value;

use crate::support::*;

/// Stops the scene's live sessions when it is dropped, so that a failed test leaves no process.
pub struct Stopping<'a>(pub &'a Scene);

impl Drop for Stopping<'_> {
    fn drop(&mut self) {
        for session in live(self.0) {
            self.0.command(&["stop", session["id"].as_str().unwrap_or_default()]);
        }
    }
}

pub fn live(scene: &Scene) -> Vec<Value> {
    serde_json::from_str(&scene.command(&["sessions", "--live", "--json"]).out).unwrap_or_default()
}

#[track_caller]
pub fn until_states(scene: &Scene, states: &[&str]) {
    eventually(&format!("the sessions are {states:?}"), || live(scene).iter().map(|it| &it["state"]).eq(states));
}

pub fn in_background(scene: &Scene, provider: &Provider, prompt: &str, flags: &[&str]) -> String {
    let arguments = [&["--bg", prompt, ASK_ABOUT_COMMANDS], &*scene.with_usual(flags)].concat();
    let run = scene.start(provider, &arguments).finish();
    assert_eq!(run.code, 0, "{}", run.err);
    run.out.trim_end().to_owned()
}

pub fn attach(scene: &Scene, provider: &Provider, id: &[&str]) -> Terminal {
    scene.terminal(provider, &[&[BINARY, "attach"], id].concat(), (120, 36))
}

#[test]
fn a_reply_goes_on_after_the_shell_is_back_and_attach_shows_it() {
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    let gate = Gate::default();
    let provider =
        Provider::new([say("Half, and the rest").delta_chars(4).stall(1, &gate).and(write("a", "1")), done()]);
    let mut first = scene.screen(&provider, &[ALLOW]);
    first.submit("Count the bees").wait_for("Half").submit("/detach");
    assert_eq!(first.finish(), 0);
    assert!(first.modes_are_restored());
    assert_has(&first.text(), &["longrein attach"]);
    first.hang_up();
    until_states(&scene, &["working"]);
    gate.open();
    until_states(&scene, &["idle"]);
    scene.holds("a", "1");

    let mut second = attach(&scene, &provider, &[]);
    second.wait_for("Count the bees").wait_for(DONE).submit("/exit");
    assert_eq!(second.finish(), 0);
    eventually("its process is gone", || scene.processes().is_empty());
    assert_eq!(scene.command(&["sessions", "--json"]).json()[0]["state"], "closed");
}

#[test]
fn a_question_waits_for_all_clients_and_stop_ends_them() {
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    let provider = Provider::new([write("a", "violet\n"), done()]);
    let id = in_background(&scene, &provider, "go", &[]);
    until_states(&scene, &["waiting"]);
    assert_eq!(scene.command(&["sessions", "--json"]).json()[0]["state"], "waiting");
    let mut terminals = [attach(&scene, &provider, &[&id]), attach(&scene, &provider, &[])];
    terminals[1].wait_for("violet");
    terminals[0].wait_for("violet").wait_armed().send("y");
    terminals[1].wait_for(DONE);
    scene.holds("a", "violet\n");
    assert_eq!(attach(&scene, &provider, &["--disallowedTools=Bash"]).finish(), 2);

    scene.command(&["stop", &id]).ok();
    for terminal in &mut terminals {
        terminal.finish();
        assert_has(&terminal.text(), &["ended elsewhere"]);
    }
    eventually("its process is gone", || scene.processes().is_empty());
    assert_has(&scene.command(&["stop", &id]).ok().out, &["ended already"]);
    assert_eq!(scene.command(&["stop", "nothing"]).code, 2);
}

#[test]
fn a_lost_terminal_ends_the_session_unless_it_is_to_keep_running() {
    for (keeps, states) in [(false, &[][..]), (true, &["idle"])] {
        let scene = Scene::new();
        let _stopping = Stopping(&scene);
        let mut terminal = scene.screen([done()], &[&format!("--set=sessions.keep_running={keeps}")]);
        terminal.submit("go").wait_for(DONE);
        terminal.hang_up();
        terminal.finish();
        until_states(&scene, states);
    }
}

#[test]
fn neither_a_page_nor_a_killed_client_decides_when_a_session_ends() {
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    let provider = Provider::new([done()]);
    let id = in_background(&scene, &provider, "go", &[]);
    provider.turn(0);
    let dashboard = Dashboard::serve(&scene);
    let mut page = dashboard.open(&format!("GET /api/live?id={id}"), &dashboard.credentials(), "");
    assert!(!std::io::BufRead::fill_buf(&mut page).unwrap().is_empty());
    let mut first = scene.terminal(&provider, &[BINARY, "--continue"], (120, 36));
    first.wait_for(DONE).signal(Signal::TERM);
    assert_eq!(first.finish(), 143);

    let mut second = attach(&scene, &provider, &[&id]);
    second.wait_for(DONE).submit("/clear").wait_gone(DONE).submit("/exit");
    assert_eq!(second.finish(), 0);
    until_states(&scene, &[]);
}

#[test]
fn an_idle_session_ends_and_attach_resumes_it_from_any_folder() {
    let mut scene = Scene::new();
    let provider = Provider::new([done()]);
    let id = in_background(&scene, &provider, "Count the bees", &["--set=sessions.idle_seconds=1"]);
    eventually("its process is gone", || scene.processes().is_empty());
    scene.cwd = scene.home.clone();
    attach(&scene, &provider, &[&id]).wait_for("Count the bees").wait_for(DONE);
}

#[test]
fn a_terminal_hears_of_a_waiting_session_in_another_project_and_turns_to_it() {
    let mut scene = Scene::new();
    let terminal = scene.screen([say("Here.")], &[]);
    terminal.submit("Stay").wait_for("Here.");
    until_states(&scene, &["idle"]);
    scene.cwd = scene.file("~/other/file", "").with_file_name("");
    let _stopping = Stopping(&scene);
    let provider = Provider::new([write("a", "violet\n"), done()]);
    in_background(&scene, &provider, "Paint it", &[]);
    terminal.wait_for("waits for you").submit("/sessions").wait_for("other: Paint it").send(key::ENTER);
    terminal.wait_for("violet").wait_armed().send("y").wait_for(DONE).submit("/exit");
    until_states(&scene, &["idle"]);
    assert_eq!(live(&scene)[0]["title"], "Stay");
}

#[test]
fn a_killed_session_is_not_listed_and_a_failed_start_is_an_error() {
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    let terminal = scene.screen([], &[]);
    until_states(&scene, &["idle"]);
    terminal.signal(Signal::KILL);
    until_states(&scene, &[]);
    let run = scene.command(&["--bg", "go", "--model=nowhere/x"]);
    assert_eq!((run.code, run.out.as_str()), (2, ""));
}

#[test]
fn another_version_is_told_what_to_do() {
    use std::io::{Read, Write};
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    in_background(&scene, &Provider::new([]), "", &[]);
    let folder = scene.path("~/.local/share/longrein/private/live").read_dir().unwrap().next().unwrap().unwrap();
    let mut socket = std::os::unix::net::UnixStream::connect(folder.path().join("socket")).unwrap();
    socket.write_all(b"{\"hello\": {\"version\": \"99\"}}\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    assert_has(&answer, &["another version", "kill"]);
}

#[test]
fn a_command_cannot_reach_its_session() {
    for runner in ["--set=sandbox.network=false", "--set=sandbox.runner=direct"] {
        let scene = Scene::new();
        let _stopping = Stopping(&scene);
        let stop = format!("for id in $(cat id); do HOME={} {BINARY} stop $id; done; echo tried", scene.home.display());
        let gate = Gate::default();
        let provider = Provider::new([say("Wait").stall(0, &gate).and(bash(&stop)), done()]);
        let id = in_background(&scene, &provider, "go", &[ALLOW, runner]);
        scene.file("id", id);
        gate.open();
        assert_has(&provider.turn(1).results()[0], &["tried"]);
        assert_lacks(&provider.results()[0], &["Stopped"]);
        until_states(&scene, &["idle"]);
    }
}
