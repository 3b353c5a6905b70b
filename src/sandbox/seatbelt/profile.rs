//! A plan in Seatbelt's profile language.
//!
//! No path is a part of the profile's text. Each is a parameter, which `sandbox-exec` does not parse.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

const BASE: &str = include_str!("base.sb");
/// All are arguments of one program, and are compiled anew for each command.
const MAX_PATHS: usize = 2000;

const WRITE: &str = "file-write* file-link";
/// Not the metadata: git would take a file that it cannot `stat` for a deleted one.
const READ: &str = "file-read-data file-read-xattr file-link file-clone";
const OPEN_NETWORK: &str = r#"(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow system-socket (socket-domain AF_SYSTEM))
(allow mach-lookup (global-name "com.apple.dnssd.service") (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"#;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Network {
    Open,
    /// Every port of this machine but these, so that a test reaches the server that it starts.
    LocalExcept(BTreeSet<u16>),
    /// These ports of this machine.
    LocalOnly(BTreeSet<u16>),
}

pub struct Profile {
    pub writable: Vec<PathBuf>,
    /// Read-only, whether or not they exist.
    pub protected: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// Granted devices, and the command's own terminal.
    pub devices: Vec<PathBuf>,
    /// Writable, and the only place whose Unix sockets can be reached.
    pub temp: PathBuf,
    pub network: Network,
}

impl Profile {
    /// What `sandbox-exec` takes before the program.
    pub fn arguments(&self) -> Result<Vec<OsString>> {
        let all = |paths: &[PathBuf]| paths.iter().map(|path| kernel_path(path)).collect::<BTreeSet<_>>();
        let temp = kernel_path(&self.temp);
        let mut writable = all(&self.writable);
        writable.insert(temp.clone());
        let (protected, hidden) = (all(&self.protected), all(&self.hidden));
        // Rules go by path, so a rename of any folder above would take a file out from under its rule. A writable
        // folder that was swapped for a link would open the link's target to the next command.
        let above = writable.iter().chain(&protected).chain(&hidden).flat_map(|path| path.ancestors());
        let pinned: BTreeSet<_> = above.filter(|path| writable.iter().any(|at| path.starts_with(at))).collect();

        let mut rules = Rules { text: BASE.to_owned(), parameters: Vec::new() };
        for path in &writable {
            let name = rules.parameter("WRITABLE", path);
            rules.add(&format!("(allow {WRITE} file-ioctl (subpath {name}))"));
        }
        for path in all(&self.devices) {
            let name = rules.parameter("DEVICE", &path);
            rules.add(&format!("(allow file-read-data file-write-data file-ioctl (subpath {name}))"));
        }
        let temp = rules.parameter("SOCKETS", &temp);
        rules.add(&format!("(allow network-bind network-inbound network-outbound (subpath {temp}))"));
        rules.add_network(&self.network);
        for path in &protected {
            let filter = rules.all_but_writable("PROTECTED", path, &writable);
            rules.add(&format!("(deny {WRITE} {filter})"));
        }
        for path in &hidden {
            let filter = rules.all_but_writable("HIDDEN", path, &writable);
            rules.add(&format!("(deny {READ} file-write* network-outbound {filter})"));
        }
        for path in pinned.into_iter().filter(|path| !protected.contains(*path) && !hidden.contains(*path)) {
            let name = rules.parameter("PINNED", path);
            rules.add(&format!("(deny file-write-unlink file-write-create (literal {name}))"));
        }
        // One call would copy a folder with the hidden files in it.
        rules.add("(deny file-clone (vnode-type DIRECTORY))");

        let count = rules.parameters.len();
        ensure!(
            count <= MAX_PATHS,
            "the sandbox would need rules for {count} paths, and takes {MAX_PATHS}. The user can list files that only \
             look like secrets in permissions.secret_exceptions"
        );
        let parameters = rules.parameters.into_iter().flat_map(|parameter| ["-D".into(), parameter]);
        Ok(parameters.chain(["-p".into(), rules.text.into(), "--".into()]).collect())
    }
}

struct Rules {
    text: String,
    /// Each is `NAME=path`.
    parameters: Vec<OsString>,
}

impl Rules {
    fn add(&mut self, rule: &str) {
        self.text.extend([rule, "\n"]);
    }

    /// The expression that stands for `path`.
    fn parameter(&mut self, role: &str, path: &Path) -> String {
        let name = format!("{role}_{}", self.parameters.len());
        let mut parameter = OsString::from(format!("{name}="));
        parameter.push(path);
        self.parameters.push(parameter);
        format!("(param \"{name}\")")
    }

    /// A filter for all in `path`. A writable folder further in stays open, as a mount there would.
    fn all_but_writable(&mut self, role: &str, path: &Path, writable: &BTreeSet<PathBuf>) -> String {
        let whole = format!("(subpath {})", self.parameter(role, path));
        let inner = writable.iter().filter(|folder| folder.starts_with(path) && *folder != path);
        let exceptions: String =
            inner.map(|folder| format!(" (require-not (subpath {}))", self.parameter("INNER", folder))).collect();
        if exceptions.is_empty() { whole } else { format!("(require-all {whole}{exceptions})") }
    }

    fn add_network(&mut self, network: &Network) {
        let (action, ports) = match network {
            Network::Open => return self.add(OPEN_NETWORK),
            Network::LocalOnly(open) => ("allow", open),
            Network::LocalExcept(closed) => {
                self.add(r#"(allow network-outbound (remote tcp "localhost:*"))"#);
                ("deny", closed)
            }
        };
        self.add(r#"(allow network-bind network-inbound (local ip "localhost:*"))"#);
        for port in ports {
            self.add(&format!(r#"({action} network-outbound (remote tcp "localhost:{port}"))"#));
        }
    }
}

/// The path that Seatbelt compares: `/private/tmp` for `/tmp`, and each name in the case that it has on disk. A link
/// at its end is not followed, and it need not exist.
fn kernel_path(path: &Path) -> PathBuf {
    let real = |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    let found = path.ancestors().skip(usize::from(path.is_symlink())).find_map(real);
    // Without the slash that joining an empty rest leaves.
    found.as_deref().unwrap_or(path).components().collect()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn profile(root: &Path, writable: &[&str], protected: &[&str], hidden: &[&str]) -> Profile {
        let all = |names: &[&str]| names.iter().map(|name| root.join(name)).collect();
        Profile {
            writable: all(writable),
            protected: all(protected),
            hidden: all(hidden),
            devices: Vec::new(),
            temp: root.join("temp"),
            network: Network::LocalOnly(BTreeSet::new()),
        }
    }

    fn text(profile: &Profile) -> String {
        profile.arguments().unwrap().into_iter().nth_back(1).unwrap().into_string().unwrap()
    }

    /// The paths in this role, from `root`.
    fn paths(profile: &Profile, role: &str, root: &Path) -> Vec<String> {
        let arguments = profile.arguments().unwrap();
        let given = arguments.iter().filter_map(|word| word.to_str()?.strip_prefix(role)?.split_once('='));
        given.map(|(_, path)| Path::new(path).strip_prefix(root).unwrap().display().to_string()).collect()
    }

    #[test]
    fn a_path_stays_text() {
        let root = Path::new("/absent");
        let odd = "a\"))\n(allow default) ;=\\";
        let with = |name| profile(root, &[name], &[], &["hidden"]);
        assert_eq!(text(&with(odd)), text(&with("a")));
        assert_eq!(paths(&with(odd), "WRITABLE", root), [odd, "temp"]);
    }

    #[test]
    fn every_parameter_is_used_and_the_brackets_close() {
        let networks = [Network::Open, Network::LocalOnly([1].into()), Network::LocalExcept([1].into())];
        for network in networks {
            let profile = Profile {
                network,
                devices: vec!["/dev/ttys001".into()],
                ..profile(Path::new("/absent"), &["home", "home/data/tree"], &["home/data"], &["home/.ssh"])
            };
            let text = text(&profile);
            let arguments = profile.arguments().unwrap();
            let given: BTreeSet<_> = arguments
                .chunks(2)
                .filter(|pair| pair[0] == "-D")
                .map(|pair| pair[1].to_str().unwrap().split('=').next().unwrap())
                .collect();
            let used: BTreeSet<_> =
                text.split("(param \"").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
            assert_eq!(given, used);
            let code: String = text.lines().filter(|line| !line.starts_with(';')).collect();
            for rule in code.replace("(deny ", "(allow ").split("(allow ").skip(1) {
                assert_eq!(rule.matches('(').count() + 1, rule.matches(')').count(), "{rule}");
            }
        }
    }

    #[test]
    fn paths_are_those_that_the_kernel_sees() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir_all(root.join("private/tmp")).unwrap();
        symlink("private/tmp", root.join("tmp")).unwrap();
        symlink("/", root.join("private/tmp/swapped")).unwrap();
        let profile = profile(&root, &["tmp/swapped"], &["tmp/not/yet"], &[]);
        assert_eq!(paths(&profile, "WRITABLE", &root), ["private/tmp/swapped", "temp"]);
        assert_eq!(paths(&profile, "PROTECTED", &root), ["private/tmp/not/yet"]);
    }

    #[test]
    fn no_writable_folder_above_a_rule_can_be_renamed() {
        let root = Path::new("/absent");
        let profile = profile(root, &["w", "w/.git"], &["w/a/b/settings"], &["w/c/.env", "home/.ssh"]);
        assert_eq!(paths(&profile, "PINNED", root), ["temp", "w", "w/.git", "w/a", "w/a/b", "w/c"]);
    }

    #[test]
    fn denials_come_last_and_spare_only_a_writable_folder_further_in() {
        let root = Path::new("/absent");
        let profile = Profile {
            network: Network::LocalExcept([5432].into()),
            ..profile(root, &["data/tree", "keys"], &["data"], &["keys"])
        };
        assert_eq!(paths(&profile, "INNER", root), ["data/tree"]);
        let text = text(&profile);
        let own = text.strip_prefix(BASE).unwrap();
        assert!(own.rfind("(allow ").unwrap() < own.find("(deny ").unwrap(), "{own}");
        assert!(own.contains(r#"(deny network-outbound (remote tcp "localhost:5432"))"#), "{own}");
    }

    #[test]
    fn too_many_secrets_are_an_error_and_none_is_dropped() {
        let mut profile = profile(Path::new("/absent"), &[], &[], &[]);
        profile.hidden = (0..MAX_PATHS).map(|number| format!("/absent/{number}.pem").into()).collect();
        assert!(profile.arguments().unwrap_err().to_string().contains("secret_exceptions"));
    }
}
