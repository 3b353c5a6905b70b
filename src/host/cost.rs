//! `/cost`: what a session has spent, by model and by request.

use std::collections::BTreeMap;

use crate::protocol::{AgentId, Record, Report, RequestMetrics, Row, Spend};
use crate::session::SessionDir;
use crate::sys::text::{compact_number, counted};

/// `/cost` lists this many of the last requests; the log has them all.
const LISTED_REQUESTS: usize = 200;

/// It blocks.
pub fn report(folder: &SessionDir) -> Report {
    let mut requests = Vec::new();
    for agent in folder.agents() {
        for entry in folder.entries(&agent).into_iter().flatten().map_while(Result::ok) {
            match entry.record {
                Record::Reply(reply) => requests.push((entry.at, agent.clone(), reply.metrics)),
                Record::Aside(metrics) => requests.push((entry.at, AgentId::new("aside"), metrics)),
                _ => {}
            }
        }
    }
    requests.sort_by_key(|(at, ..)| *at);
    let mut total = Spend::default();
    let mut by_model = BTreeMap::<_, Spend>::new();
    for (_, _, metrics) in &requests {
        total.add(metrics);
        by_model.entry(metrics.model.to_string()).or_default().add(metrics);
    }
    let mut rows = Vec::new();
    if !requests.is_empty() {
        rows.push(Row::new("Session", counted(requests.len(), "request"), describe(&total)));
    }
    rows.extend(by_model.iter().map(|(model, spend)| Row::new("By model", model, describe(spend))));
    let newest = requests.iter().enumerate().rev().take(LISTED_REQUESTS);
    rows.extend(newest.map(|(index, (_, agent, metrics))| {
        let who = if agent.is_lead() { String::new() } else { format!(" {agent}") };
        Row::new("Requests, newest first", format!("#{}{who}", index + 1), describe_request(metrics))
    }));
    Report { title: "Cost".to_owned(), rows, empty: "Nothing has been spent yet.".to_owned() }
}

fn describe(spend: &Spend) -> String {
    let sent = compact_number(spend.usage.prompt());
    let received = compact_number(spend.usage.output);
    let cached = spend.usage.cache_read.saturating_mul(100) / spend.usage.prompt().max(1);
    format!("{spend} · {sent} in ({cached}% cached) · {received} out")
}

fn describe_request(metrics: &RequestMetrics) -> String {
    let mut spend = Spend::default();
    spend.add(metrics);
    let seconds = |ms: u64| format!("{:.1} s", ms as f64 / 1e3);
    let first = metrics.first_token_ms.map(|ms| format!(", first token {}", seconds(ms))).unwrap_or_default();
    format!("{} · {}{first}", describe(&spend), seconds(metrics.duration_ms))
}
