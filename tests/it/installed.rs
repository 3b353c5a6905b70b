//! A task for a program that `.ci/suites/packages` has installed.
#![cfg(target_os = "linux")]

use crate::shell::Runner;
use crate::support::*;

#[test]
#[ignore = "needs an installed program"]
fn it_does_a_task_in_each_sandbox() {
    let program = from_suite("LONGREIN_TEST_INSTALLED");
    for runner in [Runner::Os, Runner::Landlock] {
        let scene = runner.scene();
        scene.file("greet.sh", "echo hello | tee inside ~/outside");
        let provider = Provider::new([bash("bash greet.sh"), done()]);
        let mut command = scene.program(&program, &provider);
        let output = command.args(scene.with_usual(&["-p", "go", ALLOW])).output().unwrap();

        assert!(output.status.success(), "{runner:?}: {output:?}");
        assert_has(&String::from_utf8_lossy(&output.stdout), &[DONE]);
        let refusal = if runner == Runner::Os { "Read-only file system" } else { "Permission denied" };
        assert_has(&provider.results()[0], &["hello", refusal]);
        scene.holds("inside", "hello\n");
        assert_eq!(scene.content("~/outside"), None, "{runner:?}");
    }
}
