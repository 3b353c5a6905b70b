//! Writing a prompt, and what reaches the model of it.

use crate::support::*;

#[test]
fn a_paste_is_one_draft_with_or_without_marks() {
    for paste in ["one\rtwo\rthree", "\x1b[200~one\rtwo\rthree\x1b[201~"] {
        let scene = Scene::new();
        let terminal = scene.screen([done()], &[]);
        terminal.send(paste).wait_for("│   three").wait_for("› one").send(key::ENTER).wait_for(DONE);
        assert_eq!(terminal.provider.turns().len(), 1);
        assert_has(&terminal.provider.turn(0).last(), &["one\ntwo\nthree"]);
    }
}

#[test]
fn a_long_paste_is_one_chip_and_is_sent_whole() {
    let scene = Scene::new();
    let log: String = (1..=300).map(|n| format!("log line {n}\n")).collect();
    let terminal = scene.screen([done()], &[]);
    terminal.paste(&log).wait_for("[Paste #1: 300 lines]").send(key::BACKSPACE).wait_for("Describe a task");
    terminal.paste(&log).wait_for("[Paste #2: 300 lines]").send(key::alt('e')).wait_for("log line 300");
    terminal.send(key::ctrl('c')).wait_for("Describe a task").paste(&log).submit(" why?").wait_for(DONE);
    let sent = terminal.provider.turn(0).last();
    assert_has(&sent, &["log line 1\n", "log line 300\n</pasted>\n why?"]);
    assert_eq!(sent.matches("log line").count(), 300);
}

#[test]
fn enter_steers_and_tab_queues_and_the_queue_can_be_edited() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let terminal = scene.screen([bash("true").stall(0, &gate), say("First done."), done()], &[ALLOW]);
    terminal.submit("go").provider.turn(0);
    terminal.wait_for("Type to steer").submit("use tabs").wait_for("Next step  use tabs");
    terminal.send("then test").wait_for("› then test").send(key::TAB).wait_for("Queued     then test");
    terminal.send(key::UP).wait_for("› then test").send(" it all").wait_for("it all").send(key::TAB);
    terminal.wait_for("Queued     then test it all");
    gate.open();
    terminal.wait_for(DONE);
    assert_has(&terminal.provider.turn(1).text(), &["use tabs"]);
    assert_lacks(&terminal.provider.turn(1).text(), &["then test"]);
    assert_eq!(terminal.provider.turn(2).text().matches("then test").count(), 1);
}

#[test]
fn after_an_interrupt_the_queue_waits_for_enter() {
    let (scene, gate) = (Scene::new(), Gate::default());
    let terminal = scene.screen([say("Never.").stall(0, &gate), done()], &[]);
    terminal.submit("go").provider.turn(0);
    terminal.wait_for("Thinking").send("later").wait_for("› later").send(key::TAB).wait_for("Queued");
    terminal.send(key::ESC).wait_for("go on with the queue").send(key::ENTER).wait_for(DONE);
    assert_eq!(terminal.provider.turn(1).text().matches("later").count(), 1);
}

#[test]
fn prompts_are_remembered_across_runs() {
    let scene = Scene::new();
    let mut first = scene.screen([say("One."), say("Two.")], &[]);
    first.submit("count the herons").wait_for("One.").submit("paint the shed").wait_for("Two.").send(key::ctrl('d'));
    first.finish();

    let second = scene.screen([], &[]);
    eventually("the history is loaded", || second.send(key::UP).text().contains("› count the herons"));
    second.send(key::ctrl('c')).wait_for("Describe a task").send(key::ctrl('r')).wait_for("Earlier prompts");
    second.send("shed").wait_for("1/1").send(key::ENTER).wait_gone("Earlier prompts").wait_for("› paint the shed");
}

#[test]
fn a_mention_is_completed_and_its_file_is_sent() {
    let scene = Scene::new();
    scene.file("src/shore birds.txt", "marmalade\n");
    scene.file("other.txt", "");
    let terminal = scene.screen([done()], &[]);
    terminal.send("see @shbi").wait_for("› @\"src/shore birds.txt\"").send(key::TAB);
    terminal.wait_gone("@shbi").submit("now").wait_for(DONE);
    assert_has(&terminal.provider.turn(0).text(), &["marmalade"]);
}

#[test]
fn a_shell_command_runs_without_the_model_which_sees_it_later() {
    let scene = Scene::new();
    let terminal = scene.screen([done()], &[]);
    terminal.submit("!echo $((6 * 7))-ran").wait_for("42-ran").wait_for("Describe a task");
    assert!(terminal.provider.turns().is_empty());
    terminal.submit("go").wait_for(DONE);
    assert_has(&terminal.provider.turn(0).text(), &["42-ran"]);
}

#[test]
fn a_dropped_image_is_attached_and_a_broken_one_is_refused() {
    let scene = Scene::new();
    let (good, broken) = (scene.path("a shot.png"), scene.file("broken.png", "not a picture"));
    image::RgbImage::new(8, 8).save(&good).unwrap();
    let terminal = scene.screen([done()], &[]);
    terminal.paste(&format!("'{}' {}", good.display(), broken.display())).wait_for("Cannot attach");
    terminal.wait_for(&format!("[Image #1] {}", broken.display())).send(key::ENTER).wait_for(DONE);
    assert_has(&terminal.provider.turn(0).text(), &["image/png"]);
}

#[test]
fn the_clipboards_image_is_attached_and_its_lack_is_named() {
    let scene = Scene::new();
    for name in ["osascript", "pngpaste", "xclip"] {
        let script = "#!/bin/sh\ncase \"$*\" in *image/png*) cat ~/clip.png && rm ~/clip.png;; *) exit 1;; esac\n";
        let helper = scene.file(format!("~/bin/{name}"), script);
        std::fs::set_permissions(helper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", scene.path("~/bin").display());
    let scene = scene.env("PATH", path).env("DISPLAY", "none");
    let terminal = scene.screen([done()], &[]);
    image::RgbImage::new(8, 6).save(scene.path("~/clip.png")).unwrap();
    // Images are read in turn, and the first read empties this clipboard.
    terminal.send(key::ctrl('v').repeat(2)).wait_for("Found no image on the clipboard").wait_gone("[Image #2]");
    terminal.wait_for("[Image #1]").send(key::ENTER).wait_for("image, 8 × 6");
    assert_has(&terminal.provider.turn(0).text(), &["image/png"]);
}

#[test]
fn editing_keys_are_rebound_in_the_draft_and_in_dialogs() {
    let scene = Scene::new();
    scene.file("~/.config/longrein/config.toml", "[keys]\ncut_to_space = [\"ctrl+t\"]\n");
    let terminal = scene.screen([], &[]);
    terminal.send("one two").send(key::ctrl('w')).send("!").wait_for("› one two!");
    terminal.send(key::ctrl('t')).send("six").wait_for("› one six");
    terminal.send(key::ctrl('p')).wait_for("Type to search").send("zzz").wait_for("Nothing matches");
    terminal.send(key::ctrl('t')).wait_for("Type to search");
}

#[test]
fn the_editor_gets_the_terminal_and_the_draft() {
    let scene = Scene::new();
    let editor = scene.file("~/editor", "echo editing; read -r more; printf ' %s' \"$more\" >> \"$1\"");
    let scene = scene.env("EDITOR", format!("sh {}", editor.display()));
    let terminal = scene.screen([], &[]);
    terminal.send("a draft").wait_for("a draft").send(key::ctrl('g')).wait_for("editing");
    assert!(terminal.modes_are_restored());
    terminal.send("and more\n").wait_for("› a draft and more").wait_for("Conversation");
}

#[test]
fn a_missing_editor_is_named_and_the_draft_stays() {
    let scene = Scene::new().env("EDITOR", "no-such-editor");
    let terminal = scene.screen([], &[]);
    terminal.send("a draft").wait_for("a draft").send(key::ctrl('g'));
    terminal.wait_for("Cannot run the editor no-such-editor").wait_for("› a draft");
}

#[test]
fn vim_keys_are_switched_on_for_good() {
    let scene = Scene::new();
    let mut terminal = scene.screen([], &[]);
    terminal.submit("/vim").wait_for("INSERT").send("one two").wait_for("one two").send(key::ESC).wait_for("NORMAL");
    terminal.send("0cwsix").wait_for("› six two").signal(Signal::TERM);
    terminal.finish();
    scene.screen([], &[]).wait_for("INSERT");
}

#[test]
fn keys_can_be_rebound_and_a_mistake_is_named() {
    let scene = Scene::new();
    scene.file("~/.config/longrein/config.toml", "[keys]\npalette = [\"ctrl+t\"]\n");
    scene.screen([], &[]).wait_for("Ctrl+T commands").send(key::ctrl('t')).wait_for("Type to search");

    scene.file("~/.config/longrein/config.toml", "[keys]\npallete = [\"ctrl+t\"]\n");
    let mut terminal = scene.screen([], &[]);
    assert_eq!(terminal.finish(), 2);
    assert_has(&terminal.text(), &["keys.pallete", "keys.palette"]);
}
