//! Questions with options, for a decision that is the user's to make.

use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Output, Prepared, Scope, Tool, parse_arguments, spec_of};
use crate::protocol::OfferedTo;
use crate::protocol::ToolKind;
use crate::protocol::ToolTraits;
use crate::protocol::{Answer, Choice, ChoiceOption, Outcome, Question, ToolSpec};
use crate::sys::text;
use crate::tools::Definition;

const MAX_QUESTIONS: usize = 8;
const MAX_OPTIONS: usize = 9;
const MAX_TEXT_CHARS: usize = 1_000;
const MAX_LABEL_CHARS: usize = 200;

pub const DEFINITION: Definition = Definition {
    traits: ToolTraits {
        kind: ToolKind::Question,
        offered_to: OfferedTo::Lead,
        survives_pruning: true,
        ..ToolTraits::named("AskUserQuestion")
    },
    build: |_| Some(Arc::new(AskUserQuestion)),
};

pub struct AskUserQuestion;

#[derive(Deserialize, JsonSchema)]
struct Parameters {
    questions: Vec<GivenQuestion>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct GivenQuestion {
    question: String,
    options: Option<Vec<GivenOption>>,
    multi_select: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct GivenOption {
    label: String,
    description: Option<String>,
}

#[async_trait]
impl Tool for AskUserQuestion {
    fn spec(&self) -> ToolSpec {
        let description = "Asks the user to decide what you cannot find out yourself. They can also answer freely.";
        spec_of::<Parameters>(DEFINITION.traits.name, description)
    }

    async fn prepare(&self, arguments: &Arguments, _: &Scope) -> Result<Prepared> {
        let Parameters { questions } = parse_arguments(arguments)?;
        ensure!((1..=MAX_QUESTIONS).contains(&questions.len()), "Ask from 1 to {MAX_QUESTIONS} questions at a time.");
        let choices = questions.into_iter().map(choice).collect::<Result<Vec<_>>>()?;
        Ok(Prepared::run(text::one_line(&choices[0].question, 200), Vec::new(), |call| async move {
            let answer = call.context.ask(Question::Choices { choices: choices.clone() }).await;
            Ok(answer_output(&choices, answer))
        }))
    }
}

fn choice(given: GivenQuestion) -> Result<Choice> {
    let option = |given: GivenOption| ChoiceOption {
        label: text::one_line(&given.label, MAX_LABEL_CHARS),
        description: text::one_line(&given.description.unwrap_or_default(), MAX_TEXT_CHARS),
    };
    let options: Vec<_> = given.options.into_iter().flatten().map(option).collect();
    let question = text::one_line(&given.question, MAX_TEXT_CHARS);
    ensure!(options.len() <= MAX_OPTIONS, "A question takes at most {MAX_OPTIONS} options. Offer the likeliest.");
    let is_blank = question.is_empty() || options.iter().any(|option| option.label.is_empty());
    ensure!(!is_blank, "A question or label is blank. Fill it in or leave it out.");
    Ok(Choice { question, options, multiple: given.multi_select.unwrap_or(false) })
}

fn answer_output(choices: &[Choice], answer: Option<Answer>) -> Output {
    const GO_ON: &str = "Go on with the most sensible choice, and say what you assumed.";
    match answer {
        Some(Answer::Chosen { answers }) => {
            let given = |index: usize| match answers.get(index) {
                Some(labels) if !labels.is_empty() => labels.join("; "),
                _ => "(no answer)".to_owned(),
            };
            let pairs = choices.iter().enumerate().map(|(at, it)| format!("{}\nThe user: {}", it.question, given(at)));
            Output::new(text::one_line(&answers.concat().join("; "), 200), pairs.collect::<Vec<_>>().join("\n\n"))
        }
        Some(Answer::Deny { comment: Some(comment) }) => {
            Output::new("answered in words", format!("The user chose nothing, and said: {comment}"))
        }
        Some(_) => Output::plain(Outcome::Denied, format!("The user chose not to answer. {GO_ON}")),
        None => Output::plain(Outcome::Failed, format!("There is nobody to ask in this run. {GO_ON}")),
    }
}
