use std::fs;

use super::*;

fn board(project: &Path, session: &str) -> Board {
    Board::new(project, SessionId::new(session))
}

fn to(status: WorkStatus) -> Update {
    Update { status: Some(status), ..Update::default() }
}

fn ids(ids: &[&str]) -> Vec<String> {
    ids.iter().map(|id| id.to_string()).collect()
}

/// As if its process had died. Dropping alone would leave the lock to any child that another test is forking.
fn kill(board: Board) {
    lock(&board.alive).as_ref().unwrap().unlock().unwrap();
}

#[test]
fn order_is_kept_and_what_would_break_it_is_refused() {
    let project = tempfile::tempdir().unwrap();
    let board = board(project.path(), "s");
    board.create("Pour", "", &[]).unwrap();
    board.create("Build", "", &ids(&["1"])).unwrap();
    board.create("Paint", "", &ids(&["#2"])).unwrap();
    let waiting_for = |id| Update { add_blocked_by: ids(&[id]), ..Update::default() };
    for (id, update, reason) in [
        ("1", waiting_for("3"), "cycle"),
        ("1", waiting_for("1"), "cycle"),
        ("1", waiting_for("9"), "Unknown task"),
        ("../1", to(WorkStatus::Completed), "Unknown task"),
        ("2", to(WorkStatus::InProgress), "blocked by 1"),
        ("2", to(WorkStatus::Completed), "blocked by 1"),
    ] {
        let error = board.update(id, &update, "lead").unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    board.update("1", &to(WorkStatus::Completed), "lead").unwrap();
    let second = board.claim_next("ada").unwrap().unwrap();
    assert_eq!((second.id.as_str(), second.blocked_by, second.depends_on), ("2", vec![], ids(&["1"])));
    assert_eq!(board.claim_next("bo").unwrap(), None);
}

#[test]
fn each_task_gets_its_own_id_and_one_owner() {
    let project = tempfile::tempdir().unwrap();
    let boards: Vec<_> = (0..6).map(|n| board(project.path(), &format!("s{n}"))).collect();
    let work = |board: &Board| {
        (0..5).for_each(|_| drop(board.create("Task", "", &[]).unwrap()));
        std::iter::from_fn(|| board.claim_next("ada").unwrap())
            .map(|task| task.id.parse::<u32>().unwrap())
            .collect::<Vec<_>>()
    };
    let mut claimed: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = boards.iter().map(|board| scope.spawn(|| work(board))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    claimed.sort();
    assert_eq!(claimed, (1..=30).collect::<Vec<_>>());
}

#[test]
fn a_claim_holds_while_its_session_lives_or_is_resumed_first() {
    let project = tempfile::tempdir().unwrap();
    let first = board(project.path(), "first");
    let other = board(project.path(), "other");
    first.create("Pour", "", &[]).unwrap();
    first.claim_next("ada").unwrap().unwrap();
    assert!(other.update("1", &to(WorkStatus::InProgress), "ada").unwrap_err().to_string().contains("ada has it"));
    kill(first);
    assert_eq!(other.get("1").unwrap().status_summary(), "pending");

    let resumed = board(project.path(), "first");
    assert_eq!(resumed.claimed_by("ada").unwrap().unwrap().status_summary(), "in progress, ada");
    assert_eq!(other.claim_next("bo").unwrap(), None);
    kill(resumed);
    assert_eq!(other.claim_next("bo").unwrap().unwrap().status_summary(), "in progress, bo");
    assert!(fs::read_to_string(project.path().join("events.jsonl")).unwrap().contains("its owner died"));
}

#[test]
fn format_1_opens_and_a_damaged_file_costs_only_itself() {
    let project = tempfile::tempdir().unwrap();
    let folder = project.path().join("tasks");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("1.json"), "{\"version\": 2}").unwrap();
    fs::write(folder.join("2.json"), include_str!("../../tests/fixtures/task-1.json")).unwrap();
    fs::write(folder.join("3.json"), "{\"subj").unwrap();
    let board = board(project.path(), "s");
    let Listing { tasks, damaged } = board.list();
    assert_eq!((tasks[0].subject.as_str(), tasks[0].description.as_str()), ("Build the walls", "Brick, not straw."));
    assert_eq!((tasks[0].status_summary().as_str(), tasks[0].worktree.is_some()), ("pending, blocked by #1", true));
    assert!(damaged[0].contains("upgrade longrein") && damaged[1].contains("3.json"), "{damaged:?}");
    assert_eq!(board.create("Paint", "", &[]).unwrap().id, "4");
}
