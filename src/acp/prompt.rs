//! Converts the content blocks of an editor's prompt to session requests.

use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, ContentBlock, EmbeddedResourceResource, UnstructuredCommandInput,
};
use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;

use crate::client::Client;
use crate::protocol::{AgentId, CustomCommand, Input, Request, When};

const MAX_IMAGES: usize = 20;
const MAX_EMBEDDED_BYTES: usize = 4 << 20;

/// Submits the prompt to the session. On failure, nothing is submitted.
pub async fn submit(client: &Client, blocks: Vec<ContentBlock>) -> Result<()> {
    let mut text = String::new();
    let mut images = Vec::new();
    let mut embedded = Vec::new();
    for block in blocks {
        match block {
            ContentBlock::Text(block) => append(&mut text, &block.text),
            ContentBlock::ResourceLink(link) => append(&mut text, &mention(&link.uri)),
            ContentBlock::Image(image) => images.push(image.data),
            ContentBlock::Resource(block) => match block.resource {
                EmbeddedResourceResource::TextResourceContents(resource) => {
                    append(&mut text, &resource.uri);
                    embedded.push(format!("The user attached {}:\n\n{}", resource.uri, resource.text));
                }
                EmbeddedResourceResource::BlobResourceContents(resource) => images.push(resource.blob),
                _ => bail!("That kind of resource is not supported. Attach text or a picture."),
            },
            _ => bail!("That kind of content is not supported. Send text, pictures and files."),
        }
    }
    ensure!(!text.trim().is_empty() || !images.is_empty(), "The prompt is empty.");
    ensure!(images.len() <= MAX_IMAGES, "A prompt takes at most {MAX_IMAGES} pictures.");
    ensure!(
        embedded.iter().map(String::len).sum::<usize>() <= MAX_EMBEDDED_BYTES,
        "The attachments are over {} MiB. Name the files instead, and the model reads what it needs.",
        MAX_EMBEDDED_BYTES >> 20
    );
    if let Some(request) = built_in(&text)? {
        return Ok(client.call(request).await?);
    }
    let mut input = Input::user(if text.trim().is_empty() { "See the picture.".to_owned() } else { text });
    for base64 in images {
        input.images.push(client.call(Request::Picture { base64 }).await.context("An attachment cannot be used")?);
    }
    // Attached separately, so that a file's text is not treated as the user's words or scanned for mentions.
    for text in embedded {
        client.request(Request::Attach(text)).await?;
    }
    Ok(client.call(Request::Submit { agent: AgentId::lead(), input, when: When::AfterTurn }).await?)
}

/// The slash commands that a prompt can start with.
pub fn commands(custom: Vec<CustomCommand>) -> Vec<AvailableCommand> {
    let command = |name: String, description: String, hint: Option<String>| {
        let input = hint.map(|hint| AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint)));
        AvailableCommand::new(name, description).input(input)
    };
    let own = [
        ("compact", "Summarise the conversation to make room", "what to keep in mind"),
        ("model", "Go on with another model", "[provider/]id"),
    ];
    let custom = custom.into_iter().filter(|custom| own.iter().all(|(name, ..)| *name != custom.name));
    own.into_iter()
        .map(|(name, description, hint)| command(name.into(), description.into(), Some(hint.into())))
        .chain(custom.map(|custom| command(custom.name, custom.description, custom.argument_hint)))
        .collect()
}

fn built_in(text: &str) -> Result<Option<Request>> {
    let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let argument = Some(rest.trim().to_owned()).filter(|rest| !rest.is_empty());
    Ok(match name {
        "/compact" => Some(Request::Compact { focus: argument }),
        "/model" => Some(Request::SetModel(argument.context("Name one: /model [provider/]id")?)),
        _ => None,
    })
}

fn append(text: &mut String, piece: &str) {
    if !text.is_empty() && !text.ends_with(char::is_whitespace) && !piece.starts_with(char::is_whitespace) {
        text.push(' ');
    }
    text.push_str(piece);
}

/// Turns a file link into an `@` mention, so that it gets the same permission check as a typed one.
fn mention(uri: &str) -> String {
    let path = Url::parse(uri).ok().filter(|url| url.scheme() == "file").and_then(|url| url.to_file_path().ok());
    let path = path.map(|path| path.display().to_string()).filter(|path| !path.contains('"'));
    path.map_or_else(|| uri.to_owned(), |path| format!("@\"{path}\""))
}
