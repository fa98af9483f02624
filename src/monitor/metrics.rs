//! The monitor's HTTP endpoints. Metrics come from the catalog, so every monitor of a database reports the same.
//! One database is read at each scrape, and each of many at its turn.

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

use super::Served;
use super::reading::Reading;
use crate::model::Status;
use crate::{Error, Result, registry};

type Gauges = Family<Vec<(&'static str, String)>, Gauge<f64, AtomicU64>>;
type Figure = fn(&Status) -> f64;

const PER_CHANGE: [(&str, &str, Figure); 8] = [
    ("progress_percent", "How far an unfinished change has come", |status| status.progress),
    ("rows_copied", "The rows that it has copied", |status| status.rows_copied as f64),
    ("rows_per_second", "The rate of its copy", |status| status.rows_per_second.unwrap_or(0.0)),
    ("backlog_rows", "The captured writes that await replay", |status| status.backlog as f64),
    ("has_worker", "1 if a worker holds its lease", |status| f64::from(status.worker.is_some())),
    ("waiting", "1 if something keeps it from going on", |status| f64::from(reason(status).is_some())),
    ("kept", "1 if it only keeps old tables for a revert", |status| f64::from(status.is_kept())),
    ("has_error", "1 if it shows an error, as kept tables do that can no longer be swapped back", |status| {
        f64::from(status.error.is_some())
    }),
];

/// What it waits for. Kept tables that are in step wait for nothing.
fn reason(status: &Status) -> Option<&str> {
    status.waiting_for.as_deref().filter(|_| !(status.is_kept() && status.state == crate::State::Ready))
}

pub(super) async fn serve(served: Served, address: SocketAddr) -> Result<()> {
    let failed =
        |error: std::io::Error| Error::failed(format!("could not listen on {address}: {error}")).with_source(error);
    let listener = tokio::net::TcpListener::bind(address).await.map_err(failed)?;
    tracing::info!(address = %listener.local_addr().map_err(failed)?, "serving /metrics and /health");
    let routes = Router::new().route("/metrics", get(metrics)).route("/health", get(health));
    axum::serve(listener, routes.with_state(served)).await.map_err(failed)
}

/// A monitor of many databases is healthy while it can read any, since a restart would not bring one back.
async fn health(State(served): State<Served>) -> (StatusCode, &'static str) {
    let is_healthy = match served {
        Served::One(db) => registry::workable(db.pool()).await.is_ok(),
        Served::Many(sites) => sites.readings.lock().values().any(Option::is_some),
    };
    if is_healthy {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the catalog cannot be read\n")
    }
}

async fn metrics(State(served): State<Served>) -> Response {
    let text = match served {
        Served::One(db) => Reading::take(&db).await.and_then(|reading| render(&[(None, Some(&reading))])),
        Served::Many(sites) => render(&Vec::from_iter(
            sites.readings.lock().iter().map(|(name, reading)| (Some(name.as_str()), reading.as_ref())),
        )),
    };
    match text {
        Ok(text) => ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
            .into_response(),
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

/// Each reading comes with its target, if there are many.
fn render(readings: &[(Option<&str>, Option<&Reading>)]) -> Result<String> {
    let (up, by_state, per_change) = (Gauges::default(), Gauges::default(), PER_CHANGE.map(|_| Gauges::default()));
    let waits = Gauges::default();
    for &(target, reading) in readings {
        if target.is_some() {
            up.get_or_create(&labels(target, &[])).set(f64::from(reading.is_some()));
        }
        for (state, count) in reading.iter().flat_map(|reading| &reading.counts) {
            by_state.get_or_create(&labels(target, &[("state", state)])).set(*count as f64);
        }
        for status in reading.iter().flat_map(|reading| &reading.unfinished) {
            let own = [("id", &*status.id.to_string()), ("table", &status.table_name)];
            if let Some((reason, seconds)) = reason(status)
                .zip(status.seconds_waited)
                .filter(|_| !(status.held && status.state == crate::State::Ready))
            {
                waits.get_or_create(&labels(target, &[own[0], own[1], ("reason", reason)])).set(seconds);
            }
            let labels = labels(target, &own);
            for (gauges, (.., figure)) in per_change.iter().zip(PER_CHANGE) {
                gauges.get_or_create(&labels).set(figure(status));
            }
        }
    }
    let mut metrics = Registry::with_prefix("pgrecast");
    if readings.iter().any(|(target, _)| target.is_some()) {
        metrics.register("target_up", "1 if its catalog could be read", up);
    }
    metrics.register("changes", "The changes in each state", by_state);
    for (gauges, (name, help, _)) in per_change.into_iter().zip(PER_CHANGE) {
        metrics.register(name, help, gauges);
    }
    metrics.register("wait_seconds", "How long its worker has waited for this reason", waits);
    let mut text = String::new();
    encode(&mut text, &metrics).map_err(|error| Error::failed(error.to_string()))?;
    Ok(text)
}

/// The encoder writes the values as they are.
fn labels(target: Option<&str>, others: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    let all = target.map(|target| ("target", target)).into_iter().chain(others.iter().copied());
    all.map(|(name, value)| (name, value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))).collect()
}
