//! Authentication of requests, and the security headers of responses.
//!
//! The token lets its holder run commands, so it is never put in a cookie: a browser would send that to every other
//! port of this host. The first page has it in its query, the page's files in their path, and scripts in a header.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::HttpError;

/// With Trusted Types required and none allowed, the browser itself refuses to parse a string as markup.
pub const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Guard {
    pub token: String,
    port: u16,
}

pub async fn authorize(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let checked = guard.check(&request);
    let mut response = match checked {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let challenge = (response.status() == StatusCode::UNAUTHORIZED).then_some(("www-authenticate", "Bearer"));
    for (name, value) in HEADERS.into_iter().chain(challenge) {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

impl Guard {
    pub fn new(port: u16) -> Self {
        Self { token: uuid::Uuid::new_v4().simple().to_string(), port }
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    fn check(&self, request: &Request) -> Result<(), HttpError> {
        let header_value =
            |name: HeaderName| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header_value(header::HOST).unwrap_or_default();
        let port = self.port;
        let (name, named_port) = host.rsplit_once(':').unwrap_or((host, "80"));
        if !matches!(name, "127.0.0.1" | "localhost") || named_port != port.to_string() {
            let message =
                format!("The dashboard answers only as 127.0.0.1:{port}. A tunnel must have that port at both ends.");
            return Err(HttpError::new(StatusCode::FORBIDDEN, message));
        }
        if header_value(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Err(HttpError::new(StatusCode::FORBIDDEN, "Other sites may not use the dashboard."));
        }
        let uri = request.uri();
        let candidates = [
            header_value(header::AUTHORIZATION)
                .and_then(|value| value.split_once(' '))
                .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())),
            uri.query().and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token="))),
            uri.path().strip_prefix("/assets/").and_then(|rest| rest.split('/').next()),
        ];
        // These hashes compare in constant time.
        let expected = blake3::hash(self.token.as_bytes());
        if candidates.into_iter().flatten().any(|token| blake3::hash(token.as_bytes()) == expected) {
            return Ok(());
        }
        let message = "The token is missing or out of date. Open the address that longrein printed for this run.";
        Err(HttpError::new(StatusCode::UNAUTHORIZED, message))
    }
}
