//! Telling what was blocked, and opening just that.

use super::{answer, fetch, script, web_server};
use crate::shell::{on_runners, results};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock; [
    settings_open_hosts_ports_or_everything,
    a_path_is_granted_once,
    a_host_is_granted_always,
    a_port_is_granted_or_the_command_runs_unconfined,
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

fn a_port_is_granted_or_the_command_runs_unconfined(scene: Scene) {
    let ports = [web_server("127.0.0.1"), web_server("127.0.0.1")];
    let [first, second] = ports.map(|port| bash(&fetch("localhost", port)));
    let terminal = scene.screen([first, second, done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, &format!("reach port {}", ports[0]), "y");
    answer(&terminal, &format!("reach port {}", ports[1]), "u");
    terminal.wait_for(DONE);
    let [granted, unconfined] = terminal.provider.results().try_into().unwrap();
    assert_has(&granted, &["heron", "allowed it"]);
    assert_has(&unconfined, &["heron", "outside it"]);
}
