//! The programs that need a login, other than git, and which of their subcommands a rule may cover.

use super::LoginRequirement;
use crate::policy::command_pattern::Wildcard;
use crate::policy::shell::{Options, UNKNOWN, in_list};

/// Lists of subcommands are separated by commas. One that is in none of them may run other code.
struct Program {
    names: &'static str,
    login: &'static str,
    /// If not empty, the only subcommands that need the login.
    only: &'static str,
    /// Those that need none.
    local: &'static str,
    reading: &'static str,
    /// They add something, and destroy nothing in any of their forms.
    adding: &'static str,
    /// They have destructive forms, so "always" proposes the exact command.
    changing: &'static str,
}

const fn program(names: &'static str, login: &'static str) -> Program {
    Program { names, login, only: "", local: "", reading: "", adding: "", changing: "" }
}

const CLOUD: &str = "your cloud login";
const REGISTRY: &str = "your login to the registry";

const PROGRAMS: [Program; 14] = [
    Program {
        local: "version",
        reading: "pr list,pr view,pr diff,pr checks,pr status,issue list,issue view,issue status,run list,run view,\
            run watch,repo list,repo view,release list,release view,workflow list,workflow view,label list,search *,status",
        adding: "pr create,pr comment,pr review,pr ready,issue create,issue comment,run rerun",
        changing: "api,pr edit,pr reopen,issue edit,issue close,issue reopen,run cancel,label create",
        ..program("gh", "your GitHub login")
    },
    Program {
        local: "version",
        reading: "mr list,mr view,mr diff,issue list,issue view,ci list,ci status",
        adding: "mr note,issue create,issue note",
        changing: "api",
        ..program("glab", "your GitLab login")
    },
    Program {
        local: "compose version,buildx version",
        reading: "ps,images,logs,inspect,info,version,image ls,container ls,volume ls,network ls",
        changing: "pull,stop,kill,rm,rmi",
        ..program("docker podman docker-compose", "the container engine")
    },
    Program {
        local: "kustomize",
        reading: "get,describe,logs,top,explain,version",
        ..program("kubectl oc", "your cluster login")
    },
    Program {
        only: "install,upgrade,uninstall,rollback,list,ls,status,history,get,test,push",
        reading: "list,ls,status,history",
        ..program("helm", "your cluster login")
    },
    Program { reading: "s3 ls,sts get-caller-identity,* describe-*,* list-*", ..program("aws", CLOUD) },
    Program { local: "version", reading: "projects list,config list", ..program("gcloud gsutil bq", CLOUD) },
    Program { local: "version", reading: "account show,account list,group list", ..program("az", CLOUD) },
    Program { local: "version,dev,build", ..program("doctl fly flyctl heroku netlify vercel", CLOUD) },
    Program {
        only: "plan,apply,destroy,import,refresh,state,output,up,preview,deploy",
        ..program("terraform tofu terragrunt pulumi cdk wrangler firebase", CLOUD)
    },
    program("ssh scp sftp", "your SSH key"),
    Program { only: "publish,unpublish,deprecate,dist-tag,whoami", ..program("npm pnpm yarn", REGISTRY) },
    Program { only: "publish,yank,owner", ..program("cargo", REGISTRY) },
    Program { only: "upload", ..program("twine", REGISTRY) },
];

/// They load settings that can name a program, send the login elsewhere, or write a file.
const REDIRECTING: &str = "--cache-dir --config --configuration --endpoint-url --flags-file --hostname --kube-apiserver \
    --kubeconfig --log-file --profile-output --registry-config --server";

pub fn need(name: &str, arguments: &[String]) -> Option<LoginRequirement> {
    let options = Options::of(arguments, "");
    if name == "rsync" {
        let is_remote = |operand: &&str| operand.split_once(':').is_some_and(|(host, _)| !host.contains('/'));
        let need = LoginRequirement { warnings: vec![RUNS_CODE.to_owned()], ..LoginRequirement::new("your SSH key") };
        return options.operands.iter().any(is_remote).then_some(need);
    }
    let program = PROGRAMS.iter().find(|program| in_list(program.names, name))?;
    let words: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let asks_for_help = match words.as_slice() {
        [] => name != "vercel",
        [only] => in_list("help --help -h --version -v -V", only),
        [first, .., last] => in_list("help completion", first) || (*last == "--help" && !in_list("run exec", first)),
    };
    let is_dry = program.login == REGISTRY && options.has("--dry-run");
    let is_listed = program.only.is_empty() || subcommand(program.only, &options.operands).is_some();
    if asks_for_help || is_dry || !is_listed || subcommand(program.local, &words).is_some() {
        return None;
    }
    let reading = subcommand(program.reading, &words);
    let harmless = reading.or_else(|| subcommand(program.adding, &words));
    let is_api_read = words.first() == Some(&"api") && !options.has("-X -f -F --method --field --raw-field --input");
    let mut need = LoginRequirement {
        subcommand: harmless,
        only_reads: reading.is_some() || is_api_read,
        ..LoginRequirement::new(program.login)
    };
    if harmless.is_none() && subcommand(program.changing, &words).is_none() {
        need.warn(RUNS_CODE);
    }
    let given = || options.given.iter().map(|(option, _)| option.as_str());
    let is_redirecting = |option: &&str| match *option {
        "-s" => in_list("kubectl oc", name),
        // It takes a long option by its start.
        _ if name == "aws" => option.len() > 2 && "--endpoint-url".starts_with(option),
        _ => in_list(REDIRECTING, option),
    };
    if let Some(option) = given().find(is_redirecting) {
        need.warn(format!("{option} changes what it runs or where your login goes."));
    }
    let filters = Options::of(arguments, "-q --jq").values("-q --jq");
    let mut names = filters.iter().flat_map(|filter| filter.split(|c: char| !c.is_alphanumeric() && c != '.'));
    if names.any(|path| path.split('.').next().is_some_and(|first| in_list("ENV env", first))) {
        need.warn("Its filter can print your environment.");
    }
    Some(need)
}

/// The files that `gh` or `glab` would send: each by the index of its word, and the byte where its name starts in that.
pub fn input_files(words: &[String]) -> Vec<(usize, usize)> {
    let is_api = words.get(1).is_some_and(|first| first == "api");
    let file = |(index, word): (usize, &String)| {
        let (option, start) = match word.split_once('=') {
            Some((option, _)) if option.starts_with("--") => (option, option.len() + 1),
            _ if word.len() > 2 && word.starts_with("-F") => ("-F", 2),
            _ => (words.get(index.checked_sub(1)?)?.as_str(), 0),
        };
        let start = match option {
            "-F" | "--field" if is_api => word.find("=@")? + 2,
            _ => in_list("-F --body-file --input --notes-file --recover", option).then_some(start)?,
        };
        (!in_list("- /dev/stdin", word.get(start..)?)).then_some((index, start))
    };
    let sends = words.first().is_some_and(|program| program == "gh" || (program == "glab" && is_api));
    // There `-F` sets an input of the workflow.
    let is_workflow = words.get(1).is_some_and(|first| first == "workflow");
    words.iter().enumerate().filter(|_| sends && !is_workflow).filter_map(file).collect()
}

const RUNS_CODE: &str = "It may run other programs or write files there, with all of your rights.";

/// How many of the first words make up a subcommand of the list.
fn subcommand(list: &str, words: &[&str]) -> Option<usize> {
    let fits = |(pattern, word): (&str, &&str)| {
        !word.starts_with('-') && !word.contains(UNKNOWN) && Wildcard::new(pattern).matches(word)
    };
    list.split(',').find_map(|listed| {
        let length = listed.split_whitespace().count();
        (length > 0 && words.len() >= length && listed.split_whitespace().zip(words).all(fits)).then_some(length)
    })
}
