//! What the signing library asks of its host: variables, files, HTTP, commands and cryptography.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use ring::{digest, hmac};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use crate::sys::command;
use crate::sys::env::Env;
use crate::sys::http::{Http, read_up_to};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 1 << 20;

pub fn new(env: &Env, home: &Path, http: &Arc<Http>) -> Context {
    let set = env.iter().filter(|(_, value)| !value.is_empty());
    let envs = set.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    let host = Host { env: env.clone(), http: http.clone() };
    Context::new()
        .with_env(StaticEnv { home_dir: Some(home.to_owned()), envs })
        .with_file_read(host.clone())
        .with_http_send(host.clone())
        .with_command_execute(host)
        .with_crypto(Ring)
}

#[derive(Clone)]
struct Host {
    env: Env,
    http: Arc<Http>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Host")
    }
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path)
            .map_err(|error| Error::unexpected(format!("cannot read {path}: {error}")).with_source(error))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let sending = async {
            let mut request = reqwest::Request::try_from(request)?;
            *request.timeout_mut() = Some(REQUEST_TIMEOUT);
            let mut response = self.http.client(request.url()).await?.execute(request).await?;
            let mut whole = http::Response::new(read_up_to(&mut response, MAX_RESPONSE_BYTES).await?.into());
            (*whole.status_mut(), *whole.headers_mut()) = (response.status(), response.headers().clone());
            anyhow::Ok(whole)
        };
        sending.await.map_err(failure)
    }
}

impl CommandExecute for Host {
    async fn command_execute<'a>(&'a self, program: &'a str, args: &'a [&'a str]) -> Result<CommandOutput> {
        let mut process = tokio::process::Command::new(program);
        process.args(args).env_clear().envs(self.env.iter());
        let output = command::output(process, "", COMMAND_TIMEOUT).await.map_err(failure)?;
        Ok(CommandOutput { status: output.status.code().unwrap_or(-1), stdout: output.stdout, stderr: output.stderr })
    }
}

#[derive(Debug)]
pub struct Ring;

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, private_key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(private_key_pem).map_err(failure)?;
        let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).map_err(failure)?;
        let mut signature = vec![0; key.public().modulus_len()];
        key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), message, &mut signature).map_err(failure)?;
        Ok(signature)
    }
}

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(failure)
}

fn failure(error: impl fmt::Display) -> Error {
    Error::unexpected(format!("{error:#}"))
}
