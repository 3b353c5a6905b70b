//! Git, and the programs that work through it.

use super::Case;

/// `main` and `other` differ in plain files and in files that steer an agent. The remote's `main` is one commit ahead.
macro_rules! repository {
    () => {
        r#"git init -qb main; mkdir -p .claude/commands
        commit() { git add -A; git commit -qm "$1"; }
        echo base | tee a b .claude/commands/ship.md; echo '{"mcpServers": {}}' > .mcp.json; commit Base
        git switch -qc other; echo other | tee a .claude/commands/ship.md; echo '{"mcpServers":{}}' > .mcp.json; commit Other
        git switch -q main; echo main > b; commit Main
        echo ahead | tee c .claude/commands/new.md; commit Ahead
        git clone -q --bare . "$SERVED/git/remote"; git reset -q --hard HEAD~
        git remote add origin "$REGISTRY/git/remote"
        "#
    };
}

#[test]
#[ignore = "needs real toolchains"]
fn branches_switch_merge_and_rebase() {
    let steps = &[
        "git switch other && cat a .claude/commands/ship.md > seen && git status --short >> seen",
        "git switch -c copy && git rebase main",
        "git switch main && git merge --no-edit other",
        "git branch -m other renamed",
        "git switch -c clash main~2 && echo clash > a && git commit -qam Clash",
        ": fails; git merge main",
        "git merge --abort",
    ];
    Case { setup: repository!(), steps, questions: 0 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn stash_and_clean() {
    let steps = &[
        "echo mine | tee a untracked && mkdir -p new/deep && touch new/deep/file",
        "git stash -u && test ! -e untracked && grep base a",
        "git stash pop",
        "git stash -u && mkdir junk && touch junk/file && sh ~/clean.sh",
    ];
    // In a script, since the gate would want the risk confirmed.
    Case { setup: concat!(repository!(), "echo git clean -fdx > ~/clean.sh"), steps, questions: 0 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn remotes_upstreams_pull_and_push() {
    let steps = &[
        "git remote add second \"$REGISTRY/git/second\" && git remote rename second spare",
        "git fetch origin && git branch --set-upstream-to=origin/main && git pull --ff-only",
        "git switch -c topic && echo topic > a && git commit -am Topic && git push -u origin topic",
    ];
    Case { setup: repository!(), steps, questions: 3 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn a_worktree_beside_the_project() {
    Case { setup: repository!(), steps: &["git worktree add ../beside -b beside"], questions: 1 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn pre_commit() {
    let setup = r#"git init -qb main "$SERVED/git/hooks"; cd "$SERVED/git/hooks"
        echo '[{id: upper, name: upper, entry: sed -i s/heron/HERON/, language: system, files: txt$}]' > .pre-commit-hooks.yaml
        git add -A; git commit -qm Hooks; git tag v1; cd -
        echo "repos: [{repo: '$REGISTRY/git/hooks', rev: v1, hooks: [{id: upper}]}]" > .pre-commit-config.yaml
        git init -qb main; git add -A; git commit -qm Start; echo heron > a.txt"#;
    let steps = &["pre-commit install", ": fails; git add a.txt && git commit -m Word", "git commit -am Word"];
    Case { setup, steps, questions: 2 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn gh() {
    let setup = r#"mkdir -p ~/.config/gh
        printf 'version: "1"\nhttp_unix_socket: %s\ntelemetry: disabled\n' "$SERVED/github.sock" > ~/.config/gh/config.yml
        echo 'github.localhost: {oauth_token: dummy-gh-token, user: test, users: {test: {oauth_token: dummy-gh-token}}}' > ~/.config/gh/hosts.yml"#;
    let steps = &["gh pr list -R github.localhost/birds/heron --json title > list.json", "grep heron list.json"];
    Case { setup, steps, questions: 1 }.compare();
}
