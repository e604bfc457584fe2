//! Exports OpenTelemetry spans for the run, each phase and each attempt, with no prompt or output.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;
use std::time::Duration;

use opentelemetry::trace::{Status, TraceContextExt, Tracer, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use ralph_compat::Warn;
use ralph_model::ports::Observer;
use ralph_model::{Event, Record, RunResult, Step, Usage, Verdict};
use ralph_util::lock;

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// The kinds of span, outermost first. A kind's number is its index in a stack of open spans.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Run,
    Phase,
    Attempt,
}

/// Turns a run's records into spans.
pub(super) struct Traces {
    provider: SdkTracerProvider,
    run: String,
    /// Each worker's stack of open spans. A numbered worker's begins with the lead's innermost.
    stacks: Mutex<BTreeMap<Option<u32>, Vec<Context>>>,
    warn: Warn,
}

impl Traces {
    /// Starts the exporter, if the standard variables ask for traces.
    pub(super) fn open(run: &str, warn: Warn) -> Option<Self> {
        let variable = |name: &str| {
            let value = std::env::var(format!("OTEL_{name}")).ok()?;
            (!value.is_empty()).then(|| value.to_lowercase())
        };
        let exporter_setting = |name: &str| {
            variable(&format!("EXPORTER_OTLP_TRACES_{name}"))
                .or(variable(&format!("EXPORTER_OTLP_{name}")))
        };
        let is_asked_for = match variable("TRACES_EXPORTER") {
            Some(exporters) => exporters.contains("otlp"),
            None => exporter_setting("ENDPOINT").is_some(),
        };
        if !is_asked_for || variable("SDK_DISABLED").is_some_and(|it| it == "true") {
            return None;
        }
        let protocol = match exporter_setting("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => {
                warn(format!(
                    "no traces are sent: the OTLP protocol must be `http/protobuf` or `http/json`, \
                     not `{other}`"
                ));
                return None;
            }
        };
        let client = BlockingClient(ralph_util::http::client(TIME_LIMIT));
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol);
        let exporter = exporter.with_http_client(client).build();
        let exporter = exporter.inspect_err(|error| warn(format!("no traces are sent: {error}")));

        let mut resource = Resource::builder();
        let attributes = variable("RESOURCE_ATTRIBUTES").unwrap_or_default();
        if variable("SERVICE_NAME").is_none() && !attributes.contains("service.name=") {
            resource = resource.with_service_name("ralph");
        }
        let provider = SdkTracerProvider::builder().with_resource(resource.build());
        let provider = provider.with_batch_exporter(exporter.ok()?).build();
        Some(Self {
            provider,
            run: run.to_owned(),
            stacks: Mutex::default(),
            warn,
        })
    }

    /// Opens a span, after ending any of the same level.
    fn begin(&self, worker: Option<u32>, level: Level, name: String, attributes: Vec<KeyValue>) {
        self.end(worker, level, Vec::new(), /* has_failed */ false);
        let innermost =
            |stack: &Vec<Context>| stack.iter().rfind(|it| it.has_active_span()).cloned();
        let mut stacks = lock(&self.stacks);
        let lead_span = worker.and(stacks.get(&None)).and_then(innermost);
        let stack = stacks.entry(worker).or_insert(Vec::from_iter(lead_span));
        // A resumed run may be in the middle of a phase, whose start it has not seen.
        stack.resize_with(level as usize, Context::new);
        let parent = innermost(stack).unwrap_or_default();
        let tracer = self.provider.tracer("ralph");
        let span = tracer.span_builder(name).with_attributes(attributes);
        stack.push(parent.with_span(span.start_with_context(&tracer, &parent)));
    }

    /// Ends the span of a level, with all that is open inside it.
    fn end(&self, worker: Option<u32>, level: Level, attributes: Vec<KeyValue>, has_failed: bool) {
        let mut stacks = lock(&self.stacks);
        if level == Level::Run {
            // The workers' spans end as they are dropped.
            stacks.retain(|worker, _| worker.is_none());
        }
        let Some(stack) = stacks.get_mut(&worker) else {
            return;
        };
        if let Some(context) = stack.get(level as usize) {
            context.span().set_attributes(attributes);
            if has_failed {
                context.span().set_status(Status::error(""));
            }
            stack
                .drain(level as usize..)
                .rev()
                .for_each(|it| it.span().end());
        }
    }
}

impl Observer for Traces {
    fn record(&self, record: &Record) {
        let worker = record.worker;
        let text =
            |key: &'static str, value: &dyn fmt::Display| KeyValue::new(key, value.to_string());
        match &record.step {
            Step::RunStarted { .. } | Step::RunResumed { .. } => {
                let attributes = vec![text("ralph.run", &self.run)];
                self.begin(worker, Level::Run, "run".to_owned(), attributes);
            }
            // A terminal phase has no policy, and gets no span.
            Step::PhaseEntered {
                phase,
                policy_digest: Some(_),
                ..
            } => {
                let attributes = vec![text("ralph.phase", phase)];
                self.begin(worker, Level::Phase, format!("phase {phase}"), attributes);
            }
            Step::AttemptStarted {
                attempt,
                agent,
                model,
                ..
            } => {
                let mut attributes = vec![
                    KeyValue::new("ralph.attempt", i64::from(*attempt)),
                    text("gen_ai.agent.name", agent),
                ];
                attributes.extend(model.iter().map(|it| text("gen_ai.request.model", it)));
                let name = format!("attempt {agent}");
                self.begin(worker, Level::Attempt, name, attributes);
            }
            Step::AttemptEnded { verdict, usage, .. } => {
                let mut attributes = usage.as_ref().map(usage_attributes).unwrap_or_default();
                if let Verdict::Failed(failure) = verdict {
                    attributes.push(text("error.type", &failure.kind));
                }
                let has_failed = matches!(verdict, Verdict::Failed(_));
                self.end(worker, Level::Attempt, attributes, has_failed);
            }
            Step::PhaseEnded { outcome } => {
                let decision = outcome.decision.iter().map(|it| text("ralph.decision", it));
                self.end(worker, Level::Phase, decision.collect(), !outcome.succeeded);
            }
            Step::RunStopped {
                ending, verified, ..
            } => {
                let attributes = vec![
                    text("ralph.result", &ending.result),
                    KeyValue::new("ralph.verified", *verified),
                ];
                let has_failed = ending.result == RunResult::Failure;
                self.end(worker, Level::Run, attributes, has_failed);
                if let Err(error) = self.provider.shutdown_with_timeout(TIME_LIMIT) {
                    (self.warn)(format!("some traces were not sent: {error}"));
                }
            }
            _ => {}
        }
    }

    fn event(&self, _: &Event) {}
}

/// An attempt's tokens and cost. By OpenTelemetry's convention, input includes cached tokens.
fn usage_attributes(usage: &Usage) -> Vec<KeyValue> {
    let tokens = |key, count: u64| KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX));
    let cached = usage
        .cache_read_tokens
        .saturating_add(usage.cache_write_tokens);
    let input = usage.input_tokens.saturating_add(cached);
    let mut attributes = vec![
        tokens("gen_ai.usage.input_tokens", input),
        tokens("gen_ai.usage.output_tokens", usage.output_tokens),
    ];
    attributes.extend(usage.cost_usd.map(|it| KeyValue::new("ralph.cost_usd", it)));
    attributes
}

/// Sends the exporter's requests with the host's own client. It blocks only the exporter's thread.
#[derive(Debug)]
struct BlockingClient(ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for BlockingClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let response = self.0.run(request.map(|body| body.to_vec()))?;
        Ok(response.map(|_| Bytes::new()))
    }
}
