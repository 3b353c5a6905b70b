//! Where a name stands as a whole word. A server knows only the files that it has loaded, as they were then.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use crate::config::Paths;
use crate::lsp::MAX_DOCUMENT_BYTES;
use crate::policy::Policy;
use crate::sys::blocking;
use crate::tools::walk::{SearchLimit, Walk};
use crate::workspace::read_text;

pub fn is_name_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The byte offset of each.
pub fn offsets<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_whole = |at: &usize| {
        !text.split_at(*at).0.ends_with(is_name_char) && !text.split_at(at + name.len()).1.starts_with(is_name_char)
    };
    text.match_indices(name).map(|(at, _)| at).filter(is_whole)
}

/// The project's files that have the name, among those that a search may show.
pub async fn files_with(name: &str, paths: &Arc<Paths>, policy: &Arc<Policy>) -> Result<Vec<PathBuf>> {
    let walk = Walk::new(paths.root.to_str(), None, paths, policy)?;
    let name = name.to_owned();
    let cancel = CancellationToken::new();
    let _on_interrupt = cancel.clone().drop_guard();
    blocking(move || {
        let limit = SearchLimit::new(cancel);
        let has_name = |text: String| !name.is_empty() && offsets(&text, &name).next().is_some();
        let mut files = walk.files(&limit)?;
        files.retain(|path| {
            limit.check().is_ok() && !path.is_symlink() && read_text(path, MAX_DOCUMENT_BYTES).is_some_and(has_name)
        });
        limit.check().map(|()| files)
    })
    .await
}
