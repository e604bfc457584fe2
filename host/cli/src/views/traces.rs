//! OpenTelemetry spans for the run, each phase and each attempt. They hold no prompt or output.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use opentelemetry::trace::{Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use ralph_model::ports::Observer;
use ralph_model::{Event, Record, RunResult, Step, Usage, Verdict};
use serde_json::json;

use crate::display;

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// How many spans are open around one of each kind.
const RUN: usize = 0;
const PHASE: usize = 1;
const ATTEMPT: usize = 2;

pub(super) struct Traces {
    provider: SdkTracerProvider,
    run: String,
    /// By worker, and then outermost first. A worker's first is only a place for its owner's innermost.
    open: Mutex<BTreeMap<Option<u32>, Vec<Context>>>,
}

impl Traces {
    /// `None` unless the standard variables ask for traces.
    pub(super) fn open(run: &str) -> Option<Self> {
        let variable = |name: &str| {
            std::env::var(format!("OTEL_{name}"))
                .ok()
                .filter(|it| !it.is_empty())
                .map(|it| it.to_lowercase())
        };
        let of_exporter = |name: &str| {
            variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
                .or(variable(&format!("EXPORTER_OTLP_{name}")))
        };
        let is_asked = variable("TRACES_EXPORTER")
            .map_or(of_exporter("ENDPOINT").is_some(), |it| it.contains("otlp"));
        if !is_asked || variable("SDK_DISABLED").is_some_and(|it| it == "true") {
            return None;
        }
        let protocol = match of_exporter("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                display::warning(&format!(
                    "no traces are sent: the OTLP protocol must be `http/protobuf` or `http/json`, not `{other}`"
                ));
                return None;
            }
        };
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(protocol)
            .with_http_client(Client(ralph_util::http::client(TIME_LIMIT)))
            .build();
        let exporter = exporter
            .inspect_err(|error| display::warning(&format!("no traces are sent: {error}")))
            .ok()?;
        let is_named = variable("SERVICE_NAME").is_some()
            || variable("RESOURCE_ATTRIBUTES").is_some_and(|it| it.contains("service.name="));
        let resource = Resource::builder()
            .with_attributes((!is_named).then(|| KeyValue::new("service.name", "ralph")))
            .build();
        let provider = SdkTracerProvider::builder()
            .with_resource(resource)
            .with_batch_exporter(exporter)
            .build();
        Some(Self {
            provider,
            run: run.to_owned(),
            open: Mutex::default(),
        })
    }

    fn begin(&self, worker: Option<u32>, depth: usize, name: String, attributes: Vec<KeyValue>) {
        self.end(worker, depth, Vec::new(), false);
        let (mut all, tracer) = (
            self.open.lock().unwrap_or_else(PoisonError::into_inner),
            self.provider.tracer("ralph"),
        );
        let of_owner = worker
            .and(all.get(&None))
            .and_then(|it| it.iter().rfind(|it| it.has_active_span()).cloned());
        let open = all
            .entry(worker)
            .or_insert_with(|| Vec::from_iter(of_owner));
        // A resumed run may be in the middle of a phase, whose start it has not seen.
        while open.len() < depth {
            open.push(Context::new());
        }
        let parent = open
            .iter()
            .rfind(|it| it.has_active_span())
            .cloned()
            .unwrap_or_default();
        let span = tracer
            .span_builder(name)
            .with_attributes(attributes)
            .start_with_context(&tracer, &parent);
        open.push(parent.with_span(span));
    }

    /// With all that is open inside it.
    fn end(&self, worker: Option<u32>, depth: usize, attributes: Vec<KeyValue>, has_failed: bool) {
        let mut all = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        // The run's end is that of its workers' spans too, which end as they are dropped.
        all.retain(|it, _| it.is_none() || depth > RUN);
        let Some(open) = all.get_mut(&worker) else {
            return;
        };
        if let Some(span) = open.get(depth).map(|it| it.span()) {
            span.set_attributes(attributes);
            span.set_status(if has_failed {
                Status::error("")
            } else {
                Status::Unset
            });
        }
        let depth = depth.min(open.len());
        open.drain(depth..).rev().for_each(|it| it.span().end());
    }
}

impl Observer for Traces {
    fn record(&self, record: &Record) {
        let text = |key: &'static str, value: &str| KeyValue::new(key, value.to_owned());
        match &record.step {
            Step::RunStarted { .. } | Step::RunResumed { .. } => self.begin(
                record.worker,
                RUN,
                "run".to_owned(),
                vec![text("ralph.run", &self.run)],
            ),
            Step::PhaseEntered {
                phase,
                policy_digest: Some(_),
                ..
            } => self.begin(
                record.worker,
                PHASE,
                format!("phase {phase}"),
                vec![text("ralph.phase", phase)],
            ),
            Step::AttemptStarted {
                attempt,
                agent,
                model,
                ..
            } => {
                let known = [
                    KeyValue::new("ralph.attempt", i64::from(*attempt)),
                    text("gen_ai.agent.name", agent),
                ];
                self.begin(
                    record.worker,
                    ATTEMPT,
                    format!("attempt {agent}"),
                    known
                        .into_iter()
                        .chain(model.iter().map(|it| text("gen_ai.request.model", it)))
                        .collect(),
                );
            }
            Step::AttemptEnded { verdict, usage, .. } => {
                let kind = if let Verdict::Failed(failure) = verdict {
                    Some(text("error.type", &failure.kind.to_string()))
                } else {
                    None
                };
                self.end(
                    record.worker,
                    ATTEMPT,
                    usage.iter().flat_map(spent).chain(kind.clone()).collect(),
                    kind.is_some(),
                );
            }
            Step::PhaseEnded { outcome } => self.end(
                record.worker,
                PHASE,
                outcome
                    .decision
                    .iter()
                    .map(|it| text("ralph.decision", it))
                    .collect(),
                !outcome.succeeded,
            ),
            Step::RunStopped {
                ending, verified, ..
            } => {
                let result = text(
                    "ralph.result",
                    json!(ending.result).as_str().unwrap_or_default(),
                );
                self.end(
                    record.worker,
                    RUN,
                    vec![result, KeyValue::new("ralph.verified", *verified)],
                    ending.result == RunResult::Failure,
                );
                if let Err(error) = self.provider.shutdown_with_timeout(TIME_LIMIT) {
                    display::warning(&format!("some traces were not sent: {error}"));
                }
            }
            _ => {}
        }
    }

    fn event(&self, _: &Event) {}
}

fn spent(usage: &Usage) -> Vec<KeyValue> {
    let input = usage
        .input_tokens
        .saturating_add(usage.cache_read_tokens)
        .saturating_add(usage.cache_write_tokens);
    let tokens = [
        ("gen_ai.usage.input_tokens", input),
        ("gen_ai.usage.output_tokens", usage.output_tokens),
    ];
    let tokens =
        tokens.map(|(key, count)| KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX)));
    tokens
        .into_iter()
        .chain(usage.cost_usd.map(|it| KeyValue::new("ralph.cost_usd", it)))
        .collect()
}

#[derive(Debug)]
struct Client(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Client {
    /// It blocks only the exporter's own thread.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        Ok(self
            .0
            .run(request.map(|it| it.to_vec()))?
            .map(|_| Bytes::new()))
    }
}
