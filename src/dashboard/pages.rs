//! The embedded files.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use bytes::Bytes;

use super::HttpError;
use super::guard::{CONTENT_POLICY, Guard};

const INDEX: &str = include_str!("../../assets/dashboard/index.html");

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_bytes!(concat!("../../assets/dashboard/", $name)))),*]
    };
}

const ASSETS: &[(&str, &[u8])] = embedded! {
    "charts.css" "conversation.css" "style.css" "icon.png" "icon.svg" "manifest.json"
    "agent.js" "api.js" "app.js" "changes.js" "charts.js" "commands.js" "composer.js" "diff.js" "dom.js" "drafts.js"
    "format.js" "live.js" "markdown.js" "memory.js" "noise.js" "pairing.js" "question.js" "report.js" "review.js"
    "running.js" "session.js" "sessions.js" "settings.js" "stream.js" "tasks.js" "team.js" "timeline.js"
    "transcript.js" "tunnel.js" "usage.js"
};

pub async fn index(State(guard): State<Arc<Guard>>) -> Html<String> {
    Html(INDEX.replace("{token}", &guard.token))
}

pub async fn asset(Path((_token, name)): Path<(String, String)>) -> Response {
    match ASSETS.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => ([(header::CONTENT_TYPE, media_type(&name))], *content).into_response(),
        None => HttpError::new(StatusCode::NOT_FOUND, "There is no such file.").into_response(),
    }
}

/// The page for devices, as files that any web server can serve: each one's name, media type and content.
pub fn static_page() -> Vec<(&'static str, &'static str, Bytes)> {
    // A tag cannot forbid frames, so the page checks that itself.
    let policy =
        CONTENT_POLICY.replace("connect-src 'self'", "connect-src wss: ws:").replace("frame-ancestors 'none'; ", "");
    let more = format!(
        "<meta http-equiv=\"content-security-policy\" content=\"{policy}\" />\n    \
         <link rel=\"manifest\" href=\"manifest.json\" />\n    <title>"
    );
    let index = INDEX.replace("/assets/{token}/", "").replace("<html ", "<html data-remote ").replace("<title>", &more);
    let files = ASSETS.iter().map(|(name, content)| (*name, Bytes::from_static(content)));
    files.chain([("index.html", index.into())]).map(|(name, content)| (name, media_type(name), content)).collect()
}

fn media_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("json") => "application/manifest+json",
        Some("png") => "image/png",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
}
