//! Memory in PostgreSQL. pgvector is needed, and set up, only for search by meaning.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::ConfigVerifierExt;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Account, Change, Loaded, Store};
use crate::memory::entry::{FORMAT_VERSION, check_version};
use crate::sys::{self, http, lock};

const EXAMPLE: &str = "postgres://user:password@host/database";
const ROOT_CERTIFICATE: &str = "sslrootcert=";

/// `project` is empty for the user's own entries.
const ENTRY_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS longrein_version (version integer PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS longrein_entries (
        owner text, project text, id text, entry text NOT NULL, PRIMARY KEY (owner, project, id));";

/// The column takes any number of dimensions, so that the model can be changed.
const VECTOR_TABLE: &str = "
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE IF NOT EXISTS longrein_vectors (
        owner text, project text, key text, embedding vector NOT NULL, PRIMARY KEY (owner, project, key));";

/// One statement, so that it is atomic. A null entry is a removal.
const APPEND: &str = "
    WITH changes AS (
        SELECT CASE WHEN is_users THEN '' ELSE $2::text END AS project, id, entry
        FROM unnest($3::bool[], $4::text[], $5::text[]) AS given (is_users, id, entry)),
    removed AS (
        DELETE FROM longrein_entries AS old USING changes
        WHERE old.owner = $1 AND old.project = changes.project AND old.id = changes.id AND changes.entry IS NULL)
    INSERT INTO longrein_entries SELECT $1, project, id, entry FROM changes WHERE entry IS NOT NULL
    ON CONFLICT (owner, project, id) DO UPDATE SET entry = excluded.entry";

pub struct Postgres {
    account: Account,
    /// A connection is put back only after it has answered, so one that hangs is not used again.
    idle_connection: Mutex<Option<Client>>,
    has_vectors: AtomicBool,
}

impl Postgres {
    pub(super) fn new(account: Account) -> Self {
        Self { account, idle_connection: Mutex::default(), has_vectors: AtomicBool::new(false) }
    }

    /// `$1` is the user and `$2` the project. `more` follow.
    async fn query(&self, statement: &str, more: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let client = self.client().await?;
        let owner: [&(dyn ToSql + Sync); 2] = [&self.account.user, &self.account.project];
        let rows = client.query(statement, &[&owner, more].concat()).await?;
        *lock(&self.idle_connection) = Some(client);
        Ok(rows)
    }

    async fn query_vectors(&self, statement: &str, more: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        if !self.has_vectors.load(Ordering::Relaxed) {
            let created = create(&self.client().await?, "longrein_vectors", VECTOR_TABLE).await;
            created.context("PostgreSQL needs pgvector; install it, and run CREATE EXTENSION vector as a superuser")?;
            self.has_vectors.store(true, Ordering::Relaxed);
        }
        self.query(statement, more).await
    }

    async fn client(&self) -> Result<Client> {
        let idle_connection = lock(&self.idle_connection).take();
        if let Some(client) = idle_connection.filter(|client| !client.is_closed()) {
            return Ok(client);
        }
        let client = connect(self.account.address(EXAMPLE)?).await?;
        let tables =
            format!("{ENTRY_TABLES} INSERT INTO longrein_version VALUES ({FORMAT_VERSION}) ON CONFLICT DO NOTHING;");
        create(&client, "longrein_version", &tables).await?;
        let version = client.query_one("SELECT max(version)::text FROM longrein_version", &[]).await?;
        check_version(version.try_get(0)?).map(|()| client)
    }
}

#[async_trait]
impl Store for Postgres {
    fn location(&self) -> String {
        self.account.location("postgres")
    }

    async fn append(&self, changes: &[Change]) -> Result<()> {
        let mut is_users = Vec::new();
        let mut ids = Vec::new();
        let mut entries = Vec::new();
        for change in Change::last_of_each(changes) {
            is_users.push(self.account.project_of(change.entry().scope).is_empty());
            ids.push(&change.entry().id);
            entries.push(change.put().map(serde_json::to_string).transpose()?);
        }
        self.query(APPEND, &[&is_users, &ids, &entries]).await.map(drop)
    }

    async fn load(&self) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        let select = "SELECT id, entry FROM longrein_entries WHERE owner = $1 AND project IN ('', $2)";
        for row in self.query(select, &[]).await? {
            let id: &str = row.try_get(0)?;
            let entry: &str = row.try_get(1)?;
            loaded.add(entry.as_bytes(), || format!("the row {id} of longrein_entries in postgres"));
        }
        Ok(loaded)
    }

    async fn reset(&self) -> Result<()> {
        self.query("DELETE FROM longrein_entries WHERE owner = $1 AND project IN ('', $2)", &[]).await?;
        if exists(&self.client().await?, "longrein_vectors").await? {
            self.query("DELETE FROM longrein_vectors WHERE owner = $1 AND project = $2", &[]).await?;
        }
        Ok(())
    }

    async fn vector_keys(&self) -> Result<Vec<String>> {
        let rows =
            self.query_vectors("SELECT key FROM longrein_vectors WHERE owner = $1 AND project = $2", &[]).await?;
        rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    async fn put_vectors(&self, vectors: &[(String, Vec<f32>)]) -> Result<()> {
        let (keys, vectors): (Vec<_>, Vec<_>) =
            vectors.iter().map(|(key, vector)| (key, format!("{vector:?}"))).unzip();
        let insert = "INSERT INTO longrein_vectors SELECT $1, $2, key, embedding::vector
            FROM unnest($3::text[], $4::text[]) AS given (key, embedding) ON CONFLICT DO NOTHING";
        self.query_vectors(insert, &[&keys, &vectors]).await.map(drop)
    }

    async fn remove_vectors(&self, keys: &[String]) -> Result<()> {
        let delete = "DELETE FROM longrein_vectors WHERE owner = $1 AND project = $2 AND key = ANY($3)";
        self.query_vectors(delete, &[&keys]).await.map(drop)
    }

    async fn nearest(&self, to: &[f32], limit: usize) -> Result<Vec<(String, f32)>> {
        let select = "SELECT key, (1 - (embedding <=> $3::real[]::vector))::real AS cosine FROM longrein_vectors
            WHERE owner = $1 AND project = $2 AND vector_dims(embedding) = cardinality($3::real[])
            ORDER BY cosine DESC LIMIT $4";
        let rows = self.query_vectors(select, &[&to, &i64::try_from(limit)?]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }
}

/// TLS always checks the certificate and the host name. As with libpq, only `sslmode=prefer` goes on without it.
async fn connect(address: &str) -> Result<Client> {
    let (address, issuers) = without_root_certificate(address)?;
    let address =
        address.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
    let mut config: Config = address.parse().map_err(|_| anyhow!("its address is not of the form {EXAMPLE}"))?;
    if issuers.is_some() && config.get_ssl_mode() == SslMode::Prefer {
        config.ssl_mode(SslMode::Require);
    }
    config.application_name("longrein");
    if config.get_ssl_mode() != SslMode::Disable {
        let secured = connect_with_tls(&config, issuers).await;
        if secured.is_ok() || config.get_ssl_mode() != SslMode::Prefer {
            return secured;
        }
    }
    let (client, connection) = config.ssl_mode(SslMode::Disable).connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Also returns the value of `sslrootcert`, which the driver does not know.
fn without_root_certificate(address: &str) -> Result<(String, Option<String>)> {
    let (start, query) = address.split_once('?').unwrap_or((address, ""));
    let (named, others): (Vec<_>, Vec<_>) = query.split('&').partition(|pair| pair.starts_with(ROOT_CERTIFICATE));
    let Some(path) = named.last().and_then(|pair| pair.strip_prefix(ROOT_CERTIFICATE)) else {
        return Ok((address.to_owned(), None));
    };
    let path = percent_encoding::percent_decode_str(path).decode_utf8()?.into_owned();
    Ok((format!("{start}?{}", others.join("&")), Some(path)))
}

/// `issuers` is a PEM file of the only ones to trust, or `system`.
fn tls_config(issuers: Option<String>) -> Result<ClientConfig> {
    http::install_cryptography();
    let Some(path) = issuers.filter(|path| path != "system") else {
        return Ok(ClientConfig::with_platform_verifier()?);
    };
    let found = CertificateDer::pem_file_iter(&path).with_context(|| format!("cannot read its sslrootcert, {path}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.flatten());
    ensure!(!roots.is_empty(), "its sslrootcert, {path}, holds no certificate in PEM format");
    let builder =
        ClientConfig::builder_with_provider(CryptoProvider::get_default().context("TLS is not set up")?.clone());
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

async fn connect_with_tls(config: &Config, issuers: Option<String>) -> Result<Client> {
    let tls = sys::blocking(move || tls_config(issuers)).await?;
    let (client, connection) = config.connect(MakeRustlsConnect::new(tls)).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Looks first, so that a role without the right to create tables can use those that are there.
async fn create(client: &Client, table: &str, statements: &str) -> Result<()> {
    if !exists(client, table).await? {
        // IF NOT EXISTS alone fails when two processes start at once.
        let take_lock = "SELECT pg_advisory_xact_lock(hashtext('longrein'));";
        client.batch_execute(&format!("BEGIN; {take_lock} {statements} COMMIT;")).await?;
    }
    Ok(())
}

async fn exists(client: &Client, table: &str) -> Result<bool> {
    Ok(client.query_one("SELECT to_regclass($1::text) IS NOT NULL", &[&table]).await?.try_get(0)?)
}
