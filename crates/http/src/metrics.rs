//! A node's figures at one moment, which `prometheus-client` writes as OpenMetrics text.
//!
//! Nodes keep their own counts and hand them over at each scrape. So the figures of a stream or a
//! query vanish with it.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use std::fmt;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Metrics with their present values.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Vec<Family>);

/// One value of a metric.
#[derive(Clone, Copy, Debug)]
pub enum Sample {
    Whole(u64),
    Real(f64),
}

/// Each label's name and value.
pub type MetricLabels = Vec<(&'static str, String)>;

#[derive(Clone, Debug)]
struct Family {
    name: &'static str,
    help: &'static str,
    /// Each has the labels that tell it from the others.
    samples: Vec<(MetricLabels, Sample)>,
}

impl Metrics {
    /// Adds a metric with one value. It is a counter if its name ends in `_total`, or else a gauge.
    #[must_use]
    pub fn with(self, name: &'static str, help: &'static str, value: impl Into<Sample>) -> Self {
        self.with_each(name, help, [(MetricLabels::new(), value.into())])
    }

    /// Adds a metric that has a value for each set of labels.
    #[must_use]
    pub fn with_each(
        mut self,
        name: &'static str,
        help: &'static str,
        samples: impl IntoIterator<Item = (MetricLabels, Sample)>,
    ) -> Self {
        self.0.push(Family { name, help, samples: samples.into_iter().collect() });
        self
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Family { name, help, samples } in &self.0 {
            let (name, kind) = match name.strip_suffix("_total") {
                Some(stem) => (stem, MetricType::Counter),
                None => (*name, MetricType::Gauge),
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, sample) in samples {
                match labels.is_empty() {
                    true => sample.encode(kind, &mut family)?,
                    false => sample.encode(kind, &mut family.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }
}

impl IntoResponse for Metrics {
    fn into_response(self) -> Response {
        let (mut registry, mut body) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        match text::encode(&mut body, &registry) {
            Ok(()) => ([(header::CONTENT_TYPE, MEDIA_TYPE)], body).into_response(),
            Err(fmt::Error) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

impl Sample {
    fn encode(self, kind: MetricType, out: &mut MetricEncoder<'_>) -> fmt::Result {
        match (kind, self) {
            (MetricType::Counter, Self::Whole(n)) => {
                out.encode_counter::<NoLabelSet, _, u64>(&n, None)
            }
            (MetricType::Counter, Self::Real(x)) => {
                out.encode_counter::<NoLabelSet, _, u64>(&x, None)
            }
            (_, Self::Whole(n)) => out.encode_gauge(&i64::try_from(n).unwrap_or(i64::MAX)),
            (_, Self::Real(x)) => out.encode_gauge(&x),
        }
    }
}

impl From<u64> for Sample {
    fn from(value: u64) -> Self {
        Self::Whole(value)
    }
}

impl From<usize> for Sample {
    fn from(value: usize) -> Self {
        Self::Whole(value as u64)
    }
}

impl From<bool> for Sample {
    fn from(value: bool) -> Self {
        Self::Whole(value.into())
    }
}

impl From<f64> for Sample {
    fn from(value: f64) -> Self {
        Self::Real(value)
    }
}
