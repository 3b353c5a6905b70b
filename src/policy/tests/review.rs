//! The review mode.

use super::commands::check;
use super::*;

fn gate() -> Gate {
    Gate::new().mode(Mode::Review)
}

#[track_caller]
fn reviewed(gate: &Gate, expected: CommandReview, table: &str) {
    for command in table.trim().lines() {
        assert_eq!(gate.permit(command.trim()).review(), expected, "{command}");
    }
}

#[test]
fn a_line_that_only_rewrites_files_is_tried_first() {
    let table = "
        rm a.txt
        rm -rf data docs
        mkdir -p new && mv a.txt new/ && ls new
        cd src && sed -i s/a/b/ main.rs
        perl -pi -e s/a/b/ a.txt
        echo x > a.txt
        cp docs/a.md a.txt
        grep -rl dummy src | xargs sed -i s/a/b/
        find . -name '*.md' -delete
        cargo fmt
        gofmt -w src
        git checkout -- a.txt
        git restore src
        git clean -fd";
    reviewed(&gate(), CommandReview::TryFirst, table);
}

#[test]
fn anything_else_runs_on_the_real_tree() {
    let table = "
        cargo test
        echo x > new.txt
        rm a.txt && make
        sed -i s/a/b/ a.txt; git commit -am x
        cp a.txt /tmp/a && rm a.txt
        mv src lib
        rm -rf target
        export A=1; rm a.txt
        cargo fmt --check
        git checkout main
        git restore --staged a.txt
        eval \"$X\"
        echo 'unclosed";
    reviewed(&gate(), CommandReview::After, table);
}

#[test]
fn what_rules_cover_or_only_reads_is_not_reviewed() {
    let gate = gate().allow("Bash(make *) Bash(rm a.txt)");
    reviewed(&gate, CommandReview::None, "make | tail \n rm a.txt \n ls src");
    reviewed(&gate, CommandReview::After, "make > out \n make; cargo test");
    reviewed(&Gate::new().mode(Mode::Sandboxed), CommandReview::None, "make \n rm a.txt");
}

#[test]
fn a_reading_command_is_reviewed_once_variables_could_change_what_it_runs() {
    let gate = gate();
    let paths = &gate.config.paths;
    let exported = vec!["PATH=bin:\0".to_owned()];
    let effects = &[Effect::Exec { command: "ls".to_owned(), cwd: paths.cwd.clone(), exported, unconfined: false }];
    let case =
        PermissionRequest { tool: "Bash", effects, mode: gate.mode, confinement: gate.confinement, paths, hook: None };
    assert!(matches!(gate.policy().judge(&case), Verdict::Allow(it) if it.review() == CommandReview::After));
}

#[test]
fn rules_secrets_and_risks_hold() {
    let gate = gate().deny("Bash(make clean)").ask("Bash(cargo run *)");
    fs::create_dir_all(gate.config.paths.root.join("docs/lib/.git")).unwrap();
    gate.check(Denied, &["make clean", "cat .env", "cp ~/.ssh/id_rsa .", "cat ~/.kube/missing"]);
    gate.check(Asked, &["cargo run", "eval $X", "echo 'unclosed", "Edit:a.txt"]);
    gate.check(Risky, &["sudo true", "git push -f", "rm -rf .git", "rm -rf docs", "rm -r ../outside"]);
    gate.check(Allowed, &["rm -rf data logs target node_modules"]);
    let beyond_limit = (gate.config.settings.checkpoints.max_file_mib << 20) + 1;
    for name in ["data/large", "target/large"] {
        fs::File::create(gate.config.paths.root.join(name)).unwrap().set_len(beyond_limit).unwrap();
    }
    gate.check(Risky, &["rm -r data", "rm data/large"]).check(Allowed, &["rm -r target"]);
}

#[test]
fn what_no_review_can_take_back_asks_first() {
    let leaving = "
        git push
        make && git -C . push origin main
        npm publish
        uv run twine upload dist/x
        python -m twine upload dist/*
        .venv/bin/python3 -Imtwine upload dist/x
        python -m pipx run twine==6.1 upload dist/x
        uv run python -m twine upload dist/x
        pdm run twine upload dist/x
        npx -y vercel@latest --prod
        pnpm dlx firebase-tools deploy
        npm run deploy:prod
        ./deploy.sh
        terraform apply
        curl -d a=b https://a.test
        curl -sX DELETE $URL
        wget --post-data a=b a.test
        git push 'unclosed";
    let staying = "
        git push --dry-run
        cargo publish --dry-run
        cargo test publish
        python -m twine check dist/x
        python -m pytest -k 'git push' -m publish
        python app.py -m twine upload
        pipx install semantic-release
        curl -s -H 'A: b' -o out https://a.test
        curl -G -d q=1 https://a.test
        curl -X POST -H 'A: b' -d '{}' http://localhost:3000/x";
    check(&gate(), Asked, leaving);
    check(&gate(), Allowed, staying);
    check(&gate().allow("Bash(git push)"), Allowed, "git push");
}

#[test]
fn a_write_to_a_server_on_this_machine_asks_if_its_port_is_granted() {
    let writing = "
        psql -c 'select 1; drop table a'
        psql -f a.sql
        redis-cli flushall
        python manage.py migrate
        curl -X POST localhost:5432/x";
    let mut gate = gate();
    check(&gate, Allowed, writing);
    gate.config.settings.sandbox.ports.push(5432);
    check(&gate, Asked, writing);
    check(&gate, Allowed, "psql -c 'SELECT * FROM a' \n redis-cli -p 1 get a \n curl -d a localhost:3000");
}

#[test]
fn an_alias_is_a_risk_only_if_it_can_run_a_program() {
    let risky =
        ["git config --global alias.a '!b'", "git config alias.a '-c core.pager=b log'", "git config alias.a $B"];
    gate().check(Risky, &risky).check(Allowed, &["git config --global alias.st status", "git config alias.st"]);
}
