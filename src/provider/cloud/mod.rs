//! Amazon Bedrock, Google Vertex and Azure OpenAI: their addresses, and the credentials that their own tools use.

mod context;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use futures_util::FutureExt;
use reqsign_aws_v4::{self as aws, PercentEncodingMode};
use reqsign_core::{Context, Signer};
use reqsign_google as google;
use reqwest::header::HeaderMap;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::Value;

use crate::sys::env::Env;
use crate::sys::files;
use crate::sys::http::Http;
use crate::sys::keys::FetchedKeys;

const GOOGLE_FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CloudKind {
    Aws,
    Google,
    Azure,
}

/// It reads no file until it is used.
pub struct Cloud {
    pub kind: CloudKind,
    env: Env,
    home: PathBuf,
    http: Arc<Http>,
    fetched: FetchedKeys,
    region: OnceLock<String>,
    project: OnceLock<Option<String>>,
    aws: OnceLock<Signer<aws::Credential>>,
    google: OnceLock<Signer<google::Credential>>,
}

impl Cloud {
    pub fn new(kind: CloudKind, env: Env, home: PathBuf, http: Arc<Http>, fetched: FetchedKeys) -> Self {
        let (region, project, aws, google) = Default::default();
        Self { kind, env, home, http, fetched, region, project, aws, google }
    }

    /// The base of its API, below `root` if the user has named an address.
    pub fn base(&self, root: Option<&Url>) -> Result<Url> {
        let region = self.region();
        let is_region = region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(is_region, "the region must be a name such as us-east-1 or europe-west1");
        let root = match (root, self.kind) {
            (Some(root), _) => root.as_str().trim_end_matches('/').to_owned(),
            (None, CloudKind::Aws) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            (None, CloudKind::Google) if region == "global" => "https://aiplatform.googleapis.com/v1".to_owned(),
            (None, CloudKind::Google) if region.len() == 2 => {
                format!("https://aiplatform.{region}.rep.googleapis.com/v1")
            }
            (None, CloudKind::Google) => format!("https://{region}-aiplatform.googleapis.com/v1"),
            (None, CloudKind::Azure) => bail!("set AZURE_OPENAI_ENDPOINT, such as https://NAME.openai.azure.com"),
        };
        let base = match self.kind {
            CloudKind::Aws => format!("{}/anthropic", root.trim_end_matches("/anthropic")),
            CloudKind::Google => format!("{root}/projects/{}/locations/{region}/publishers", self.project()?),
            CloudKind::Azure => {
                format!("{}/openai/v1", root.split("/openai/").next().unwrap_or(&root).trim_end_matches("/openai"))
            }
        };
        Ok(base.parse()?)
    }

    /// Whether [`sign`](Self::sign) does anything. A gateway in front of the cloud may hold the credentials instead.
    pub fn signs(&self) -> bool {
        match self.kind {
            CloudKind::Aws => !self.env.is_on("CLAUDE_CODE_SKIP_BEDROCK_AUTH"),
            CloudKind::Google => !self.env.is_on("CLAUDE_CODE_SKIP_VERTEX_AUTH"),
            CloudKind::Azure => false,
        }
    }

    pub fn how_to_sign_in(&self) -> &'static str {
        match self.kind {
            CloudKind::Aws => "Run `aws sso login` or `aws configure`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK.",
            CloudKind::Google => "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
            CloudKind::Azure => "Run `az login`, or set AZURE_OPENAI_API_KEY.",
        }
    }

    /// The headers that authenticate this request.
    pub async fn sign(&self, method: &Method, url: &Url, body: &[u8]) -> Result<HeaderMap> {
        let (mut request, ()) = http::Request::builder().method(method).uri(url.as_str()).body(())?.into_parts();
        let signed = match self.kind {
            CloudKind::Aws => {
                let digest = reqsign_core::hash::hex_sha256(&context::Ring, body)?;
                request.headers.insert(aws::constants::X_AMZ_CONTENT_SHA_256, digest.parse()?);
                self.aws_signer().sign(&mut request, None).await
            }
            CloudKind::Google => self.google_signer().sign(&mut request, None).await,
            CloudKind::Azure => Ok(()),
        };
        signed.map_err(|error| anyhow!("there are no usable credentials ({error})"))?;
        let value = |name: &str| request.headers.get(name)?.to_str().ok();
        let tokens = [value("x-amz-security-token"), value("authorization").and_then(|it| it.strip_prefix("Bearer "))];
        tokens.into_iter().flatten().for_each(|token| self.fetched.add(token));
        // The client sets it, as its version of HTTP wants.
        request.headers.remove("host");
        Ok(request.headers)
    }

    fn context(&self) -> Context {
        context::new(&self.env, &self.home, &self.http)
    }

    fn aws_signer(&self) -> &Signer<aws::Credential> {
        self.aws.get_or_init(|| {
            let signer = aws::RequestSigner::new("bedrock", self.region());
            let signer = signer.with_percent_encoding_mode(PercentEncodingMode::Double);
            Signer::new(self.context(), aws::DefaultCredentialProvider::new(), signer)
        })
    }

    fn google_signer(&self) -> &Signer<google::Credential> {
        self.google.get_or_init(|| {
            let signer = google::RequestSigner::new("aiplatform");
            // The chain would pass over a damaged file, and sign in as somebody else.
            if self.env.get(GOOGLE_FILE_VARIABLE).is_some() {
                return Signer::new(self.context(), google::EnvCredentialProvider::new(), signer);
            }
            let chain = google::DefaultCredentialProvider::builder();
            let chain = if self.env.is_on("NO_GCE_CHECK") { chain.no_vm_metadata() } else { chain };
            Signer::new(self.context(), chain.build(), signer)
        })
    }

    fn region(&self) -> &str {
        self.region.get_or_init(|| match self.kind {
            CloudKind::Aws => {
                // It only reads files, which the context does without waiting.
                let profile = aws::SharedConfig::new().load(&self.context()).now_or_never().and_then(Result::ok);
                profile.as_ref().and_then(aws::Profile::region).unwrap_or("us-east-1").to_owned()
            }
            _ => self.first_set(&["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"]).unwrap_or("global").to_owned(),
        })
    }

    fn project(&self) -> Result<&str> {
        let named = || self.first_set(&["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"]);
        let in_credentials = || {
            let usual = || self.home.join(".config/gcloud/application_default_credentials.json");
            let path = self.env.get(GOOGLE_FILE_VARIABLE).map_or_else(usual, PathBuf::from);
            let file: Value = files::read_text_file(&path).ok()??.parse().ok()?;
            file["project_id"].as_str().or(file["quota_project_id"].as_str()).map(str::to_owned)
        };
        let project = self.project.get_or_init(|| named().map(str::to_owned).or_else(in_credentials));
        project.as_deref().context("set ANTHROPIC_VERTEX_PROJECT_ID or GOOGLE_CLOUD_PROJECT to your project's id")
    }

    fn first_set(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.env.get(name))
    }
}
