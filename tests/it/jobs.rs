//! Commands in the background.

use std::io::Read;
use std::net::TcpStream;

use crate::shell::{SERVER, in_background, on_runners, until_exists};
use crate::support::*;

on_runners!(direct: Direct, os: Os, landlock: Landlock; [
    a_job_takes_input_and_can_be_stopped,
    the_users_browser_reaches_a_server,
    a_later_command_can_end_what_an_earlier_one_left,
]);

fn job(action: &str, id: u32) -> Reply {
    call("Job", json!({"action": action, "id": id}))
}

fn a_job_takes_input_and_can_be_stopped(scene: Scene) {
    let script = [
        in_background("read -r word; echo \"got $word\"; touch answered; sleep 600"),
        call("Job", json!({"action": "input", "id": "1", "text": "it's"})),
        bash(&until_exists("answered")),
        job("output", 1),
        job("output", 1),
        job("stop", 1),
        job("list", 0),
        job("output", 9),
        done(),
    ];
    let run = scene.run(script, &[ALLOW]).ok();
    let [started, _, _, first, second, stopped, list, unknown] = run.results().try_into().unwrap();
    assert_has(&started, &["job 1"]);
    assert_has(&first, &["got it's\n", "running"]);
    assert_has(&second, &["No new output"]);
    assert_has(&(stopped + &list + &unknown), &["Stopped job 1", "Job 1 (stopped)", "no job \"9\""]);
    assert_lacks(&run.sent(), &["Job 1 ended"]);
}

fn the_users_browser_reaches_a_server(scene: Scene) {
    let terminal = scene.screen([in_background(SERVER), done()], &[ALLOW]);
    terminal.submit("go").wait_for(DONE);
    let fetch = || {
        let mut word = [0; 5];
        let port: u16 = scene.content("port")?.parse().ok()?;
        TcpStream::connect(("127.0.0.1", port)).ok()?.read_exact(&mut word).ok().map(|()| word)
    };
    eventually("the server answers", || fetch() == Some(*b"heron"));
    terminal.submit("/jobs").wait_for("running for").send("x");
    eventually("the port has closed", || fetch().is_none());
}

fn a_later_command_can_end_what_an_earlier_one_left(scene: Scene) {
    let script = [bash("sleep 600 > /dev/null 2>&1 & echo $! > pid"), bash("kill $(cat pid) && echo ended"), done()];
    let [left, ended] = scene.run(script, &[ALLOW]).ok().results().try_into().unwrap();
    assert_has(&left, &["left running is job 1"]);
    assert_eq!(ended, "ended\n");
}

#[test]
fn an_end_wakes_an_idle_agent() {
    let scene = Scene::new();
    let command = format!("{}; echo heron-$((6 * 7)); exit 3", until_exists("go"));
    let terminal = scene.screen([in_background(&command), say("Waiting now."), done()], &[ALLOW]);
    terminal.submit("start").wait_for("Waiting now.");
    scene.file("go", "");
    terminal.wait_for(DONE);
    assert_has(&terminal.provider.turn(2).last(), &["Job 1 ended with exit code 3", "heron-42"]);
}

#[test]
fn ctrl_b_moves_a_command_to_the_background() {
    let scene = Scene::new();
    let terminal = scene.screen([bash("echo part-$((6 * 7)); sleep 600"), done()], &[ALLOW]);
    terminal.submit("go").wait_for("part-42").send(key::ctrl('b')).wait_for(DONE);
    assert_has(&terminal.provider.results()[0], &["part-42", "moved it to the background as job 1"]);
    eventually("it still runs", || scene.processes().contains(&"sleep 600".to_owned()));
}

#[test]
fn a_watcher_moves_by_itself() {
    let scene = Scene::new();
    scene.file("log", "");
    let script = [bash("tail -f log"), bash("echo 'Listening on nothing'; sleep 600"), done()];
    let results = scene.run(script, &[ALLOW]).ok().results();
    assert_has(&results.concat(), &["runs on as job 1", "runs on as job 2"]);
    eventually("they have ended with the session", || scene.processes().is_empty());
}

#[test]
fn a_spool_is_capped() {
    let scene = Scene::new();
    let flood = in_background("yes | head -c 18000000; touch flooded; yes");
    let run = scene.run([flood, bash(&until_exists("flooded")), job("output", 1), done()], &[ALLOW]).ok();
    let output = &run.results()[2];
    let (_, spool) = output.split_once("first 16 MiB in ").unwrap();
    assert_eq!(std::fs::metadata(spool.split(']').next().unwrap()).unwrap().len(), 16 << 20);
    assert!(output.len() <= 30_000);
}

#[test]
fn input_for_a_shell_passes_the_gate() {
    let scene = Scene::new();
    let input = call("Job", json!({"action": "input", "id": "1", "text": "touch made"}));
    let run = scene.run(
        [in_background("bash -s"), input, done()],
        &["--allowedTools=Bash(bash -s)", "--disallowedTools=Bash(touch *)"],
    );
    assert_has(&run.results()[0], &["job 1"]);
    assert_lacks(&run.results()[1], &["Sent"]);
}

#[test]
fn what_a_job_changes_is_recorded_and_the_sandboxs_stand_ins_are_not() {
    let scene = Scene::new();
    scene.file("a", "old\n");
    let job = in_background(&format!("{}; echo new > a", until_exists("../go")));
    let terminal = scene.screen([job, say("Waiting now."), done()], &[ALLOW]);
    terminal.submit("start").wait_for("Waiting now.");
    scene.file("../go", "");
    terminal.wait_for(DONE).submit("/diff").wait_for("+1 -1");
    assert_lacks(&terminal.text(), &[".claude", ".longrein"]);
}
