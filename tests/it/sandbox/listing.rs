//! `/sandbox`, and grants that are asked for before a command starts.

use super::{answer, fetch, web_server};
use crate::shell::{on_runners, results};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock; [
    a_grant_is_added_and_removed_at_once,
    a_worktree_outside_is_asked_about_first,
    a_folder_is_not_made_ahead_of_mkdir,
]);

const LOCAL: &str = ".longrein/config.local.toml";

fn a_grant_is_added_and_removed_at_once(scene: Scene) {
    let port = web_server("127.0.0.1");
    let get = || bash(&fetch("127.0.0.1", port));
    let flags = [ALLOW, "--set=sandbox.hosts=repo.test", "--allowedTools=Outside(gh pr list *)"];
    let terminal = scene.screen([get(), say("Fetched."), get(), done()], &flags);
    terminal.submit("/sandbox").wait_for("repo.test").wait_for("Outside(gh pr list *)");
    terminal.send("p").wait_gone("add a host").paste("http").send(key::ENTER).wait_for("not a port");
    terminal.send("p").wait_gone("add a host").paste(&port.to_string()).send(key::ENTER).wait_for("may now reach port");
    assert_has(&scene.content(LOCAL).unwrap(), &[&port.to_string()]);
    terminal.send(key::ESC).wait_gone("add a host").submit("go").wait_for("Fetched.");

    terminal.submit("/sandbox").wait_for("Ports of this machine");
    // The port's row is the last but for the rule's.
    terminal.send(key::END).send(key::UP).send("x").wait_for("may no longer reach port");
    assert_lacks(&scene.content(LOCAL).unwrap(), &[&port.to_string()]);
    terminal.send(key::ESC).wait_gone("add a host").submit("again");
    answer(&terminal, "The command is waiting", "n");
    terminal.wait_for(DONE);
    assert_eq!(terminal.provider.results().iter().map(|it| it.contains("heron")).collect::<Vec<_>>(), [true, false]);
}

fn a_worktree_outside_is_asked_about_first(scene: Scene) {
    scene.commit_all();
    let command = "git worktree add ../beside -b beside";
    assert_has(&results(&scene, [command], &[])[0], &["did not run", "sandbox.writable"]);
    assert_eq!(scene.git(&["branch", "--list", "beside"]), "");
    let terminal = scene.screen([bash(command), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "The command is waiting", "y");
    terminal.wait_for(DONE);
    assert_has(&scene.git(&["worktree", "list"]), &["beside"]);
}

fn a_folder_is_not_made_ahead_of_mkdir(scene: Scene) {
    scene.file("~/out/kept", "");
    let command = "mkdir ~/out/new && touch ~/out/new/file";
    let terminal = scene.screen([bash(command), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "and runs it again", "y");
    terminal.wait_for(DONE);
    scene.holds("~/out/new/file", "");
}
