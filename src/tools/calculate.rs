//! Exact arithmetic, by fend.
//!
//! fend is also a small language, in which a function can call itself until the stack ends. So functions, variables
//! and strings are refused before it sees them, and what is left runs against a deadline on a stack of its own.

use std::sync::Arc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use async_trait::async_trait;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::deep_stack::on_deep_stack;
use super::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::ToolSpec;
use crate::protocol::ToolTraits;
use crate::sys::text;
use crate::tools::Definition;

const MAX_EXPRESSION_BYTES: usize = 10_000;
const MAX_NESTING: i32 = 32;
const MAX_ANSWER_BYTES: usize = 10_000;
const TIMEOUT: Duration = Duration::from_secs(3);
const TOO_LARGE: &str = "The result is too large to work out. Use smaller numbers, or take logarithms.";

pub const DEFINITION: Definition =
    Definition { traits: ToolTraits::named("Calculate"), build: |_| Some(Arc::new(Calculate)) };

pub struct Calculate;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    expression: String,
}

#[async_trait]
impl Tool for Calculate {
    fn spec(&self) -> ToolSpec {
        let description = "Exact decimal arithmetic: + - * / ^ mod, 15% of 80, sqrt, ln, units (3 km to miles). \
            Round with `2/3 to 2 dp`.";
        spec_of::<Parameters>(DEFINITION.traits.name, description)
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let Parameters { expression } = parse_arguments(arguments)?;
        Ok(Prepared::run(text::one_line(&expression, 200), Vec::new(), |call| async move {
            let answer = calculate(&expression, call.cancel).await?;
            Ok(Output::new(format!("= {}", text::one_line(&answer, 80)), answer))
        }))
    }
}

async fn calculate(expression: &str, cancel: CancellationToken) -> Result<String> {
    let expression = expression.trim().trim_end_matches('=').replace(['\n', '\r'], " ");
    check(&expression)?;
    let limit = Deadline { deadline: Instant::now() + TIMEOUT, cancel };
    let working = on_deep_stack(move || evaluate(&expression, &limit));
    match tokio::time::timeout(TIMEOUT, working).await.map_err(|_| anyhow!(TOO_LARGE))?? {
        Ok(answer) if answer.len() > MAX_ANSWER_BYTES => bail!(TOO_LARGE),
        Ok(answer) if answer.is_empty() => bail!("There is nothing to work out. Give an expression such as 2 * 21."),
        Ok(answer) => Ok(answer),
        Err(problem) if problem == "interrupted" || problem.contains("too large") => bail!(TOO_LARGE),
        Err(problem) if problem.contains("by zero") => bail!("Division by zero has no result. Check the divisor."),
        Err(problem) => bail!("Cannot work this out: {}. Use numbers and operators.", text::one_line(&problem, 200)),
    }
}

/// fend's parser takes twice as long for each level of brackets, and cannot be interrupted. So each pair is worked
/// out by itself, innermost first, and replaced by a variable that keeps its exact value and unit.
fn evaluate(expression: &str, limit: &Deadline) -> Result<String, String> {
    let mut context = fend_core::Context::new();
    let mut current = String::new();
    let mut outer = Vec::new();
    for (at, c) in expression.char_indices() {
        match c {
            '(' => outer.push(std::mem::take(&mut current)),
            ')' => {
                fend_core::evaluate_with_interrupt(&format!("bracket{at} = {current}; 0"), &mut context, limit)?;
                current = format!("{}(bracket{at})", outer.pop().unwrap_or_default());
            }
            _ => current.push(c),
        }
    }
    Ok(fend_core::evaluate_with_interrupt(&current, &mut context, limit)?.get_main_result().to_owned())
}

fn check(expression: &str) -> Result<()> {
    ensure!(
        expression.len() <= MAX_EXPRESSION_BYTES,
        "An expression may be {MAX_EXPRESSION_BYTES} bytes long at most. Work it out in parts."
    );
    if let Some(sign) = expression.chars().find(|c| ":;=\\λ\"'#`".contains(*c)) {
        bail!("`{sign}` is not arithmetic. Give one expression, without variables, functions of your own or text.");
    }
    let mut depth = 0;
    for c in expression.chars() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        ensure!((0..=MAX_NESTING).contains(&depth), "Brackets must pair up, at most {MAX_NESTING} deep.");
    }
    ensure!(depth == 0, "A bracket is not closed. Close it.");
    // fend skips commas in a number, so it would read `round(1.5,2)` as `round(1.52)` and `1,5` as 15.
    static NUMBER: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"(^|[^0-9.,])[1-9][0-9]{0,2}(,[0-9]{3})+(?-u:\b)"));
    ensure!(
        !NUMBER.clone()?.replace_all(expression, "").contains(','),
        "A comma can only separate thousands. Write decimals with a point, and round with `X to 2 dp`."
    );
    Ok(())
}

struct Deadline {
    deadline: Instant,
    cancel: CancellationToken,
}

impl fend_core::Interrupt for Deadline {
    fn should_interrupt(&self) -> bool {
        self.cancel.is_cancelled() || Instant::now() > self.deadline
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn answer(expression: &str) -> String {
        calculate(expression, CancellationToken::new()).await.unwrap_or_else(|error| error.to_string())
    }

    #[tokio::test]
    async fn decimals_are_exact() {
        let nested = format!("{}1{}", "(1+".repeat(32), ")".repeat(32));
        let cases = [
            ("0.1 + 0.2", "0.3"),
            ("(1,200.10 + 800.20) * 0.15 =", "300.045"),
            ("2 ** 64", "18446744073709551616"),
            ("-2^2", "-4"),
            ("17 % 5", "2"),
            ("15% of 80", "12"),
            ("6 × 7 ÷ 2", "21"),
            ("2/3 to 2 dp", "approx. 0.67"),
            ("sqrt(16) * (1/3) * 3(2)", "8"),
            ("(2 km + 500 m) to m", "2500 m"),
            (&nested, "33"),
            (&format!("{}1", "1^-".repeat(50)), "1"),
            (&format!("{}1", "1+".repeat(200)), "201"),
        ];
        for (expression, expected) in cases {
            assert_eq!(answer(expression).await, expected, "{expression}");
        }
    }

    #[tokio::test]
    async fn what_is_not_arithmetic_or_has_no_end_is_refused() {
        let cases = [
            ("1 / (2 - 2)", "Division by zero"),
            ("5 mod 0", "Division by zero"),
            ("(x: x x)(x: x x)", "not arithmetic"),
            ("__import__('os')", "not arithmetic"),
            ("round(1.5,2)", "comma"),
            ("1,5 + 1", "comma"),
            ("9^9^9^9", "too large"),
            ("(1 + 2", "not closed"),
            ("", "nothing to work out"),
            (&"(".repeat(40), "32 deep"),
            (&"1+".repeat(9_000), "in parts"),
            (&"-".repeat(MAX_EXPRESSION_BYTES), "Cannot work this out"),
        ];
        for (expression, expected) in cases {
            let answer = answer(expression).await;
            assert!(answer.contains(expected), "{expression:.40}: {answer}");
        }
    }
}
