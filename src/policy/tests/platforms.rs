//! What the gate knows of macOS and Windows. `tests/it/spelling.rs` has the file systems that ignore case.

use super::*;

fn on(platform: Platform) -> Gate {
    Gate { platform, ..Gate::new() }
}

#[test]
fn text_that_bash_3_would_run_is_not_taken_for_text() {
    let misread = [
        "echo \"$(cat <<'E'\n) $(touch x)\nE\n)\"",
        "echo \"$(cat <<'E'\nit's\nE\n)\"",
        "echo $(echo # ) `touch x`\n)",
        "echo `echo $(case a in a) echo;; esac)`",
    ];
    let plain = ["echo \"$(cat <<'E'\n## Fix (a) \"b's\"\nE\n)\"", "echo $(echo ')' \"$(echo \\))\" a#b)"];
    on(Platform::MacOs).check(Asked, &misread).check(Allowed, &plain);
    on(Platform::Linux).check(Allowed, &misread);
    on(Platform::MacOs).allow("Bash").deny("Bash(touch *)").check(Asked, &misread);
}

#[test]
fn the_programs_of_macos_hide_nothing() {
    let started = ["arch -x86_64 touch x", "caffeinate -i touch x", "xcrun touch x", "gtimeout 9 touch x"];
    on(Platform::MacOs).allow("Bash").deny("Bash(touch *)").check(Denied, &started);
    on(Platform::MacOs).check(Allowed, &["arch"]).check(
        Asked,
        &["arch -arm64 make", "base64 --output=b a.txt", "grep -rS x links", "pbpaste", "open a.txt", "brew install x"],
    );
    let risky = [
        "security find-generic-password -s x -w",
        "security -q dump-keychain",
        "diskutil eraseDisk APFS x disk9",
        "find -x ../outside -delete",
    ];
    on(Platform::MacOs)
        .allow("Bash")
        .check(Risky, &risky)
        .check(Allowed, &["security list-keychains", "diskutil list"]);
}

#[test]
fn a_review_does_not_stand_in_for_programs_that_act_beyond_the_sandbox() {
    let of_macos = ["open -a Terminal x.command", "osascript -e x", "launchctl load x", "defaults write a b c"];
    on(Platform::MacOs).mode(Mode::Review).check(Asked, &of_macos).check(Allowed, &["defaults read a", "./a.exe"]);
    on(Platform::Wsl).mode(Mode::Review).check(Asked, &["cmd.exe /c dir", "/mnt/c/a.EXE"]);
    on(Platform::Linux).mode(Mode::Review).check(Allowed, &["open a.txt", "./a.exe"]);
    on(Platform::Wsl).allow("Bash").deny("Bash(git push *)").check(Denied, &["Git.exe push origin"]);
}

#[test]
fn each_systems_own_secrets_are_refused() {
    let of_macos = ["Read:~/Library/Keychains/login.keychain-db", "Read:/.vol/1/2", "Read:/.nofollow/a"];
    on(Platform::MacOs).allow("Read").check(Denied, &of_macos).check(Allowed, &["Read:/private/etc/ssl/cert.pem"]);
    let mut gate = on(Platform::Wsl).allow("Read");
    gate.config.env = gate.config.env.with([("PATH", "/nowhere/Users/me/AppData/Local/Microsoft/WindowsApps")]);
    gate.check(Denied, &["Read:/nowhere/Users/me/.kube/config"]).check(Allowed, &["Read:/nowhere/Users/me/notes"]);
    assert!(gate.policy().hidden_paths().contains(&"/nowhere/Users/me/.ssh".into()));
}

#[test]
fn protected_names_are_known_in_any_spelling() {
    let gate = Gate::new().mode(Mode::AcceptEdits);
    gate.check(Denied, &["Write:.ENV", "Write:.SSH/config", "Write:id_r\u{17f}a"]);
    gate.check(Risky, &["Write:.mcp.j\u{17f}on", "Write:.G\u{200c}it/hooks/x", "Write:.longrein/con\u{fb01}g.toml"]);
}
