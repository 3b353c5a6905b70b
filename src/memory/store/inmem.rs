//! A store that lasts as long as the process.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::Result;
use async_trait::async_trait;

use super::{Change, Entry, Loaded, Store, nearest_of};
use crate::sys::lock;

#[derive(Default)]
pub struct InMemory {
    entries: Mutex<HashMap<String, Entry>>,
    vectors: Mutex<HashMap<String, Vec<f32>>>,
}

#[async_trait]
impl Store for InMemory {
    fn location(&self) -> String {
        "inmem: kept until longrein exits".to_owned()
    }

    async fn append(&self, changes: &[Change]) -> Result<()> {
        let mut entries = lock(&self.entries);
        for change in changes {
            match change {
                Change::Put(entry) => entries.insert(entry.id.clone(), entry.clone()),
                Change::Remove(entry) => entries.remove(&entry.id),
            };
        }
        Ok(())
    }

    async fn load(&self) -> Result<Loaded> {
        Ok(Loaded { entries: lock(&self.entries).values().cloned().collect(), damage: Vec::new() })
    }

    async fn reset(&self) -> Result<()> {
        lock(&self.entries).clear();
        lock(&self.vectors).clear();
        Ok(())
    }

    async fn vector_keys(&self) -> Result<Vec<String>> {
        Ok(lock(&self.vectors).keys().cloned().collect())
    }

    async fn put_vectors(&self, vectors: &[(String, Vec<f32>)]) -> Result<()> {
        lock(&self.vectors).extend(vectors.iter().cloned());
        Ok(())
    }

    async fn remove_vectors(&self, keys: &[String]) -> Result<()> {
        keys.iter().for_each(|key| drop(lock(&self.vectors).remove(key)));
        Ok(())
    }

    async fn nearest(&self, to: &[f32], limit: usize) -> Result<Vec<(String, f32)>> {
        Ok(nearest_of(lock(&self.vectors).clone().into_iter(), to, limit))
    }
}
