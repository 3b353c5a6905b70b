//! The desktop around the window.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const ICON: &[u8] = include_bytes!("../../assets/dashboard/icon.svg");

pub fn notify(text: &str) {
    if cfg!(target_os = "macos") {
        let script = "on run words\ndisplay notification (item 1 of words) with title \"longrein\"\nend run";
        run("osascript", &["-e", script, "--", text]);
    } else {
        run("notify-send", &["--", "longrein", &text.replace('&', "&amp;").replace('<', "&lt;")]);
    }
}

pub fn open_in_browser(address: &str) {
    if address.starts_with("https://") || address.starts_with("http://") {
        run(if cfg!(target_os = "macos") { "open" } else { "xdg-open" }, &[address]);
    }
}

pub fn install_launcher_entry() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "a launcher entry is made only on Linux");
    let usual = || Some(std::env::home_dir()?.join(".local/share"));
    let data = std::env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute()).or_else(usual);
    let data = data.context("cannot find the home folder; set HOME")?;
    let program = std::env::current_exe()?;
    let program = program.to_str().filter(|path| !path.contains(['"', '`', '$', '\\', '%', '\n']));
    let program = program.context("move this program to a path without quotes, $, % or a backslash")?;
    let entry = format!(
        "[Desktop Entry]\nType=Application\nName=longrein\nComment=A coding agent\nExec=\"{program}\" %f\n\
         Icon=longrein\nCategories=Development;\nStartupWMClass=longrein-desktop\n"
    );
    for (folder, name, content) in
        [("applications", "longrein.desktop", entry.as_bytes()), ("icons/hicolor/scalable/apps", "longrein.svg", ICON)]
    {
        let folder = data.join(folder);
        let writing = fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), content));
        writing.with_context(|| format!("cannot write to {}", folder.display()))?;
    }
    Ok(())
}

/// Nothing depends on it, and the window does not wait.
fn run(program: &str, arguments: &[&str]) {
    let mut command = Command::new(program);
    command.args(arguments);
    std::thread::spawn(move || command.status());
}
