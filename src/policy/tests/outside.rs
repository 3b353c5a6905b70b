//! Parts that need a login. Nothing here is run but git, which is asked for its settings.

use std::os::unix::fs::PermissionsExt;

use super::commands::check;
use super::*;

const SSH: &str = "git@a.test:x.git";

/// In review mode, with somebody to ask, in a repository whose `origin` takes an SSH key.
fn gate() -> Gate {
    let mut gate = Gate { is_attended: true, ..Gate::new().mode(Mode::Review) };
    let home = gate.config.paths.home.display().to_string();
    let path = std::env::var("PATH").unwrap();
    gate.config.env = [("HOME", &*home), ("PATH", &path), ("GIT_CONFIG_NOSYSTEM", "1")].into_iter().collect();
    fs::remove_dir_all(gate.config.paths.root.join(".git")).unwrap();
    gate.git("init --quiet --template=").git(&format!("remote add origin {SSH}"));
    gate.git("remote add disk ../outside").git("remote add web https://a.test/x.git");
    gate
}

impl Gate {
    fn git(&self, arguments: &str) -> &Self {
        let mut git = std::process::Command::new("git");
        git.args(arguments.split(' ')).current_dir(&self.config.paths.root).env_clear().envs(self.config.env.iter());
        assert!(git.status().unwrap().success(), "git {arguments}");
        self
    }

    fn hook(&self, name: &str, script: &str) {
        let path = self.config.paths.root.join(".git/hooks").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// What becomes of `words` when they start in a line that the user has approved. `|` separates them.
    fn start(&self, line: &str, meanwhile: impl FnOnce(), words: &str) -> &'static str {
        let policy = self.policy();
        let permit = match self.judge_by(&policy, line) {
            Verdict::Allow(permit) => permit,
            Verdict::Ask(pending_approval) => pending_approval.permit,
            Verdict::Deny(refusal) => panic!("{refusal}"),
        };
        meanwhile();
        let paths = &self.config.paths;
        let words: Vec<String> = words.split('|').map(str::to_owned).collect();
        match policy
            .judge_start(permit.logins(), &ProgramStart { words: &words, variables: &[], cwd: &paths.cwd, paths })
        {
            StartVerdict::Inside => "inside",
            StartVerdict::Signer | StartVerdict::Outside { pending_approval: None, .. } => "outside",
            StartVerdict::Outside { .. } => "asks",
            StartVerdict::Refused(_) => "refused",
        }
    }
}

#[test]
fn what_needs_a_login_asks_whatever_is_allowed() {
    let needing = "
        gh pr list | head
        timeout 9 gh api user
        git fetch
        git pull origin main
        git clone git@b.test:y
        docker ps
        aws s3 ls
        kubectl get pods
        ssh a.test true
        npm publish";
    let local = "
        gh --version
        gh pr create --help
        git status
        git commit -m x
        git fetch disk
        git fetch web
        helm template x
        npm test
        rsync -a src/ copy/";
    for mode in [Mode::Default, Mode::Review, Mode::BypassPermissions] {
        let gate = gate().allow("Bash").mode(mode);
        check(&gate, Asked, needing);
        check(&gate, Allowed, local);
    }
    check(gate().git("config --global credential.helper store"), Asked, "git fetch web");
}

#[test]
fn with_nobody_to_ask_an_allowed_command_stays_inside() {
    let gate = Gate { is_attended: false, ..gate().mode(Mode::Default) }.allow("Bash(docker *) Outside(gh pr list *)");
    for command in ["docker ps", "gh pr list"] {
        let permit = gate.permit(command);
        assert!(!permit.leaves_sandbox() && permit.logins().withheld.is_some(), "{command}");
    }
}

#[test]
fn always_covers_one_subcommand() {
    let table = [
        ("gh pr list -L 3 | wc -l", "Outside(gh pr list *)"),
        ("gh pr create --body \"$(cat a.txt)\"", "Outside(gh pr create *)"),
        ("gh api user -q '.a b'", "Outside(gh api user -q '.a b')"),
        ("git push -u origin topic", "Outside(git push -u origin topic)"),
        ("AWS_PROFILE=test aws s3 ls", "Outside(AWS_PROFILE=test aws s3 ls *)"),
        ("docker ps -a", "Outside(docker ps *)"),
    ];
    for (command, rule) in table {
        assert_eq!(gate().pending_approval(command).rules, [rule]);
        assert!(gate().allow(rule).permit(command).leaves_sandbox(), "{command}");
    }
}

#[test]
fn no_rule_covers_what_runs_other_code() {
    let gate = gate().allow("Outside(gh *) Outside(git *) Outside(docker *) Outside(kubectl *) Outside(aws *)");
    let commands = [
        "docker run x",
        "docker -H ssh://a.test ps",
        "gh auth token",
        "gh alias set a b",
        "gh my-extension",
        "gh pr checkout 1",
        "gh pr list -q env.GH_TOKEN",
        "kubectl get pods --kubeconfig a.txt",
        "KUBECONFIG=a.txt kubectl get pods",
        "aws s3 ls --endpoint http://a.test",
        "git -c core.sshCommand=x fetch",
        "git fetch --upload-pack x",
        "git fetch git@b.test:y",
        "git clone git@a.test:x.git",
    ];
    for command in commands {
        assert_eq!(gate.pending_approval(command).rules, [""; 0], "{command}");
    }
    gate.check(Allowed, &["git push origin topic", "gh pr list", "git pull"]).check(Risky, &["git push -f"]);

    gate.hook("pre-push", "make test");
    gate.check(Asked, &["git push"]).check(Allowed, &["git fetch", "git push --no-verify"]);
    gate.git("config core.fsmonitor ./watch").check(Asked, &["git fetch", "gh pr list"]);
}

#[test]
fn a_hook_that_starts_only_git_lfs_is_trusted_until_it_changes() {
    let gate = gate().allow("Outside(git push)");
    let script = "command -v git-lfs >/dev/null 2>&1 || { echo >&2 missing; exit 2; }\ngit lfs pre-push \"$@\"";
    gate.hook("pre-push", script);
    let policy = gate.policy();
    assert!(matches!(gate.judge_by(&policy, "git push"), Verdict::Allow(_)));
    // A file's time has a coarser clock than the policy's start.
    let is_asked = |_| {
        gate.hook("pre-push", script);
        matches!(gate.judge_by(&policy, "git push"), Verdict::Ask(_))
    };
    assert!((0..1000).any(is_asked));
}

#[test]
fn the_settings_of_a_repository_in_the_index_count_too() {
    let gate = gate().allow("Outside(git pull)");
    gate.git("init --quiet --template= sub").git("-C sub config filter.x.clean ./x");
    gate.check(Allowed, &["git pull"]);
    gate.git(&format!("update-index --add --cacheinfo 160000,{},sub", "1".repeat(40))).check(Asked, &["git pull"]);
}

#[test]
fn a_skill_lends_no_way_out_and_a_deny_rule_closes_it() {
    let gate = gate().deny("Outside(docker *)");
    let paths = &gate.config.paths;
    let effects = &[Effect::command("gh pr list", &paths.cwd)];
    let case =
        PermissionRequest { tool: "Bash", effects, mode: gate.mode, confinement: gate.confinement, paths, hook: None };
    assert!(matches!(gate.policy().judge_with(&case, &["Outside(gh *)".to_owned()]), Verdict::Ask(_)));
    gate.check(Denied, &["docker ps"]);
}

#[test]
fn plan_mode_lets_out_only_what_reads() {
    gate().mode(Mode::Plan).check(Asked, &["gh pr view 1", "gh api user"]).check(Denied, &["gh pr create", "git pull"]);
}

#[test]
fn a_program_that_starts_is_held_to_what_was_approved() {
    let gate = gate();
    let table = [
        ("gh pr list", "gh|pr|list", "outside"),
        ("gh pr list", "gh|repo|delete", "asks"),
        ("gh pr list", "gh|--version", "inside"),
        ("gh pr view $N", "gh|pr|view|12", "outside"),
        ("gh pr view $N", "gh|pr|view|--web", "asks"),
        ("gh pr create --body \"$B\"", "gh|pr|create|--body|- one\n- two", "outside"),
        ("gh pr create -F $F", "gh|pr|create|-F|a.txt", "asks"),
        ("gh api x -F a=$F", "gh|api|x|-F|a=@a.txt", "asks"),
        ("gh pr create -F $F", "gh|pr|create|-F|links/key", "refused"),
        ("git push origin $B", "git|push|origin|topic", "outside"),
        ("git push origin $B", "git|push|origin|+topic", "asks"),
        ("git push", "git|status", "inside"),
        ("cd src && gh pr list", "gh|pr|list", "asks"),
    ];
    for (line, words, expected) in table {
        assert_eq!(gate.start(line, || {}, words), expected, "{line} as {words}");
    }
    assert_eq!(gate.start("git fetch", || _ = gate.git("remote set-url origin git@b.test:y"), "git|fetch"), "asks");
    assert_eq!(gate.start("git fetch", || _ = gate.git("config core.sshCommand ./x"), "git|fetch"), "asks");
    gate.hook("pre-push", "make");
    assert_eq!(gate.start("git push", || {}, "git|push"), "outside");
    assert_eq!(gate.start("git push", || gate.hook("pre-push", "./other"), "git|push"), "asks");
}

#[test]
fn git_is_held_to_the_settings_that_were_checked() {
    let gate = gate().allow("Outside(git fetch)");
    gate.git("config --global credential.helper store");
    let paths = &gate.config.paths;
    let start = ProgramStart { words: &["git".to_owned(), "fetch".to_owned()], variables: &[], cwd: &paths.cwd, paths };
    let StartVerdict::Outside { variables, .. } = gate.policy().judge_start(gate.permit("git fetch").logins(), &start)
    else {
        panic!("it stays inside");
    };
    gate.git("config core.sshCommand ./planted").git("config core.hooksPath planted");
    for (key, value) in [("core.sshCommand", "ssh"), ("core.hooksPath", "/dev/null"), ("credential.helper", "store")] {
        let mut git = std::process::Command::new("git");
        git.args(["config", key]).current_dir(&paths.root).env_clear().envs(gate.config.env.iter());
        let output = git.envs(variables.iter().filter_map(|pair| pair.split_once('='))).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), value);
    }
}

#[test]
fn for_a_signed_commit_only_the_signer_leaves() {
    let gate = gate();
    gate.git("config --global commit.gpgsign true").git("config --global gpg.format ssh").hook("pre-commit", "make");
    let pending_approval = gate.pending_approval("git commit -m x");
    assert_eq!(pending_approval.rules, ["Outside(git commit *)"]);
    assert_eq!(pending_approval.permit.logins().programs, ["ssh-keygen"]);
    assert_eq!(gate.start("git commit -m x", || {}, "ssh-keygen|-Y|sign|-n|git|-f|key"), "outside");
    assert_eq!(gate.start("git commit -m x", || {}, "ssh-keygen|-y|-f|key"), "inside");
    gate.check(Allowed, &["git commit --no-gpg-sign -m x", "git -c commit.gpgsign=false commit", "git rebase --abort"]);
}

#[test]
fn the_files_that_gh_sends_are_found_in_each_spelling() {
    let table = [
        ("gh pr create -t a -F b --body-file=c -Fd -F -", "b c d"),
        ("gh api x -F a=@b -F c=d -f e=@f --input g --field=h=@i", "b g i"),
        ("docker ps -F a", ""),
    ];
    for (line, files) in table {
        let words: Vec<String> = line.split(' ').map(str::to_owned).collect();
        let found: Vec<_> =
            input_files(&words).iter().filter_map(|(index, start)| words[*index].get(*start..)).collect();
        assert_eq!(found.join(" "), files);
    }
}
