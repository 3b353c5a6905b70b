//! Recording what each call changed. The store is not in place yet, so nothing is recorded.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::config::Config;
use crate::protocol::{Extent, FileChange, FileDiff, Restore, RestorePlan, Seq, SessionId, Touched};

pub struct Checkpoints;
pub struct Watch(());

#[derive(Debug, Default)]
pub struct Recorded {
    pub files: Vec<Touched>,
    pub warnings: Vec<String>,
}

impl Checkpoints {
    pub fn open(_config: &Config, _root: &Path, _session: &SessionId) -> Arc<Self> {
        Arc::new(Self)
    }
    pub fn warm_up(self: &Arc<Self>) {}
    pub fn before_command(&self) -> Watch {
        Watch(())
    }
    pub fn after_command(&self, _watch: Watch, _turn: Seq) -> Recorded {
        Recorded::default()
    }
    pub fn changes(&self, _extent: Extent) -> Result<Vec<FileDiff>> {
        Ok(Vec::new())
    }
    pub fn plan(&self, _restore: &Restore) -> Result<RestorePlan> {
        bail!("Nothing is recorded.")
    }
    pub fn restore(&self, restore: &Restore, _leave_out: &[String]) -> Result<RestorePlan> {
        self.plan(restore)
    }
    pub fn take_news(&self) -> Option<String> {
        None
    }
    pub fn fork(_config: &Config, _root: &Path, _from: &SessionId, _to: &SessionId) -> Result<()> {
        Ok(())
    }
    pub(super) fn write(
        &self,
        changes: &[FileChange],
        _turn: Seq,
        check: impl FnOnce() -> Result<()>,
    ) -> Result<Option<String>> {
        check()?;
        super::writer::commit(changes, |_| false).map(|_| None)
    }
}
