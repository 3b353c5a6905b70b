//! What real tools need besides the workspace: their settings, a `.env` file, devices and caches.

use std::path::Path;

use super::{SECRET, answer, script, sneak};
use crate::shell::{Runner, in_background, on_runners, results, until_exists};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock; [
    npm_keeps_its_settings_without_the_token,
    a_device_is_granted_or_refused,
    caches_work_on_first_use_and_keep_programs_apart,
]);

on_runners!(mounted: Os, docker: Docker; [
    a_missed_env_file_is_named_but_not_after_a_search,
    one_key_opens_an_env_file_and_its_values_are_masked,
    values_are_masked_in_jobs_and_on_disk,
    a_denied_env_file_is_never_opened,
]);

const APP: &str = "print('value', dict(l.strip().split('=') for l in open('.' + 'env') if '=' in l)['SHED'])";

fn with_app(scene: &Scene) {
    scene.file(".env", format!("SHED={SECRET}\n"));
    scene.file("app.py", APP);
}

fn npm_keeps_its_settings_without_the_token(scene: Scene) {
    scene.file("~/.npmrc", format!("registry=http://r.test/\n//r.test/:_authToken={SECRET}\nignore-scripts=true\n"));
    let show = script(&scene, "cat ${npm_config_userconfig:-~/.npmrc}");
    let [shown, refused] = results(&scene, [&show, "echo npm error code E401; false"], &[]);
    assert_has(&shown, &["registry=http://r.test/\nignore-scripts=true\n"]);
    assert_lacks(&shown, &[SECRET]);
    assert_has(&refused, &["blocked the token in ~/.npmrc"]);
}

fn a_device_is_granted_or_refused(scene: Scene) {
    let run = scene.run([], &["--set=sandbox.writable=[\"/dev\"]"]);
    assert!(run.code == 2 && run.err.contains("name single devices"), "{}", run.err);
    let [missing] = results(&scene, ["true"], &["--set=sandbox.writable=[\"/dev/no-such-gpu\"]"]);
    assert_has(&missing, &["cannot grant /dev/no-such-gpu"]);
    assert!(!Path::new("/dev/no-such-gpu").exists());

    // Opening one of these has no effect.
    let may_open = |path: &&str| std::fs::File::options().read(true).write(true).open(path).is_ok();
    let Some(device) = ["/dev/fuse", "/dev/net/tun"].into_iter().find(may_open) else { return };
    let open = script(&scene, &format!("python3 -c \"open('{device}', 'r+b', 0); print('opened')\""));
    assert_has(&results(&scene, [&open], &[])[0], &[&format!("blocked the device {device}")]);
    assert_eq!(results(&scene, [&open], &[&format!("--set=sandbox.writable=[\"{device}\"]")]), ["opened\n"]);
}

fn caches_work_on_first_use_and_keep_programs_apart(scene: Scene) {
    for name in ["~/.cache/pip/old", "~/.cache/pre-commit/db.db", "~/.npm/_npx/old", "~/.cargo/config.toml"] {
        scene.file(name, "mine\n");
    }
    let caches = "$XDG_CACHE_HOME/{pip,uv,pre-commit,go-build} $npm_config_cache/{_npx,_cacache} $CARGO_HOME/{registry,bin} \
        $GOPATH/pkg/mod $GRADLE_USER_HOME/init.d ${MAVEN_OPTS#*=}";
    let fill = format!("set -eu; for c in {caches}; do mkdir -p $c; touch $c/new; done");
    let read = "cat $XDG_CACHE_HOME/{pip/old,pre-commit/db.db} $CARGO_HOME/config.toml";
    assert_eq!(results(&scene, [&script(&scene, &format!("{fill}; {read}"))], &[]), ["mine\n".repeat(3)]);
    let again = script(&scene, &format!("for c in {caches}; do test -e $c/new || echo $c; done"));
    assert_eq!(results(&scene, [&again], &[]), ["[Exit code 0, no output.]"]);
    scene.holds("~/.cache/pip/new", "");
    for outside in ["~/.cache/pre-commit/new", "~/.cache/uv", "~/.npm/_npx/new", "~/.cargo/bin", "~/go", "~/.gradle"] {
        assert!(!scene.path(outside).exists(), "{outside}");
    }
}

fn a_missed_env_file_is_named_but_not_after_a_search(scene: Scene) {
    with_app(&scene);
    scene.commit_all();
    let steps = [bash("grep -r nowhere ."), bash(&script(&scene, "git status")), bash("python3 app.py"), done()];
    let run = scene.run(steps, &[ALLOW]).ok();
    assert_lacks(&run.results()[..2].concat(), &["sandbox"]);
    for told in [&run.results()[2], &run.err] {
        assert_has(told, &["a read of .env", "sandbox.readable"]);
    }
}

fn one_key_opens_an_env_file_and_its_values_are_masked(scene: Scene) {
    with_app(&scene);
    let terminal = scene.screen([bash("python3 app.py"), bash("python3 app.py # again"), done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, "a read of .env", "a");
    terminal.wait_for(DONE);
    assert_eq!(terminal.provider.results()[1], "value [value hidden]\n");
    assert_lacks(&terminal.provider.sent(), &[SECRET]);
    assert_has(&scene.content(".longrein/config.local.toml").unwrap(), &["readable"]);
}

fn values_are_masked_in_jobs_and_on_disk(scene: Scene) {
    with_app(&scene);
    let job = in_background(&format!("python3 app.py; touch ran; {}", until_exists("never")));
    let flood = bash(&format!("{}; python3 app.py; seq 20000", until_exists("ran")));
    let steps = [job, flood, call("Job", json!({"action": "output", "id": "1"})), read(".env"), done()];
    let run = scene.run(steps, &[ALLOW, "--set=sandbox.readable=[\".env\"]"]).ok();
    assert_has(&run.results()[2], &["value [value hidden]"]);
    assert_lacks(&run.sent(), &[SECRET]);
    let blob = run.results()[1].split("whole output in ").nth(1).unwrap().split(' ').next().unwrap().to_owned();
    assert!(scene.content(blob).unwrap().starts_with("value [value hidden]\n1\n"));
}

fn a_denied_env_file_is_never_opened(scene: Scene) {
    with_app(&scene);
    let flags = ["--set=sandbox.readable=[\".env\"]", "--disallowedTools=Read(./.env)"];
    assert_has(&results(&scene, [&sneak(".env")], &flags)[0], &["# hidden"]);
}

#[test]
#[cfg_attr(not(has_namespaces), ignore = "needs namespaces")]
fn an_exported_variable_opens_no_folder_as_a_cache() {
    let scene = Runner::Os.scene();
    scene.file("~/bin/tool", "old");
    results(&scene, ["export NUGET_PACKAGES=~/bin", &script(&scene, "echo new > ~/bin/tool")], &[]);
    scene.holds("~/bin/tool", "old");
}
