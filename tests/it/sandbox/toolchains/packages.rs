//! Package managers and build tools, each from a home folder that has no cache yet.

use super::Case;
use crate::shell::{Runner, results};
use crate::support::*;

#[test]
#[ignore = "needs real toolchains"]
fn pip() {
    let setup = r#"mkdir -p ~/.config/pip
        printf '[global]\nindex-url = %s\ntrusted-host = 127.0.0.2\ndisable-pip-version-check = true\n' "$REGISTRY/pypi" > ~/.config/pip/pip.conf"#;
    let steps = &[
        "python3 -m venv .venv && .venv/bin/pip install heron",
        ".venv/bin/python -c 'import heron; print(heron.WORD)' > word",
        ": fails; .venv/bin/pip install absent",
    ];
    Case { setup, steps, questions: 2 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn uv() {
    let setup = r#"mkdir -p ~/.config/uv
        printf 'python-downloads = "never"\nindex-url = "%s"\n' "$REGISTRY/pypi" > ~/.config/uv/uv.toml"#;
    let steps = &[
        "uv init --bare --name app && uv add heron",
        "uv run --offline python -c 'import heron; print(heron.WORD)' > word",
    ];
    Case { setup, steps, questions: 1 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn npm_and_node() {
    let setup = r#"printf 'registry=%s\naudit=false\nupdate-notifier=false\n' "$REGISTRY/npm/" > ~/.npmrc
        echo "fetch(process.env.REGISTRY + '/word').then(got => got.text()).then(console.log)" > get.js
        cat > own.test.js <<'END'
require('node:test')('its own server', async () => {
  const server = require('node:http').createServer((_, out) => out.end()).listen(0).unref();
  await fetch(`http://localhost:${server.address().port}`);
});
END"#;
    let steps = &[
        "mkdir app && (cd app && npm init -y && npm install heron)",
        "node -p 'require(\"./app/node_modules/heron\")' > word",
        "node get.js > fetched",
        "node --test own.test.js",
    ];
    Case { setup, steps, questions: 2 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn cargo() {
    let setup = r#"mkdir ~/.cargo
        printf '[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+%s"\n' "$REGISTRY/cargo/" > ~/.cargo/config.toml"#;
    let steps = &[
        "cargo init --name app && echo 'heron = \"1\"' >> Cargo.toml && cargo build",
        "echo 'fn main() { println!(\"{}\", heron::WORD) }' > src/main.rs && cargo run -q > word && cargo test",
    ];
    Case { setup, steps, questions: 1 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn go() {
    let setup = r#"go telemetry off; go env -w GOPROXY="$REGISTRY/go" GOSUMDB=off GOTOOLCHAIN=local CGO_ENABLED=0
        printf 'package main\n\nimport "birds.test/heron"\n\nfunc main() { println(heron.Word) }\n' > main.go"#;
    let steps = &["go mod init app && go get birds.test/heron@v1.0.0", "go run . 2> word"];
    Case { setup, steps, questions: 1 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn make() {
    let setup = r#"printf '#include <stdio.h>\nint main(void) { puts("heron"); }\n' > app.c
        printf 'word: app\n\t./app > $@\nbroken:\n\tfalse\n' > Makefile"#;
    Case { setup, steps: &["make -j2", "make -q", ": fails; make broken"], questions: 0 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn java_and_maven() {
    let setup = r#"cat > Get.java <<'END'
class Get {
  public static void main(String[] arguments) throws Exception {
    var own = new java.net.ServerSocket(0);
    new java.net.Socket("localhost", own.getLocalPort()).close();
    java.net.URI.create(System.getenv("REGISTRY") + "/word").toURL().openStream().transferTo(System.out);
  }
}
END
        echo "<settings><localRepository>$PWD/downloads</localRepository><mirrors><mirror><id>own</id>
            <mirrorOf>central</mirrorOf><url>$REGISTRY/maven</url></mirror></mirrors></settings>" > settings.xml
        echo '<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
            <parent><groupId>birds</groupId><artifactId>heron</artifactId><version>1</version></parent></project>' > pom.xml"#;
    let steps = &["javac Get.java && java Get > word 2>&1", "mvn -B -s settings.xml validate"];
    Case { setup, steps, questions: 2 }.compare();
}

#[test]
#[ignore = "needs real toolchains"]
fn java_is_told_why_it_has_no_tmp_under_landlock() {
    let scene = Runner::Landlock.scene();
    let main = "public static void main(String[] a) throws Exception";
    scene.file("Old.java", format!("class Old {{ {main} {{ java.io.File.createTempFile(\"old\", null); }} }}"));
    scene.file("New.java", format!("class New {{ {main} {{ java.nio.file.Files.createTempDirectory(null); }} }}"));
    for result in results(&scene, ["java Old.java", "java New.java"], &[]) {
        assert_has(&result, &["The sandbox blocked a write to /tmp", "sandbox.writable=[\"/tmp\"]"]);
    }
}
