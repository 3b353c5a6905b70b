//! The rule language, the modes and the secrets, through tools other than Bash.

use super::*;

#[test]
fn without_rules_only_reading_in_the_workspace_is_free() {
    Gate::new()
        .check(
            Allowed,
            &["Read:a.txt", "Grep:.", "Read:.env.example", "Read:keys/cacert.pem", "TodoWrite:", "Agent:Explore"],
        )
        .check(
            Asked,
            &["Read:../outside/o.txt", "Read:links/out/o.txt", "Edit:a.txt", "WebFetch:a.test", "mcp__s__t:"],
        );
}

#[test]
fn a_rule_can_name_a_skill() {
    Gate::new()
        .deny("Skill(Deploy) Skill(/release *) Skill(ops:*) Skill(ship prod)")
        .ask("Skill(db-*)")
        .allow("Skill(deploy)")
        .check(Denied, &["Skill:deploy", "Skill:release", "Skill:ops", "Skill:ops:restart", "Skill:ship"])
        .check(Asked, &["Skill:db-reset"])
        .check(Allowed, &["Skill:deploy-notes", "Skill:review"]);
}

#[test]
fn added_folders_and_our_own_output_can_be_read() {
    let mut gate = Gate::new();
    let outside = gate.config.paths.absolute("../outside");
    gate.config.paths.extra.push(outside);
    let own = |path: &str| format!("Read:{}/{path}", gate.config.paths.project.display());
    gate.check(Allowed, &["Read:../outside/o.txt", &own("sessions/s/blobs/1.txt")])
        .check(Asked, &[&own("sessions/s/lead.jsonl"), &own("../other/sessions/s/blobs/1.txt")]);
}

#[test]
fn secrets_are_refused_in_every_mode() {
    let calls = [
        "Read:~/.ssh/id_rsa",
        "Grep:~/.aws",
        "Read:links/key",
        "Read:.env",
        "Write:sub/.env.production",
        "Read:keys/server.pem",
        "Read:keys/ca-key.pem",
        "Edit:config.local.json",
        "Read:~/.config/longrein/credentials.toml",
    ];
    for mode in Mode::ALL {
        Gate { hook: Some(PermissionLevel::Allow), ..Gate::new().allow("Read Edit Read(./.env)").mode(mode) }
            .check(Denied, &calls);
    }
    let mut gate = Gate::new();
    gate.config.settings.permissions.secret_exceptions = vec!["keys/*.pem".to_owned()];
    gate.check(Allowed, &["Read:keys/server.pem", "cat keys/server.pem"]).check(Denied, &["Read:.env"]);
}

#[test]
fn path_rules_have_four_anchors_and_gitignore_patterns() {
    let table = [
        ("./private.txt", "private.txt links/private", "src/private.txt"),
        ("main.rs", "main.rs src/main.rs", "src/main.rs.bak ../outside/main.rs"),
        ("*.md", "docs/a.md", "docs/a.txt"),
        ("/src/*.rs", "src/main.rs", "src/gen/out.rs"),
        ("/src/**", "src src/gen/out.rs links/gen/out.rs", "src2/x docs/src/x"),
        ("gen/", "src/gen/out.rs", "src/main.rs"),
        ("**/gen/*.rs", "src/gen/out.rs", "src/gen/out.txt"),
        ("./links/gen/**", "src/gen/out.rs", "src/main.rs"),
        ("~/notes/*", "~/notes/todo.txt", "notes/todo.txt"),
        ("//opt/x", "/opt/x/y", "opt/x"),
        ("../outside", "links/out/o.txt", "outside"),
        ("/app/[id]/page.tsx", "app/[id]/page.tsx", "app/x/page.tsx"),
    ];
    for (pattern, covered, others) in table {
        let gate = Gate::new().allow("Read").deny(&format!("Read({pattern})"));
        let policy = gate.policy();
        for (paths, expected) in [(covered, Denied), (others, Allowed)] {
            for path in paths.split(' ') {
                gate.check(expected, &[&format!("Read:{path}"), &format!("Grep:{path}")]);
                assert_eq!(policy.may_read(&gate.config.paths.absolute(path)), expected == Allowed, "{pattern} {path}");
            }
        }
    }
}

#[test]
fn a_deny_holds_from_a_subfolder_and_in_a_worktree() {
    let mut gate = Gate::new().deny("Read(./private.txt) Edit(/src/**)").allow("Edit(/docs/**)");
    gate.config.paths.cwd.push("src");
    let policy = gate.policy();
    gate.check(Denied, &["Read:../private.txt", "Edit:../private.txt"]);
    for tree in [gate.config.paths.project.join("worktrees/w"), gate.config.paths.root.join("nested")] {
        (gate.config.paths.root, gate.config.paths.cwd) = (tree.clone(), tree);
        assert!(matches!(gate.judge_by(&policy, "Read:private.txt"), Verdict::Deny(_)));
        assert!(matches!(gate.judge_by(&policy, "Write:src/x"), Verdict::Deny(_)));
        assert!(matches!(gate.judge_by(&policy, "Write:docs/x"), Verdict::Allow(_)));
    }
}

#[test]
fn an_allow_rule_does_not_follow_a_link_out() {
    Gate::new()
        .allow("Edit(/links/**) Edit(/links/out/**)")
        .check(Asked, &["Write:links/out/x"])
        .check(Allowed, &["Write:links/x"]);
    Gate::new().mode(Mode::AcceptEdits).check(Asked, &["Write:links/out/x"]);
}

#[test]
fn deny_beats_ask_and_ask_beats_allow() {
    for mode in [Mode::Default, Mode::BypassPermissions] {
        let gate =
            Gate::new().allow("Edit Bash").ask("Edit(/src/**) Bash(ls *) Calculate").deny("Edit(/src/gen) TodoWrite");
        Gate { hook: Some(PermissionLevel::Allow), ..gate.mode(mode) }
            .check(Allowed, &["Write:a.txt", "WebFetch:a.test"])
            .check(Asked, &["Write:src/x", "ls", "Calculate:"])
            .check(Denied, &["Write:src/gen/x", "Edit:src/gen/out.rs", "TodoWrite:"]);
    }
    Gate { hook: Some(PermissionLevel::Ask), ..Gate::new().allow("Read") }.check(Asked, &["Read:a.txt"]);
    Gate { hook: Some(PermissionLevel::Deny), ..Gate::new().allow("Read") }.check(Denied, &["Read:a.txt"]);
}

#[test]
fn hosts_agents_and_servers_have_rules() {
    Gate::new()
        .allow("WebFetch(domain:Example.com) WebFetch(domain:*.docs.test) mcp__a mcp__b__* mcp__c__one")
        .deny("Agent(Explore) Task(plan) mcp__a__drop")
        .check(Allowed, &["WebFetch:example.com.", "WebFetch:x.docs.test", "mcp__a__x:", "mcp__b__x:", "mcp__c__one:"])
        .check(Asked, &["WebFetch:example.com.evil.test", "WebFetch:notexample.com", "mcp__ab__x:", "mcp__c__one2:"])
        .check(Denied, &["Agent:Explore", "Agent:Plan", "mcp__a__drop:"])
        .check(Allowed, &["Agent:general-purpose"]);
}

#[test]
fn each_mode_has_its_own_defaults() {
    let calls = ["Edit:a.txt", "Write:../outside/x", "make", "mcp__s__t:", "Read:../outside/o.txt"];
    let table = [
        (Mode::Default, [Asked, Asked, Asked, Asked, Asked]),
        (Mode::AcceptEdits, [Allowed, Asked, Asked, Asked, Asked]),
        (Mode::Sandboxed, [Allowed, Asked, Allowed, Asked, Asked]),
        (Mode::Review, [Asked, Asked, Allowed, Asked, Asked]),
        (Mode::Plan, [Denied, Denied, Asked, Denied, Asked]),
        (Mode::DontAsk, [Denied, Denied, Denied, Denied, Denied]),
        (Mode::BypassPermissions, [Allowed, Allowed, Allowed, Allowed, Allowed]),
    ];
    for (mode, verdicts) in table {
        let gate = Gate::new().mode(mode);
        for (call, expected) in calls.into_iter().zip(verdicts) {
            gate.check(expected, &[call]);
        }
        let Verdict::Allow(permit) = gate.judge_by(&gate.policy(), "ls") else { panic!("{mode:?}") };
        assert_eq!(permit.read_only(), mode == Mode::Plan);
    }
    for confinement in [Confinement::Partial, Confinement::Container, Confinement::None] {
        Gate { confinement, ..Gate::new().mode(Mode::Sandboxed) }.check(Asked, &["make", "Edit:a.txt"]);
    }
}

#[test]
fn each_class_has_a_default() {
    let with = |level: PermissionLevel| {
        let mut gate = Gate::new().allow("Bash(make) Edit(/docs/**)");
        let settings = &mut gate.config.settings.permissions;
        (settings.read, settings.write, settings.exec) = (level, level, level);
        gate.check(Allowed, &["make", "Edit:docs/a.md"]);
        gate
    };
    let calls = ["Read:a.txt", "Edit:a.txt", "touch x", "cat a.txt"];
    with(PermissionLevel::Allow).check(Allowed, &calls).check(Asked, &["Write:../outside/x"]);
    with(PermissionLevel::Ask).check(Asked, &calls);
    with(PermissionLevel::Deny).mode(Mode::BypassPermissions).check(Denied, &calls);
}

#[test]
fn a_malformed_rule_stops_the_start_with_its_fix() {
    let table = [
        ("Bash(rm *", "end it with `)`"),
        ("Bash()", "write Bash"),
        ("bash(rm *)", "write `Bash`"),
        ("Raed(./x)", "write `Read`"),
        ("Bash rm", "Tool(what)"),
        ("", "Tool(what)"),
        ("Bash(a), Bash(b)", "quotes of its own"),
        ("Bash(a *)|Bash(b *)", "quotes of its own"),
        ("Bash(a *) || Bash(b *)", "quotes of its own"),
        ("Read(a); Edit(b)", "quotes of its own"),
        ("Bash(a $(b)) or Bash(c)", "quotes of its own"),
        (r"Read(.*\.txt$)", "not a regex"),
        (r"Bash(rm\s+-rf)", "not a regex"),
        ("Bash(.*)", "write `*`"),
        ("*.txt", "Read(*.txt)"),
        (".env", "Read(.env)"),
        ("Read(src/[a)", "backslash"),
        ("Read($VAULT/**)", "not replaced"),
        ("Bash(^rm .*)", "not a regex"),
        ("WebFetch(example.com)", "domain:example.com"),
        ("mcp_server_tool", "mcp__SERVER__TOOL"),
    ];
    for (rule, fix) in table {
        let mut gate = Gate::new();
        gate.config.settings.permissions.deny.push(rule.to_owned());
        let error = Policy::new(&gate.config).err().unwrap_or_else(|| panic!("{rule} was taken")).to_string();
        assert!(error.contains(fix), "{rule}: {error}");
    }
    assert_eq!(Gate::new().deny("LS TaskStop(x) Read(!a)").policy().skipped().len(), 3);
}

#[test]
fn a_rule_that_restricts_holds_for_what_it_plainly_means() {
    let table = [
        ("Read(.\\a.txt)", "Read:a.txt"),
        ("Read(.\notes.txt)", "Read:notes.txt"),
        ("Edit(src\\**)", "Write:src/new.rs"),
        ("Read($PWD/a.txt)", "Read:a.txt"),
        ("Read(${HOME}/notes/**)", "Read:~/notes/todo.txt"),
        ("Read($CLAUDE_PROJECT_DIR/a.txt)", "Read:a.txt"),
        ("Read(“./a.txt”)", "Read:a.txt"),
        ("Read('a.txt')", "Read:a.txt"),
        ("Read(./a\u{200b}.txt)\u{200b}", "Read:a.txt"),
        ("Read(./my\u{a0}notes)", "Read:my notes"),
        ("Read(./my\u{a0}notes)", "Read:my\u{a0}notes"),
        ("Read(./A.TXT)", "Read:a.txt"),
        ("Read(*.TXT)", "Read:a.txt"),
        ("Read(b.txt, a.txt)", "Read:a.txt"),
        ("Read(/etc/passwd)", "Read:/etc/passwd"),
        ("Edit(routes/$id.tsx)", "Write:routes/$id.tsx"),
        ("Read(@a.txt)", "Read:a.txt"),
        ("Read(<a.txt>)", "Read:a.txt"),
        ("Read(path=a.txt)", "Read:a.txt"),
        ("Read(b.txt a.txt)", "Read:a.txt"),
        ("Read(src/...)", "Read:src/main.rs"),
        ("Read(docs/\"a b.txt\")", "Read:docs/a b.txt"),
        ("Read(docs/a%20b.txt)", "Read:docs/a b.txt"),
        ("Read(caf\u{e9}.txt)", "Read:cafe\u{301}.txt"),
        ("Read(./cafe\u{301}/**)", "Read:caf\u{e9}/a"),
        ("Bash(touch .*)", "touch x"),
        ("Bash(git push.*)", "git push origin"),
        ("Bash(touch *, rm *)", "touch x"),
        ("Bash(rm:*,touch:*)", "touch x"),
        ("Bash(touch|rm *)", "touch x"),
        ("Bash(touch *|rm *)", "touch x"),
        ("Bash({touch,rm} *)", "touch x"),
        ("Bash(git (push|pull):*)", "git pull origin"),
        ("Bash(touch $FILE)", "touch x"),
        ("Bash(touch <file>)", "touch x"),
        ("Bash(touch ...)", "touch x"),
        ("Bash($ touch *)", "touch x"),
        ("Bash(\"touch *\")", "touch x"),
        ("Bash(Git Push *)", "git push origin"),
        ("Bash(git:push *)", "git push origin"),
        ("Bash(git push –force *)", "git push --force origin"),
        ("Bash(tou\u{ad}ch:*)", "touch x"),
        ("Bash(touch $HOME/*)", "touch ~/x"),
        ("WebFetch(domain:“Example.com:443”)", "WebFetch:example.com"),
        ("WebFetch(domain:bücher.test)", "WebFetch:xn--bcher-kva.test"),
        ("Agent('Explore')", "Agent:Explore"),
        ("mcp__My.Server", "mcp__my_server__x:"),
        ("mcp__srv__.*", "mcp__srv__x:"),
        ("mcp__srv_drop", "mcp__srv__drop:"),
    ];
    for (rule, call) in table {
        let mut gate = Gate::new().mode(Mode::BypassPermissions);
        gate.config.settings.permissions.deny.push(rule.to_owned());
        gate.check(Denied, &[call]).check(Allowed, &["Read:other.md", "git status", "mcp__srv_two__x:"]);
    }
    Gate::new().allow("Bash(\"make\") mcp__SRV Edit($PWD/**)").check(Asked, &["make", "mcp__srv__x:", "Edit:a.txt"]);
}

#[test]
fn a_rule_that_is_meant_as_typed_gets_no_wider() {
    let table = [
        ("Bash(curl * | sh)", "curl a.test"),
        ("Bash(curl *|sh)", "curl a.test"),
        ("Bash(curl|bash:*)", "curl a.test"),
        ("Bash(rm -rf .*)", "rm -rf docs"),
        ("Bash(git add .*)", "git add a.txt"),
        ("Bash(git checkout .*)", "git checkout main"),
        ("Bash(echo $TOKEN)", "echo hi"),
        ("Bash(go test ./...)", "go test ./a"),
        ("Bash(:(){ :|:& };:)", "ls"),
        ("Bash(python3 -c \"a(); B()\")", "ls"),
        ("Read(.*)", "Read:a.txt"),
        ("Read(~/Application Support/**)", "Read:Support/a"),
        ("Read(@types/**)", "Read:types/a"),
        ("Notebook.*", "ls"),
        ("mcp__.*", "ls"),
    ];
    for (rule, call) in table {
        let mut gate = Gate::new().mode(Mode::BypassPermissions);
        fs::create_dir(gate.config.paths.absolute("@types")).unwrap();
        gate.config.settings.permissions.deny.push(rule.to_owned());
        gate.check(Allowed, &[call]);
    }
    Gate::new()
        .allow("Bash(touch .*) Bash({touch,rm} *) Bash(touch $FILE) Bash(git commit -m \"$MSG\") Edit(@a.txt)")
        .check(Asked, &["touch x", "git commit -m x", "Edit:a.txt"]);
}

#[test]
fn the_sandbox_is_told_what_to_hide() {
    let gate = Gate::new().deny("Read(~/notes/*.txt) Read(./private.txt) Read(../outside/**)");
    let policy = gate.policy();
    let paths = &gate.config.paths;
    for path in ["~/.ssh", "~/.config/longrein/credentials.toml", "~/notes/todo.txt", "../outside"] {
        assert!(policy.hidden_paths().contains(&paths.absolute(path)), "{path}");
    }
    let hidden = ["private.txt", ".env", "a.txt"].map(|name| policy.hides(&paths.absolute(name)));
    assert_eq!(hidden, [true, true, false]);
}
