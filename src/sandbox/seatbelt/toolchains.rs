//! Leading the tools of macOS, which ignore `TMPDIR` and `XDG_CACHE_HOME`, to folders that commands can write.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::sandbox::direct::Variables;
use crate::sys::paths;

const SYSTEM_MKTEMP: &str = "/usr/bin/mktemp";
/// Without a template, or with `-t`, Apple's program uses the user's own temp folder.
const MKTEMP: &str = r#"#!/bin/sh
flags='' prefix=tmp
while getopts :dqut: flag; do
    case $flag in
        t) prefix=$OPTARG ;;
        [dqu]) flags="$flags -$flag" ;;
        *) exec /usr/bin/mktemp "$@" ;;
    esac
done
[ "$OPTIND" -gt $# ] || exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "${TMPDIR:-/tmp}/$prefix.XXXXXXXXXX"
"#;
/// Caches that are in `~/Library/Caches` or `/var/folders` otherwise, by the variable that moves each.
const CACHES: [(&str, &str); 4] =
    [("GOCACHE", "go-build"), ("PIP_CACHE_DIR", "pip"), ("DENO_DIR", "deno"), ("CLANG_MODULE_CACHE_PATH", "clang")];

/// Creates the folder `bin`, for [`set_variables`].
pub fn install(bin: &Path) -> io::Result<()> {
    fs::create_dir(bin)?;
    fs::write(bin.join("mktemp"), MKTEMP)?;
    fs::set_permissions(bin.join("mktemp"), Permissions::from_mode(0o755))
}

/// Call it once `XDG_CACHE_HOME` is the sandbox's.
pub fn set_variables(variables: &mut Variables, temp: &Path, bin: &Path) {
    let temp = temp.display();
    variables.insert("TMPDIR".to_owned(), temp.to_string());
    // For git, cc and the other programs in /usr/bin that look for Xcode's.
    variables.insert("xcrun_db".to_owned(), format!("{temp}/xcrun_db"));
    // Seatbelt does not take ::ffff:127.0.0.1 for this machine.
    let java = variables.entry("JAVA_TOOL_OPTIONS".to_owned()).or_default();
    *java = format!("-Djava.net.preferIPv4Stack=true \"-Djava.io.tmpdir={temp}\" {java}").trim_end().to_owned();
    if let Some(caches) = variables.get("XDG_CACHE_HOME").cloned() {
        for (variable, folder) in CACHES {
            variables.entry(variable.to_owned()).or_insert_with(|| format!("{caches}/{folder}"));
        }
    }
    let is_systems = |found: std::path::PathBuf| paths::resolve(&found) == Path::new(SYSTEM_MKTEMP);
    if let Some(path) = variables.get_mut("PATH")
        && paths::programs("mktemp", path).next().is_some_and(is_systems)
    {
        *path = format!("{}:{path}", bin.display());
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn mktemp_uses_the_private_folder_unless_it_is_given_a_template() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let made = |arguments: &[&str]| {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", MKTEMP, "mktemp"]).args(arguments).env("TMPDIR", root).current_dir(root);
            String::from_utf8(shell.output().unwrap().stdout).unwrap().trim().to_owned()
        };
        let starts = |path: &str, start: &str| path.starts_with(root.join(start).to_str().unwrap());
        let (file, named) = (made(&[]), made(&["-d", "-t", "my name"]));
        assert!(starts(&file, "tmp.") && Path::new(&file).is_file(), "{file}");
        assert!(starts(&named, "my name.") && Path::new(&named).is_dir(), "{named}");
        assert!(made(&["-d", "here.XXXXXX"]).starts_with("here."));
    }
}
