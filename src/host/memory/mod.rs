//! Joins memory to a project and its sessions.

mod archiver;
mod recall;
mod report;
mod writer;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;

pub use archiver::MemoryArchiver;
pub use recall::Recall;
pub use writer::DigestWriter;

use super::extensions::NoticeSender;
use crate::config::{Config, MemoryBackend, Source};
use crate::memory::Memory;
use crate::protocol::Notice;
use crate::provider::Models;
use crate::sys::clock::Clock;
use crate::sys::{files, lock};
use crate::tools::names::MEMORY;
use crate::tools::{self, Tool, ToolSource};

const BACKEND_HINT: &str = "Memory is kept in files here. /memory offers a database, or none.";

/// Holds the memory in use, which the user can exchange for another at any time.
pub struct MemoryHandle {
    config: Arc<Config>,
    open: Box<dyn Fn(MemoryBackend) -> Arc<Memory> + Send + Sync>,
    current: Mutex<Arc<Memory>>,
    /// Facts that the user can still bring back.
    forgotten: Mutex<Vec<crate::memory::Entry>>,
    notice_sender: NoticeSender,
}

impl MemoryHandle {
    pub fn new(config: &Arc<Config>, models: &Models, clock: Clock, notice_sender: NoticeSender) -> Arc<Self> {
        let for_memory = config.clone();
        let keys = models.secrets();
        let for_warnings = notice_sender.clone();
        let warn = Arc::new(move |warning: String| for_warnings.send(Notice::warning(warning)));
        let open =
            move |backend| Arc::new(Memory::new(&for_memory, backend, keys.clone(), clock.clone(), warn.clone()));
        let is_tour = models.default_model().is_some_and(|model| model.provider() == "demo");
        let current = open(if is_tour { MemoryBackend::None } else { config.settings.memory.backend });
        Arc::new(Self {
            config: config.clone(),
            open: Box::new(open),
            current: Mutex::new(current),
            forgotten: Mutex::default(),
            notice_sender,
        })
    }

    fn memory(&self) -> Arc<Memory> {
        lock(&self.current).clone()
    }

    /// `None` if nothing is to be remembered.
    fn in_use(&self) -> Option<Arc<Memory>> {
        Some(self.memory()).filter(|memory| memory.backend != MemoryBackend::None)
    }

    /// Asks a user who has chosen no store, once on this machine.
    fn suggest_backend_once(&self) {
        let is_chosen = self.config.with_sources("memory.backend", &[()]).any(|(_, it)| !matches!(it, Source::Default));
        let asked = self.config.paths.data.join("memory.asked");
        if !is_chosen && !asked.exists() && files::open_append(&asked).is_ok() {
            self.notice_sender.send(Notice::info(BACKEND_HINT));
        }
    }
}

#[async_trait]
impl ToolSource for MemoryHandle {
    async fn offered(&self) -> Vec<Arc<dyn Tool>> {
        self.find(MEMORY).into_iter().collect()
    }

    fn find(&self, name: &str) -> Option<Arc<dyn Tool>> {
        Some(Arc::new(tools::Memory(self.in_use().filter(|_| name == MEMORY)?)))
    }
}
