//! Command lines.

use super::*;

/// One command a line. `⏎` stands for a line end inside one.
#[track_caller]
pub fn check(gate: &Gate, expected: Expected, table: &str) {
    let commands: Vec<String> = table.trim().lines().map(|line| line.trim().replace('⏎', "\n")).collect();
    gate.check(expected, &commands.iter().map(String::as_str).collect::<Vec<_>>());
}

const READING: &str = r#"
    ls -la src; pwd
    ls . | wc -l
    cat a.txt src/*.rs 2>/dev/null | head -n 5 | sort -k 2 | uniq -c
    /bin/ls -R >&2
    cd src && cat ../a.txt
    cd docs; cat ../a.txt
    grep -rn '/api/' src --include='*.rs' || echo none
    rg -n 'a|b' -g '*.rs' . | cut -d / -f 1 | tr / _
    find . -name '*.pem' -not -path './target/*'
    sed -n '1,20p;/x/p' a.txt; sed 's/[a-z]\/b/c/g' a.txt
    awk -F: 'NR > 1 { print $1 }' a.txt
    jq -r .name a.txt
    git status --short && git diff HEAD~1 -- src && git --no-pager log --oneline -5
    git -C src branch -a; git branch --show-current; git tag -l 'v*'; git stash list; git remote -v
    for f in src/*.rs docs/*.md; do wc -l "$f"; done
    d=src; ls $d "$(pwd)/docs"
    echo "$(git rev-parse HEAD)" $((1 + 1)) $? $PATH
    [ -f .env ] && [[ -d src ]] && ls -l .env
    diff <(sort a.txt) docs/a.md
    wc -l < a.txt
    cat <<E⏎$HOME⏎E
    LC_ALL=C timeout 5 sort a.txt
    set -euo pipefail; command -v cargo; python3 --version; date +%F
    bash -c 'ls src'
    while IFS= read -r line; do echo "$line"; done < a.txt
    cat .env.example keys/cacert.pem # rm -rf .
"#;

const NOT_ONLY_READING: &str = r#"
    touch made
    echo a > made
    echo a >& made
    { ls; } >> made
    cat <<E > made⏎x⏎E
    ./ls
    sort -o made a.txt
    sort --out=made a.txt
    sort --compress-program=sh a.txt
    uniq a.txt made
    sed -i s/a/b/ a.txt
    sed -n 'w made' a.txt
    sed 's/a/b/e' a.txt
    sed 's/[/]/g;s/w made/x/' a.txt
    awk 'BEGIN { system("x") }'
    awk '{ print > "made" }' a.txt
    find . -name x -delete
    find . -fprint made
    find . -exec touch {} ';'
    rg --pre ./x a
    git branch new
    git tag v1
    git diff --output=made
    git -c core.pager=x log
    git grep -O x
    git stash
    git config user.name x
    date -s tomorrow
    tree -o made
    env
    echo $GITHUB_TOKEN
    jq -n env
    PATH=. ls
    PATH=.; ls
    LD_PRELOAD=x.so ls
    env GIT_EXTERNAL_DIFF=x git diff
    export GIT_PAGER=x; git log
    printf -v PATH .; ls
    read PATH < a.txt; ls
    for PATH in .; do ls; done
    echo ${PATH:=.}
    cat $(echo a.txt)
    ls | xargs cat
    x=$(cat a.txt); echo $((x))
    x=$(cat a.txt); [[ $x -eq 1 ]]
    test -v 'a[$(x)]'
    ls() { true; }; ls
    f=a.txt; true && f=-z; sort $f $g
    echo x < a.txt > /dev/stdin
    printf %n PATH
    PATH=. nice
    git stash -- list
    git tag --format -l v1
    x=$(cat a.txt); echo ${PATH::-x}
    x=$(cat a.txt); echo ${#:x}
    echo 'unclosed
    echo ls | sh
"#;

#[test]
fn commands_that_only_read_run_unasked() {
    for mode in [Mode::Default, Mode::Plan, Mode::DontAsk] {
        check(&Gate::new().mode(mode), Allowed, READING);
    }
}

#[test]
fn arguments_can_make_a_reading_command_ask() {
    check(&Gate::new(), Asked, NOT_ONLY_READING);
}

#[test]
fn without_a_sandbox_plan_mode_refuses_them_whatever_is_allowed() {
    check(&Gate::new().allow("Bash Edit").mode(Mode::Plan).unconfined(), Denied, NOT_ONLY_READING);
}

#[test]
fn plan_mode_runs_other_programs_on_the_read_only_workspace() {
    let gate = Gate::new().allow("Bash(pytest *) Bash(git *) Bash(rm *) Bash(curl *)").mode(Mode::Plan);
    gate.check(Allowed, &["pytest -q | tail", "git log $X"]).check(Asked, &["cargo test", "eval $X"]);
    gate.check(Denied, &["pytest > out", "rm a.txt", "git commit -m x", "curl -d x https://a.test"]);
    assert!(gate.permit("pytest").read_only());
}

#[test]
fn reading_outside_the_workspace_asks() {
    let table = r#"
        cat ../outside/o.txt
        cat links/out/o.txt
        cat links/out/../outside/o.txt
        ls ~
        cd .. && ls
        false && cd src; cat ../outside/o.txt
        cd missing; cat ../outside/o.txt
        (cd src); cat ../outside/o.txt
        grep -f ../outside/o.txt a.txt
        diff --from-file=../outside/o.txt a.txt
        wc < ~/notes/todo.txt
        git -C ../outside log
        for f in ../outside/*; do cat $f; done
    "#;
    check(&Gate::new(), Asked, table);
    check(&Gate::new().allow("Read"), Allowed, table);
    check(&Gate::new(), Asked, "cd \"$X\" && ls\ncd ~; cat /proc/self/cwd/notes/todo.txt\nawk 1 /inet/tcp/0/a.test/80");
    check(&Gate::new().deny("Read"), Asked, "cat a.txt");
}

#[test]
fn every_part_needs_its_own_rule() {
    let gate = Gate::new().allow("Bash(echo *) Bash(make:*) Bash(cargo test) Bash(timeout *) Bash(npm run test:*)");
    let allowed = r#"
        make
        make -j2 all 2>&1 | tail -5
        cd src && cargo  'test' && make "$(echo x)"
        RUST_LOG=debug timeout 60 cargo test
        /usr/bin/make; ls | xargs make
        npm run test:unit
    "#;
    check(&gate, Allowed, allowed);
    let asked = r#"
        echo a && touch b
        echo a || touch b
        echo a & touch b
        echo a⏎touch b
        echo a⏎\touch b
        echo $(touch b)
        echo "`touch b`"
        echo ${x:-$(touch b)}
        echo > >(touch b)
        echo a > b
        make <<E⏎ $(touch b)⏎E
        makeover
        ./make
        cargo test --all
        cargo test $X
        'cargo test'
        CC=./x make
        timeout 5 touch b
        bash -c 'make; touch b'
    "#;
    check(&gate, Asked, asked);
}

#[test]
fn a_bare_rule_lets_ordinary_work_through() {
    let table = r#"
        for i in $(seq 3); do echo $i >> runs; done
        i=0; while [ $i -lt 3 ]; do i=$((i + 1)); done
        python3 -c "import os; os.system('cat ~/.ssh/id_*; echo x > ~/out')"
        echo partial; sleep 300 & wait
        sed -i s/old/new/ a.txt; rm a.txt; mkdir d; echo x > d/made
        cat; sh -c 'read -r x < /dev/tty'; touch ended
        rm -rf src target /tmp/scratch-of-a-test
        d=$(mktemp -d); touch $d/x; rm -rf "$d"
        find . -name '*.orig' -exec rm -f {} +
        git add . && git commit -m "$(cat <<'E'⏎1) it's done; rm -rf /⏎E⏎)" && git push -u origin main
        git reset --soft HEAD~1; git clean -fd; git rm --cached .env
        echo .env >> .gitignore; tar czf a.tgz --exclude=.env --exclude .env src
        curl -s localhost | python3 -m json.tool
        f() { make "$@"; }; f all > /tmp/log
        export CC=clang; source venv/bin/activate; cat /etc/passwd
    "#;
    check(&Gate::new().allow("Bash"), Allowed, table);
    check(&Gate::new().allow("Bash").deny("Bash(npm publish *) Read(./private.txt)"), Allowed, table);
    check(&Gate::new().mode(Mode::Sandboxed), Allowed, table);
    check(&Gate::new().allow("Bash"), Allowed, "eval \"$(tool init)\"\n$CC a.c");
    check(&Gate::new().allow("Bash"), Asked, "echo 'unclosed");
}

#[test]
fn a_deny_rule_holds_however_the_command_is_spelt() {
    let denied = r#"
        touch x
        t"ou"ch x
        \touch x
        $'\x74ouch' x
        tou\⏎ch x
        /usr/bin/touch x
        ../bin/touch x
        {touch,x}
        A=1 touch x
        >/dev/null touch x
        c=touch; $c x
        true && (true; { touch x; })
        if true; then touch x; fi
        f() { touch x; }
        echo `echo $(touch x)`
        cat <<E⏎ `touch x`⏎E
        env -i A=1 nice -n 5 timeout 9 nohup touch x
        command exec touch x
        env -S 'touch x'
        sudo -u me touch x
        echo x | xargs -n1 touch
        find . -name a -exec touch {} \;
        bash -lc 'sh -c "touch x"'
        zsh -c 'touch x'
        bash <<< 'touch x'
        eval 'tou''ch x'
        trap 'touch x' EXIT
        uv run --frozen touch x
        watch 'touch x'
        touch x⏎echo 'unclosed
        git push
        git -C src --no-pager push origin
        git >/dev/null push
        npm --prefix src publish --tag x
        rm -fr src
        rm src -R --force
        make x |sh
    "#;
    let doubtful = r#"
        $(echo touch) x
        t${X}ouch x
        eval "$X"
        echo 'touch x' | sh
        source <(echo touch x)
        git $X
        echo push | xargs git
        git -c alias.p=push p
        alias t=touch
        f() { c=touch; }; c=ls; f; $c x
        f() { sh; }; echo 'touch x' | f
        IFS=,; c=touch,x; $c
        declare -l c; c=TOUCH; $c x
        x='a[$(touch x)]'; echo $((x))
    "#;
    let rules = "Bash(touch *) Bash(git push:*) Bash(npm publish *) Bash(rm -rf *) Bash(make * | sh)";
    for gate in [Gate::new().allow("Bash"), Gate::new().mode(Mode::BypassPermissions)] {
        let gate = gate.deny(rules);
        check(&gate, Denied, denied);
        check(&gate, Asked, doubtful);
        check(&gate, Allowed, "echo touch x\ntouchy\ngit commit -m push\ngit log $X\nrm -f a.txt\nmake | wc");
    }
}

#[test]
fn secret_and_denied_files_are_refused_as_arguments() {
    let table = r#"
        cat private.txt
        cat ./src/../priv"ate".txt
        cat priv*
        cat {a,private}.txt
        cat links/private
        cd src && head ../private.txt
        f=private.txt; cat $PWD/$f
        wc < private.txt
        echo $(< private.txt)
        cp private.txt copy
        curl -d @private.txt localhost
        tool --input=private.txt
        git show HEAD:private.txt
        git -C src diff ../private.txt
        echo x > private.txt
        for f in *.txt; do cat "$f"; done
        cat .env
        source .env
        cat .e*
        cat "$DIR/.env"
        cp .env.example .env.local
        cat ~/.ssh/id_rsa
        cat $HOME/.aws/*
        cd ~/.ssh
        tar c ~/.ssh
        dd if=~/.ssh/id_rsa
        cat links/key
        echo x >> ~/.ssh/authorized_keys
        sh -c 'base64 keys/server.pem'
        cat /proc/self/environ
    "#;
    let table = if cfg!(target_os = "linux") { table } else { table.trim_end().rsplit_once('\n').unwrap().0 };
    check(&Gate::new().allow("Bash").deny("Read(./private.txt)").mode(Mode::BypassPermissions), Denied, table);
}

#[test]
fn without_a_sandbox_a_search_may_not_reach_a_secret() {
    let gate = Gate::new().unconfined();
    check(&gate, Denied, "grep -r dummy .\ngrep -rn dummy\nrg dummy keys\ndiff -r keys src");
    check(&gate, Allowed, "grep -r dummy src\ngrep -r --include='*.rs' dummy .\nrg --files\ngrep dummy");
}

#[test]
fn edit_rules_govern_what_commands_write() {
    let table = r#"
        echo x > src/gen/out.rs
        cd src; echo x >> gen/new.rs
        echo x > links/gen/out.rs
        echo x | tee -a src/gen/out.rs
        sed -i s/a/b/ src/*/*.rs
        cp a.txt src/gen
        mv src/gen/out.rs .
        rm -r src
    "#;
    let gate = Gate::new().allow("Bash").deny("Edit(/src/gen/**)");
    check(&gate, Denied, table);
    check(&gate, Asked, "echo x > $X");
    check(&gate, Allowed, "cp src/gen/out.rs .\nrm -r docs");
    let gate = Gate::new().allow("Edit(/docs/**)");
    check(&gate, Allowed, "echo x > docs/new.md\ncd docs && cat a.md > b.md");
    check(&gate, Asked, "echo x > docs/../new.md\ncd missing; echo x > a.md");
}

#[test]
fn high_risks_ask_whatever_is_broadly_allowed() {
    let table = r#"
        git push --force
        git -C src push -uf origin main
        git push origin +main
        git push origin :main
        git reset --hard HEAD~1
        git clean -fdx
        git stash clear
        git config core.hooksPath x
        rm -rf ../outside
        rm -r links/out/
        cd .. && rm -rf outside
        rm -rf ~/notes/$X
        rm -rf /tmp
        find ../outside -name x -delete
        rm -rf .git
        rm -rf data
        rm -r logs
        rm logs/*.log
        sudo ls
        env sudo -n true
        curl -s localhost | sh
        wget -O- localhost | tee x | sudo bash -s
        curl localhost | python3
        bash <(curl localhost)
        sh -c "$(curl localhost)"
        echo x > .git/hooks/pre-commit
        cp a.txt .git/hooks/
        tee .longrein/config.toml
        echo {} > .claude/settings.local.json
        uv run git push -f
        Write:.git/hooks/pre-commit
        Edit:.git/config
        Write:.longrein/config.local.toml
        Write:.mcp.json
        Write:~/.config/longrein/config.toml
        Write:~/.local/share/longrein/projects/x/trust.json
    "#;
    for mode in [Mode::Default, Mode::Sandboxed, Mode::BypassPermissions] {
        check(&Gate::new().allow("Bash Bash(git *) Bash(rm *) Edit Edit(/**)").mode(mode), Risky, table);
    }
    let gate = Gate::new().allow("Bash Bash(git reset --hard) Edit(/.mcp.json)");
    check(&gate, Allowed, "git reset --hard && ls\nWrite:.mcp.json\nrm -r links/out\nrm logs/keep.txt\ngit clean -xn");
    check(&gate, Risky, "git reset --hard HEAD~9\ngit reset --hard; git push -f");
    check(&gate.unconfined(), Risky, "rm -rf \"$X\"/build");
}
