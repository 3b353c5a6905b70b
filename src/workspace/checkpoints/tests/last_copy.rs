//! Undo removes nothing that cannot be had again, and nothing of others.

use super::*;

fn with_a_large_file(set_up: &str) -> Project {
    let set_up = format!("mkdir app; head -c 1100000 /dev/zero > app/large; {set_up}");
    let project = Project::with(&set_up, |config| config.settings.checkpoints.max_file_mib = 1);
    let_the_file_clock_tick();
    project
}

#[test]
fn what_was_made_from_a_file_that_cannot_come_back_stays() {
    let project = with_a_large_file("");
    project.tool(1, "notes", "by a tool");
    project.command(1, "gzip app/large");
    let left = project.undo_as_offered();
    assert_eq!(left, [("app/large.gz".to_owned(), "it may hold all that is left of app/large".to_owned())]);
    assert!(project.path("app/large.gz").exists() && !project.path("notes").exists());
}

#[test]
fn a_renamed_folder_goes_back_whole() {
    let project = with_a_large_file(
        "printf 'node_modules\\n*.db\\n' > .gitignore; mkdir app/node_modules; echo x | tee app/a app/d.db app/node_modules/m",
    );
    let before = project.files();
    project.command(1, "mv app other");
    project.command(1, "mv other web");
    let after = project.files();
    assert_eq!(project.undo_as_offered(), []);
    assert!(project.files() == before);
    project.restore(Restore::Redo);
    assert!(project.files() == after);
}

#[test]
fn an_ignored_file_that_was_moved_in_and_edited_goes_back() {
    for project in Project::both("echo scratch > .gitignore; mkdir scratch; echo my notes > scratch/notes") {
        let before = project.files();
        project.command(1, "mv scratch/notes notes; perl -pi -e s/my/My/ notes");
        assert_eq!(project.undo_as_offered(), []);
        assert_eq!(project.files(), before);
    }
}

#[test]
fn what_another_session_wrote_starts_unselected() {
    let mut project = Project::new("");
    let first = project.checkpoints.clone();
    let watch = first.watch(1, Origin::Call, None);
    project.user("echo x > ours");
    first.save_so_far().unwrap();
    project.checkpoints = project.open("two");
    project.tool(1, "theirs", "x");
    project.command(1, "echo x > their-commands");
    assert_eq!(names(&first.after_command(watch, 1)), ["ours"]);
    project.checkpoints = first;
    let left: Vec<_> = project.undo_as_offered().into_iter().map(|(name, _)| name).collect();
    assert_eq!(left, ["their-commands", "theirs"]);
    assert_eq!(["ours", "theirs"].map(|name| project.text(name)), ["absent", "x"]);
}

#[test]
fn what_changed_while_only_a_job_ran_starts_unselected() {
    let project = Project::new("printf '1\\n2\\n' > a");
    let _job = project.checkpoints.watch(1, Origin::Job, None);
    project.user("echo mine > .env; perl -pi -e s/1/mine/ a");
    project.command(1, "echo x > made; perl -pi -e s/2/agent/ a");
    assert_eq!(project.undo_as_offered(), [(".env".into(), "it changed while only a background job ran".into())]);
    assert_eq!([".env", "made", "a"].map(|name| project.text(name)), ["mine\n", "absent", "mine\n2\n"]);
}

#[test]
fn an_ignored_file_that_has_moved_on_holds_up_nothing() {
    let project = Project::new("echo '*.db' > .gitignore; echo 0 | tee a dev.db");
    project.command(1, "echo 1 | tee a dev.db");
    project.user("echo 2 > dev.db");
    assert_eq!(project.undo_as_offered().len(), 1);
    assert_eq!(["a", "dev.db"].map(|name| project.text(name)), ["0\n", "2\n"]);
}

#[test]
fn nothing_is_selected_on_another_branch() {
    let set_up = "echo 0 > a; git init -qb main; git add a; git commit -qm A; git switch -qc topic";
    let project = Project::new(set_up);
    project.command(1, "rm a; git commit -qam B");
    project.user("git switch -q main; git rm -q a");
    let plan = project.checkpoints.plan(&Restore::Undo).unwrap();
    assert_eq!(
        plan.other_branch.unwrap(),
        "The branch has changed: these changes were made on topic, and you are on main."
    );
    assert!(plan.files.iter().all(|file| file.unselected.is_some()) && plan.files.len() == 1);

    let project = Project::new(&format!("{set_up}; echo 1 > a; git commit -qam B"));
    project.command(1, "git switch -q main");
    assert!(project.checkpoints.plan(&Restore::Undo).unwrap().other_branch.unwrap().contains("/undo git"));
    assert_eq!(project.restore(Restore::UndoWithGit).other_branch, None);
    assert_eq!(project.output("git status -sb"), "## topic\n");
}

#[test]
fn a_deleted_repository_comes_back() {
    let project = Project::new("mkdir sub; cd sub; echo 0 > a; git init -q; git add a; git commit -qm A");
    project.command(1, "rm -rf sub");
    project.restore(Restore::Undo);
    assert_eq!(project.output("cd sub; git fsck; git status --porcelain; git log --format=%s"), "A\n");
}

#[test]
fn a_read_only_folder_is_no_obstacle() {
    let project = Project::new("mkdir d; chmod 555 d");
    let before = project.files();
    project.command(1, "chmod u+w d; touch d/new; chmod u-w d");
    project.restore(Restore::Undo);
    assert_eq!(project.files(), before);
}

const BUILD_OUTPUT: &str = "printf 'dist/\\ntarget/\\n*.o\\n' > .gitignore; mkdir dist target ../outside
    echo old | tee a build.rs; echo only | tee dist/n target/n x.o ../outside/n";

fn left_by_undo(project: &Project) -> Vec<String> {
    project.undo_as_offered().into_iter().map(|(name, _)| name).collect()
}

#[test]
fn what_may_be_a_last_copy_stays_in_an_undo_and_in_a_review() {
    let cases = [
        (&["gzip app/large"][..], &["app/large.gz"][..]),
        (&["mv dist/n a"], &["a"]),
        (&["mv ../outside/n a"], &["a"]),
        (&["mv dist/n a", "perl -pi -e s/o/O/ a"], &["a"]),
        (&["mv dist/n a", "gzip a"], &["a.gz"]),
        (&["gzip dist/n; mv dist/n.gz ."], &["n.gz"]),
        (&["tar cf b.tar dist; rm -r dist"], &["b.tar"]),
        (&["gzip x.o"], &["x.o.gz"]),
        (&["tail -c 9 app/large > part; truncate -s -9 app/large"], &["part"]),
        (&["mv app/large b", "tail -c 9 b > part; truncate -s -9 b"], &["part"]),
        (&["split -b 800000 app/large p; ln -sf ../paa app/large"], &["paa", "pab"]),
        (
            &["split -b 800000 app/large p; rm app/large; mkdir app/large; mv pa? app/large"],
            &["app/large/paa", "app/large/pab"],
        ),
        (&["cp a b; cat app/large >> a"], &["b"]),
    ];
    for (scripts, expected) in cases {
        for review in [None, Some("work".to_owned())] {
            let project = with_a_large_file(BUILD_OUTPUT);
            let watch = project.checkpoints.watch(1, Origin::Call, review);
            for script in scripts {
                project.user(script);
                project.checkpoints.save_so_far().unwrap();
            }
            let claim = project.checkpoints.after_command(watch, 1).review;
            let contents = || expected.iter().map(|name| fs::read(project.path(name)).unwrap()).collect::<Vec<_>>();
            let before = contents();
            let left = claim.map_or_else(
                || left_by_undo(&project),
                |claim| {
                    let changes = project.checkpoints.command_changes(claim).unwrap().unwrap();
                    let outcome = changes.resolve(&changes.reject_all()).unwrap();
                    assert!(outcome.conflicted.is_empty(), "{scripts:?}");
                    outcome.last_copies.keys().map(|row| changes.diffs().nth(*row).unwrap().path.clone()).collect()
                },
            );
            assert_eq!(left, expected, "{scripts:?}");
            assert!(contents() == before, "{scripts:?}");
        }
    }
}

#[test]
fn an_unreviewed_file_that_was_moved_in_stays_and_is_named() {
    let project = with_a_large_file(BUILD_OUTPUT);
    let watch = project.checkpoints.watch(1, Origin::Job, Some("work".to_owned()));
    project.user("mv dist/n n; echo new > a");
    project.checkpoints.after_command(watch, 1);
    let said = project.checkpoints.revert_unreviewed().unwrap_err().to_string();
    assert!(said.starts_with("n (it was moved here") && said.ends_with("taken back: a."), "{said}");
    assert_eq!(["n", "a"].map(|name| project.text(name)), ["only\n", "old\n"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_watcher_sees_a_file_that_was_moved_in_and_rewritten_at_once() {
    let [_, project] = Project::both(BUILD_OUTPUT);
    project.command(1, "mv dist/n a; mv ../outside/n n; sed -i s/o/O/ a n build.rs");
    assert_eq!(left_by_undo(&project), ["a", "n"]);
}

#[test]
fn edits_beside_a_build_are_undone_whole() {
    let scripts = [
        "perl -pi -e s/old/new/ a build.rs; echo x > made; rm -r target x.o",
        "rm -r dist; mkdir dist; echo y | tee dist/n x.o made target/m; sed s/o/O/ a > dist/t; mv dist/t a",
        "gzip a; gzip -k build.rs; tar czf all.tar.gz dist; echo y > target/m",
        "mv a build.rs; rm -r target",
    ];
    for script in scripts {
        for project in Project::both(BUILD_OUTPUT) {
            let_the_file_clock_tick();
            project.command(1, script);
            assert_eq!(project.undo_as_offered(), [], "{script}");
            assert_eq!(project.output("cat a build.rs; ls made *.gz || true"), "old\nold\n", "{script}");
        }
    }
}

#[test]
fn what_changed_while_two_sessions_ran_commands_starts_unselected_in_both() {
    for saves_first in [0, 1] {
        let mut project = Project::new("");
        let sessions = [project.open("one"), project.open("two")];
        let first = sessions[0].watch(1, Origin::Call, None);
        project.user("touch early");
        let_the_file_clock_tick();
        let second = sessions[1].watch(1, Origin::Call, None);
        project.user("touch shared");
        sessions[saves_first].save_so_far().unwrap();
        sessions[1].after_command(second, 1);
        sessions[0].save_so_far().unwrap();
        project.user("touch late");
        sessions[0].after_command(first, 1);
        for session in sessions {
            project.checkpoints = session;
            let why = "another session had a command running when it changed";
            assert_eq!(project.undo_as_offered(), [("shared".into(), why.into())]);
        }
        assert_eq!(project.output("ls"), "shared\n");
    }
}

#[test]
fn a_job_or_a_command_in_another_worktree_is_no_overlap() {
    let project = Project::new("mkdir ../side");
    let side = Checkpoints::open(&project.config, &project.path("").with_file_name("side"), &SessionId::new("two"));
    let other = project.open("three");
    let _watches = [side.watch(1, Origin::Call, None), other.watch(1, Origin::Job, None)];
    project.command(1, "touch made");
    let plan = project.checkpoints.plan(&Restore::Undo).unwrap();
    assert!(!plan.files[0].unselected.as_ref().is_some_and(|why| why.contains("command running")));
}
