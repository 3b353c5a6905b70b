//! Spans, as a collector receives them.

use std::process::Command;
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::json;

use crate::support::http::{Incoming, Server};
use crate::support::*;

const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const WORDS: [&str; 4] = ["the user's words", "the file's words", "the child's task", "notes.txt"];

#[test]
fn a_turn_is_one_trace_with_its_sub_agent_beneath_the_call_and_without_text() {
    let collector = Collector::start();
    let scene = collector.scene().env("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b, x-other=c");
    let spans = collector.delegation(scene.env("OTEL_SERVICE_NAME", "my-service"));
    let operation = |span: &Span| span.name.split(' ').next().unwrap().to_owned();
    let lineage = |span: &Span| {
        let line = std::iter::successors(Some(span), |span| spans.iter().find(|it| it.span_id == span.parent_span_id));
        line.map(operation).collect::<Vec<_>>().join(" < ")
    };
    let child = "invoke_agent < execute_tool < invoke_agent";
    let expected = [
        "chat < invoke_agent",
        &format!("chat < {child}"),
        &format!("execute_tool < {child}"),
        &format!("chat < {child}"),
        child,
        "execute_tool < invoke_agent",
        "chat < invoke_agent",
        "invoke_agent",
    ];
    assert_eq!(spans.iter().map(lineage).collect::<Vec<_>>(), expected);
    assert!(spans.iter().all(|span| span.trace_id == spans[0].trace_id));
    assert_has(&collector.text(), &["my-service", "gen_ai.usage.input_tokens", "execute_tool Read", MODEL]);
    assert_lacks(&collector.text(), &WORDS);
    let first = &collector.requests()[0];
    assert_eq!((first.path.as_str(), first.header("x-team")), ("/v1/traces", "a b"));
}

#[test]
fn text_is_sent_if_the_user_asks() {
    let collector = Collector::start();
    collector.delegation(collector.scene().env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true"));
    assert_has(&collector.text(), &WORDS);
}

#[test]
fn the_screen_exports_each_session_but_no_history() {
    let collector = Collector::start();
    let scene = collector.scene();
    scene.run([done()], &[]).ok();
    let mut terminal = scene.screen([say("Second answer."), say("Third answer.")], &["--continue"]);
    terminal.submit("again").wait_for("Second answer.");
    collector.turns(2);
    terminal.submit("/clear").wait_gone("Second answer.").submit("anew").wait_for("Third answer.");
    collector.turns(3);
    terminal.signal(Signal::TERM);
    terminal.finish();
    assert_eq!(collector.spans().len(), 6);
}

#[test]
fn nothing_is_sent_when_it_is_off_or_cannot_work() {
    for (name, value, warning) in [
        ("OTEL_SDK_DISABLED", "TRUE", None),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", Some("must be http/protobuf")),
        ("OTEL_EXPORTER_OTLP_HEADERS", "secret", Some("as name=value")),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "secret", Some("is not an address")),
    ] {
        let collector = Collector::start();
        let run = collector.scene().env(name, value).run([done()], &[]).ok();
        assert!(collector.requests().is_empty(), "{name}");
        assert_eq!(run.err.contains("No traces"), warning.is_some(), "{}", run.err);
        assert_has(&run.err, warning.as_slice());
        assert_lacks(&run.err, &["secret"]);
    }
}

#[test]
fn a_collector_that_never_answers_holds_up_nothing() {
    let (gate, asked) = (Gate::default(), Gate::default());
    let heard = asked.clone();
    let silent = Server::start(move |_, _| {
        heard.open();
        gate.pass();
        Ok(())
    });
    // At ten seconds a request, waiting for each of these would outlast the test's patience.
    let steps = (0..8).map(|number| call("Calculate", json!({ "expression": format!("{number} + 1") })));
    let script: Vec<_> = steps.chain([done().before(move || asked.pass())]).collect();
    Scene::new().env(ENDPOINT, silent.url()).run(Provider::new(script), &[]).ok();
}

#[test]
#[ignore = "needs the official Python definitions; .ci/suites/editors installs them"]
fn the_official_definitions_decode_the_spans() {
    let (collector, bodies) = (Collector::start(), Scene::new());
    collector.delegation(collector.scene());
    let requests = collector.requests();
    let files = requests.iter().enumerate().map(|(number, request)| bodies.file(number.to_string(), &request.body));
    let python = std::env::var("EDITORS_PYTHON").expect("EDITORS_PYTHON names a Python that has the definitions");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/editors/spans.py");
    assert!(Command::new(python).arg(script).args(files).status().unwrap().success());
}

struct Collector {
    server: Server,
    received: Arc<Mutex<Vec<Incoming>>>,
}

impl Collector {
    fn start() -> Self {
        let received = Arc::new(Mutex::new(Vec::new()));
        let kept = received.clone();
        let server = Server::start(move |incoming, out| {
            kept.lock().unwrap().push(incoming.clone());
            out.send(200, &[], "")
        });
        Self { server, received }
    }

    fn scene(&self) -> Scene {
        Scene::new().env(ENDPOINT, self.server.url())
    }

    /// The spans of a turn in which a sub-agent reads a file.
    fn delegation(&self, scene: Scene) -> Vec<Span> {
        scene.file(WORDS[3], WORDS[1]);
        let script = [call("Agent", json!({ "prompt": WORDS[2] })), read(WORDS[3]), done(), done()];
        scene.prompt(WORDS[0], script, &[]).ok();
        self.turns(1);
        self.spans()
    }

    fn turns(&self, count: usize) {
        let arrived = || self.spans().iter().filter(|span| span.name == "invoke_agent lead").count() >= count;
        eventually("the turn's span arrives", arrived);
    }

    fn requests(&self) -> Vec<Incoming> {
        self.received.lock().unwrap().clone()
    }

    fn text(&self) -> String {
        self.requests().iter().map(|request| String::from_utf8_lossy(&request.body).into_owned()).collect()
    }

    fn spans(&self) -> Vec<Span> {
        let exports = self.requests().into_iter().map(|it| ExportTraceServiceRequest::decode(&*it.body).unwrap());
        exports.flat_map(|it| it.resource_spans).flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
    }
}

#[test]
fn the_collectors_headers_are_kept_from_commands() {
    let scene = Scene::new().env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=dummy-collector-key");
    let results = scene.run([bash("env"), done()], &[ALLOW]).ok().results();
    assert_has(&results[0], &["PATH="]);
    assert_lacks(&results[0], &["dummy-collector-key"]);
}
