//! Has the linker shrink a release build, where it can: what is not in the file is neither read at the start nor
//! kept in memory. Also finds the sandboxes that this kernel allows, since a test can be skipped only at compile time.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

/// A relocation takes a bit instead of 24 bytes, and functions with the same code are kept once.
const WISHES: [&str; 2] = ["-Wl,-z,pack-relative-relocs", "-Wl,--icf=all"];

fn main() -> io::Result<()> {
    writeln!(io::stdout(), "cargo::rerun-if-changed=build.rs")?;
    for (name, is_there) in [("has_namespaces", has_namespaces()), ("has_landlock", has_landlock())] {
        writeln!(io::stdout(), "cargo::rustc-check-cfg=cfg({name})")?;
        if is_there {
            writeln!(io::stdout(), "cargo::rustc-cfg={name}")?;
        }
    }
    if variable("PROFILE") == "release" && variable("HOST") == variable("TARGET") {
        for flag in WISHES.into_iter().filter(|flag| works(flag).unwrap_or(false)) {
            writeln!(io::stdout(), "cargo::rustc-link-arg-bins={flag}")?;
        }
    }
    Ok(())
}

fn has_namespaces() -> bool {
    let flags = ["--map-root-user", "--mount", "--pid", "--fork", "--mount-proc", "true"];
    Command::new("unshare").args(flags).output().is_ok_and(|output| output.status.success())
}

/// With rules for ports, which the tests need.
#[cfg(target_os = "linux")]
fn has_landlock() -> bool {
    use landlock::{AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr};
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessNet::ConnectTcp).and_then(Ruleset::create).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn has_landlock() -> bool {
    false
}

/// The linker may refuse a flag, and an older C library may not load what it makes. Only running a program tells.
fn works(flag: &str) -> io::Result<bool> {
    let program = PathBuf::from(variable("OUT_DIR")).join("probe");
    let source = program.with_extension("rs");
    fs::write(&source, r#"fn main() { println!("{}", std::env::args().count()) }"#)?;
    let mut compile = Command::new(variable("RUSTC"));
    compile.arg(&source).arg("-o").arg(&program).arg(format!("-Clink-arg={flag}"));
    compile.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    compile.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds = |command: &mut Command| command.stdout(Stdio::null()).stderr(Stdio::null()).status();
    Ok(succeeds(&mut compile)?.success() && succeeds(&mut Command::new(&program))?.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}
