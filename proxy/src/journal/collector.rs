//! Sends spans to the collector that the usual `OTEL_*` variables name, by OTLP over HTTP. No call waits for it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hex::FromHex;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tollgate_net::body;
use tollgate_policy::{Destination, Endpoint};

use super::LOST_SPANS;
use super::otlp::Encoding;
use super::spans::{Span, text};
use crate::secret::{Environment, sensitive};
use crate::upstream::{Dialer, HttpClient};

const GROUP_TIME: Duration = Duration::from_millis(500);
/// Spans past this are dropped and counted, so that a slow collector cannot use up memory.
const MAX_WAITING: usize = 4096;
const MAX_PER_REQUEST: usize = 512;

pub(crate) struct Collector {
    http: HttpClient,
    endpoint: Endpoint,
    headers: HeaderMap,
    encoding: Encoding,
    resource: BTreeMap<String, String>,
    /// The trace and span of `TRACEPARENT`.
    parent: Option<([u8; 16], [u8; 8])>,
    waiting: Mutex<Vec<Vec<u8>>>,
    sending: tokio::sync::Mutex<()>,
}

impl Collector {
    /// As in OpenTelemetry's own libraries, a setting that cannot be used turns tracing off, and stops nothing else.
    pub(crate) fn from_environment(dialer: &Arc<Dialer>, environment: Environment<'_>) -> Option<Arc<Self>> {
        let variable =
            |name: &str| environment(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let setting = |name| {
            variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"))
                .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
        };
        let is = |name, wanted| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(wanted));
        let base =
            || variable("OTEL_EXPORTER_OTLP_ENDPOINT").map(|url| format!("{}/v1/traces", url.trim_end_matches('/')));
        let url = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(base)?;
        if is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return None;
        }
        let protocol = setting("PROTOCOL");
        let Some(endpoint) = endpoint(&url).filter(|_| protocol.as_deref() != Some("grpc")) else {
            tracing::warn!(
                "no spans are sent: the OTLP endpoint must be an http or https URL, and the protocol not grpc"
            );
            return None;
        };
        let header =
            |(name, value): (String, String)| Some((HeaderName::try_from(name).ok()?, sensitive(value.into_bytes())));
        let mut resource = BTreeMap::from([("service.name".to_owned(), "tollgate".to_owned())]);
        resource.extend(pairs(variable("OTEL_RESOURCE_ATTRIBUTES")));
        resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".to_owned(), name)));
        Some(Arc::new(Self {
            http: HttpClient::sharing(dialer.clone(), environment),
            endpoint,
            headers: pairs(setting("HEADERS")).into_iter().filter_map(header).collect(),
            encoding: if protocol.as_deref() == Some("http/json") { Encoding::Json } else { Encoding::Protobuf },
            resource,
            parent: variable("TRACEPARENT").and_then(|text| parent(&text)),
            waiting: Mutex::default(),
            sending: tokio::sync::Mutex::default(),
        }))
    }

    /// They usually hold the collector's key.
    pub(crate) fn header_values(&self) -> impl Iterator<Item = &str> {
        self.headers.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next())
    }

    /// All spans of one run make one trace, on whichever replica they arise.
    pub(super) fn add(self: &Arc<Self>, span: &Span<'_>, run: &str) {
        let span = match &self.parent {
            Some((trace, parent)) => self.encoding.span(span, trace, parent),
            None => self.encoding.span(span, &Vec::from_iter(run.bytes().chain([0; 16]).take(16)), &[]),
        };
        let mut waiting = self.waiting.lock();
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| waiting.len() < MAX_WAITING) else {
            return LOST_SPANS.add(1);
        };
        waiting.push(span);
        let pause = match waiting.len() {
            1 => GROUP_TIME,
            MAX_PER_REQUEST => Duration::ZERO,
            _ => return,
        };
        let collector = self.clone();
        runtime.spawn(async move {
            tokio::time::sleep(pause).await;
            collector.flush().await;
        });
    }

    pub(crate) async fn flush(&self) {
        let _turn = self.sending.lock().await;
        let spans = std::mem::take(&mut *self.waiting.lock());
        for spans in spans.chunks(MAX_PER_REQUEST) {
            if !self.send(spans).await {
                LOST_SPANS.add(spans.len());
            }
        }
    }

    async fn send(&self, spans: &[Vec<u8>]) -> bool {
        let resource = Vec::from_iter(self.resource.iter().map(|(name, value)| (name.into(), text(value))));
        let bytes = self.encoding.request(&resource, spans);
        let Ok(mut request) = Request::post(&self.endpoint.target).body(body::full(bytes)) else { return false };
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(self.encoding.content_type()));
        self.http.ask(&self.endpoint, request, Arc::default()).await.is_ok_and(|(status, _)| status.is_success())
    }
}

/// A collector inside a cluster usually speaks plain HTTP, so that is allowed here, unlike for a provider.
fn endpoint(url: &str) -> Option<Endpoint> {
    let url = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let destination = Destination::parse(url.host_str()?, url.port_or_known_default()).ok()?;
    Some(Endpoint {
        tls: url.scheme() == "https",
        destination,
        target: url[url::Position::BeforePath..url::Position::AfterQuery].into(),
    })
}

/// Reads `name=value,name=value`, where a value may be percent-encoded.
fn pairs(list: Option<String>) -> Vec<(String, String)> {
    let pair = |(name, value): (&str, &str)| {
        (name.trim().to_owned(), percent_decode_str(value.trim()).decode_utf8_lossy().into_owned())
    };
    list.unwrap_or_default().split(',').filter_map(|item| item.split_once('=')).map(pair).collect()
}

fn parent(header: &str) -> Option<([u8; 16], [u8; 8])> {
    let [_, trace, span, _] = header.split('-').collect::<Vec<_>>()[..] else { return None };
    FromHex::from_hex(trace).ok().zip(FromHex::from_hex(span).ok())
}
