//! Telling what was blocked, and opening just that.

use super::{answer, fetch, script, web_server};
use crate::shell::{in_background, on_runners, results, until_exists};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock; [
    settings_open_hosts_ports_or_everything,
    a_path_is_granted_once,
    a_host_is_granted_always,
    a_held_connection_runs_nothing_twice,
    parallel_connections_share_a_question_and_a_no_stands,
    an_ecosystem_is_asked_about_once,
    a_job_asks_too,
    a_command_with_effects_is_not_run_again,
    only_the_command_that_was_shown_leaves_the_sandbox,
    a_headless_user_learns_of_a_block,
]);

/// Loopback too, but not a name for which commands bypass the proxy.
const HOST: &str = "127.0.0.2";

fn settings_open_hosts_ports_or_everything(scene: Scene) {
    let (far, near) = (web_server(HOST), web_server("127.0.0.1"));
    let tunnel = format!(
        "python3 -c 'import http.client as h, os; c = h.HTTPConnection(os.environ.get(\"HTTPS_PROXY\", \"http://{HOST}:{far}\")[7:])
if \"HTTPS_PROXY\" in os.environ: c.set_tunnel(\"{HOST}\", {far})
c.request(\"GET\", \"/\"); print(c.getresponse().read())'"
    );
    let commands = [&*fetch(HOST, far), &tunnel, &fetch("127.0.0.1", near)];
    let [host, _, port] = results(&scene, commands, &[]);
    assert_has(&host, &["403", &format!("blocked a connection to {HOST}")]);
    assert_has(&port, &[&format!("blocked a connection to port {near}")]);
    let reached = |setting: &str| results(&scene, commands, &[setting]).map(|result| result.contains("heron"));
    assert_eq!(reached(&format!("--set=sandbox.hosts=[\"{HOST}\"]")), [true, true, false]);
    assert_eq!(reached(&format!("--set=sandbox.ports=[{near}]")), [false, false, true]);
    assert_eq!(reached("--set=sandbox.network=true"), [true, true, true]);
}

fn a_path_is_granted_once(scene: Scene) {
    scene.file("~/out/kept", "");
    let (first, second) = (script(&scene, "echo x > ~/out/first"), script(&scene, "echo x > ~/out/second"));
    let terminal = scene.screen([bash(&first), bash(&second), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, &format!("write to {}", scene.path("~/out/first").display()), "y");
    answer(&terminal, &format!("write to {}", scene.path("~/out/second").display()), "n");
    terminal.wait_for(DONE);
    assert_eq!((scene.content("~/out/first"), scene.content("~/out/second")), (Some("x\n".to_owned()), None));
    assert_has(&terminal.provider.results().concat(), &["The user allowed it", "chose not to allow"]);
}

fn a_host_is_granted_always(scene: Scene) {
    let command = fetch(HOST, web_server(HOST));
    let terminal = scene.screen([bash(&command), bash(&format!("{command} # again")), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, &format!("reach {HOST}"), "a");
    terminal.wait_for(DONE);
    assert_eq!(terminal.provider.results().concat().matches("heron").count(), 2);
    assert_has(&scene.content(".longrein/config.local.toml").unwrap(), &[HOST]);
    assert_has(&results(&scene, [&command], &[])[0], &["heron"]);
}

fn a_held_connection_runs_nothing_twice(scene: Scene) {
    // The second process outlives the timeout, and shows when that has passed.
    let command = format!("echo once >> log; (sleep 3.5; touch late) & {}", fetch(HOST, web_server(HOST)));
    let terminal = scene.screen([call("Bash", json!({"command": command, "timeout": 3000})), done()], &[ALLOW]);
    terminal.submit("go").wait_for("The command is waiting");
    eventually("the timeout has passed", || scene.content("late").is_some());
    answer(&terminal, &format!("reach {HOST}"), "y");
    terminal.wait_for(DONE);
    scene.holds("log", "once\n");
    assert_has(&terminal.provider.results()[0], &["heron", "allowed it for this command"]);
}

fn parallel_connections_share_a_question_and_a_no_stands(scene: Scene) {
    let once = fetch(HOST, web_server(HOST));
    let thrice = script(&scene, &format!("{once} & {once} & wait; {once}"));
    let terminal = scene.screen([bash(&thrice), bash(&format!("{thrice} # second")), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, &format!("reach {HOST}"), "y");
    terminal.wait_for("# second");
    answer(&terminal, &format!("reach {HOST}"), "n");
    terminal.wait_for(DONE);
    let [allowed, declined] = terminal.provider.results().try_into().unwrap();
    assert_eq!((allowed.matches("heron").count(), declined.matches("chose not to allow").count()), (3, 1));
}

fn an_ecosystem_is_asked_about_once(scene: Scene) {
    // It plays the user's own proxy, so no request leaves this machine.
    let scene = scene.env("http_proxy", format!("http://{HOST}:{}", web_server(HOST))).env("no_proxy", "127.0.0.1");
    let command = script(&scene, &format!("{}; {}", fetch("pypi.org", 80), fetch("files.pythonhosted.org", 80)));
    let terminal = scene.screen([bash(&command), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "reach PyPI (pypi.org, files.pythonhosted.org", "a");
    terminal.wait_for(DONE);
    assert_eq!(terminal.provider.results()[0].matches("heron").count(), 2);
    assert_has(&scene.content(".longrein/config.local.toml").unwrap(), &["pypi.org", "files.pythonhosted.org"]);
}

fn a_job_asks_too(scene: Scene) {
    let command = format!("{}; {} > got", until_exists("go"), fetch(HOST, web_server(HOST)));
    let terminal = scene.screen([in_background(&command), done(), say("It has ended.")], &[ALLOW]);
    terminal.submit("go").wait_for(DONE);
    scene.file("go", "");
    answer(&terminal, &format!("reach {HOST}"), "y");
    terminal.wait_for("It has ended.");
    scene.holds("got", "b'heron'\n");
}

fn a_command_with_effects_is_not_run_again(scene: Scene) {
    scene.file("~/out/kept", "");
    scene.file("deep/log", "");
    let first = script(&scene, "echo once >> deep/log && echo x > ~/out/first");
    let [rest, later] = ["first", "later"].map(|name| script(&scene, &format!("echo x > ~/out/{name}")));
    let terminal = scene.screen([bash(&first), bash(&rest), bash(&later), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "it is not run again", "y");
    answer(&terminal, &format!("Blocked: a write to {}", scene.path("~/out/later").display()), "n");
    terminal.wait_for(DONE);
    scene.holds("deep/log", "once\n");
    assert_eq!((scene.content("~/out/first"), scene.content("~/out/later")), (Some("x\n".to_owned()), None));
    assert_has(&terminal.provider.results()[0], &["Exit code 1", "for your next command", "not run again"]);
}

fn only_the_command_that_was_shown_leaves_the_sandbox(scene: Scene) {
    scene.file("~/out/kept", "");
    let [shown, other] =
        ["shown", "other"].map(|name| script(&scene, &format!("echo x >> log; echo x > ~/out/{name}")));
    let terminal = scene.screen([bash(&shown), bash(&other), bash(&other), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "the model may repeat it", "u");
    terminal.wait_for(&format!("Blocked: a write to {}", scene.path("~/out/other").display()));
    assert_eq!(scene.content("~/out/other"), None);
    terminal.wait_armed().send("u").wait_for(DONE);
    assert_eq!((scene.content("~/out/shown"), scene.content("~/out/other")), (None, Some("x\n".to_owned())));
}

fn a_headless_user_learns_of_a_block(scene: Scene) {
    let quiet = format!("{} 2> /dev/null; true", fetch(HOST, web_server(HOST)));
    let run = scene.run([bash(&quiet), bash(&script(&scene, "echo x > ~/out")), done()], &[ALLOW]).ok();
    let way = format!("--set 'sandbox.hosts=[\"{HOST}\"]'");
    assert_has(&run.err, &[&format!("blocked a connection to {HOST}"), &way, "blocked a write to"]);
    assert_has(&run.results()[0], &[&way]);
}
