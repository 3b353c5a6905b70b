//! Taking changes back spares the user's work, and survives a kill.

use super::*;

#[test]
fn the_users_changes_between_and_after_calls_stay() {
    for project in Project::both("printf 'a\\nb\\nc\\nd\\n' > f") {
        project.tool(1, "f", "A\nb\nc\nd\n");
        project.user("printf 'A\\nmine\\nc\\nd\\n' > f; echo mine > x");
        project.command(1, "printf 'A\\nmine\\nC\\nd\\n' > f; mkdir made; touch made/it");
        project.user("echo later >> f; echo mine > made/mine");
        let changes = project.checkpoints.changes(DiffScope::Session).unwrap();
        assert_eq!(
            changes.iter().map(|file| (&*file.path, file.added)).collect::<Vec<_>>(),
            [("f", 2), ("made/it", 0)]
        );
        project.restore(Restore::Undo);
        let texts = ["f", "x", "made/it", "made/mine"].map(|name| project.text(name));
        assert_eq!(texts, ["a\nmine\nc\nd\nlater\n", "mine\n", "absent", "mine\n"]);
    }
}

#[test]
fn a_conflict_changes_nothing_until_its_file_is_left_out() {
    let cases = [
        ("echo new > d/f", "echo mine > d/f"),
        ("echo new > d/f", "rm d/f"),
        ("rm d/f", "echo mine > d/f"),
        ("rm d/f", "rmdir d; mkdir ../elsewhere; ln -s ../elsewhere d"),
        ("rm d/f; mkdir d/f", "touch d/f/mine"),
    ];
    for (command, user) in cases {
        let project = Project::new("mkdir d; echo old | tee a d/f");
        project.command(1, &format!("echo new > a; {command}"));
        project.user(user);
        let mut files = project.files();
        assert!(project.checkpoints.plan(&Restore::Undo).unwrap().files[1].conflict.is_some(), "{user}");
        assert!(project.refusal(Restore::Undo).contains("d/f ("));
        assert_eq!(project.files(), files);
        project.checkpoints.restore(&Restore::Undo, &["d/f".to_owned()]).unwrap();
        files.insert(project.path("a"), file_node("old\n"));
        assert_eq!(project.files(), files);
        assert_eq!(project.refusal(Restore::Undo), "There is nothing to undo.");
    }
}

#[test]
fn a_hunk_or_a_file_can_be_reverted_as_it_was_shown() {
    let text = |top: &str, end: &str| format!("{top}\n{}{end}\n", "keep\n".repeat(10));
    let project = Project::new("");
    fs::write(project.path("f"), text("a", "z")).unwrap();
    project.tool(1, "f", &text("b", "z"));
    project.tool(2, "f", &text("c", "y"));
    let part =
        |extent, hunk| Restore::Part { extent, shown: project.checkpoints.changes(extent).unwrap().remove(0), hunk };
    let outdated = part(DiffScope::Turn, Some(1));
    project.restore(part(DiffScope::Turn, Some(0)));
    assert_eq!(project.text("f"), text("b", "y"));
    assert!(project.refusal(outdated).contains("has changed since it was shown"));
    project.restore(part(DiffScope::Session, None));
    assert_eq!(project.text("f"), text("a", "z"));
    assert_eq!(project.checkpoints.changes(DiffScope::Session).unwrap(), []);
    project.restore(Restore::Redo);
    project.restore(Restore::Undo);
    assert_eq!(project.text("f"), text("b", "z"));
}

#[test]
fn a_listing_compares_only_the_files_that_have_changed_since_the_last() {
    let project = Project::new("echo 0 > a; echo 0 > b; chmod 644 a");
    let listed = || project.checkpoints.changes(DiffScope::Session).unwrap();
    project.command(1, "echo 1 > a; echo 1 > b");
    let first = listed();
    project.command(1, "echo 2 > b");
    let second = listed();
    assert!(Arc::ptr_eq(&first[0].hunks[0].lines, &second[0].hunks[0].lines));
    assert_eq!(&*second[1].hunks[0].lines[1].text, "2\n");
    project.command(1, "chmod 755 a");
    assert_eq!(listed()[0].notes, ["mode 644 → 755"]);
}

#[test]
fn the_model_is_told_once_of_a_restore_by_another_process() {
    let project = Project::new("");
    project.tool(1, "deep/er/f", "new");
    assert_eq!(project.checkpoints.take_restore_notice(), None);
    project.open("one").restore(&Restore::Undo, &[]).unwrap();
    assert_eq!(project.files(), [].into());
    assert!(project.checkpoints.take_restore_notice().unwrap().contains("reverted: deep/er/f."));
    assert_eq!((project.checkpoints.take_restore_notice(), project.open("one").take_restore_notice()), (None, None));
}

#[test]
fn a_restore_that_was_killed_at_any_file_can_be_finished_or_taken_back() {
    // What the killed process had not done yet.
    let rests = ["echo 2 > a; printf '2\\nmine\\n' > b", "printf '2\\nmine\\n' > b; touch .longrein-draft-x", ""];
    for (rest, finish) in rests.into_iter().flat_map(|rest| [(rest, true), (rest, false)]) {
        let project = Project::new("");
        project.command(1, "echo 1 | tee a b");
        project.command(2, "echo 2 | tee a b");
        project.user("echo mine >> b");
        let before = project.files();
        project.restore(Restore::Undo);
        let after = project.files();
        let log = &project.checkpoints.options.log;
        let lines = fs::read_to_string(log).unwrap();
        fs::write(log, lines.strip_suffix("ored\"\n").unwrap()).unwrap();
        project.user(rest);

        let next = project.open("one");
        if finish {
            next.restore(&Restore::Undo, &[]).unwrap();
            assert_eq!(project.files(), after);
        }
        next.restore(&Restore::Redo, &[]).unwrap();
        assert_eq!(project.files(), before);
    }
}

#[test]
fn a_command_cut_short_by_a_kill_is_undone_as_far_as_it_was_seen() {
    for project in Project::both("echo old > a") {
        project.tool(1, "earlier", "x");
        let watch = project.checkpoints.watch(2, Origin::Call, None);
        project.user("echo new | tee a made");
        project.checkpoints.save_so_far().unwrap();
        drop(watch);
        project.user("echo mine > mine");
        let plan = project.open("one").restore(&Restore::Undo, &[]).unwrap();
        assert!(plan.turn == Some(2) && plan.not_covered[0].contains("still running"));
        assert_eq!(["a", "made", "earlier", "mine"].map(|name| project.text(name)), ["old\n", "absent", "x", "mine\n"]);
    }
}

#[test]
fn a_fork_has_a_history_of_its_own() {
    let project = Project::new("");
    project.tool(1, "a", "x");
    Checkpoints::fork(&project.config, &project.config.paths.root, &SessionId::new("one"), &SessionId::new("two"))
        .unwrap();
    project.tool(2, "b", "y");
    project.open("two").restore(&Restore::Undo, &[]).unwrap();
    assert_eq!(["a", "b"].map(|name| project.text(name)), ["absent", "y"]);
}
