//! The desktop window, which `.ci/suites/desktop` builds and gives a display.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command};

use crate::detached::{Stopping, in_background, live, until_states};
use crate::support::*;

struct Window(Child);

impl Drop for Window {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

fn desktop(scene: &Scene, provider: &Provider) -> Command {
    let mut command = scene.program(Path::new(BINARY).with_file_name("longrein-desktop").to_str().unwrap(), provider);
    command.envs(["DISPLAY", "XAUTHORITY"].map(|name| (name, from_suite(name))));
    command.env("PATH", format!("{}:{}", scene.path("~/bin").display(), from_suite("PATH"))).env("NO_AT_BRIDGE", "1");
    command
}

fn xdotool(arguments: &str) -> bool {
    Command::new("xdotool").args(arguments.split(' ')).output().unwrap().status.success()
}

#[test]
#[ignore = "needs the window and a display"]
fn a_folder_is_chosen_a_waiting_session_is_announced_and_closing_ends_nothing() {
    let scene = Scene::new();
    let _stopping = Stopping(&scene);
    let notifier = scene.file("~/bin/notify-send", "#!/bin/sh\necho \"$@\" >>~/notified\n");
    std::fs::set_permissions(notifier, std::fs::Permissions::from_mode(0o755)).unwrap();
    let provider = Provider::new([write("a", "1")]);
    in_background(&scene, &provider, "Paint it", &[]);
    until_states(&scene, &["waiting"]);
    let mut window = Window(desktop(&scene, &provider).spawn().unwrap());
    eventually("it notifies", || {
        scene.content("~/notified").is_some_and(|text| text.contains("Waiting for you: Paint it"))
    });

    let other = scene.file("~/other/file", "").with_file_name("");
    eventually("the chooser opens", || {
        xdotool("search --onlyvisible --name Start.a.session.in windowfocus")
            || !xdotool(
                "search --onlyvisible --name ^longrein$ windowfocus mousemove --window %1 1020 105 click 1 sleep 1",
            )
    });
    assert!(xdotool(&format!("key ctrl+l type {}", other.display())));
    eventually("a session starts there", || xdotool("key Return sleep 1") && live(&scene).len() == 2);
    assert_eq!(Path::new(live(&scene)[1]["cwd"].as_str().unwrap()), other);

    assert!(xdotool("search --onlyvisible --name ^longrein$ windowquit"));
    eventually("the window has closed", || window.0.try_wait().unwrap().is_some());
    assert!(!scene.processes().iter().any(|line| line.ends_with("dashboard")));
    until_states(&scene, &["waiting", "idle"]);
}

#[test]
#[ignore = "needs the window and desktop-file-validate"]
fn its_launcher_entry_is_valid() {
    let scene = Scene::new();
    assert!(desktop(&scene, &Provider::new([])).arg("--install").status().unwrap().success());
    let entry = scene.path("~/.local/share/applications/longrein.desktop");
    assert!(Command::new("desktop-file-validate").arg(entry).status().unwrap().success());
}
