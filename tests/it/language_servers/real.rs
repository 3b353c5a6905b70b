//! Servers that others wrote, found on `PATH`. `.ci/suites/language-servers` installs them.

use super::*;

struct Language {
    /// The first defines `area`, and the second uses it. Each has an error from the start, about `old_fault`.
    files: [(&'static str, &'static str); 2],
    project_file: (&'static str, &'static str),
}

const PYTHON: Language = Language {
    files: [
        ("shapes.py", "def area(side: int) -> int:\n    return side * side\n\n\nold_fault()\n"),
        ("main.py", "from shapes import area\n\nprint(\"é😀\", area(2))\nold_fault()\n"),
    ],
    project_file: ("pyproject.toml", "[project]\nname = \"shapes\"\nversion = \"1\"\n"),
};

fn folder_in(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run .ci/suites/language-servers"))
}

fn exercise(language: &Language, bin: &str) {
    let node = std::env::split_paths(&std::env::var("PATH").unwrap()).find(|it| it.join("node").exists()).unwrap();
    let scene = Scene::new()
        .env("LONGREIN_AIDS_DIAGNOSTICS", "true")
        .env("PATH", format!("{bin}:/usr/bin:/bin:{}", node.display()));
    for (name, text) in language.files.into_iter().chain([language.project_file]) {
        scene.file(name, text);
    }
    let [(defining, _), (using, uses)] = language.files;
    let line = uses.lines().position(|line| line.contains("area(2)")).unwrap() + 1;
    let ask = |operation: &str| {
        call(
            "LSP",
            json!({"operation": operation, "filePath": using, "line": line, "query": "area", "newName": "surface"}),
        )
    };
    let late = scene.path(using.replace("main", "late"));
    let script = vec![
        ask("goToDefinition"),
        ask("findReferences"),
        call("LSP", json!({"operation": "documentSymbol", "filePath": defining})),
        // The user's editor adds a file that the server has not heard of.
        ask("rename").before(move || std::fs::write(&late, uses).unwrap()),
        read(defining),
        edit(defining, "side * side", "side * new_fault"),
    ];
    // Without a sandbox, only this mode starts the servers that are found.
    let flags = ["--dangerously-skip-permissions", "--max-turns=400", "--set=aids.test_reminder=false"];
    let run = scene.run(until_told(script, "new errors from"), &flags).ok();
    let results = run.results();
    assert_lacks(&run.err, &["no longer used"]);
    assert_has(&results[0], &[&format!("{defining}:1")]);
    assert_has(&results[1], &[&format!("{using}:{line}")]);
    assert_has(&results[2], &["area"]);
    assert_has(&scene.content(using).unwrap(), &["\"é😀\", ", "surface(2)"]);
    // Either it is renamed too, or the model is told.
    assert!(results[3].contains("late."), "{}", results[3]);
    assert_has(&scene.content(defining).unwrap(), &[" surface(side"]);
    let told = run.turns().last().unwrap().text();
    let errors: Vec<_> = told.split("new errors from").skip(1).filter_map(|it| it.split("</context>").next()).collect();
    assert_eq!(
        errors
            .concat()
            .lines()
            .skip(1)
            .filter(|it| it.contains(':'))
            .map(|it| it.split(": ").next().unwrap())
            .collect::<Vec<_>>(),
        [format!("{defining}:2")],
        "{errors:?}"
    );

    scene.command(&["undo"]).ok();
    language.files.into_iter().for_each(|(name, text)| scene.holds(name, text));
}

#[test]
#[ignore = "needs rust-analyzer"]
fn rust_analyzer() {
    let language = Language {
        files: [
            (
                "src/shapes.rs",
                "pub fn area(side: u32) -> u32 {\n    side * side\n}\n\npub fn other() {\n    old_fault();\n}\n",
            ),
            (
                "src/main.rs",
                "mod shapes;\n\nfn main() {\n    let _ = (\"é😀\", shapes::area(2));\n    old_fault();\n}\n",
            ),
        ],
        project_file: ("Cargo.toml", "[package]\nname = \"shapes\"\nversion = \"1.0.0\"\nedition = \"2024\"\n"),
    };
    exercise(&language, "/usr/bin");
}

#[test]
#[ignore = "needs pyright"]
fn pyright() {
    exercise(&PYTHON, &folder_in("NODE_SERVERS_FOLDER"));
}

#[test]
#[ignore = "needs ty"]
fn ty() {
    exercise(&PYTHON, &folder_in("TY_FOLDER"));
}

#[test]
#[ignore = "needs TypeScript"]
fn typescript() {
    let language = Language {
        files: [
            ("shapes.ts", "export function area(side: number): number {\n  return side * side;\n}\nold_fault();\n"),
            (
                "main.ts",
                "import * as shapes from \"./shapes\";\n\nconsole.log(\"é😀\", shapes.area(2));\nold_fault();\n",
            ),
        ],
        project_file: ("tsconfig.json", "{}"),
    };
    exercise(&language, &folder_in("NODE_SERVERS_FOLDER"));
}
