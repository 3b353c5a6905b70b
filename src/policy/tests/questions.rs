//! What an approval shows and offers.

use super::*;

#[test]
fn reasons_point_at_the_parts_that_ask() {
    let command = "echo é && touch b | wc > out; bash -c 'make' # done";
    let pending_approval = Gate::new().pending_approval(command);
    let marked: Vec<_> = pending_approval.reasons.iter().filter_map(|it| command.get(it.span?.0..it.span?.1)).collect();
    assert_eq!(marked, ["touch b", "> out", "bash -c 'make'"]);
    assert_eq!(pending_approval.reasons[0].text, "No rule allows `touch b`.");
    assert_eq!(
        Gate::new().pending_approval("touch file{1..30}").reasons[0].text,
        "No rule allows `touch file{1..30}`."
    );
}

#[test]
fn a_reason_that_matters_is_told_apart_from_any_number_of_routine_ones() {
    let redirects: String = (0..20).map(|number| format!("echo > outside{number}; ")).collect();
    let pending_approval =
        Gate::new().ask("Edit(a.txt)").pending_approval(&format!("{redirects} echo > a.txt; echo > ../outside/o.txt"));
    let telling: Vec<_> =
        pending_approval.reasons.iter().filter(|it| !it.is_routine).map(|it| it.text.as_str()).collect();
    assert!(matches!(telling[..], [rule, far] if rule.contains("Edit(a.txt)") && far.contains("o.txt")), "{telling:?}");
}

#[test]
fn always_proposes_narrow_rules_that_then_cover_the_call() {
    let table: [(&str, &[&str]); 16] = [
        ("cargo test --lib 2>&1 | tail -5", &["Bash(cargo test *)"]),
        ("make all && mkdir -p d && ls", &["Bash(mkdir *)"]),
        ("npm run build -- --watch", &["Bash(npm run build *)"]),
        ("timeout 60 python3 -m pytest -k 'a b'", &["Bash(python3 -m pytest *)"]),
        ("python3 check.py src/x; ./run.sh y", &["Bash(python3 check.py *)", "Bash(./run.sh y *)"]),
        ("git commit -m \"$(echo x)\"", &["Bash(git commit *)"]),
        ("CC=clang cargo build", &["Bash(CC=clang cargo build *)"]),
        ("python3 -c 'print(1)'", &["Bash(python3 -c 'print(1)')"]),
        ("rm a.txt", &["Bash(rm a.txt)"]),
        ("rm docs/*.md", &["Bash(rm docs/\\*.md)"]),
        ("echo x > out.txt", &["Edit(/out.txt)"]),
        ("Edit:app/[id]/page.tsx", &["Edit(/app/\\[id\\]/page.tsx)"]),
        ("Read:~/notes/todo.txt", &["Read(~/notes/**)"]),
        ("Read:~/.bashrc", &["Read(~/.bashrc)"]),
        ("WebFetch:a.test", &["WebFetch(domain:a.test)"]),
        ("mcp__s__t:", &["mcp__s__t"]),
    ];
    let gate = Gate::new().allow("Bash(make *)");
    for (call, rules) in table {
        let policy = gate.policy();
        let pending_approval = gate.pending_approval(call);
        assert_eq!(pending_approval.rules, rules, "{call}");
        policy.allow(&pending_approval.rules).unwrap();
        assert!(matches!(gate.judge_by(&policy, call), Verdict::Allow(_)), "{call}");
        assert!(matches!(gate.judge_by(&policy, "rm docs/a.md -r src/a.md"), Verdict::Ask(_)), "{call}");
    }
}

#[test]
fn always_covers_no_destructive_form_of_what_was_approved() {
    let table = [
        ("git checkout main", "git checkout main -- ."),
        ("git checkout -b topic", "git checkout ."),
        ("git switch topic", "git switch topic --discard-changes"),
        ("git stash", "git stash pop"),
        ("git branch topic", "git branch -M topic main"),
        ("git tag v1", "git tag -d v1"),
        ("git push origin topic", "git push origin main"),
        ("git reset HEAD a.txt", "git reset HEAD~3"),
        ("git worktree add ../w", "git worktree remove ../w"),
        ("docker compose down", "docker compose down -v"),
        ("npm run build", "npm run deploy"),
        ("make test", "make test clean"),
        ("cargo run", "cargo run -- drop"),
        ("cmake -B out", "cmake -E rm -r src"),
        ("npx prisma generate", "npx prisma migrate reset"),
        ("uv run manage.py test", "uv run manage.py flush"),
        ("python3 manage.py test app", "python3 manage.py flush"),
        ("python3 -m pip list", "python3 -m pip uninstall x"),
        ("./db.sh", "./db.sh drop"),
        ("kubectl rollout status x", "kubectl rollout undo x"),
    ];
    let gate = Gate::new();
    for (approved, destructive) in table {
        let policy = gate.policy();
        policy.allow(&gate.pending_approval(approved).rules).unwrap();
        assert!(matches!(gate.judge_by(&policy, approved), Verdict::Allow(_)), "{approved}");
        assert!(matches!(gate.judge_by(&policy, destructive), Verdict::Ask(_)), "{destructive}");
    }
    assert_eq!(gate.pending_approval("uv run pytest -q").rules, ["Bash(uv run pytest *)"]);
}

#[test]
fn commands_that_wait_for_a_person_are_found() {
    let needs = |command: &str| needs_terminal(command, Path::new("/nowhere"), Path::new("/nowhere"), false).is_some();
    let waiting = [
        "vim x",
        "make && timeout 9 nano x",
        "git add -p",
        "git -C a checkout --patch",
        "git stash push -p",
        "git rebase -i HEAD~3",
        "git mergetool",
        "top",
    ];
    let unattended = [
        "vim -es -c wq x",
        "vim --version",
        "yes | git add -p",
        "git stash show -p",
        "git log -p",
        "git commit -m -p",
        "GIT_SEQUENCE_EDITOR='sed -i 1d' git rebase -i main",
        "git rebase -i --autosquash main",
        "top -bn1",
        "echo vim x; which vim",
    ];
    assert_eq!(waiting.into_iter().find(|command| !needs(command)), None);
    assert_eq!(unattended.into_iter().find(|command| needs(command)), None);
}

#[test]
fn always_is_not_offered_where_no_rule_would_do() {
    let gate = Gate::new().ask("Bash(make *)");
    for call in ["make", "git push -f", "rm $X", "eval $X", "touch a; $X", "python3 - <<E\nprint(1)\nE"] {
        assert_eq!(gate.pending_approval(call).rules, [""; 0], "{call}");
    }
}

#[test]
fn a_risk_takes_the_typed_word() {
    let gate = Gate::new();
    let typed = |word: &str| Consent { confirmation: Some(word.to_owned()), ..Consent::default() };
    assert!(gate.pending_approval("make").into_permit(&Consent::default()).is_some());
    assert!(gate.pending_approval("git push -f").into_permit(&Consent::default()).is_none());
    assert!(gate.pending_approval("git push -f").into_permit(&typed("y")).is_none());
    assert!(gate.pending_approval("git push -f").into_permit(&typed(CONFIRMATION_WORD)).is_some());
}

#[test]
fn a_rule_that_the_user_mistyped_adds_nothing() {
    let policy = Gate::new().policy();
    assert!(policy.allow(&["Bash(make)".to_owned(), "Bash(oops".to_owned()]).is_err());
    assert!(policy.report().rows.iter().all(|row| row.section != "Allow"));
}
