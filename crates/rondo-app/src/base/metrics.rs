//! What this process measures of itself. A restart resets these, unlike the counts that come from the database.

use prometheus::{GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, core::Collector};

/// The upper bounds of the buckets for short waits and for the steps of a run, in seconds.
const SHORT: [f64; 11] = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];
const LONG: [f64; 9] = [0.01, 0.1, 1.0, 5.0, 15.0, 60.0, 300.0, 1800.0, 7200.0];

pub struct Metrics {
    pub(crate) registry: Registry,
    /// The labels are the method, the route's pattern and the status.
    pub request_seconds: HistogramVec,
    /// The label is the step.
    pub step_seconds: HistogramVec,
    pub(crate) fires: IntCounterVec,
    pub(crate) lock_wait_seconds: HistogramVec,
    pub(crate) reconciler_failures: IntCounterVec,
    pub(crate) reconciler_last_success: GaugeVec,
}

impl Metrics {
    pub(super) fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let histogram = |name: &str, help: &str, buckets: &[f64], labels: &[&str]| {
            register(&registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(buckets.into()), labels))
        };
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, IntCounterVec::new(Opts::new(name, help), labels))
        };
        let last_success = Opts::new(
            "rondo_reconciler_last_success_timestamp_seconds",
            "When a reconciler last ended a pass without an error.",
        );
        Ok(Self {
            request_seconds: histogram(
                "rondo_http_request_duration_seconds",
                "The time from a request to the start of its answer.",
                &SHORT,
                &["method", "route", "status"],
            )?,
            step_seconds: histogram(
                "rondo_step_duration_seconds",
                "The time that a step of a run took.",
                &LONG,
                &["step"],
            )?,
            lock_wait_seconds: histogram(
                "rondo_lock_wait_seconds",
                "The time that a transaction waited for its lock.",
                &SHORT,
                &["scope"],
            )?,
            fires: counter("rondo_fires_total", "The fires that this process has decided.", &["verdict"])?,
            reconciler_failures: counter(
                "rondo_reconciler_failures_total",
                "The passes of a reconciler that ended in an error.",
                &["reconciler"],
            )?,
            reconciler_last_success: register(&registry, GaugeVec::new(last_success, &["reconciler"]))?,
            registry,
        })
    }
}

pub(crate) fn register<T: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<T>,
) -> prometheus::Result<T> {
    let metric = metric?;
    registry.register(Box::new(metric.clone())).map(|()| metric)
}
