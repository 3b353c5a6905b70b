//! `/metrics`, in Prometheus's text format. The names and labels are released: add, and never rename.

use std::fmt::Display;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::HttpError;
use crate::protocol::{ArchiveRequest, Counts, Histogram, ModelStatistics, Overview, Statistics, Usage};

type Label<'a> = (&'a str, &'a str);

pub async fn scrape(State(dashboard): super::State) -> Result<Response, HttpError> {
    let overview =
        dashboard.read::<Box<Overview>>(ArchiveRequest::Overview { project: None, since: None, until: None }).await;
    let overview = overview.map_err(|error| HttpError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    let mut page = Page::default();
    page.family("sessions", "gauge", "Stored sessions.");
    page.sample("", &[("state", "sound")], overview.sessions - overview.damaged);
    page.sample("", &[("state", "damaged")], overview.damaged);
    page.family("tasks", "gauge", "Tasks on all boards.");
    page.counts(&[], "status", &overview.tasks);
    page.models(&overview.totals);
    page.work(&overview.totals);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.text).into_response())
}

#[derive(Default)]
struct Page {
    text: String,
    /// The one whose samples are being written.
    family: &'static str,
}

impl Page {
    fn models(&mut self, totals: &Statistics) {
        let mut each = |name, kind, help, write: fn(&mut Self, Label, &ModelStatistics)| {
            self.family(name, kind, help);
            totals.models.iter().for_each(|(model, it)| write(self, ("model", model.as_str()), it));
        };
        each("tokens_total", "counter", "Tokens used. The kinds do not overlap.", |page, model, it| {
            let Usage { input, output, cache_read, cache_write } = it.spend.usage;
            for (kind, count) in
                [("input", input), ("output", output), ("cache_read", cache_read), ("cache_write", cache_write)]
            {
                page.sample("", &[model, ("kind", kind)], count);
            }
        });
        each("cost_usd_total", "counter", "US dollars spent on requests whose price is known.", |page, model, it| {
            page.sample("", &[model], it.spend.priced_usd);
        });
        each("unpriced_requests_total", "counter", "Requests whose price is unknown.", |page, model, it| {
            page.sample("", &[model], it.spend.unpriced);
        });
        each("request_duration_seconds", "histogram", "How long model requests took.", |page, model, it| {
            page.histogram(model, &it.duration);
        });
        each("first_token_seconds", "histogram", "How long the first token took.", |page, model, it| {
            page.histogram(model, &it.first_token);
        });
        each("retries_total", "counter", "Failed requests that were sent again.", |page, model, it| {
            page.sample("", &[model], it.retries);
        });
        each("failovers_total", "counter", "Failed requests that went to another model.", |page, model, it| {
            page.sample("", &[model], it.failovers);
        });
    }

    fn work(&mut self, totals: &Statistics) {
        self.family("tool_calls_total", "counter", "Tool calls.");
        totals.tools.iter().for_each(|(tool, it)| self.counts(&[("tool", tool)], "outcome", &it.outcomes));
        self.family("tool_duration_seconds", "histogram", "How long the calls that were not denied took.");
        totals.tools.iter().for_each(|(tool, it)| self.histogram(("tool", tool), &it.duration));
        self.family("approvals_total", "counter", "Calls that were put to the user.");
        self.counts(&[], "decision", &totals.approvals);
        self.family("turns_total", "counter", "Turns of the lead, and of the sub-agents and teammates below it.");
        self.counts(&[("agent", "lead")], "outcome", &totals.turns);
        self.counts(&[("agent", "delegated")], "outcome", &totals.delegated_turns);
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        self.text += &format!("# HELP longrein_{name} {help}\n# TYPE longrein_{name} {kind}\n");
    }

    fn counts(&mut self, labels: &[Label], by: &str, counts: &Counts) {
        for (value, count) in &counts.0 {
            self.sample("", &[labels, &[(by, &**value)]].concat(), count);
        }
    }

    fn histogram(&mut self, label: Label, histogram: &Histogram) {
        let seconds = |millis: u64| millis as f64 / 1e3;
        for (bound, count) in Histogram::BOUNDS_MS.into_iter().zip(histogram.within) {
            self.sample("_bucket", &[label, ("le", &seconds(bound).to_string())], count);
        }
        self.sample("_bucket", &[label, ("le", "+Inf")], histogram.count);
        self.sample("_sum", &[label], seconds(histogram.sum_ms));
        self.sample("_count", &[label], histogram.count);
    }

    fn sample(&mut self, suffix: &str, labels: &[Label], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        self.text += &format!("longrein_{}{suffix}{{{}}} {value}\n", self.family, labels.join(","));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_label() {
        let mut page = Page { family: "tool_calls_total", ..Page::default() };
        page.sample("", &[("tool", "a\"} 1\n\\")], 2);
        assert_eq!(page.text, "longrein_tool_calls_total{tool=\"a\\\"} 1\\n\\\\\"} 2\n");
    }
}
