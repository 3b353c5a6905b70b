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
    command.env("DISPLAY", from_suite("DISPLAY")).env("GSETTINGS_BACKEND", "memory");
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
    // With no window manager, the focus follows the pointer, and a window that has it does not notify.
    assert!(xdotool("mousemove 1390 990"));
    let window = Window(desktop(&scene, &provider).spawn().unwrap());
    eventually("it notifies", || {
        scene.content("~/notified").is_some_and(|text| text.contains("Waiting for you: Paint it"))
    });

    let chooser = "search --onlyvisible --name Start.a.session.in";
    let button = "mousemove 985 124 click 1 sleep 3";
    eventually("the chooser opens", || xdotool(chooser) || !xdotool(button));
    let choose_home =
        format!("{chooser} windowfocus sleep 1 key --window 0 alt+Home sleep 1 key --window 0 alt+o sleep 1");
    let is_at_home = |session: &serde_json::Value| session["cwd"] == scene.home.to_str().unwrap();
    eventually("a session starts there", || {
        xdotool(&choose_home);
        live(&scene).iter().any(is_at_home)
    });

    drop(window);
    eventually("its dashboard has ended", || !scene.processes().iter().any(|line| line.ends_with("dashboard")));
    assert!(live(&scene).iter().any(|session| session["state"] == "waiting"));
    assert!(live(&scene).iter().any(is_at_home));
}

#[test]
#[ignore = "needs the window and desktop-file-validate"]
fn its_launcher_entry_is_valid() {
    let scene = Scene::new();
    assert!(desktop(&scene, &Provider::new([])).arg("--install").status().unwrap().success());
    let entry = scene.path("~/.local/share/applications/longrein.desktop");
    assert!(Command::new("desktop-file-validate").arg(entry).status().unwrap().success());
}
