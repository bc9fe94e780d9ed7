//! The console: read-only pages over the ledger, with no outside asset. The templates escape every value.

mod access;
mod address;
mod index;
mod parts;
mod reading;
mod views;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::request::Parts;
use http::{HeaderValue, Response, StatusCode, header};
use tokio::runtime::Handle;
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tollgate_ledger::{self as ledger, utc_date};
use tollgate_proxy::host::{self, Body};

use self::address::Address;
use self::index::Index;
use self::parts::page::Page;
use self::reading::Reading;
pub use self::views::local::{LocalRun, LocalTable};
use crate::{Server, csv};

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
];
/// Just after a start, agents are reconnecting and need the store more.
const FOLLOW_AFTER: Duration = Duration::from_secs(5);
const FOLLOW_EVERY: Duration = Duration::from_secs(300);

/// An export can take many megabytes until its reader has it, so further ones wait.
static EXPORTS: Semaphore = Semaphore::const_new(4);

/// Anybody may ask, so pages take turns.
#[derive(Default)]
pub(crate) struct Console(Arc<Mutex<Index>>);

impl Console {
    /// Runs `work` on a thread that serves no calls.
    async fn with_index<T: Send + 'static>(
        &self,
        work: impl AsyncFnOnce(&mut Index) -> Result<T, ledger::Error> + Send + 'static,
    ) -> Result<T, ledger::Error> {
        let (mut index, runtime) = (self.0.clone().lock_owned().await, Handle::current());
        let done = tokio::task::spawn_blocking(move || runtime.block_on(work(&mut index))).await;
        done.unwrap_or_else(|error| Err(ledger::Error::Down(error.to_string())))
    }
}

/// Keeps the index close to the ledger, so that no page has much to read. It leaves the store alone half of the time.
pub(crate) async fn follow_ledger(server: Arc<Server>) {
    let mut pause = FOLLOW_AFTER;
    loop {
        tokio::time::sleep(pause).await;
        let (ledger, started) = (server.ledger.clone(), Instant::now());
        pause = match server.console.with_index(async move |index| index.read_ahead(&ledger).await).await {
            Ok(true) => started.elapsed().min(FOLLOW_AFTER),
            Ok(false) => FOLLOW_EVERY,
            Err(_) => FOLLOW_AFTER,
        };
    }
}

pub(crate) async fn answer(server: &Arc<Server>, request: &Parts, client: IpAddr) -> Response<Body> {
    let mut response = route(server, request, client).await;
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn route(server: &Arc<Server>, request: &Parts, client: IpAddr) -> Response<Body> {
    let run = match request.uri.path() {
        "/refresh.js" => return host::response(StatusCode::OK, "text/javascript", include_str!("refresh.js")),
        "/sign-in" => return access::sign_in(server, request, client).await,
        "/" | "/status" => None,
        path => match path.strip_prefix("/runs/").filter(|id| !id.contains('/')) {
            Some(id) => Some(id),
            None => return host::response(StatusCode::NOT_FOUND, "text/plain", "nothing is served at this path\n"),
        },
    };
    let Some(shows_people) = access::admit(server, request, client).await else { return access::challenge() };
    let query = request.uri.query().unwrap_or_default();
    let address = match Address::parse(run, query, utc_date(server.ledger.now())) {
        Ok(address) => address,
        Err(fault) => {
            return respond(server, &Address::home(run), &Page::failure(StatusCode::BAD_REQUEST, fault), None);
        }
    };
    let permit = if address.get("csv").is_some() { EXPORTS.acquire().await.ok() } else { None };
    server.store_all_details(Duration::ZERO).await;
    let (reader, fallback) = (server.clone(), address.clone());
    let work = async move |index: &mut Index| {
        index.prepare(&reader.ledger, &address).await?;
        let run = match &address.run {
            Some(id) => views::run::read(&reader, id).await?,
            None => None,
        };
        let reading = Reading::new(&reader, index, &address, shows_people);
        let page = match (&address.run, &run) {
            (None, _) => views::overview::page(&reading),
            (_, Some(run)) => views::run::page(&reading, run),
            _ => Page::failure(StatusCode::NOT_FOUND, "No run has this id. A run is kept for 35 days after it ends."),
        };
        Ok(respond(&reader, &address, &page, permit))
    };
    let answered = server.console.with_index(work).await;
    answered.unwrap_or_else(|error| {
        // A page goes on refreshing itself, but a program must not take it for the table that it asked for.
        let status = if fallback.get("csv").is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
        respond(server, &fallback, &Page { status, ..views::notices::without_ledger(&error) }, None)
    })
}

fn respond(
    server: &Server,
    address: &Address,
    page: &Page<'_>,
    export: Option<SemaphorePermit<'static>>,
) -> Response<Body> {
    let Some(id) = address.get("csv").filter(|_| page.status == StatusCode::OK) else {
        let html = page.render(address, &views::notices::facts(server));
        return host::response(page.status, "text/html; charset=utf-8", html);
    };
    let Some(section) = page.section(id) else {
        return host::response(StatusCode::NOT_FOUND, "text/plain", "this page has no table of that name\n");
    };
    let mut response =
        host::response(StatusCode::OK, csv::CONTENT_TYPE, host::attach(section.csv(address).into(), export));
    let name = format!("attachment; filename=\"tollgate-{}.csv\"", section.id());
    response.headers_mut().extend(name.try_into().ok().map(|name: HeaderValue| (header::CONTENT_DISPOSITION, name)));
    response
}
