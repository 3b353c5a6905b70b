//! The ways to give longrein a key, as an editor offers them.

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    AuthMethod, AuthMethodAgent, AuthMethodId, AuthMethodTerminal, AuthenticateResponse, ClientCapabilities,
};

use super::invalid;

const IN_TERMINAL: &str = "terminal";
const SAVED_KEY: &str = "saved-key";

pub fn methods(editor: &ClientCapabilities) -> Vec<AuthMethod> {
    let in_terminal = AuthMethodTerminal::new(IN_TERMINAL, "Enter an API key")
        .description("Choose a provider and paste its key, or pick a local model".to_owned())
        .args(vec!["--login".to_owned()]);
    let saved = AuthMethodAgent::new(SAVED_KEY, "Use a saved key").description(
        "Run `longrein login` in a terminal first, or start the editor with a key such as ANTHROPIC_API_KEY".to_owned(),
    );
    editor
        .auth
        .terminal
        .then_some(AuthMethod::Terminal(in_terminal))
        .into_iter()
        .chain([AuthMethod::Agent(saved)])
        .collect()
}

/// There is nothing to do, since each new session reads the keys again, and says so if it finds none.
pub fn authenticate(method: &AuthMethodId) -> Result<AuthenticateResponse, Error> {
    match [IN_TERMINAL, SAVED_KEY].contains(&&*method.0) {
        true => Ok(AuthenticateResponse::new()),
        false => Err(invalid("That is not one of the authMethods.")),
    }
}
