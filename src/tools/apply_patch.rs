//! Adds, changes, moves and deletes files by one patch.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Definition, FileEdit, FileEdits, Prepared, Scope, Tool, parse_arguments, spec_of, write};
use crate::config::Paths;
use crate::policy::EDIT_RULE;
use crate::protocol::{EditFormat, Effect, FileChange, Node, ToolKind, ToolSpec, ToolTraits};
use crate::sys::{blocking, paths};
use crate::workspace::{FilePatch, PatchAction, parse_patch};

const MAX_FAILURES: usize = 5;

const DESCRIPTION: &str = "Adds, changes, moves and deletes files: all of them, or on an error none. The patch:
*** Begin Patch
*** Add File: PATH
+each line of the new file
*** Delete File: PATH
*** Update File: PATH
*** Move to: PATH (optional)
@@ optional earlier line, such as the function's head
 about three lines of context on each side
-old line
+new line
*** End Patch
Chunks come in the file's order, and have no line numbers.";

const GRAMMAR: &str = r#"start: "*** Begin Patch\n" file+ "*** End Patch" "\n"?
file: "*** Add File: " PATH ("+" LINE)* | "*** Delete File: " PATH | "*** Update File: " PATH ("*** Move to: " PATH)? step*
step: ("@@" | " " | "-" | "+") LINE | "*** End of File\n"
PATH: /[^\n]+\n/
LINE: /[^\n]*\n/
"#;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Edit,
        is_essential: true,
        changes_state: true,
        edit_format: Some(EditFormat::Patch),
        has_hooks_per_file: true,
        path_rules_of: Some(EDIT_RULE),
        ..ToolTraits::named("apply_patch")
    },
    build: |_| Some(Arc::new(ApplyPatch)),
};

struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    input: String,
}

#[async_trait]
impl Tool for ApplyPatch {
    fn spec(&self) -> ToolSpec {
        ToolSpec { grammar: Some(GRAMMAR.to_owned()), ..spec_of::<Parameters>(DEFINITION.traits.name, DESCRIPTION) }
    }

    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> Result<Prepared> {
        let Parameters { input } = parse_arguments(arguments)?;
        let mut scope = scope.clone();
        blocking(move || {
            let edits = parse_patch(&input).and_then(|files| edits_of(files, &mut scope));
            Ok(edits.context("No file was changed")?.prepared(&scope.paths))
        })
        .await
    }

    fn declared_effects(&self, arguments: &Arguments, paths: &Paths) -> Vec<Effect> {
        let files = parse_arguments(arguments).and_then(|Parameters { input }| parse_patch(&input)).unwrap_or_default();
        let written = files.into_iter().flat_map(|FilePatch { path, action }| match action {
            PatchAction::Update { move_to, .. } => [Some(path), move_to],
            PatchAction::Add(_) | PatchAction::Delete => [Some(path), None],
        });
        write::effects_of_editing(written.flatten().map(|path| real_path(&path, paths)))
    }
}

fn real_path(written: &str, paths: &Paths) -> PathBuf {
    paths::real_spelling(&paths.absolute(written))
}

fn edits_of(files: Vec<FilePatch>, scope: &mut Scope) -> Result<FileEdits> {
    let mut edits = FileEdits::default();
    let mut summary = "Success. Updated the following files:".to_owned();
    let mut failures = Vec::new();
    for file in files {
        // The model has to send all of it again, so it is told of more than the first fault.
        match add_file(file, scope, &mut edits) {
            Ok(line) => summary += &line,
            Err(_) if failures.len() == MAX_FAILURES => break,
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    let changes_nothing = edits.files.iter().all(|file| file.change.before == file.change.after);
    ensure!(!changes_nothing, "the patch leaves every line as it is. Mark old lines with - and new ones with +.");
    Ok(FileEdits { summary: Some(summary), ..edits })
}

/// Returns its line of the summary.
fn add_file(FilePatch { path: name, action }: FilePatch, scope: &mut Scope, edits: &mut FileEdits) -> Result<String> {
    let line = match &action {
        PatchAction::Add(_) => format!("\nA {name}"),
        PatchAction::Delete => format!("\nD {name}"),
        PatchAction::Update { move_to, .. } => format!("\nM {}", move_to.as_ref().unwrap_or(&name)),
    };
    let open = |written: &str| {
        ensure!(!written.is_empty() && !written.ends_with('/'), "{written:?} names no file. Give the path of one.");
        write::open(&real_path(written, &scope.paths).to_string_lossy(), scope)
    };
    let (path, target) = open(&name)?;
    // Opening follows a link, so it is the file behind it that would go.
    let ensure_removable = || {
        ensure!(!path.is_symlink(), "{name} is a link. Move or remove it with Bash.");
        Ok(())
    };
    let changes = match action {
        PatchAction::Add(content) => {
            vec![(path, target.write(&content)?)]
        }
        PatchAction::Delete => {
            ensure_removable()?;
            vec![(path, target.delete()?)]
        }
        PatchAction::Update { move_to, chunks } => {
            let change = match chunks.is_empty() {
                true => FileChange { after: target.node().clone(), ..target.delete()? },
                false => target.patch(&chunks)?,
            };
            match move_to.map(|to| open(&to)).transpose()?.filter(|(to, _)| *to != path) {
                None => vec![(path, change)],
                Some((to, destination)) => {
                    ensure_removable()?;
                    let arrival = destination.receive(change.after.clone())?;
                    edits.moves.push((change.path.clone(), arrival.path.clone()));
                    vec![(to, arrival), (path, FileChange { after: Node::Absent, ..change })]
                }
            }
        }
    };
    for (path, change) in changes {
        scope.staged.insert(change.path.clone(), change.after.clone());
        edits.files.push(FileEdit::new(path, change));
    }
    Ok(line)
}
