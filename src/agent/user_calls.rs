//! Calls that the user makes: `!command`, and `@file` in a prompt. The model gets their results as context.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Map;

use super::calls::{Admitted, failure};
use super::results::Finished;
use super::worker::{Halt, Worker};
use crate::policy::{Permit, Verdict};
use crate::protocol::{CallId, Notice, Outcome};
use crate::tools::{Prepared, ToolSet, Work};

const MAX_MENTIONS: usize = 20;
const IMAGE_ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

impl Worker {
    pub async fn run_shell(&self, command: String) -> Result<(), Halt> {
        let tools = self.unless_interrupted(self.profile.toolbox.offer(u64::MAX)).await?;
        self.run_for_user(&tools, "Bash", "command", &command).await
    }

    /// Reads the files that the prompts name. Naming one is approval enough, but it does not lift a denial.
    pub async fn attach_mentions(&self, prompts: &[Arc<str>], tools: &ToolSet) -> Result<(), Halt> {
        let is_file = |written: &str| self.places().temp.resolve(&self.places().absolute(written)).is_file();
        let mut paths: Vec<_> = prompts.iter().flat_map(|prompt| mentions(prompt, &is_file)).collect();
        if paths.len() > MAX_MENTIONS {
            paths.truncate(MAX_MENTIONS);
            self.notice(Notice::warning(format!("Only the first {MAX_MENTIONS} files that you named are attached.")))
                .await?;
        }
        for path in paths {
            self.run_for_user(tools, "Read", "file_path", &path).await?;
        }
        Ok(())
    }

    async fn run_for_user(&self, tools: &ToolSet, name: &str, argument: &str, value: &str) -> Result<(), Halt> {
        let input = Map::from_iter([(argument.to_owned(), value.into())]);
        let prepared = match tools.find(name) {
            Some(tool) => tool.prepare(&input, &self.scope(HashMap::new()).await?).await,
            None => Err(anyhow::anyhow!("the {name} tool is disabled")),
        };
        let (title, effects, action) = match prepared {
            Ok(Prepared { title, effects, work: Work::Run(action) }) => (title, effects, action),
            Ok(_) => return Ok(()),
            Err(error) => return self.notice(Notice::warning(format!("{value}: {error:#}"))).await,
        };
        if let Verdict::Deny(reason) = self.judge(name, &effects, None).await {
            return self.notice(Notice::warning(format!("{value} was refused. {reason}"))).await;
        }
        let admitted = Admitted::unasked(user_call_id(), name, title);
        let (call, started) = (self.start(&admitted).await?, Instant::now());
        let output = self.with_grace(action.run(Permit::for_user(), call)).await.unwrap_or_else(failure);
        let result =
            self.record(Finished { elapsed: started.elapsed(), ..Finished::unheard(admitted, output) }).await?;
        if name == "Read" && result.outcome == Outcome::Failed {
            self.notice(Notice::warning(format!("{value} is not attached. {}", result.text))).await?;
        }
        Ok(())
    }
}

pub fn user_call_id() -> CallId {
    CallId::new(format!("user-{}", uuid::Uuid::new_v4().simple()))
}

/// The files that a prompt names: `@path`, `@"path with spaces"`, and the plain path of an image.
fn mentions(prompt: &str, is_file: &dyn Fn(&str) -> bool) -> Vec<String> {
    let mut found = Vec::new();
    let mut rest = prompt.trim_start();
    while !rest.is_empty() && found.len() <= MAX_MENTIONS {
        let (marked, start) = rest.strip_prefix('@').map_or((false, rest), |start| (true, start));
        let quoted =
            ['"', '\''].into_iter().filter(|_| marked).find_map(|quote| start.strip_prefix(quote)?.split_once(quote));
        let (word, after) = quoted.or_else(|| start.split_once(char::is_whitespace)).unwrap_or((start, ""));
        let bare = word.trim_matches(|c: char| c.is_ascii_punctuation() && !"/~_.-".contains(c)).trim_end_matches('.');
        let is_image = |path: &str| {
            Path::new(path)
                .extension()
                .is_some_and(|ending| IMAGE_ENDINGS.iter().any(|image| ending.eq_ignore_ascii_case(image)))
        };
        let path = [word, bare].into_iter().find(|path| (marked || is_image(path)) && is_file(path));
        if let Some(path) = path.map(str::to_owned).filter(|path| !found.contains(path)) {
            found.push(path);
        }
        rest = after.trim_start();
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_found_as_people_write_them() {
        let is_file = |path: &str| ["a.rs", "my notes.txt", "shot.PNG", "example.com"].contains(&path);
        let cases: [(&str, &[&str]); 5] = [
            ("see @a.rs, then @a.rs.", &["a.rs"]),
            ("@\"my notes.txt\" and\n@a.rs", &["my notes.txt", "a.rs"]),
            ("what is in `shot.PNG`?", &["shot.PNG"]),
            ("a.rs is mine; write to me@example.com", &[]),
            ("@missing @ @\"", &[]),
        ];
        for (prompt, expected) in cases {
            assert_eq!(mentions(prompt, &is_file), expected, "{prompt}");
        }
    }
}
