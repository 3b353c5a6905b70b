//! Which of the shell's variables a part gets outside the sandbox, where `PATH` or `LD_PRELOAD` would be an escape.

use std::collections::BTreeMap;

use crate::policy::shell::in_list;
use crate::sys::env::Env;

/// They select an account, a target or a name, and cannot make a program run another. Only these are passed.
const SELECTORS: &str = "AWS_DEFAULT_REGION AWS_PROFILE AWS_REGION CLOUDSDK_CORE_PROJECT COMPOSE_PROFILES \
    COMPOSE_PROJECT_NAME DOCKER_BUILDKIT DOCKER_CONTEXT DOCKER_DEFAULT_PLATFORM GH_REPO GIT_AUTHOR_DATE GIT_AUTHOR_EMAIL \
    GIT_AUTHOR_NAME GIT_COMMITTER_DATE GIT_COMMITTER_EMAIL GIT_COMMITTER_NAME HELM_NAMESPACE TF_WORKSPACE";

/// Programs, and how the names of the variables start that decide what they act on.
const FAMILIES: [(&str, &str); 8] = [
    ("git", "GIT_AUTHOR_ GIT_COMMITTER_ GIT_DIR GIT_WORK_TREE"),
    ("gh", "GH_REPO GH_HOST"),
    ("docker podman docker-compose", "DOCKER_ COMPOSE_"),
    ("kubectl oc helm", "KUBE HELM_ AWS_"),
    ("aws cdk", "AWS_"),
    ("gcloud gsutil bq firebase", "CLOUDSDK_ GOOGLE_"),
    ("az", "AZURE_"),
    ("terraform tofu terragrunt pulumi", "TF_ PULUMI_ AWS_ ARM_ GOOGLE_"),
];

#[derive(Default)]
pub struct Variables {
    /// As `NAME=value`, by name. An empty value stands for an unset variable.
    pub passed: Vec<String>,
    /// The names of those that the program would heed, and will not see.
    pub dropped: Vec<String>,
    /// Without one of them it may act on something else than was meant.
    pub is_target_dropped: bool,
}

impl Variables {
    /// `exported` are the shell's, and `prefixed` stand before the command. Both are `NAME=value`, the latest last.
    pub fn sort(program: &str, exported: &[String], prefixed: &[String], start: &Env) -> Self {
        let starts = FAMILIES.iter().find(|(programs, _)| in_list(programs, program)).map_or("", |(_, starts)| starts);
        let is_heeded = |name: &str| starts.split_ascii_whitespace().any(|start| name.starts_with(start));
        let exported = exported.iter().filter_map(|pair| pair.split_once('=')).filter(|(name, _)| is_heeded(name));
        let all: BTreeMap<_, _> = exported.chain(prefixed.iter().filter_map(|pair| pair.split_once('='))).collect();
        let mut variables = Self::default();
        for (name, value) in all {
            let is_about_a_terminal = name.ends_with("PAGER") || name.ends_with("EDITOR") || name.contains("PROMPT");
            if is_about_a_terminal || start.get(name).unwrap_or_default() == value.trim() {
                continue;
            }
            if in_list(SELECTORS, name) {
                variables.passed.push(format!("{name}={value}"));
            } else {
                variables.is_target_dropped |= is_heeded(name);
                variables.dropped.push(name.to_owned());
            }
        }
        variables
    }
}

/// The variables of a program that is starting, with the selectors that the shell has unset.
pub fn with_unset(variables: &[(String, String)], start: &Env) -> Vec<String> {
    let unset =
        SELECTORS.split_ascii_whitespace().filter(|name| start.get(name).is_some()).map(|name| format!("{name}="));
    unset.chain(variables.iter().map(|(name, value)| format!("{name}={value}"))).collect()
}
