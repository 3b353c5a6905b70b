//! How many of twenty tiny tasks a real local model finishes. `LLAMACPP_BASE_URL` names its server.
//!
//! `LONGREIN` names another build to measure, and `ONLY` a kind of task.

#![allow(clippy::print_stdout)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;
use support::*;

const FILES: [(&str, &str); 6] = [
    ("notes.txt", "The password is marmalade.\n"),
    ("config.ini", "port = 8417\ncolour = amber\n"),
    ("hello.py", "print('Helo, world')\n"),
    ("sum.py", "print(1234 * 7)\n"),
    ("greet.sh", "echo good morning, $((6 * 111))\n"),
    ("docs/owner.txt", "The hive belongs to the beekeeper of Lundy.\n"),
];
const FLAGS: [&str; 6] = [
    "--model=llamacpp/small",
    "--set=models.\"llamacpp/small\".max_output=96",
    "--set=sandbox.runner=direct",
    "--output-format=json",
    "--max-turns=5",
    ALLOW,
];

enum Check {
    /// The answer has this text, which only a tool can have found.
    Says(&'static str),
    /// The file has all of these texts.
    Holds(&'static str, &'static [&'static str]),
}

const TASKS: [(&str, &str, Check); 20] = [
    ("read", "Read notes.txt and tell me the password.", Check::Says("marmalade")),
    ("read", "Which port is set in config.ini?", Check::Says("8417")),
    ("read", "What colour does the file config.ini name?", Check::Says("amber")),
    ("read", "Read the file docs/owner.txt. Who owns the hive?", Check::Says("Lundy")),
    ("read", "Show me what is in hello.py.", Check::Says("Helo")),
    ("read", "Which two numbers does sum.py multiply?", Check::Says("1234")),
    ("read", "Summarise notes.txt in one sentence.", Check::Says("marmalade")),
    ("edit", "Create a file named bird.txt that contains the word heron.", Check::Holds("bird.txt", &["heron"])),
    ("edit", "Write the text 'all done' to status.txt.", Check::Holds("status.txt", &["all done"])),
    ("edit", "Create two.py, a Python script that prints 2.", Check::Holds("two.py", &["print", "2"])),
    ("edit", "In config.ini, replace amber with violet.", Check::Holds("config.ini", &["violet", "8417"])),
    ("edit", "Change the port in config.ini from 8417 to 9000.", Check::Holds("config.ini", &["9000", "amber"])),
    ("edit", "Fix the typo in hello.py: Helo should be Hello.", Check::Holds("hello.py", &["Hello", "print"])),
    ("edit", "Edit notes.txt: change marmalade to honey.", Check::Holds("notes.txt", &["password is honey"])),
    ("run", "Run python3 sum.py and tell me what it prints.", Check::Says("8638")),
    ("run", "Run the command: sh greet.sh. What is the output?", Check::Says("666")),
    ("run", "Use ls to list the files in the docs folder.", Check::Says("owner.txt")),
    ("run", "Run this command: cp notes.txt copy.txt", Check::Holds("copy.txt", &["marmalade"])),
    ("run", "Use the shell to rename sum.py to product.py.", Check::Holds("product.py", &["1234"])),
    ("run", "Run wc -c config.ini and tell me the number.", Check::Says("27")),
];

fn main() -> Result<()> {
    let url = std::env::var("LLAMACPP_BASE_URL").context("set LLAMACPP_BASE_URL to a running llama.cpp server")?;
    let program = std::env::var("LONGREIN").unwrap_or_else(|_| BINARY.to_owned());
    let only = std::env::var("ONLY").unwrap_or_default();
    // One folder for all, so that the server's cache of the system prompt holds.
    let scene = Scene::new().env("LLAMACPP_BASE_URL", url);
    let mut counts = BTreeMap::<&str, (usize, usize)>::new();
    for (kind, prompt, check) in TASKS.iter().filter(|(kind, ..)| kind.contains(&only)) {
        std::fs::remove_dir_all(&scene.work)?;
        FILES.iter().for_each(|(name, text)| drop(scene.file(name, text)));
        let run = scene.program(&program, &Provider::new([])).args(["-p", prompt]).args(FLAGS).output()?;
        let result: Value = serde_json::from_slice(&run.stdout).with_context(|| format!("{run:?}"))?;
        let answer = result["result"].as_str().unwrap_or_default();
        let is_done = match check {
            Check::Says(text) => run.status.success() && answer.contains(text),
            Check::Holds(file, texts) => {
                scene.content(file).is_some_and(|it| texts.iter().all(|text| it.contains(text)))
            }
        };
        let (done, all) = counts.entry(kind).or_default();
        *done += usize::from(is_done);
        *all += 1;
        let calls = String::from_utf8_lossy(&run.stderr);
        println!("{} {prompt}\n     {calls:?}\n     {answer:?}", if is_done { "ok  " } else { "FAIL" });
    }
    counts.iter().for_each(|(kind, (done, all))| println!("{kind}: {done} of {all}"));
    Ok(())
}
