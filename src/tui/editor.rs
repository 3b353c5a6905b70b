//! The user's own editor, on a private temporary file.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use crate::sys::env::Env;
use crate::sys::files::read_text_file;

/// The caller must have left the terminal. The file is named after `name`, so that the editor detects its language.
pub async fn edit(text: &str, name: &str, env: &Env) -> Result<String> {
    let editor = env.get("VISUAL").or(env.get("EDITOR")).unwrap_or("vi");
    let folder = tempfile::Builder::new().prefix("longrein-").tempdir().context("cannot make a file for the editor")?;
    let path = folder.path().join(Path::new(name).file_name().unwrap_or("text".as_ref()));
    crate::sys::files::save(&path, text.as_bytes()).context("cannot make a file for the editor")?;

    // The variable may hold arguments, as in "code --wait".
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(format!("exec {editor} \"$1\"")).arg("sh").arg(&path).kill_on_drop(true);
    match shell.status().await.context("cannot start a shell for the editor")?.code() {
        Some(0) => read_text_file(&path)?.context("the editor removed the file, so nothing was changed"),
        Some(126 | 127) => bail!("Cannot run the editor {editor}. Set EDITOR to the one that you use."),
        _ => bail!("The editor {editor} ended with an error, so nothing was changed."),
    }
}
