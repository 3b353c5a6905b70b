//! What instructions, skills and MCP servers add to the first frame, and how fast a large tree is searched.
//!
//! It fails if the user's own skills and a server that never answers make the first frame half as slow again.

#![allow(clippy::print_stdout)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::time::{Duration, Instant};

use support::*;

const RUNS: usize = 21;
const SKILLS: usize = 100;
const FILES: usize = 20_000;

fn main() {
    let bare = first_frame(&Scene::new());
    let [own, project] = ["~/", ""].map(|place| first_frame(&furnished(place)));
    println!("First frame: {bare:.1?} bare; with {SKILLS} skills, instructions and a silent server,");
    println!("{own:.1?} if they are the user's, and {project:.1?} if they are the project's, which trust must cover.");

    let scene = Scene::new();
    for number in 0..FILES {
        scene.file(format!("src/{}/{number}.rs", number / 50), format!("let value_{number} = 1;\n").repeat(200));
    }
    let searches = [call("Grep", json!({"pattern": "value_777 "})), call("Glob", json!({"pattern": "777.rs"})), done()];
    let turns = scene.run(searches, &[]).ok().turns();
    let [grep, glob] = [0, 1].map(|step| turns[step + 1].received - turns[step].received);
    println!("{FILES} files: Grep {grep:.1?}, Glob {glob:.1?}");
    assert!(own < bare.mul_f64(1.5));
}

fn furnished(place: &str) -> Scene {
    let scene = Scene::new();
    for number in 0..SKILLS {
        let content = format!("---\ndescription: Task {number}\n---\n{}", "A step.\n".repeat(500));
        scene.file(format!("{place}.claude/skills/task{number}/SKILL.md"), content);
    }
    scene.file(format!("{place}.claude/CLAUDE.md"), "A rule.\n".repeat(2_000));
    let servers = json!({"mcpServers": {"silent": {"command": "sleep", "args": ["60"]}}});
    scene.file(if place.is_empty() { ".mcp.json" } else { "~/.claude.json" }, servers.to_string());
    scene
}

fn first_frame(scene: &Scene) -> Duration {
    median([(); RUNS].map(|()| {
        let started = Instant::now();
        let _terminal = scene.screen([], &[]);
        started.elapsed()
    }))
}
