//! The monitor's HTTP endpoints. Metrics are read from the catalog at each scrape, so every monitor
//! of a database reports the same.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::db::{Database, ask};
use crate::model::Status;
use crate::registry::{self, Selection};
use crate::{Error, Result};

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;
type Reading = fn(&Status) -> f64;

const PER_CHANGE: [(&str, &str, Reading); 6] = [
    ("progress_percent", "How far an unfinished change has come", |status| status.progress),
    ("rows_copied", "The rows that it has copied", |status| status.rows_copied as f64),
    ("rows_per_second", "The rate of its copy", |status| status.rows_per_second.unwrap_or(0.0)),
    ("backlog_rows", "The captured writes that await replay", |status| status.backlog as f64),
    ("has_worker", "1 if a worker holds its lease", |status| f64::from(status.worker.is_some())),
    ("waiting", "1 if something keeps it from going on", |status| f64::from(status.waiting_for.is_some())),
];

pub(super) async fn serve(db: &Database, address: SocketAddr) -> Result<()> {
    let failed =
        |error: std::io::Error| Error::failed(format!("could not listen on {address}: {error}")).with_source(error);
    let listener = tokio::net::TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!(address = %listener.local_addr().map_err(failed)?, "serving /metrics and /health");
    let routes = Router::new().route("/metrics", get(metrics)).route("/health", get(health));
    axum::serve(listener, routes.with_state(db.clone())).await.map_err(failed)
}

async fn health(State(db): State<Database>) -> (StatusCode, &'static str) {
    match registry::workable(db.pool()).await {
        Ok(_) => (StatusCode::OK, "ok\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the catalog cannot be read\n"),
    }
}

async fn metrics(State(db): State<Database>) -> Response {
    match render(&db).await {
        Ok(text) => ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
            .into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

async fn render(db: &Database) -> Result<String> {
    let mut metrics = Registry::with_prefix("pgrecast");
    let counts = sqlx::query_as::<_, (String, i64)>("SELECT state, count(*) FROM recast.registry GROUP BY 1");
    let counts = ask!(db.pool(), |connection| counts.fetch_all(connection))?;
    let by_state = Gauges::default();
    for (state, count) in counts {
        by_state.get_or_create(&vec![("state", state)]).set(count as f64);
    }
    metrics.register("changes", "The changes in each state", by_state);

    let statuses = registry::statuses(db.pool(), Selection::Recent).await?;
    for (name, help, read) in PER_CHANGE {
        let gauges = Gauges::default();
        for status in statuses.iter().filter(|status| !status.state.is_finished()) {
            // The encoder writes label values as they are.
            let table = status.table_name.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            gauges.get_or_create(&vec![("id", status.id.to_string()), ("table", table)]).set(read(status));
        }
        metrics.register(name, help, gauges);
    }
    let mut text = String::new();
    encode(&mut text, &metrics).map_err(|error| Error::failed(error.to_string()))?;
    Ok(text)
}
