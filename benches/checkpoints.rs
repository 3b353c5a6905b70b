//! What checkpoints cost: the first snapshot, and a step that changes one file, in a small tree and in a large one.
//!
//! A step is timed by the fake provider, from one request to the next. It fails if a step in the large tree takes
//! more than twice as long as in the small one.

#![allow(clippy::print_stdout, clippy::unwrap_used)]

#[path = "../tests/it/support/mod.rs"]
pub mod support;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use support::*;

const STEPS: usize = 40;

struct Timing {
    /// From the start of the program to the result of its first command, which waits for the snapshot.
    first_result: Duration,
    median_step: Duration,
}

fn main() {
    println!("files    first start  later start         step  without checkpoints");
    let [small, large] = [200, 50_000].map(|files| {
        let scene = Scene::new();
        for number in 0..files {
            let name = format!("src/{}/{}/{number}.txt", number / 1_000, number / 25);
            scene.file(name, format!("line of file {number}\n").repeat(50));
        }
        let [first, later, without] = [true, true, false].map(|enabled| time(&scene, enabled));
        println!(
            "{files:<6} {:>13.1?} {:>12.1?} {:>12.2?} {:>20.2?}",
            first.first_result, later.first_result, later.median_step, without.median_step
        );
        later.median_step
    });
    println!("A step at 50,000 files takes {:.2} times as long as at 200.", large.div_duration_f64(small));
    assert!(large <= small * 2);
}

fn time(scene: &Scene, enabled: bool) -> Timing {
    let arrivals = Arc::new(Mutex::new(vec![Instant::now()]));
    let steps = (0..STEPS).map(|step| bash(&format!("echo {step} >> src/0/0/0.txt"))).chain([done()]);
    let timed = steps.map(|step| {
        let arrivals = arrivals.clone();
        step.before(move || arrivals.lock().unwrap().push(Instant::now()))
    });
    scene.run(timed.collect::<Vec<_>>(), &[ALLOW, &format!("--set=checkpoints.enabled={enabled}")]).ok();
    let arrivals = arrivals.lock().unwrap();
    let median_step = median(arrivals[2..].windows(2).map(|pair| pair[1] - pair[0]));
    Timing { first_result: arrivals[2] - arrivals[0], median_step }
}
