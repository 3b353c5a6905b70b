//! No change is missed, and none is invented.

use proptest::prelude::*;

use super::*;

#[test]
fn every_kind_of_change_is_undone_and_redone() {
    let scripts = [
        "touch -r a stamp; echo two > a; touch -r stamp a",
        "rm a; printf '\\0\\377' > bin; chmod 750 bin; chmod 700 d",
        "mv d moved; echo more >> moved/e/f; mkdir -p d/x; echo new > d/x/y",
        "mkdir other; mv d t; mv other d; mv t other",
        "rm -r d; ln -s a d; ln -sfn d link",
        "rm a link; mkdir a link; echo in > a/f; mv d/e/f f; rm -r d; echo file > d",
        "ln a hard; echo more >> hard",
        "ln -f a d/e/f",
        "echo through > link; chmod 555 d/e",
        "echo x > \"$(printf 'new\\nline')\"; echo y > \"$(printf '\\377')\" || true",
    ];
    for script in scripts {
        for project in Project::both("echo one > a; mkdir -p d/e empty; echo deep > d/e/f; ln -s a link") {
            let before = project.files();
            assert_eq!(project.command(1, script).warnings, [""; 0], "{script}");
            let after = project.files();
            project.restore(Restore::Undo);
            assert_eq!(project.files(), before, "{script}");
            project.restore(Restore::Redo);
            assert_eq!(project.files(), after, "{script}");
            project.user("chmod -R u+w .");
        }
    }
}

#[test]
fn folders_stay_covered_when_they_are_made_moved_or_made_anew() {
    for project in Project::both("mkdir d") {
        for (set_up, file) in
            [("mkdir -p n/m", "n/m/f"), ("mv n a", "a/m/g"), ("mv a z", "z/m/h"), ("rmdir d; mkdir d", "d/f")]
        {
            project.command(1, set_up);
            assert_eq!(names(&project.command(1, &format!("echo x > {file}"))), [file]);
        }
    }
}

#[test]
fn a_write_through_a_name_outside_the_workspace_is_seen() {
    for project in Project::both("echo one > a; ln a ../outside") {
        assert_eq!(names(&project.command(1, "echo two > ../outside")), ["a"]);
    }
}

#[test]
fn more_events_than_the_kernel_queues_lose_nothing() {
    let [_, project] = Project::both("echo one > a");
    let watch = project.checkpoints.watch(1, Origin::Call, None);
    let queued =
        fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").map_or(0, |most| most.trim().parse().unwrap());
    for number in 0..usize::min(queued, 100_000) {
        fs::write(project.path(["padding/0", "padding/1"][number % 2]), "").unwrap();
    }
    project.user("echo two > a");
    assert_eq!(names(&project.checkpoints.after_command(watch, 1)), ["a"]);
}

#[test]
fn changed_ignore_rules_neither_invent_nor_hide_changes() {
    let set_up = "printf 'out/\\n*.key\\n' > .gitignore; mkdir out src; echo x | tee out/x my.key src/a";
    for project in Project::both(set_up) {
        let before = project.files();
        assert_eq!(names(&project.command(1, "echo src > .gitignore; echo y > src/a")), [".gitignore", "src/a"]);
        assert_eq!(names(&project.command(2, "echo y > out/x; echo y > src/b")), ["out/x"]);
        project.restore(Restore::Since { turn: 1 });
        assert_eq!(project.files(), before);
    }
}

#[test]
fn ignored_files_are_covered_but_build_output_and_gits_files_are_left() {
    let set_up =
        "printf '*.o\\n.env\\nnotes/\\n' > .gitignore; mkdir .git notes; echo old | tee a.o b.o .env notes/n .git/HEAD";
    for project in Project::both(set_up) {
        project.tool(1, "a.o", "tool\n");
        let recorded = project.command(1, "echo command | tee a.o b.o .env .git/HEAD; rm -r notes");
        assert_eq!(names(&recorded), ["a.o", "notes/n"]);
        let plan = project.restore(Restore::Undo);
        assert_eq!(plan.not_covered, ["b.o: it is ignored"]);
        assert!(plan.files.iter().any(|file| file.diff.path == ".env" && file.diff.hunks.is_empty()));
        let texts = ["a.o", ".env", "notes/n", "b.o", ".git/HEAD"].map(|name| project.text(name));
        assert_eq!(texts, ["old\n", "old\n", "old\n", "command\n", "command\n"]);
    }
}

#[test]
fn files_that_git_tracks_are_covered_whatever_the_ignore_rules_say() {
    let set_up = "printf '*.o\\nout/\\n' > .gitignore; mkdir -p out/d; echo old | tee a.o b.o out/d/kept out/d/x; \
        git init -q; git add -f a.o out/d/kept";
    for project in Project::both(set_up) {
        let recorded = project.command(1, "echo new | tee a.o b.o out/d/kept out/d/x out/made");
        assert_eq!(names(&recorded), ["a.o", "out/d/kept"]);
        project.restore(Restore::Undo);
        let texts = ["a.o", "out/d/kept", "b.o", "out/d/x"].map(|name| project.text(name));
        assert_eq!(texts, ["old\n", "old\n", "new\n", "new\n"]);
    }
}

#[test]
fn ordinary_files_come_first_when_room_is_short() {
    let set_up = "echo '*.bin' > .gitignore; mkdir -p d/e; head -c 400000 /dev/urandom | tee a.bin > d/e/source";
    let project = Project::with(set_up, |config| config.settings.checkpoints.max_total_mib = 1);
    let recorded = project.command(1, "rm d/e/source");
    assert_eq!(names(&recorded), ["d/e/source"]);
    assert!(recorded.warnings[0].contains("a.bin: there was no room"), "{recorded:?}");
    assert_eq!(project.command(1, "true").warnings, [""; 0]);
}

#[test]
fn interim_scans_do_not_change_the_net_result() {
    for project in Project::both("echo old | tee a b") {
        let before = project.files();
        let watch = project.checkpoints.watch(1, Origin::Call, None);
        for part in ["mv a b ..; echo x | tee scratch ../fetched", "echo new > ../b; rm scratch"] {
            project.user(part);
            let_the_file_clock_tick();
            project.checkpoints.save_so_far().unwrap();
        }
        project.user("mv ../a ../b ../fetched .");
        let recorded = project.checkpoints.after_command(watch, 1);
        assert_eq!((names(&recorded), recorded.warnings.len()), (vec!["b", "fetched"], 0));
        project.restore(Restore::Undo);
        assert_eq!(project.files(), before);
    }
}

#[test]
fn a_file_that_was_moved_in_is_not_removed() {
    let project = Project::new("echo only copy > ../data; echo x > a");
    let_the_file_clock_tick();
    assert!(project.command(1, "mv ../data data; mv a b").warnings[0].contains("data: it was moved here"));
    project.tool(1, "data", "edited");
    project.restore(Restore::Undo);
    assert_eq!(["data", "a", "b"].map(|name| project.text(name)), ["only copy\n", "x\n", "absent"]);
}

#[test]
fn what_is_beyond_a_limit_is_named_and_left_alone() {
    let project = Project::with("echo x > a", |config| config.settings.checkpoints.max_file_mib = 1);
    project.command(1, "echo y > a");
    let recorded = project.command(2, "head -c 1100000 /dev/zero > big; mkfifo pipe");
    assert_eq!(recorded.warnings, ["Undo does not cover big: it is larger than checkpoints.max_file_mib."]);
    let plan = project.restore(Restore::Undo);
    assert!(plan.files.is_empty() && plan.not_covered[0].starts_with("big: "));
    assert!(project.path("big").exists() && project.text("a") == "y\n");
    assert!(project.tool(3, "text", &"x".repeat(1_100_000)).unwrap().contains("max_file_mib"));

    let set_up = "mkdir -p d/deep; echo x | tee a d/b d/deep/1 d/deep/2";
    let project = Project::with(set_up, |config| config.settings.checkpoints.max_files = 4);
    let recorded = project.command(1, "echo y | tee a new d/deep/1");
    assert_eq!(names(&recorded), ["a", "new"]);
    assert!(recorded.warnings[0].contains("d/deep") && project.command(1, "true").warnings.is_empty());
    assert!(project.restore(Restore::Undo).not_covered[0].contains("d/deep"));
    assert_eq!(["a", "d/deep/1", "d/deep/2"].map(|name| project.text(name)), ["x\n", "y\n", "x\n"]);
}

#[test]
fn a_home_folder_is_covered_without_its_hidden_files() {
    let project = Project::with("mkdir .ssh", |config| config.paths.root = config.paths.home.clone());
    let recorded = project.command(1, "echo x | tee notes .ssh/key");
    assert_eq!(names(&recorded), ["notes"]);
    assert!(recorded.warnings[0].contains("home folder"));
}

#[test]
fn added_folders_are_covered() {
    let project =
        Project::with("mkdir ../more", |config| config.paths.extra = vec![config.paths.root.with_file_name("more")]);
    project.command(1, "echo x > ../more/f");
    project.restore(Restore::Undo);
    assert_eq!(project.text("../more/f"), "absent");
}

#[test]
fn a_job_that_ends_does_not_take_a_later_command_into_its_turn() {
    let project = Project::new("");
    let [job, command] =
        [(1, Origin::Job), (2, Origin::Call)].map(|(turn, origin)| project.checkpoints.watch(turn, origin, None));
    project.checkpoints.after_command(job, 1);
    project.user("echo x > made");
    project.checkpoints.save_so_far().unwrap();
    project.checkpoints.after_command(command, 2);
    assert_eq!(project.checkpoints.plan(&Restore::Undo).unwrap().turn, Some(2));
}

#[test]
fn under_a_job_each_change_is_recorded_once_and_in_order() {
    for project in Project::both("echo 0 > a") {
        let job = project.checkpoints.watch(1, Origin::Call, None);
        project.user("echo 1 > a");
        project.tool(1, "a", "2\n");
        project.tool(2, "b", "tool\n");
        project.command(2, "echo 3 > a");
        let plan = project.restore(Restore::Undo);
        let marks: Vec<_> = plan.files.iter().map(|file| (file.diff.path.as_str(), file.uncertain)).collect();
        assert_eq!((marks, project.text("a")), (vec![("a", true), ("b", false)], "2\n".to_owned()));
        assert_eq!(names(&project.checkpoints.after_command(job, 1)), [""; 0]);
        project.restore(Restore::Undo);
        assert_eq!(project.text("a"), "0\n");
    }
}

fn operation() -> impl Strategy<Value = String> {
    let path = || "[ab](/[ab]){0,2}";
    (0..10, path(), path(), "[xyz]{0,3}").prop_map(|(kind, path, other, text)| match kind {
        0 | 1 => format!("mkdir -p $(dirname {path}); echo {text} > {path}"),
        2 => format!("printf '\\0{text}' >> {path}"),
        3 => format!("rm -r {path}"),
        4 => format!("mkdir -p {path}"),
        5 | 6 => format!("mv {path} {other}"),
        7 => format!("ln -sfn {other} {path}"),
        8 => format!("chmod 7{}0 {path}", text.len()),
        _ => format!("cp -R {path} copy; mv copy {other}"),
    })
}

proptest! {
    #![proptest_config(crate::sys::seeded(40))]

    #[test]
    fn any_run_of_operations_is_undone_and_redone(turns in prop::collection::vec(prop::collection::vec(operation(), 1..6), 1..5)) {
        for project in Project::both("mkdir -p a/a; echo one > a/b; echo two > a/a/a; echo three > b") {
            let mut states = vec![project.files()];
            for (turn, operations) in (1..).zip(&turns) {
                for step in operations.chunks(3) {
                    project.command(turn, &format!("set +e; {}; true", step.join("; ")));
                }
                states.push(project.files());
            }
            states.dedup();
            for state in states.iter().rev().skip(1) {
                project.restore(Restore::Undo);
                prop_assert_eq!(&project.files(), state);
            }
            for state in &states[1..] {
                project.restore(Restore::Redo);
                prop_assert_eq!(&project.files(), state);
            }
            project.restore(Restore::Since { turn: 1 });
            prop_assert_eq!(&project.files(), &states[0]);
        }
    }
}
