//! Memory in Redis: a hash of entries for the user, and one of entries and one of vectors for each project.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, Pipeline, pipe};

use super::{Account, Change, Loaded, Scope, Store, nearest_of, vector_bytes, vector_of};
use crate::memory::entry::{FORMAT_VERSION, check_version};
use crate::sys::{http, lock};

const VERSION_KEY: &str = "longrein:version";
const EXAMPLE: &str = "redis://:password@host:6379/0";

type Hash = HashMap<String, Vec<u8>>;

pub struct Redis {
    account: Account,
    /// A connection is put back only after it has answered, so one that hangs is not used again.
    idle_connection: Mutex<Option<MultiplexedConnection>>,
}

impl Redis {
    pub(super) fn new(account: Account) -> Self {
        Self { account, idle_connection: Mutex::default() }
    }

    fn key(&self, scope: Scope, what: &str) -> String {
        let user = self.account.user.replace('%', "%25").replace(':', "%3A");
        format!("longrein:{user}:{}:{what}", self.account.project_of(scope))
    }

    fn vectors(&self) -> String {
        self.key(Scope::Project, "vectors")
    }

    /// Every request here can be repeated, so one that fails on an old connection is tried on a new one.
    async fn run<T: FromRedisValue>(&self, commands: &mut Pipeline) -> Result<T> {
        let mut idle_connection = lock(&self.idle_connection).take();
        let commands = &*commands.atomic();
        loop {
            let is_new = idle_connection.is_none();
            let mut connection = match idle_connection.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            match commands.query_async(&mut connection).await {
                Ok(answer) => {
                    *lock(&self.idle_connection) = Some(connection);
                    return Ok(answer);
                }
                Err(error) if is_new => return Err(anyhow!("{error}")),
                Err(_) => {}
            }
        }
    }

    async fn connect(&self) -> Result<MultiplexedConnection> {
        http::install_cryptography();
        let client = Client::open(self.account.address(EXAMPLE)?);
        let client = client.map_err(|_| anyhow!("its address is not of the form {EXAMPLE}"))?;
        // The caller sets the deadline.
        let no_timeouts = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connected = client.get_multiplexed_async_connection_with_config(&no_timeouts).await;
        let mut connection = connected.map_err(|error| anyhow!("{error}"))?;
        let version = redis::cmd("GET").arg(VERSION_KEY).query_async(&mut connection).await;
        let version: Option<String> = version.map_err(|error| anyhow!("{error}"))?;
        version.as_deref().map_or(Ok(()), check_version).map(|()| connection)
    }
}

#[async_trait]
impl Store for Redis {
    fn location(&self) -> String {
        self.account.location("redis")
    }

    async fn append(&self, changes: &[Change]) -> Result<()> {
        let mut commands = pipe();
        commands.set_nx(VERSION_KEY, FORMAT_VERSION).ignore();
        for change in changes {
            let key = self.key(change.entry().scope, "entries");
            match change {
                Change::Put(entry) => commands.hset(key, &entry.id, serde_json::to_string(entry)?).ignore(),
                Change::Remove(entry) => commands.hdel(key, &entry.id).ignore(),
            };
        }
        self.run(&mut commands).await
    }

    async fn load(&self) -> Result<Loaded> {
        let keys = [Scope::User, Scope::Project].map(|scope| self.key(scope, "entries"));
        let hashes: Vec<Hash> = self.run(pipe().hgetall(&keys[0]).hgetall(&keys[1])).await?;
        let mut loaded = Loaded::default();
        for (key, hash) in keys.iter().zip(hashes) {
            hash.iter().for_each(|(id, json)| loaded.add(json, || format!("the field {id} of {key} in redis")));
        }
        Ok(loaded)
    }

    async fn reset(&self) -> Result<()> {
        let keys = vec![self.key(Scope::User, "entries"), self.key(Scope::Project, "entries"), self.vectors()];
        self.run(pipe().del(keys).ignore()).await
    }

    async fn vector_keys(&self) -> Result<Vec<String>> {
        self.run(pipe().hkeys(self.vectors())).await.map(|(keys,): (Vec<String>,)| keys)
    }

    async fn put_vectors(&self, vectors: &[(String, Vec<f32>)]) -> Result<()> {
        let fields: Vec<_> = vectors.iter().map(|(key, vector)| (key, vector_bytes(vector))).collect();
        self.run(pipe().cmd("HSET").arg(self.vectors()).arg(fields).ignore()).await
    }

    async fn remove_vectors(&self, keys: &[String]) -> Result<()> {
        self.run(pipe().hdel(self.vectors(), keys).ignore()).await
    }

    async fn nearest(&self, to: &[f32], limit: usize) -> Result<Vec<(String, f32)>> {
        let (all,): (Hash,) = self.run(pipe().hgetall(self.vectors())).await?;
        Ok(nearest_of(all.into_iter().map(|(key, bytes)| (key, vector_of(&bytes))), to, limit))
    }
}
