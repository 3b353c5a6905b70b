//! Seeded random scripts: undone and redone against snapshots, and tried first against direct runs.
//!
//! `LONGREIN_TEST_SEEDS` sets how many seeds are run.

use std::process::Command;

use fastrand::Rng;

use super::tree::{Tree, tree};
use crate::support::*;

const TURNS: usize = 3;
const FILES: [&str; 9] = ["a", "b", "c", "d/x", "d/y", "d/e/z", "f/x", "local.db", "scratch/notes"];
const FOLDERS: [&str; 5] = ["d", "d/e", "f", "scratch", "c"];
const SET_UP: &str = r"mkdir -p d/e scratch; printf '*.db\nscratch/\n' > .gitignore; seq 30 > shared
    for name in a b d/x d/e/z local.db scratch/notes; do echo first $name > $name; done
    find . -type f -exec touch -t 202001010000 {} +";

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("LONGREIN_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

/// Any step may fail, as when its file is not there.
fn steps(random: &mut Rng) -> Vec<String> {
    let step = |_| {
        let [file, other] = [(); 2].map(|()| random.choice(FILES).unwrap());
        let [folder, other_folder] = [(); 2].map(|()| random.choice(FOLDERS).unwrap());
        let word = random.u16(..);
        match random.u8(..19) {
            0 | 1 => format!("echo {word} > {file}"),
            2 => format!("echo {word} >> {file}"),
            3 => format!("perl -pi -e 's/^/{word}/' {file}"),
            4 => format!("printf '\\0\\377{word}' > {file}"),
            5 => format!("rm -f {file}"),
            6 => format!("rm -rf {folder}"),
            7 => format!("mkdir -p {folder}"),
            8 => format!("mv -f {file} {other}"),
            9 => format!("mv -f {folder} {other_folder}"),
            // On macOS the copy would take the old birth time too, and so count as moved in.
            10 if cfg!(target_os = "macos") => format!("cp {file} {other}"),
            10 => format!("cp -p {file} {other}"),
            11 => format!("chmod {} {file}", random.choice(["u+x", "u-w", "go-r"]).unwrap()),
            12 => format!("chmod {} {folder}", random.choice(["700", "555", "1777"]).unwrap()),
            13 => format!("ln -sfn {other} {file}"),
            14 => format!("ln -f {file} {other}"),
            15 => format!("touch {file}"),
            16 => format!(": > {file}"),
            17 => format!("rm -rf {folder}; echo {word} > {folder}"),
            _ => format!("chmod u+w {folder}; echo {word} > {folder}/x; chmod u-w {folder}"),
        }
    };
    (0..6).map(step).collect()
}

fn shell(scene: &Scene, script: &str) {
    assert!(Command::new("sh").args(["-c", script]).current_dir(&scene.work).output().unwrap().status.success());
}

/// The command that runs `steps`, which the gate cannot see into.
fn command(scene: &Scene, steps: &[String]) -> String {
    format!("sh {}", scene.file("~/script.sh", steps.join("\n") + "\ntrue\n").display())
}

/// `snapshot` as it should be once the user has made `edits`: to a file of their own, and to the end of a shared one.
fn with_users_edits(snapshot: &Tree, edits: &str) -> Tree {
    let mut expected = snapshot.clone();
    for name in ["mine", "shared"] {
        let content = expected.get_mut(name).unwrap();
        *content = format!("{}{}", content.split("user").next().unwrap(), edits.escape_default());
    }
    expected
}

#[test]
fn undo_and_redo_give_the_snapshots_with_the_users_edits() {
    for seed in seeds(4) {
        let mut random = Rng::with_seed(seed);
        let scene = Scene::new();
        // With more files, changes are watched for instead of scanned for.
        let padding = if seed % 2 == 0 { "" } else { "mkdir padding; cd padding; touch $(seq 110)" };
        shell(&scene, &format!("{SET_UP}; : > mine; {padding}"));
        let mut snapshots = vec![tree(&scene.work)];
        let mut edits = String::new();
        let mut user_edits = || {
            shell(&scene, &format!("echo user {} | tee -a mine >> shared", edits.len()));
            edits += &format!("user {}\n", edits.len());
            edits.clone()
        };
        let mut story = format!("seed {seed}");
        for turn in 0..TURNS {
            let steps = [steps(&mut random), vec![format!("perl -0pi -e 's/^/{turn}/' shared")]].concat();
            story += &format!("\n{}", steps.join("; "));
            let flags: &[&str] = if turn == 0 { &[ALLOW] } else { &[ALLOW, "--continue"] };
            scene.run([bash(&command(&scene, &steps)), done()], flags).ok();
            snapshots.push(tree(&scene.work));
            user_edits();
        }
        let undos = (0..TURNS).rev().map(|turn| ("undo", turn));
        for (verb, turn) in undos.chain((1..=TURNS).map(|turn| ("redo", turn))) {
            let edits = user_edits();
            let run = scene.command(&[verb]);
            let expected = with_users_edits(&snapshots[turn], &edits);
            assert_eq!(tree(&scene.work), expected, "{verb} to {turn}, {story}\n{}{}", run.out, run.err);
        }
        shell(&scene, "chmod -R u+w .");
    }
}

/// The files from the oldest to the newest, each with the number of its hard links.
#[cfg(target_os = "linux")]
fn ages_and_links(scene: &Scene) -> Vec<(String, u64)> {
    use std::os::unix::fs::MetadataExt;

    let mut files: Vec<_> =
        super::tree::entries(&scene.work).into_iter().filter(|(_, found)| found.is_file()).collect();
    files.sort_by_key(|(_, found)| found.modified().unwrap());
    files.into_iter().map(|(name, found)| (name, found.nlink())).collect()
}

#[cfg(target_os = "linux")]
#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn a_tried_command_gives_the_tree_of_a_direct_one() {
    let mut tried = 0;
    for seed in seeds(6) {
        // The pause is longer than a tick of the file clock, so that no two steps share a time.
        let steps: Vec<_> = steps(&mut Rng::with_seed(seed)).into_iter().map(|step| step + "; sleep 0.02").collect();
        let [direct, scene] = [(); 2].map(|()| crate::shell::Runner::Os.scene());
        [&direct, &scene].into_iter().for_each(|scene| shell(scene, SET_UP));
        direct.run([bash(&command(&direct, &steps)), done()], &[ALLOW]).ok();

        let terminal = scene.screen([bash(&command(&scene, &steps)), done()], &["--set=sandbox.try_first=true"]);
        terminal.submit("go");
        let questions = ["Keep the result", "Run this command"];
        terminal.wait_until("it asks", |screen| questions.iter().any(|question| screen.contains(question)));
        let question = questions.into_iter().find(|question| terminal.text().contains(question)).unwrap();
        tried += usize::from(question == questions[0]);
        crate::sandbox::answer(&terminal, question, "y");
        terminal.wait_until("it goes on", |screen| screen.contains(DONE) || screen.contains("to go ahead"));
        if !terminal.text().contains(DONE) {
            terminal.submit("confirm").wait_for(DONE);
        }

        let story = format!("seed {seed}: {}\n{}", steps.join("; "), terminal.text());
        assert_eq!(tree(&scene.work), tree(&direct.work), "{story}");
        assert_eq!(ages_and_links(&scene), ages_and_links(&direct), "{story}");
        [&direct, &scene].into_iter().for_each(|scene| shell(scene, "chmod -R u+w ."));
    }
    assert!(tried > 0, "every script was run for real");
}
