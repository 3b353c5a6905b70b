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
        project.command(1, "mv scratch/notes notes; sed -i s/my/My/ notes");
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
    project.user("echo mine > .env; sed -i s/1/mine/ a");
    project.command(1, "echo x > made; sed -i s/2/agent/ a");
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
