//! The wire dialects, and what a run does when a service fails.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use crate::support::http::Server;
use crate::support::*;

const COUNT: &str = "echo x >> runs; echo heron-$((6 * 7))";

#[track_caller]
fn fails(run: &Run, words: &[&str]) {
    assert_eq!(run.code, 1, "{}{}", run.out, run.err);
    assert_has(&run.err, words);
    assert_lacks(&run.err, &[KEY]);
}

#[test]
fn every_dialect_carries_a_turn_across_a_resume() {
    let bearer = format!("Bearer {KEY}");
    let keys = [("x-api-key", KEY), ("authorization", &bearer), ("authorization", &bearer), ("x-goog-api-key", KEY)];
    for (dialect, (header, key)) in Dialect::ALL.into_iter().zip(keys) {
        let (scene, flags) = (Scene::new(), [ALLOW, "--model", dialect.model()]);
        let calls = write("a.txt", "日本語🙂\n").and(bash(COUNT)).thinking("Two things.").split(1);
        let first = scene.run([calls, done()], &flags).ok();
        scene.holds("a.txt", "日本語🙂\n");
        assert_has(&first.results()[1], &["heron-42"]);
        assert_eq!(first.turn(0).headers[header], key);

        let second = scene.run([done()], &[&flags[..], &["--continue"]].concat()).ok();
        assert!(second.turn(0).prefix().starts_with(&first.turn(1).prefix()), "{dialect:?} lost its cached prefix");
        assert_eq!(second.sent().contains("Two things."), dialect != Dialect::Gemini, "{dialect:?}");
    }
}

#[test]
fn a_history_passes_through_all_dialects_without_its_reasoning() {
    let scene = Scene::new();
    scene.run([done()], &[]).ok();
    for (earlier, dialect) in Dialect::ALL.into_iter().enumerate() {
        let script = [bash("echo step").thinking("Private."), done()];
        let run = scene.run(script, &[ALLOW, "--continue", "--model", dialect.model()]).ok();
        assert_eq!(run.turn(0).results().len(), earlier);
        assert_lacks(&run.turn(0).text(), &["Private."]);
    }
}

#[test]
fn a_cut_stream_is_retried_and_runs_nothing_twice() {
    for dialect in Dialect::ALL {
        let scene = Scene::new();
        let script = [say("Lost.").and(bash(COUNT)).cut(usize::MAX), bash(COUNT), done()];
        let run = scene.run(script, &[ALLOW, "--model", dialect.model()]).ok();
        scene.holds("runs", "x\n");
        assert_lacks(&(run.sent() + &run.out), &["Lost."]);
        assert_has(&run.err, &["cut off"]);
    }
}

#[test]
fn a_silent_stream_is_given_up() {
    let script = [say("Lost.").stall(1, &Gate::default()), done()];
    let run = Scene::new().run(script, &["--set=stream_idle_seconds=2"]).ok();
    assert_eq!(run.out.trim(), DONE);
    assert_has(&run.err, &["nothing arrived for 2 s"]);
}

#[test]
fn a_run_fails_when_its_retries_run_out() {
    let run = Scene::new().run(Provider::with(|_| say("Lost.").thinking("Hm.").cut(1)), &[]);
    fails(&run, &["cut off", "fallback_models"]);
    assert_eq!(run.turns().len(), 5);
}

#[test]
fn a_stated_wait_is_kept_unless_it_is_hours() {
    let run = Scene::new().run([status(429).header("retry-after", "1"), status(529), done()], &[]).ok();
    assert!(run.turn(1).received - run.turn(0).received >= Duration::from_secs(1));
    fails(&Scene::new().run([status(429).header("retry-after", "18000")], &[]), &["resets in 5 hours"]);
}

#[test]
fn escape_ends_a_countdown() {
    let scene = Scene::new();
    let terminal = scene.screen([status(429).message("Slow down").header("retry-after", "280"), done()], &[]);
    terminal.submit("go").wait_for("Slow down").send(key::ESC).wait_for("nterrupted").submit("again").wait_for(DONE);
}

#[test]
fn a_turn_fails_over_across_providers_and_stays_there() {
    let scene = Scene::new();
    let provider = Provider::with(|request| match (request.dialect, request.results().len()) {
        (Dialect::Messages, 0) => bash(COUNT).thinking("Private."),
        (Dialect::Messages, _) => status(529),
        (Dialect::Responses, _) => status(402),
        (_, 1) => bash("true"),
        _ => done(),
    });
    let run = scene.run(provider, &[ALLOW, "--fallback-model=openai/second", "--fallback-model=gemini/third"]).ok();
    let asked: Vec<_> = run.turns().into_iter().map(|turn| turn.model).skip_while(|model| model == MODEL).collect();
    assert_eq!(asked, ["second", "third", "third"]);
    assert_has(&run.err, &["gemini/third"]);
    assert_has(&run.results()[0], &["heron-42"]);
    scene.holds("runs", "x\n");
}

#[test]
fn a_fallback_takes_over_from_a_service_that_connects_and_answers_nothing() {
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let scene = Scene::new().env("ANTHROPIC_BASE_URL", format!("http://{}", mute.local_addr().unwrap()));
    let run = scene.run([done()], &["--fallback-model=openai/second"]).ok();
    assert_has(&run.err, &["does not answer", "switching to openai/second"]);
}

#[test]
fn a_slow_model_at_a_living_service_is_waited_for() {
    let slow = done().before(|| std::thread::sleep(Duration::from_secs(10)));
    let run = Scene::new().run([slow], &["--fallback-model=openai/second"]).ok();
    assert_eq!(run.requests().len(), 1);
}

#[test]
fn refused_reasoning_is_left_out_from_then_on() {
    let refusal = status(400).message("messages.1: the block is bound to a different conversation");
    let script = [bash("echo 1").thinking("Old."), refusal, bash("echo 2").thinking("New."), done()];
    let run = Scene::new().run(script, &[ALLOW]).ok();
    assert_has(&run.turn(1).text(), &["Old."]);
    assert_has(&run.turn(3).text(), &["New."]);
    assert_lacks(&run.turn(3).text(), &["Old."]);
}

/// Refuses whatever holds a pike, without saying so.
fn squeamish(script: impl IntoIterator<Item = Reply>) -> Provider {
    let script = Mutex::new(Vec::from_iter(script).into_iter());
    Provider::with(move |request| match request.text().contains("pike") {
        true => status(400),
        false => script.lock().unwrap().next().unwrap(),
    })
}

#[test]
fn output_that_is_refused_is_left_out_from_then_on() {
    for dialect in Dialect::ALL {
        let (scene, flags) = (Scene::new(), [ALLOW, "--model", dialect.model()]);
        scene.file("pond", "pike\n");
        let script = [bash(COUNT).thinking("Hm."), read("pond"), write("pond", "empty"), done()];
        let run = scene.run(squeamish(script), &flags);
        assert_eq!(run.code, 1);
        assert_has(&run.err, &["refused the latest output", "finished without seeing it"]);
        assert_has(&run.results().concat(), &["heron-42", "Left out"]);
        scene.holds("pond", "pike\n");
        let note = &run.results()[1];
        let copy = note.split_once(" in /").unwrap().1.split_once(".]").unwrap().0;
        assert_has(&scene.content(format!("/{copy}")).unwrap(), &["pike"]);
        let resumed = scene.run(squeamish([done()]), &[&flags[..], &["--continue"]].concat()).ok();
        assert_eq!(resumed.requests().len(), 1);
    }
}

#[test]
fn the_users_answer_stays_when_output_beside_it_is_refused() {
    let scene = Scene::new();
    scene.file("pond", "pike\n");
    let options = json!([{"label": "Amber"}, {"label": "Violet"}]);
    let question = call("AskUserQuestion", json!({"questions": [{"question": "Which colour?", "options": options}]}));
    let terminal = scene.screen(squeamish([question.and(read("pond")), done()]), &[]);
    terminal.submit("go").wait_for("Violet").wait_armed().send("2").wait_for(DONE);
    assert_has(&terminal.provider.results().concat(), &["The user: Violet", "Left out"]);
}

#[test]
fn a_refusal_does_not_repeat_a_key_that_looks_like_a_word() {
    let scene = Scene::new().env("ANTHROPIC_API_KEY", "kingfisher");
    let run = scene.run([status(401).message("kingfisher is no key")], &[]);
    assert_has(&run.err, &["[key withheld] is no key"]);
}

#[test]
fn a_prompt_that_is_refused_does_not_block_the_next() {
    let scene = Scene::new();
    let refused = scene.prompt("catch the pike", squeamish([]), &[]);
    assert_eq!((refused.code, refused.requests().len()), (1, 1));
    assert_has(&scene.prompt("herons", squeamish([done()]), &["--continue"]).ok().err, &["an earlier prompt"]);
    scene.prompt("/compact", [], &["--continue"]).ok();
    assert_eq!(scene.run(squeamish([done()]), &["--continue"]).ok().requests().len(), 1);
}

#[test]
fn a_refusal_of_something_else_takes_nothing_from_the_history() {
    let scene = Scene::new();
    fails(&scene.run([bash(COUNT), status(400), status(400)], &[ALLOW]), &["HTTP 400"]);
    assert_has(&scene.run([done()], &["--continue"]).ok().results()[0], &["heron-42"]);
}

#[test]
fn a_try_that_broke_off_is_paid_for() {
    let script = [say("Lost.").input_tokens(50_000).cut(1), status(529), done().input_tokens(1_000)];
    let run = Scene::new().run(script, &["--output-format=json"]).ok();
    assert_eq!(run.json()["usage"]["input_tokens"], 51_000);
}

#[test]
fn an_interrupted_reply_is_paid_for() {
    // The first service counts the prompt at the start of its reply, and the second only at the end.
    for (dialect, tokens) in [(Dialect::Messages, 50_000..=50_000), (Dialect::Responses, 1_000..=9_000)] {
        let scene = Scene::new();
        let reply = say("Halfway there").input_tokens(50_000).stall(1, &Gate::default());
        let terminal = scene.screen([reply], &["--model", dialect.model()]);
        terminal.submit("go").wait_for("Half").send(key::ESC).wait_for("nterrupted");
        let log = std::fs::read_to_string(crate::sessions::only_log(&scene)).unwrap();
        let reply: Value = log.lines().find(|line| line.contains(r#""type":"reply""#)).unwrap().parse().unwrap();
        assert!(tokens.contains(&reply["usage"]["input"].as_u64().unwrap()), "{reply}");
        assert!(reply["usage"]["output"].as_u64() > Some(0) && reply["cost_usd"].as_f64() > Some(0.0), "{reply}");
    }
}

#[test]
fn calls_without_an_id_or_with_a_used_one_get_their_own() {
    let reply = |id: &str| {
        let call = json!({"id": id, "function": {"name": "Bash", "arguments": r#"{"command": "echo $RANDOM"}"#}});
        raw(format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]})))
    };
    let run = Scene::new().run([reply("a"), reply("a"), reply(""), done()], &[ALLOW, "--model=groq/any"]).ok();
    assert_eq!(run.results().len(), 3);
}

#[test]
fn a_lasting_failure_gets_one_plain_message() {
    let page = "<!DOCTYPE html><html><head><title>Sign in to the network</title></head></html>";
    for (reply, words) in [
        (status(401).message(&format!("bad key {KEY}\x1b[2J")), ["bad key [key withheld]", "ANTHROPIC_API_KEY"]),
        (status(404).message("no such model"), ["no such model", "Check the model's name"]),
        (status(403).body(page), ["HTML page \"Sign in to the network\"", "proxy"]),
        (raw(page), ["HTML page \"Sign in to the network\"", "proxy"]),
        (status(307).header("location", "/elsewhere"), ["HTTP 307", "ANTHROPIC_BASE_URL"]),
    ] {
        let scene = Scene::new();
        let run = scene.run([reply], &[]);
        fails(&run, &words);
        assert_lacks(&run.err, &["<html", "\x1b"]);
        assert_eq!(run.requests().len(), 1);
        for file in ignore::WalkBuilder::new(&scene.home).standard_filters(false).build().flatten() {
            assert_lacks(&scene.content(file.path()).unwrap_or_default(), &[KEY]);
        }
    }
}

#[test]
fn an_address_that_refuses_is_named_without_its_password() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    let run = Scene::new().env("ANTHROPIC_BASE_URL", format!("http://me:{KEY}@{address}")).run([], &[]);
    fails(&run, &[&format!("cannot reach http://{address}"), "ANTHROPIC_BASE_URL"]);
    assert_eq!(run.err.lines().count(), 1, "{}", run.err);
}

#[test]
fn a_proxy_carries_all_but_loopback() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let heard = seen.clone();
    let proxy = Server::start(move |incoming, out| {
        heard.lock().unwrap().push(format!("{} {}", incoming.method, incoming.path));
        out.send(403, &[], "<html><title>Blocked</title></html>")
    });
    let scene = || Scene::new().env("HTTP_PROXY", proxy.url()).env("https_proxy", proxy.url());
    scene().run([done()], &[]).ok();
    assert!(seen.lock().unwrap().is_empty());
    fails(&scene().env("ANTHROPIC_BASE_URL", "http://service.invalid").run([], &[]), &["Blocked"]);
    fails(&scene().env("ANTHROPIC_BASE_URL", "https://service.invalid").run([], &[]), &["https_proxy is set"]);
    assert_eq!(seen.lock().unwrap()[..2], ["POST http://service.invalid/v1/messages", "CONNECT service.invalid:443"]);
}

#[test]
fn a_provider_of_ones_own_is_used_with_its_key_and_prices() {
    let (scene, provider) =
        (Scene::new().env("MY_KEY", "dummy-own-key"), Provider::new([done().input_tokens(500_000)]));
    let settings = format!(
        "model = 'mine/big'\nproviders.mine = {{ dialect = 'chat', base_url = '{}/v1', api_key_env = 'MY_KEY' }}\n\
         models.'mine/big' = {{ input_price = 2, output_price = 0, context_window = 1000000 }}",
        provider.url()
    );
    scene.file("~/.config/longrein/config.toml", settings);
    let run = scene.start(provider, &["-p", "go", "--output-format=json"]).finish().ok();
    assert_eq!(run.turn(0).headers["authorization"], "Bearer dummy-own-key");
    assert_eq!(run.json()["total_cost_usd"], 1.0);
}

#[test]
fn a_model_that_the_table_lacks_is_not_asked_for_a_whole_window_of_output() {
    for (model, cap) in [("anthropic/new", json!(16_384)), ("groq/new", Value::Null)] {
        let run = Scene::new().run([done()], &["--model", model]).ok();
        assert_eq!(run.turn(0).body["max_tokens"], cap, "{model}");
    }
}

#[test]
fn an_empty_reply_is_pointed_out() {
    let empty = raw(format!("data: {}\n\n", json!({"choices": [{"delta": {}, "finish_reason": "stop"}]})));
    assert_has(&Scene::new().run([empty], &["--model=groq/any"]).ok().err, &["without a word"]);
}

#[test]
fn a_key_given_at_set_up_is_saved_and_used() {
    let scene = Scene::new().without_keys();
    let terminal = scene.terminal([done()], &[BINARY], (80, 24));
    terminal.wait_for("› anthropic").send(key::ENTER).wait_for("API key for anthropic").paste(KEY).wait_for("•••");
    terminal.send(key::ENTER).wait_for("Describe a task").submit("go").wait_for(DONE);
    assert_eq!(terminal.provider.turn(0).headers["x-api-key"], KEY);
    assert_has(&scene.content("~/.config/longrein/credentials.toml").unwrap(), &[KEY]);
    assert_lacks(&String::from_utf8_lossy(&terminal.output()), &[KEY]);
}

#[test]
fn set_up_offers_the_chat_models_of_local_servers() {
    let scene = Scene::new().without_keys();
    let listing = json!({"data": [{"id": "text-embedder"}, {"id": "small"}]});
    let terminal = scene.terminal(Provider::new([done()]).route("/v1/models", listing), &[BINARY], (80, 24));
    terminal.wait_for("› ollama/small").wait_for("llamacpp/small").wait_for("lmstudio/small");
    assert_lacks(&terminal.text(), &["embedder"]);
    terminal.send(key::ENTER).wait_for("Describe a task").submit("go").wait_for(DONE);
    assert_eq!(terminal.provider.turn(0).model, "small");
    assert_has(&scene.content("~/.config/longrein/config.toml").unwrap(), &["ollama/small"]);
}

#[test]
fn a_local_server_is_asked_for_its_window() {
    let ollama = [
        ("/api/ps", json!({"models": [{"name": "small:latest", "context_length": 4096}]})),
        ("/api/show", json!({"capabilities": ["tools"]})),
    ];
    let llama_cpp = [("/props", json!({"default_generation_settings": {"n_ctx": 8192}}))];
    let lm_studio = [("/api/v0/models", json!({"data": [{"id": "small", "loaded_context_length": 12_000}]}))];
    let vllm = [("/v1/models", json!({"data": [{"id": "small", "max_model_len": 40_000}]}))];
    for (model, routes, words) in [
        ("ollama/small", &ollama[..], &["4.1k context", "OLLAMA_CONTEXT_LENGTH"][..]),
        ("llamacpp/small", &llama_cpp, &["8.2k context"]),
        ("lmstudio/small", &lm_studio, &["12.0k context"]),
        ("llamacpp/small", &vllm, &["40.0k context"]),
    ] {
        let route = |provider: Provider, (path, body): &(&str, Value)| provider.route(path, body.clone());
        let provider = routes.iter().fold(Provider::new([]), route);
        assert_has(&Scene::new().start(provider, &["doctor", "--model", model]).finish().out, words);
    }
}

#[test]
#[ignore = "needs llama.cpp: run .ci/suites/llama"]
fn a_real_model_reads_a_file_in_three_dialects() {
    let url = std::env::var("LONGREIN_TEST_LLAMA_URL").expect("the server's address");
    for dialect in ["chat", "messages", "responses"] {
        let scene = Scene::new().env("LLAMACPP_BASE_URL", format!("{url}/v1"));
        scene.file("notes.txt", "The heron fishes at dawn.\n");
        let dialect = format!("--set=providers.llamacpp.dialect={dialect}");
        let flags = ["--model=llamacpp/small", &dialect, "--output-format=stream-json", "--max-turns=4"];
        // One slow core can need longer than the rig waits. The program's own idle deadline still ends a hang.
        let mut program = scene.program(BINARY, &Provider::new([]));
        let run = program.args(["-p", "Read the file notes.txt"]).args(flags).output().unwrap();
        assert!(run.status.success(), "{run:?}");
        let out = String::from_utf8(run.stdout).unwrap();
        assert_has(&out, &["The heron fishes at dawn."]);
        let result: Value = out.lines().last().unwrap().parse().unwrap();
        assert!(result["num_turns"].as_u64() >= Some(2) && result["result"] != "", "{result}");
    }
}
