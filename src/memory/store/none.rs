//! The store of a user who wants nothing remembered.

use anyhow::Result;
use async_trait::async_trait;

use super::{Change, Loaded, Store};

pub struct NullStore;

#[async_trait]
impl Store for NullStore {
    fn location(&self) -> String {
        "none: nothing is remembered".to_owned()
    }

    async fn append(&self, _: &[Change]) -> Result<()> {
        Ok(())
    }

    async fn load(&self) -> Result<Loaded> {
        Ok(Loaded::default())
    }

    async fn reset(&self) -> Result<()> {
        Ok(())
    }

    async fn vector_keys(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn put_vectors(&self, _: &[(String, Vec<f32>)]) -> Result<()> {
        Ok(())
    }

    async fn remove_vectors(&self, _: &[String]) -> Result<()> {
        Ok(())
    }

    async fn nearest(&self, _: &[f32], _: usize) -> Result<Vec<(String, f32)>> {
        Ok(Vec::new())
    }
}
