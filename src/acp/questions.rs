//! Questions for the user, as ACP permission requests. Any response but a chosen option denies.

use agent_client_protocol::v1::schema::PermissionOptionKind::{self, AllowAlways, AllowOnce, RejectOnce};
use agent_client_protocol::v1::schema::{
    PermissionOption, RequestPermissionOutcome, RequestPermissionRequest, ToolCallContent, ToolCallId, ToolCallUpdate,
    ToolCallUpdateFields,
};

use super::{Editor, calls};
use crate::client::Client;
use crate::protocol::{
    AfterGrant, AgentId, Answer, Approval, Ask, CONFIRMATION_WORD, CallId, Choice, Consent, Grant, Mode, Preview,
    Question, Request,
};
use crate::sys::text;

const NO: Answer = Answer::Deny { comment: None };

/// Sends a question to the editor, and its answer to the session.
pub async fn request_permission(client: Client, editor: Editor, agent: AgentId, ask: &Ask) {
    let call = ask.calls.first().cloned().unwrap_or_else(|| CallId::new(format!("question-{}", ask.id)));
    let requester = PermissionRequester { call: calls::id(&agent, &call), client, editor, agent };
    let answer = match &ask.question {
        Question::Approval(approval) => requester.approval(approval).await,
        Question::Plan { plan } => requester.plan(plan).await,
        Question::Choices { choices } => requester.choices(choices).await,
        Question::Blocked { command, what, grant, then } => {
            requester.blocked(command, what, grant.as_ref(), *then).await
        }
    };
    requester.client.notify(match answer {
        Ok(answer) => Request::Answer { ask: ask.id, answer: answer.unwrap_or(NO) },
        Err(Cancelled) => Request::Interrupt { agent: AgentId::lead() },
    });
}

struct PermissionRequester {
    client: Client,
    editor: Editor,
    agent: AgentId,
    call: ToolCallId,
}

/// The user stopped the turn rather than answer.
struct Cancelled;

/// `None` means denied.
type Chosen<T> = Result<Option<T>, Cancelled>;

/// An option that allows: its id, label, kind, and the value to return if it is chosen.
type AllowOption<T> = (String, String, PermissionOptionKind, T);

fn allow_option<T>(id: &str, label: impl Into<String>, kind: PermissionOptionKind, value: T) -> AllowOption<T> {
    (id.to_owned(), label.into(), kind, value)
}

impl PermissionRequester {
    async fn approval(&self, approval: &Approval) -> Chosen<Answer> {
        let root = &self.client.session().root;
        let mut fields =
            self.titled(&approval.tool, &approval.title).kind(calls::kind(&approval.tool, self.client.session()));
        let mut content: Vec<_> = match &approval.preview {
            Preview::Text { text } => vec![escaped_block(text)],
            Preview::Command { command, cwd } => {
                vec![escaped_block(command), escaped_block(&format!("in {}", cwd.display()))]
            }
            Preview::Changes { files, proposals, output, .. } => {
                fields = fields.locations(calls::locations(files, root));
                let whole = |index: usize| proposals.get(index).and_then(Option::as_deref);
                let diffs = files.iter().enumerate().flat_map(|(index, file)| calls::changes(file, whole(index), root));
                diffs.chain(output.as_deref().map(calls::verbatim)).collect()
            }
        };
        let reasons: Vec<_> = approval.reasons.iter().map(|reason| reason.text.as_str()).collect();
        content.extend((!reasons.is_empty()).then(|| escaped_block(&reasons.join("\n"))));
        let fields = fields.content(content);

        let mut allow_options = vec![allow_option("allow", "Allow", AllowOnce, Answer::Allow(Consent::default()))];
        if !approval.rules.is_empty() {
            let always = Answer::Allow(Consent { rules: approval.rules.clone(), ..Consent::default() });
            allow_options.push(allow_option(
                "always",
                format!("Always allow {}", approval.rules.join(", ")),
                AllowAlways,
                always,
            ));
        }
        if approval.can_try {
            allow_options.push(allow_option("try", "Try it on a copy first", AllowOnce, Answer::Try));
        }
        match (self.choose(fields.clone(), allow_options, "Deny").await?, &approval.risk) {
            (Some(Answer::Allow(consent)), Some(risk)) => {
                let confirmed = Answer::Allow(Consent { confirmation: Some(CONFIRMATION_WORD.to_owned()), ..consent });
                let fields = fields.title(calls::title(&self.agent, "High risk:", risk));
                self.choose(fields, vec![allow_option("confirm", "I accept the risk", AllowOnce, confirmed)], "Deny")
                    .await
            }
            (answer, _) => Ok(answer),
        }
    }

    async fn plan(&self, plan: &str) -> Chosen<Answer> {
        let approve = |mode| Answer::Plan { plan: plan.to_owned(), mode };
        let allow_options = vec![
            allow_option("allow", "Approve, and ask before each edit", AllowOnce, approve(Mode::Default)),
            allow_option("always", "Approve, and accept its edits", AllowAlways, approve(Mode::AcceptEdits)),
        ];
        let fields = self.titled("Carry out this plan?", "").content(vec![ToolCallContent::from(plan)]);
        self.choose(fields, allow_options, "Keep planning").await
    }

    /// A permission request returns one option, so each question is its own request and gets a single answer.
    async fn choices(&self, choices: &[Choice]) -> Chosen<Answer> {
        if choices.iter().any(|choice| choice.options.is_empty()) {
            let comment = "This editor can only show questions with options. Ask in your reply instead.";
            return Ok(Some(Answer::Deny { comment: Some(comment.to_owned()) }));
        }
        let mut answers = Vec::new();
        for Choice { question, options, .. } in choices {
            let described = options.iter().filter(|option| !option.description.is_empty());
            let lines = described.map(|option| format!("\n{}: {}", option.label, option.description));
            let fields = self
                .titled(question, "")
                .content(vec![escaped_block(&format!("{question}{}", String::from_iter(lines)))]);
            let labels = options.iter().map(|option| &option.label).enumerate();
            let allow_options =
                labels.map(|(at, label)| allow_option(&format!("option-{at}"), label, AllowOnce, label.clone()));
            answers.push(Vec::from_iter(self.choose(fields, allow_options.collect(), "Skip").await?));
        }
        Ok(answers.iter().any(|labels| !labels.is_empty()).then_some(Answer::Chosen { answers }))
    }

    async fn blocked(&self, command: &str, what: &str, grant: Option<&Grant>, then: AfterGrant) -> Chosen<Answer> {
        let mut allow_options = Vec::new();
        if let Some(grant) = grant {
            let description = grant.words();
            allow_options.push(allow_option(
                "allow",
                format!("Let it {description}"),
                AllowOnce,
                Answer::Grant { always: false },
            ));
            allow_options.push(allow_option(
                "always",
                format!("Always let it {description}"),
                AllowAlways,
                Answer::Grant { always: true },
            ));
        }
        let outside = then.describe_unconfined();
        allow_options.extend(
            outside
                .map(|_| allow_option("unconfined", "Let it run outside the sandbox", AllowOnce, Answer::Unconfined)),
        );
        let notes: Vec<_> =
            grant.map(|grant| then.describe_grant(grant)).into_iter().chain(outside.map(str::to_owned)).collect();
        let content = vec![escaped_block(command), escaped_block(&notes.join("\n"))];
        let chosen =
            self.choose(self.titled("The sandbox blocked", what).content(content), allow_options, "Deny").await;
        // A job outlives a cancelled turn, and must not wait for an answer that will never come.
        if then == AfterGrant::Continues { Ok(chosen.unwrap_or(None)) } else { chosen }
    }

    fn titled(&self, prefix: &str, subject: &str) -> ToolCallUpdateFields {
        ToolCallUpdateFields::new().title(calls::title(&self.agent, prefix, subject))
    }

    async fn choose<T>(
        &self,
        fields: ToolCallUpdateFields,
        allow_options: Vec<AllowOption<T>>,
        deny_label: &str,
    ) -> Chosen<T> {
        let options = allow_options.iter().map(|(id, label, kind, _)| PermissionOption::new(id.clone(), label, *kind));
        let options = options.chain([PermissionOption::new("deny", deny_label, RejectOnce)]).collect();
        let call = ToolCallUpdate::new(self.call.clone(), fields);
        let request = RequestPermissionRequest::new(self.editor.session.clone(), call, options);
        match self.editor.client.send_request(request).block_task().await.map(|response| response.outcome) {
            Ok(RequestPermissionOutcome::Selected(selected)) => {
                Ok(allow_options.into_iter().find(|(id, ..)| **id == *selected.option_id.0).map(|(.., value)| value))
            }
            Ok(RequestPermissionOutcome::Cancelled) => Err(Cancelled),
            _ if self.editor.client.is_incoming_closed() => Err(Cancelled),
            _ => Ok(None),
        }
    }
}

/// A verbatim block with invisible characters escaped, so that the user sees exactly what they approve.
fn escaped_block(content: &str) -> ToolCallContent {
    calls::verbatim(&text::reveal(content))
}
