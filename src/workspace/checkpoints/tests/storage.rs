//! The store's format, its limits, and sharing it.

use std::time::{Duration, SystemTime};

use super::store::Store;
use super::*;

/// Two turns of changes, of which the second was undone.
fn stored_project(version: u32) -> Project {
    let project = Project::new("printf 'new\\n' > a.txt; chmod 644 a.txt; ln -s a.txt link");
    let folder = &project.checkpoints.options.folder;
    fs::create_dir_all(folder).unwrap();
    for entry in
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/checkpoints-v{version}")))
            .unwrap()
    {
        let entry = entry.unwrap();
        fs::copy(entry.path(), folder.join(entry.file_name())).unwrap();
    }
    project
}

/// Text that does not compress.
fn noise(seed: u64, length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.alphanumeric()).collect()
}

#[test]
fn appending_to_a_large_file_stores_little() {
    let project = Project::new("");
    let text = noise(1, 5 << 20);
    fs::write(project.path("data"), &text).unwrap();
    for turn in 1..=40 {
        project.command(turn, "echo more >> data");
    }
    assert!(Store::size_in(&project.checkpoints.options.folder) < 12 << 20);
    project.restore(Restore::Since { turn: 1 });
    assert!(project.text("data") == text);
}

#[test]
fn the_first_format_still_opens() {
    let project = stored_project(1);
    assert_eq!(stamps::Stamps::load(&project.checkpoints.options.stamps).blobs().count(), 2);
    project.restore(Restore::Redo);
    assert_eq!(project.text("b.txt"), "second\n");
    project.restore(Restore::Since { turn: 1 });
    let expected = [
        ("a.txt", file_node("old\n")),
        ("bin", Node::Folder { mode: 0o755 }),
        ("bin/tool", Node::File { bytes: b"\0\xff"[..].into(), mode: 0o755 }),
    ];
    assert_eq!(project.files(), expected.map(|(name, node)| (project.path(name), node)).into());
}

#[test]
fn the_second_format_opens() {
    let project = stored_project(2);
    project.user("mkdir .git; echo x > .git/COMMIT_EDITMSG; chmod 644 .git/COMMIT_EDITMSG");
    project.restore(Restore::UndoWithGit);
    assert!(project.text("large") == "line\n".repeat(60_000));
    assert_eq!(["notes", ".git/COMMIT_EDITMSG"].map(|name| project.text(name)), ["mine\n", "absent"]);
}

#[test]
fn a_newer_format_or_a_damaged_copy_is_refused() {
    let cases = [("one.main.jsonl", 11, b'9', "newer"), ("index", 16, 9, "newer"), ("0.pack", 1, b'?', "damaged")];
    for (name, offset, byte, expected) in cases {
        let project = stored_project(1);
        let path = project.checkpoints.options.folder.join(name);
        let files = project.files();
        let mut bytes = fs::read(&path).unwrap();
        bytes[offset] = byte;
        fs::write(&path, bytes).unwrap();
        assert!(project.refusal(Restore::Undo).contains(expected), "{name}");
        assert_eq!(project.files(), files);
    }
}

#[test]
fn rows_whose_bytes_were_lost_in_a_crash_are_not_trusted() {
    let folder = tempfile::tempdir().unwrap();
    Store::open(folder.path()).unwrap().put(&b"lost"[..], u64::MAX).unwrap();
    fs::write(folder.path().join("0.pack"), "lo").unwrap();
    Store::open(folder.path()).unwrap().put(&b"other"[..], u64::MAX).unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.get_node(store.put_node(&file_node("lost"), u64::MAX).unwrap()).unwrap(), file_node("lost"));
}

#[test]
fn several_processes_can_add_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let reader = Store::open(folder.path()).unwrap();
    let add = |writer: usize| {
        let store = Store::open(folder.path()).unwrap();
        let nodes = (0..200).map(|number| file_node(format!("{} {number}", writer / 2)));
        nodes.map(|node| (store.put_node(&node, u64::MAX).unwrap(), node)).collect::<Vec<_>>()
    };
    let added =
        std::thread::scope(|scope| [0, 1, 2, 3].map(|n| scope.spawn(move || add(n))).map(|it| it.join().unwrap()));
    for (stored, node) in added.into_iter().flatten() {
        assert_eq!(reader.get_node(stored).unwrap(), node);
    }
}

#[test]
fn the_oldest_sessions_are_pruned_by_age_and_by_size() {
    for (days_later, max_total_mib, survivors) in
        [(0, 100, [true; 3]), (30, 100, [false, true, true]), (0, 1, [false, true, true])]
    {
        let mut project = Project::with("", |config| config.settings.checkpoints.max_age_days = 32);
        let sessions = [("old", 3), ("recent", 1), ("own", 90)];
        for (session, days_ago) in sessions {
            project.checkpoints = project.open(session);
            project.tool(1, session, &noise(days_ago, 300_000));
            let used = SystemTime::now() - Duration::from_hours(24 * days_ago);
            fs::File::open(&project.checkpoints.options.log).unwrap().set_modified(used).unwrap();
        }
        project.config.settings.checkpoints.max_total_mib = max_total_mib;
        project.checkpoints = project.open("own");
        let options = &project.checkpoints.options;
        prune::prune(options, SystemTime::now() + Duration::from_hours(24 * days_later)).unwrap();
        assert_eq!(
            Store::size_in(&options.folder) / 300_000,
            survivors.iter().filter(|stored| **stored).count() as u64
        );
        assert_eq!(sessions.map(|(session, _)| project.open(session).restore(&Restore::Undo, &[]).is_ok()), survivors);
    }
}

#[test]
fn what_an_undo_removed_is_pruned_last() {
    let mut project = Project::with("", |config| config.settings.checkpoints.max_total_mib = 1);
    project.tool(1, "undone", &noise(1, 850_000));
    project.restore(Restore::Undo);
    project.checkpoints = project.open("later");
    project.tool(1, "kept", &noise(2, 150_000));
    project.checkpoints = project.open("own");
    prune::prune(&project.checkpoints.options, SystemTime::now()).unwrap();
    assert!(project.open("later").restore(&Restore::Undo, &[]).is_err());
    project.open("one").restore(&Restore::Redo, &[]).unwrap();
    assert!(project.text("undone") == noise(1, 850_000));
}

#[test]
fn a_full_or_broken_store_stops_no_work() {
    let project = Project::with("", |config| config.settings.checkpoints.max_total_mib = 0);
    assert!(project.tool(1, "a", "x").unwrap().contains("max_total_mib"));

    let project = Project::new("touch ../home/.local");
    assert!(project.tool(1, "a", "x").unwrap().contains("not being recorded"));
    assert!(project.command(1, "echo y > a").warnings.is_empty(), "it is said once");
}
