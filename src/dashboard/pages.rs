//! The embedded files.

use axum::extract::{Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use super::HttpError;

const INDEX: &str = include_str!("../../assets/dashboard/index.html");

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../assets/dashboard/", $name)))),*]
    };
}

const ASSETS: &[(&str, &str)] = embedded! {
    "charts.css" "conversation.css" "style.css" "icon.svg"
    "api.js" "app.js" "charts.js" "diff.js" "dom.js" "format.js" "live.js" "markdown.js" "memory.js" "question.js"
    "review.js" "session.js" "sessions.js" "settings.js" "stream.js" "tasks.js" "team.js" "timeline.js" "transcript.js"
    "usage.js"
};

pub async fn index(State(dashboard): super::State) -> Html<String> {
    Html(INDEX.replace("{token}", &dashboard.guard.token))
}

pub async fn asset(Path((_token, name)): Path<(String, String)>) -> Response {
    let Some((_, content)) = ASSETS.iter().find(|(known, _)| *known == name) else {
        return HttpError::new(StatusCode::NOT_FOUND, "There is no such file.").into_response();
    };
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    ([(header::CONTENT_TYPE, media_type)], *content).into_response()
}
