//! The review of what a command changed on the real files, with real git.

use super::*;
use crate::protocol::Rejection;

/// On `main`. `topic` has another a, and a b.
const REPOSITORY: &str =
    "printf 'build/\\n*.db\\n' > .gitignore; seq 20 > a; git init -qb main; git add .; git commit -qm A
    git switch -qc topic; echo topic | tee -a a b; git add .; git commit -qm B; git switch -q main";

impl Project {
    fn reviewed(&self, script: &str) -> Option<CommandChanges> {
        let watch = self.checkpoints.watch(1, Origin::Call, Some(script.to_owned()));
        self.user(script);
        self.checkpoints.command_changes(self.checkpoints.after_command(watch, 1).review?).unwrap()
    }

    fn state(&self) -> String {
        self.output("git status -sb; git for-each-ref refs/heads refs/tags; git stash list; git diff HEAD; git fsck --no-dangling")
    }
}

fn rows(changes: &CommandChanges) -> Vec<String> {
    changes.diffs().map(|diff| [vec![diff.path.clone()], diff.notes.clone()].concat().join(": ")).collect()
}

#[test]
fn everyday_work_raises_nothing() {
    let project = Project::new(&format!("{REPOSITORY}; echo x | tee new dev.db; mkdir build; touch build/old"));
    let scripts = [
        "rm -r build; mkdir build __pycache__ empty; touch build/out __pycache__/a.pyc",
        "echo y > dev.db; touch other.db",
        "git status; git switch -qc work; git add new; git commit -qm C",
        "git commit -q --amend -m D; git tag v1; git branch spare; git branch -qd spare",
        "git branch -m work renamed",
        "cp a copy; rm copy; touch a",
    ];
    for script in scripts {
        assert_eq!(project.reviewed(script).as_ref().map(rows), None, "{script}");
        assert!(project.checkpoints.claim_review(true).is_none());
    }
}

#[test]
fn what_git_does_is_one_row_and_goes_back_whole() {
    let cases = [
        ("", "git switch -q topic", "git: switched from main to topic: 2 files"),
        ("", "git merge -q topic", "git: moved main from"),
        ("git commit -q --allow-empty -m C", "git pull -q --no-rebase --no-edit . topic", "git: moved main from"),
        ("git commit -q --allow-empty -m C", "git rebase -q topic", "git: moved main from"),
        ("echo mine | tee -a a new", "git stash -qu", "git: stashed changes: 2 files"),
        ("echo mine | tee -a a new; git stash -qu", "git stash pop -q", "git: took an entry off the stash: 2 files"),
        ("echo mine >> a; git stash -q", "git stash drop -q", "git: took an entry off the stash"),
        ("git pack-refs --all", "git branch -qD topic", "git: left commits of topic on no branch"),
        ("", "git branch -qD topic; git reflog expire --expire=now --all; git gc -q --prune=now", "git: left commits"),
        ("", "rm -rf .git", "git: deleted the repository"),
    ];
    for (set_up, script, row) in cases {
        let project = Project::new(&format!("{REPOSITORY}\n{set_up}"));
        let before = project.state();
        let changes = project.reviewed(script).unwrap_or_else(|| panic!("{script}"));
        assert!(matches!(&*rows(&changes), [only] if only.starts_with(row)), "{script}: {:?}", rows(&changes));
        // As an editor does all the time. It rewrites the index.
        project.user("touch a; git status || true");
        assert!(changes.resolve(&changes.reject_all()).unwrap().conflicted.is_empty(), "{script}");
        assert_eq!(project.state(), before, "{script}");
    }
}

#[test]
fn git_hides_nothing_that_is_new_or_would_be_lost() {
    let cases = [
        ("", "git switch -q topic; echo more >> b", &["git: switched from main to topic: 1 file", "b"][..]),
        ("echo mine >> a", "git switch -qf topic", &["git: switched from main to topic: 1 file", "a"]),
        ("", "echo new >> a; git commit -qam C", &["a"]),
        ("echo mine >> a", "git checkout -q a", &["a"]),
    ];
    for (set_up, script, expected) in cases {
        let project = Project::new(&format!("{REPOSITORY}\n{set_up}"));
        let before = project.state();
        let changes = project.reviewed(script).unwrap();
        assert_eq!(rows(&changes), expected, "{script}");
        changes.resolve(&changes.reject_all()).unwrap();
        assert_eq!(project.state(), before, "{script}");
    }
}

#[test]
fn a_plain_undo_brings_back_a_repository_that_was_emptied() {
    let project = Project::new(REPOSITORY);
    let before = project.state();
    project.command(1, "rm -rf .git/*");
    project.undo_as_offered();
    assert_eq!(project.state(), before);
}

#[test]
fn a_linked_worktree_has_its_refs_covered() {
    let set_up = format!("mkdir ../main; (cd ../main; {REPOSITORY}; git worktree add -qb side ../work)");
    let project = Project::new(&set_up);
    let before = project.state();
    let changes = project.reviewed("git switch -q topic").unwrap();
    assert_eq!(rows(&changes), ["git: switched from side to topic: 2 files"]);
    changes.resolve(&changes.reject_all()).unwrap();
    assert_eq!(project.state(), before);
}

#[test]
fn a_rejected_hunk_goes_and_what_the_user_saved_meanwhile_stays() {
    let project = Project::new("seq 30 | tee a b c; echo '*.db' > .gitignore; echo x > dev.db");
    let changes =
        project.reviewed("perl -pi -e 's/^1$/first/; s/^30$/last/' a b c; rm dev.db; mkdir d; touch d/new").unwrap();
    assert_eq!(rows(&changes), ["a", "b", "c", "d/new: empty", "dev.db: ignored by git"]);
    project.user("perl -pi -e s/^15$/mine/ a; perl -pi -e s/first/mine/ b");
    let rejected = [(0, Some(1)), (1, Some(0)), (3, None), (4, None)];
    let outcome = changes.resolve(&rejected.map(|(file, hunk)| Rejection { file, hunk, comment: None })).unwrap();
    assert_eq!((outcome.reverted, outcome.conflicted), ([0, 3, 4].into(), [1].into()));
    let words = project.output("for f in a b c; do echo $(grep '[a-z]' $f); done; ls");
    assert_eq!(words, "first mine\nmine last\nfirst last\na\nb\nc\ndev.db\n");
    project.restore(Restore::Redo);
    assert!(project.path("d/new").exists());
}

#[test]
fn a_rejection_leaves_earlier_work_to_be_seen_and_undone() {
    let project = Project::new(REPOSITORY);
    project.command(1, "git switch -qc work; echo fix >> a; git commit -qam Fix");
    let changes = project.reviewed("git switch -q main").unwrap();
    assert_eq!(
        changes.resolve(&changes.reject_all()).unwrap().fully_reverted.iter().filter(|name| *name == "a").count(),
        1
    );
    assert_eq!(project.checkpoints.changes(DiffScope::Turn).unwrap().len(), 1);
    let changes = project.reviewed("echo x > made").unwrap();
    changes.resolve(&changes.reject_all()).unwrap();
    project.restore(Restore::Redo);
    assert_eq!(project.undo_as_offered(), []);
    assert_eq!(project.output("git status --porcelain"), " M a\n");
}

#[test]
fn a_large_folder_and_a_clone_are_few_rows() {
    let project = Project::new(&format!("mkdir ../source; cd ../source; {REPOSITORY}"));
    let changes = project.reviewed("git clone -q ../source copy; mkdir many; cd many; touch $(seq 201)").unwrap();
    assert_eq!(rows(&changes), ["copy/.gitignore", "copy/a", "many: folder of 201 files"]);
    changes.resolve(&changes.reject_all()).unwrap();
    assert_eq!(project.files(), BTreeMap::new());
}

#[test]
fn a_review_that_was_cut_short_is_still_due_in_the_next_run() {
    let mut project = Project::new("");
    let changes = project.reviewed("echo x > a");
    assert!(project.checkpoints.claim_review(true).is_none(), "somebody is seeing to it");
    drop(changes);
    assert!(project.checkpoints.claim_review(false).is_some());
    project.checkpoints = project.open("one");
    assert!(project.checkpoints.claim_review(false).is_none());
    let changes =
        project.checkpoints.command_changes(project.checkpoints.claim_review(true).unwrap()).unwrap().unwrap();
    assert_eq!(rows(&changes), ["a"]);
    changes.resolve(&[]).unwrap();
    drop(changes);
    assert!(project.checkpoints.claim_review(true).is_none());
}

#[test]
fn a_job_has_what_it_changed_beside_calls_reviewed_when_it_ends() {
    let project = Project::new("");
    let call = project.checkpoints.watch(1, Origin::Call, Some("work".to_owned()));
    project.user("echo x > early");
    let job = project.checkpoints.watch(1, Origin::Job, Some("work".to_owned()));
    assert!(project.checkpoints.after_command(call, 1).review.is_none());
    project.command(1, "echo x > beside");
    project.tool(1, "edited", "x");
    project.user("echo x > late");
    assert!(project.checkpoints.claim_review(true).is_none());
    project.checkpoints.after_command(job, 1);
    let changes = project.checkpoints.command_changes(project.checkpoints.claim_review(false).unwrap()).unwrap();
    assert_eq!(rows(&changes.unwrap()), ["beside", "early", "late"]);
}
