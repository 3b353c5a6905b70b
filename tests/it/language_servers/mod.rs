//! New errors after a change, from a language server of the test's own.

mod real;

use crate::support::*;

/// Reports an error for each line that has `bad WORD`. `$1` makes it misbehave once a file is open.
const SERVER: &str = r#"
send() { printf 'Content-Length: %d\r\n\r\n%s' "${#1}" "$1"; }
while read -r _ length && read -r _; do
    read -rN "${length%$'\r'}" message
    if [[ $message =~ \"id\":([0-9]+) ]]; then
        send '{"jsonrpc":"2.0","id":'"${BASH_REMATCH[1]}"',"result":{"capabilities":{"textDocumentSync":1}}}'
    elif [[ $message =~ did(Open|Change)\" && $message =~ (\"uri\":\"[^\"]*\") ]]; then
        uri=${BASH_REMATCH[1]} found= line=0
        [[ $1 == crash ]] && { echo 'out of herons' >&2; exit 3; }
        [[ $1 == flood ]] && exec yes
        [[ $1 == hang ]] && exec sleep 600
        [[ $message =~ (\"version\":[0-9]+) ]] && version=${BASH_REMATCH[1]}
        while read -r text; do
            place='{"line":'$((line++))',"character":0}'
            [[ $text =~ bad\ ([a-z]+) ]] &&
                found+=',{"range":{"start":'$place',"end":'$place'},"message":"no bird is called '${BASH_REMATCH[1]^^}'"}'
        done <<<"${message//\\n/$'\n'}"
        send '{"jsonrpc":"2.0","method":"textDocument/publishDiagnostics","params":{'"$uri,$version"',"diagnostics":['"${found#,}"']}}'
    fi
done"#;

fn project(behaviour: &str) -> Scene {
    let scene = Scene::new().env("LONGREIN_AIDS_DIAGNOSTICS", "true");
    let server = scene.file("server.sh", SERVER);
    let settings =
        format!("[lsp.birds]\ncommand = ['bash', '{}', '{behaviour}']\nextensions = ['birds']", server.display());
    scene.file(".longrein/config.toml", settings);
    scene.file("a.birds", "bad dodo\ngood heron\n");
    scene
}

/// Follows the script, and then lets time pass until the model has been told `awaited`.
fn until_told(script: Vec<Reply>, awaited: &'static str) -> Provider {
    Provider::with(move |request| match script.get(request.results().len()) {
        Some(reply) => reply.clone(),
        None if request.text().contains(awaited) || request.results().len() > 300 => done(),
        None => bash("sleep 0.5"),
    })
}

#[test]
fn only_new_errors_follow_an_edit_or_a_command() {
    for change in [
        edit("a.birds", "bad dodo\ngood heron", "\nbad dodo\nbad hern"),
        bash("printf '\\nbad dodo\\nbad hern\\n' >a.birds"),
    ] {
        let run = project("").run(until_told(vec![read("a.birds"), change], "HERN"), &[ALLOW, "--max-turns=400"]).ok();
        assert_has(&run.sent(), &["a.birds:3: no bird is called HERN"]);
        assert_lacks(&run.sent(), &["DODO"]);
    }
}

#[test]
fn no_server_starts_without_need_or_without_trust() {
    let script = || [read("a.birds"), write("b.txt", "bad hern\n"), bash("true"), done()];
    assert_lacks(&project("crash").run(script(), &[ALLOW]).ok().err, &["language server"]);
    let run = project("crash").untrusted().run([write("b.birds", "bad hern\n"), done()], &[ALLOW]).ok();
    assert_has(&run.err, &["not trusted", "lsp.birds"]);
    assert_lacks(&run.err, &["out of herons"]);
}

#[test]
fn a_server_that_crashes_or_floods_is_dropped_with_one_notice_and_one_that_hangs_holds_nothing_up() {
    let ask = call("LSP", json!({"operation": "documentSymbol", "filePath": "a.birds"}));
    for behaviour in ["crash", "flood"] {
        let script = [write("b.birds", "bad x\n"), ask.clone(), write("c.birds", "bad y\n"), ask.clone(), done()];
        let run = project(behaviour).run(script, &[ALLOW]).ok();
        assert_eq!(run.err.matches("is no longer used").count(), 1, "{}", run.err);
        assert_has(&run.results()[3], &["has failed"]);
    }
    let scene = project("hang");
    scene.run([write("b.birds", "bad x\n"), write("c.birds", "bad y\n"), done()], &[ALLOW]).ok();
    #[cfg(target_os = "linux")]
    eventually("the server is gone", || scene.processes().is_empty());
}

#[test]
fn the_user_sees_new_errors_in_the_conversation_and_the_diff_pane() {
    let scene = project("");
    let script = until_told(vec![read("a.birds"), edit("a.birds", "good heron", "bad hern")], "HERN");
    let terminal = scene.screen(script, &[ALLOW]);
    terminal.resize(200, 50).submit("go").wait_for(DONE).wait_for("a.birds:2: no bird is called HERN");
    terminal.submit("/diff").wait_for("✗ line 2: no bird is called HERN");
    assert_lacks(&terminal.text(), &["DODO"]);
}
