//! Commands whose effect lies beyond the workspace, where no review can take it back.

use super::options::Options;
use super::{Run, UNKNOWN, git, in_list, windows_name};
use crate::sys::platform::Platform;

/// Programs, and the subcommands with which they publish or deploy.
const PUBLISHERS: [(&str, &str); 12] = [
    ("npm pnpm yarn bun lerna changeset jsr deno vsce", "publish unpublish deprecate"),
    ("cargo", "publish yank"),
    ("poetry uv hatch flit pdm maturin twine", "publish upload"),
    ("gem nuget dotnet pod docker podman", "push yank"),
    ("mvn mvnw gradle gradlew sbt", "deploy publish release release:perform"),
    ("goreleaser", "release"),
    ("terraform tofu terragrunt pulumi", "apply destroy up import"),
    ("kubectl oc", "apply create delete patch replace scale rollout drain"),
    ("helm", "install upgrade uninstall rollback push"),
    (
        "vercel netlify netlify-cli fly flyctl wrangler firebase firebase-tools serverless sls cdk aws-cdk sam kamal cap",
        "deploy publish destroy remove",
    ),
    ("supabase", "push deploy"),
    ("mkdocs", "gh-deploy"),
];
const ALWAYS_PUBLISHING: &str = "ansible-playbook gh-pages release-it semantic-release semantic_release";
/// They run what the project has named, so the name is all that there is to go by.
const SCRIPT_RUNNERS: &str = "bash bun just make mise npm pnpm rake sh task yarn";

/// They have a service of macOS do the work.
const MAC_CLIENTS: &str = "automator launchctl open osascript pbcopy pbpaste shortcuts";

const DATABASE_CLIENTS: &str = "clickhouse-client cqlsh mariadb mongo mongosh mysql psql redis-cli sqlcmd valkey-cli";
const DATABASE_WRITERS: &str = "createdb createuser dropdb dropuser mongoimport mongorestore mysqlimport pg_restore";
/// Programs or scripts, and the arguments with which they change a database.
const MIGRATORS: [(&str, &str); 5] = [
    ("manage.py django django-admin", "migrate flush loaddata"),
    ("alembic flask", "upgrade downgrade stamp"),
    ("prisma drizzle-kit knex sequelize typeorm artisan flyway", "migrate push seed db:migrate migrate:latest clean"),
    ("rails rake mix", "db:migrate db:drop db:reset db:seed db:rollback ecto.migrate ecto.drop ecto.reset"),
    ("sqlx diesel dbmate goose", "run revert redo drop reset up down"),
];
const QUERIES: &str = "select show explain describe desc table \\d \\d+ \\dt \\dt+ \\di \\dn \\du \\dv \\df \\l";
const REDIS_QUERIES: &str =
    "dbsize exists get hget hgetall info keys llen lrange mget ping scan smembers ttl type zrange";

const CURL_BODIES: &str = "-d -F -T --data --data-ascii --data-binary --data-raw --data-urlencode --form --form-string \
    --json --upload-file";
const CURL_VALUES: &str = "-A -b -c -D -e -H -m -o -u -w -X --connect-timeout --cookie --cookie-jar --header --max-time \
    --output --request --retry --url --user --user-agent --write-out";

#[derive(Debug, PartialEq)]
pub enum ExternalEffect {
    /// The text completes a sentence about the command.
    Remote(&'static str),
    /// It matters only if the sandbox lets commands reach a server's port.
    Database,
    /// A request that changes something, to a port of the loopback.
    LocalRequest(u16),
}

/// For a program that hands its work to a part of the system that no sandbox confines.
pub fn system_effect(run: &Run, platform: Platform) -> Option<ExternalEffect> {
    let program = run.program();
    let sets_defaults = || program == "defaults" && run.arguments().iter().any(|it| in_list("write delete import", it));
    match platform {
        Platform::MacOs if in_list(MAC_CLIENTS, program) || sets_defaults() => Some("acts through a service of macOS"),
        Platform::Wsl if windows_name(program).is_some() => Some("runs a program on Windows"),
        _ => None,
    }
    .map(ExternalEffect::Remote)
}

pub fn external_effect(run: &Run) -> Option<ExternalEffect> {
    // A launcher takes a version after the name, as in `npx vercel@latest`.
    let program = run.program().split(['@', '=']).next().unwrap_or_default();
    let arguments = run.arguments();
    let options = Options::of(arguments, "");
    let leading = || options.operands.iter().take(3).copied();
    let names = |list: &str| leading().any(|operand| in_list(list, operand));
    if program == "git" {
        let (_, command, arguments) = git::split(arguments)?;
        let sends = in_list("push send-email send-pack", command)
            || (in_list("lfs subtree svn", command) && arguments.first().is_some_and(|it| in_list("push dcommit", it)));
        let is_dry = Options::of(arguments, "-o").has("-n --dry-run --help");
        return (sends && !is_dry).then_some(ExternalEffect::Remote("sends commits to a remote"));
    }
    if arguments.iter().any(|word| word.starts_with("--dry-run") || in_list("--help --version", word)) {
        return None;
    }
    let is_release_script = |name: &str| {
        let name = super::base_name(name);
        in_list("deploy publish release", name.split([':', '.', '-']).next().unwrap_or(name))
    };
    let passes_them_on = options.operands.first().is_some_and(|first| in_list("add exec install run test", first));
    let is_publisher = |(programs, subcommands): &(&str, &str)| {
        let mut own = leading().take(if passes_them_on && program != "mvn" { 1 } else { 3 });
        in_list(programs, program) && own.any(|operand| in_list(subcommands, operand))
    };
    let publishes = in_list(ALWAYS_PUBLISHING, program)
        || PUBLISHERS.iter().any(is_publisher)
        || (program == "vercel" && options.has("--prod"))
        || (in_list(SCRIPT_RUNNERS, program) && leading().take(2).any(is_release_script))
        || (!run.is_standard() && is_release_script(program));
    if publishes {
        return Some(ExternalEffect::Remote("publishes or deploys"));
    }
    let script = options.operands.first().filter(|_| super::is_interpreter(program)).map(|it| super::base_name(it));
    let is_migrator = |(programs, verbs): &(&str, &str)| in_list(programs, script.unwrap_or(program)) && names(verbs);
    if in_list(DATABASE_WRITERS, program)
        || MIGRATORS.iter().any(is_migrator)
        || (in_list(DATABASE_CLIENTS, program) && !only_queries(program, arguments))
    {
        return Some(ExternalEffect::Database);
    }
    request(program, arguments)
}

fn only_queries(program: &str, arguments: &[String]) -> bool {
    if program.ends_with("-cli") {
        let options = Options::of(arguments, "-h -p -a -n -u");
        return options.operands.first().is_some_and(|verb| in_list(REDIS_QUERIES, &verb.to_lowercase()));
    }
    let options = Options::of(arguments, "-c -e -f --command --execute --file");
    let scripts = options.values("-c -e --command --execute");
    let is_query = |statement: &str| {
        let statement = statement.to_lowercase();
        let mut words = statement.split_whitespace();
        words.next().is_none_or(|verb| in_list(QUERIES, verb)) && !words.any(|word| in_list("into analyze", word))
    };
    let are_queries = scripts.iter().all(|script| !script.contains(UNKNOWN) && script.split(';').all(is_query));
    (options.has("-l --list") || !scripts.is_empty()) && are_queries && !options.has("-f --file")
}

fn request(program: &str, arguments: &[String]) -> Option<ExternalEffect> {
    let is_writing = |method: &&str| !in_list("GET HEAD OPTIONS", &method.to_uppercase());
    let (writes, addresses) = match program {
        "curl" => {
            let options = Options::of(arguments, &format!("{CURL_BODIES} {CURL_VALUES}"));
            let has_body = options.has(CURL_BODIES) && !options.has("-G --get");
            let writes = options.values("-X --request").last().map_or(has_body, is_writing);
            (writes, [options.values("--url"), options.operands].concat())
        }
        "wget" => {
            let options = Options::of(arguments, "-O -o --header --method --post-data --post-file --body-data");
            (
                options.has("--post-data --post-file") || options.values("--method").iter().any(is_writing),
                options.operands,
            )
        }
        "http" | "https" | "xh" => {
            let operands = Options::of(arguments, "-a --auth").operands;
            let method = operands.first().filter(|it| in_list("GET HEAD OPTIONS POST PUT PATCH DELETE", it));
            let (address, items) = operands.get(usize::from(method.is_some())..)?.split_first()?;
            let has_body = items.iter().any(|item| item.contains('=') && !item.contains("=="));
            (method.map_or(has_body, is_writing), vec![*address])
        }
        _ => return None,
    };
    let ports: Option<Vec<u16>> = addresses.iter().map(|address| loopback_port(address)).collect();
    match ports {
        _ if !writes => None,
        Some(ports) => ports.first().copied().map(ExternalEffect::LocalRequest),
        None => Some(ExternalEffect::Remote("sends a request that changes something on a server")),
    }
}

/// `None` if the address may be another machine's. A port that is only known at run time counts as 0.
fn loopback_port(address: &str) -> Option<u16> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("http", address));
    let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
    let port =
        ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", ""].iter().find_map(|host| authority.strip_prefix(host))?;
    match port.strip_prefix(':') {
        Some(number) => Some(number.parse().unwrap_or(0)),
        None => port.is_empty().then_some(if scheme == "https" { 443 } else { 80 }),
    }
}
