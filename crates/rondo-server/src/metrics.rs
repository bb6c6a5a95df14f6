//! The server's figures in Prometheus's text format. They come from the database, so a restart resets none.

use axum::extract::State;
use serde_json::json;

use crate::{App, error::ApiResult, extract::Auth};

pub(crate) async fn metrics(State(service): App, Auth(caller): Auth) -> ApiResult<String> {
    let counted = service.store().statistics(&caller).await?;
    let family = |name: &str, kind: &str, label: &str, counts: &[(String, u64)]| {
        let samples: String =
            counts.iter().map(|(word, count)| format!("rondo_{name}{{{label}=\"{word}\"}} {count}\n")).collect();
        format!("# TYPE rondo_{name} {kind}\n{samples}")
    };
    // Gauges, because settling a reservation lowers them.
    let gauge = |name: &str, value| format!("# TYPE rondo_{name} gauge\nrondo_{name} {value}\n");
    Ok([
        family("loops", "gauge", "status", &counted.loops_by_status),
        family("runs_unfinished", "gauge", "status", &counted.unfinished_runs_by_status),
        family("runs_finished_total", "counter", "outcome", &counted.runs_by_outcome),
        gauge("spend_tokens", json!(counted.spend.tokens)),
        gauge("spend_usd", json!(counted.spend.usd)),
    ]
    .concat())
}
