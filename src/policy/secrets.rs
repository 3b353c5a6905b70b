//! Paths that look as if they hold keys or passwords. No mode and no allow rule opens them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::path_pattern::PathPattern;
use super::shell::in_list;
use crate::config::{Config, Paths};
use crate::sys::platform::Platform;
use crate::sys::{paths, spelling};

const IN_HOME: &str = ".aws .azure .cargo/credentials .cargo/credentials.toml .claude/.credentials.json .claude.json \
    .codex/auth.json .config/gcloud .config/gh .docker/config.json .git-credentials .gnupg .kube .local/share/keyrings \
    .netrc .npmrc .password-store .pgpass .pypirc .ssh";
const IN_SYSTEM: &str = "/etc/gshadow /etc/shadow /etc/ssl/private";
const IN_MAC_HOME: &str = "Library/Cookies Library/Keychains";
/// Through these, macOS opens any file under a name that no rule would match.
const MAC_ALIASES: &str = "/.file /.nofollow /.resolve /.vol";
const NAMES: &str = ".env .git-credentials .netrc .pgpass config.local.json id_dsa id_ecdsa id_ed25519 id_rsa";
const EXTENSIONS: &str = "jks key keystore p12 pem pfx ppk";
/// In the name of an `.env.…` file, these mean that it is for sharing.
const SAMPLE_WORDS: &str = "defaults dist example examples sample schema template";
const PUBLIC_CERTIFICATES: &str = "bundle ca cacert cacerts certificates chain fullchain pub public roots";
const CERTIFICATE_FOLDERS: &str = "/etc/ssl/certs /etc/ssl/cert.pem /etc/pki/ca-trust /etc/pki/tls/cert.pem \
    /etc/pki/tls/certs /usr/lib/ssl/certs /usr/lib/ssl/cert.pem /usr/share/ca-certificates";

pub struct Secrets {
    /// As written and, where that differs, with links resolved.
    fixed: Vec<PathBuf>,
    exceptions: Vec<PathPattern>,
    paths: Paths,
    platform: Platform,
}

impl Secrets {
    pub fn new(config: &Config, platform: Platform) -> Result<Self> {
        let paths = config.paths.clone();
        let mut fixed =
            vec![paths.config.join("credentials.toml"), paths.claude.join(".credentials.json"), paths.claude_state()];
        fixed.push(paths.private());
        fixed.extend(IN_HOME.split_ascii_whitespace().map(|name| paths.home.join(name)));
        if platform == Platform::MacOs {
            fixed.extend(IN_MAC_HOME.split_ascii_whitespace().map(|name| paths.home.join(name)));
        }
        if let Some(home) = platform.windows_home(&config.env) {
            fixed.extend(IN_HOME.split_ascii_whitespace().map(|name| home.join(name)));
        }
        fixed.extend(IN_SYSTEM.split_ascii_whitespace().map(PathBuf::from));
        fixed.sort();
        fixed.dedup();
        let resolved = fixed.iter().filter(|path| path.exists()).map(|path| paths::resolve(path));
        fixed.extend(resolved.filter(|path| !fixed.contains(path) && !path.starts_with("/dev")).collect::<Vec<_>>());

        let written =
            config.with_sources("permissions.secret_exceptions", &config.settings.permissions.secret_exceptions);
        let exceptions = written.map(|(pattern, source)| {
            // These are paths and not rules, so a single slash may well mean the file system's root.
            let absolute = pattern.starts_with('/').then(|| format!("/{pattern}"));
            let parse = |form: &String| PathPattern::new(form, false, &paths);
            let forms = [pattern].into_iter().chain(&absolute).map(parse).collect::<Result<Vec<_>, _>>();
            forms.map_err(|fix| anyhow!("{source}: cannot read the path `{pattern}` in secret_exceptions: {fix}."))
        });
        let exceptions = exceptions.collect::<Result<Vec<_>>>()?.concat();
        Ok(Self { fixed, exceptions, paths, platform })
    }

    pub fn holds(&self, path: &Path) -> bool {
        (looks_secret(path, self.platform) || self.is_in_known_location(path)) && !self.is_excepted(path)
    }

    pub fn is_in_known_location(&self, path: &Path) -> bool {
        self.fixed.iter().any(|location| spelling::is_within(path, location))
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.fixed.iter().filter(|location| !self.is_excepted(location)).cloned()
    }

    fn is_excepted(&self, path: &Path) -> bool {
        self.exceptions.iter().any(|exception| exception.matches(path, &self.paths))
    }
}

fn looks_secret(path: &Path, platform: Platform) -> bool {
    let name = spelling::folded(&path.file_name().unwrap_or_default().to_string_lossy());
    let is_key_folder = |name: &OsStr| matches!(&*spelling::folded(&name.to_string_lossy()), ".ssh" | ".aws");
    let is_alias = |folder| spelling::strip_alike(path, Path::new(folder)).is_some();
    let has_word = |list: &str| name.split(['.', '-', '_']).any(|word| in_list(list, word));
    let is_public = || {
        let path = platform.usual_name(path);
        let is_listed = CERTIFICATE_FOLDERS.split_ascii_whitespace().any(|folder| path.starts_with(folder));
        is_listed || (has_word(PUBLIC_CERTIFICATES) && !has_word("key private privkey"))
    };
    match name.rsplit_once('.') {
        _ if in_list(NAMES, &name) || path.iter().any(is_key_folder) => true,
        _ if platform == Platform::MacOs && MAC_ALIASES.split(' ').any(is_alias) => true,
        _ if name.starts_with(".env.") => !has_word(SAMPLE_WORDS),
        Some((_, "pem")) => !is_public(),
        Some((_, extension)) => in_list(EXTENSIONS, extension),
        None => name == "environ" && path.starts_with("/proc"),
    }
}
