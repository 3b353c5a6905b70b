//! The caches that commands may write.
//!
//! A download cache that the user already has is shared, so that builds work offline. Everything else goes to a folder
//! of the sandbox's own, which lasts from session to session and which no program outside uses: a cache that does not
//! exist yet, and one that holds programs ready to run.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::sandbox::direct::Variables;
use crate::sys::env::Env;
use crate::sys::files;

/// A folder in which tools keep caches, and perhaps settings and programs too.
struct CacheHome {
    /// The variable that overrides its path, with which commands are pointed at a private folder.
    variable: &'static str,
    /// Its default path in the home folder.
    usual: &'static str,
    /// What is shared if it exists.
    shared: &'static [&'static str],
    private_dir: PrivateDir,
}

/// When commands get a folder of the sandbox's own, with links to what the user's folder holds.
enum PrivateDir {
    /// Without links to these.
    Always(&'static [&'static str]),
    /// Only while the first shared cache is missing, since builds record the folder's path.
    UntilUsed,
    Never,
}

const CACHE_HOMES: [CacheHome; 10] = [
    CacheHome {
        variable: "XDG_CACHE_HOME",
        usual: ".cache",
        shared: &["pip", "uv", "pypoetry", "yarn", "pnpm", "node-gyp", "deno", "ccache", "sccache", "composer", "zig"],
        private_dir: PrivateDir::Always(&["longrein", "pre-commit", "prek", "go-build"]),
    },
    CacheHome {
        variable: "npm_config_cache",
        usual: ".npm",
        shared: &["_cacache"],
        private_dir: PrivateDir::Always(&["_npx", "_logs", "_locks", "_prebuilds", "_update-notifier-last-checked"]),
    },
    CacheHome {
        variable: "CARGO_HOME",
        usual: ".cargo",
        shared: &["registry", "git", ".package-cache", ".package-cache-mutate"],
        private_dir: PrivateDir::UntilUsed,
    },
    CacheHome {
        variable: "GOPATH",
        usual: "go",
        shared: &["pkg/mod", "pkg/sumdb"],
        private_dir: PrivateDir::UntilUsed,
    },
    CacheHome {
        variable: "GRADLE_USER_HOME",
        usual: ".gradle",
        shared: &["caches", "daemon", "native", "notifications", "workers", "wrapper", ".tmp"],
        private_dir: PrivateDir::UntilUsed,
    },
    CacheHome {
        variable: "MAVEN_USER_HOME",
        usual: ".m2",
        shared: &["repository"],
        private_dir: PrivateDir::Always(&[]),
    },
    CacheHome {
        variable: "BUN_INSTALL_CACHE_DIR",
        usual: ".bun/install/cache",
        shared: &[""],
        private_dir: PrivateDir::UntilUsed,
    },
    CacheHome {
        variable: "NUGET_PACKAGES",
        usual: ".nuget/packages",
        shared: &[""],
        private_dir: PrivateDir::UntilUsed,
    },
    CacheHome {
        variable: "YARN_GLOBAL_FOLDER",
        usual: ".yarn/berry",
        shared: &["cache"],
        private_dir: PrivateDir::UntilUsed,
    },
    CacheHome {
        variable: "XDG_DATA_HOME",
        usual: ".local/share",
        shared: &["pnpm/store"],
        private_dir: PrivateDir::Never,
    },
];

/// Programs that give up when they cannot write their cache, by the variable that moves it.
const NEEDED: [&str; 4] = ["npm_config_cache", "GOCACHE", "UV_CACHE_DIR", "PRE_COMMIT_HOME"];

pub struct Caches {
    own: PathBuf,
    pub writable: Vec<PathBuf>,
    variables: Vec<(&'static str, String)>,
}

impl Caches {
    /// `env` is the one that longrein started in. What commands have exported must not choose what they may write.
    pub fn prepare(env: &Env, home: &Path) -> Self {
        let folder_of = |cache: &CacheHome| {
            let moved = env.get(cache.variable).map(PathBuf::from).filter(|path| path.is_absolute());
            moved.unwrap_or_else(|| home.join(cache.usual))
        };
        let own = folder_of(&CACHE_HOMES[0]).join("longrein/sandbox");
        let real_own = own.canonicalize().or_else(|_| fs::create_dir_all(&own).and_then(|()| own.canonicalize())).ok();
        let mut caches =
            Self { own: real_own.clone().unwrap_or(own), writable: Vec::from_iter(real_own), variables: Vec::new() };
        let has_own = !caches.writable.is_empty();
        for cache in &CACHE_HOMES {
            let users = folder_of(cache);
            let is_used = users.join(cache.shared[0]).exists();
            let left_out = match cache.private_dir {
                PrivateDir::Always(left_out) => Some(left_out),
                PrivateDir::UntilUsed if !is_used => Some(&["pkg"][..]),
                PrivateDir::UntilUsed => {
                    let folders = cache.shared.iter().filter(|name| !name.starts_with(".package"));
                    folders.for_each(|name| drop(fs::create_dir(users.join(name))));
                    None
                }
                PrivateDir::Never => None,
            };
            if let Some(left_out) = left_out.filter(|_| has_own) {
                caches.private_dir(cache.variable, &users, left_out);
            }
            let shared = cache.shared.iter().map(|name| users.join(name)).filter(|path| path.exists());
            caches
                .writable
                .extend(shared.filter_map(|path| path.canonicalize().ok()).filter(|path| !home.starts_with(path)));
        }
        if env.get("GOBIN").is_none() && caches.variables.iter().any(|(name, _)| *name == "GOPATH") {
            // Or `go install` would succeed, and leave its program where the user never finds it.
            let first = env.get("GOPATH").and_then(|list| std::env::split_paths(list).next());
            caches
                .variables
                .push(("GOBIN", first.unwrap_or_else(|| home.join("go")).join("bin").display().to_string()));
        }
        // With a new cache npm would look for a new version, and so raise a question about the network.
        caches.variables.push(("npm_config_update_notifier", "false".to_owned()));
        let settings = || fs::read_to_string(home.join(".m2/settings.xml")).unwrap_or_default();
        if has_own && !home.join(".m2/repository").exists() && !settings().contains("<localRepository>") {
            let repository = caches.own.join("maven_user_home/repository");
            // Maven splits its options at blanks.
            let option = Some(format!("-Dmaven.repo.local={}", repository.display())).filter(|it| !it.contains(' '));
            caches.variables.extend(option.map(|option| ("MAVEN_OPTS", option)));
        }
        caches
    }

    /// Maven ranks our option above every settings file, so it is dropped if `command` or the project's
    /// `.mvn/maven.config` names one that may choose a repository.
    pub fn yield_to_maven_settings(&mut self, command: &str, root: &Path) {
        let read = |path: &Path| files::read_text_file(path).ok().flatten();
        let line = if command.contains("mvn") { command } else { "" };
        let options = format!("{line} {}", read(&root.join(".mvn/maven.config")).unwrap_or_default());
        let words: Vec<_> = options.split([' ', '\t', '\n', '=', ';', '"', '\'']).filter(|it| !it.is_empty()).collect();
        let may_choose = |pair: &[&str]| {
            ["-s", "--settings", "-gs", "--global-settings"].contains(&pair[0])
                && read(&root.join(pair[1])).is_none_or(|settings| settings.contains("<localRepository>"))
        };
        if words.windows(2).any(may_choose) {
            self.variables.retain(|(name, _)| *name != "MAVEN_OPTS");
        }
    }

    fn private_dir(&mut self, variable: &'static str, users: &Path, left_out: &[&str]) {
        let name = variable.to_lowercase();
        let folder = self.own.join(&name);
        self.variables.push((variable, folder.to_string_lossy().into_owned()));
        let Ok(changed) = users.metadata().and_then(|found| found.modified()) else { return };
        let marker = self.own.with_file_name(format!("{name}.linked"));
        let is_current = marker.metadata().and_then(|found| found.modified()).is_ok_and(|linked| linked > changed);
        // Commands write here, so a link in its place could lead anywhere.
        if is_current && folder.is_dir() || folder.is_symlink() || fs::create_dir_all(&folder).is_err() {
            return;
        }
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let dangling = entries(&folder).map(|entry| entry.path()).filter(|path| !path.exists());
        dangling.for_each(|link| drop(fs::remove_file(link)));
        for entry in entries(users).filter(|entry| !left_out.iter().any(|name| entry.file_name() == *name)) {
            let _ = symlink(entry.path(), folder.join(entry.file_name()));
        }
        // With a copy of its index, pre-commit runs the hooks that the user has installed, and downloads only others.
        let index = users.join("pre-commit/db.db");
        let store = folder.join("pre-commit");
        if index.is_file() && fs::create_dir(&store).is_ok() {
            let _ = fs::read(index)
                .and_then(|bytes| std::io::Write::write_all(&mut fs::File::create_new(store.join("db.db"))?, &bytes));
        }
        let _ = fs::write(marker, "\n");
    }

    /// Points a command at caches that it can write.
    pub fn redirect(&self, variables: &mut Variables, writable: &[PathBuf], temp: &Path) {
        let is_writable = |path: &str| {
            let path = Path::new(path);
            path.is_relative() || path.starts_with(temp) || writable.iter().any(|folder| path.starts_with(folder))
        };
        for (name, value) in &self.variables {
            match variables.get(*name) {
                Some(options) if *name == "MAVEN_OPTS" => {
                    drop(variables.insert((*name).to_owned(), format!("{value} {options}")))
                }
                Some(chosen) if is_writable(chosen) => {}
                _ => drop(variables.insert((*name).to_owned(), value.clone())),
            }
        }
        let has_own = writable.contains(&self.own);
        let spare = if has_own { self.own.clone() } else { temp.join(".cache") };
        for name in NEEDED {
            // The store of pre-commit can be used read-only.
            if !variables.get(name).map_or(has_own || name == "PRE_COMMIT_HOME", |chosen| is_writable(chosen)) {
                variables.insert(name.to_owned(), spare.join(name.to_lowercase()).to_string_lossy().into_owned());
            }
        }
    }
}
