//! The models that a provider offers, fetched in the background when first wanted.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue, StatusCode};
use jiff::Timestamp;
use tokio::sync::watch;
use tollgate_dialects::model_list::{self, ListedModel};
use tollgate_dialects::route;
use tollgate_policy::prices::ModelPrice;

use super::upstream::Upstream;
use crate::upstream::FetchError;

const KEEP_LIST: Duration = Duration::from_secs(3600);
const KEEP_FAILURE: Duration = Duration::from_secs(5);

pub(crate) struct ModelList {
    /// Sorted.
    pub(crate) ids: Vec<String>,
    pub(crate) models: Vec<ListedModel>,
    pub(crate) observed_at: Timestamp,
}

impl ModelList {
    pub(crate) fn price(&self, id: &str) -> Option<Arc<ModelPrice>> {
        self.models[self.ids.binary_search_by(|listed| listed.as_str().cmp(id)).ok()?].price.clone()
    }
}

/// The list, or why there is none.
pub(crate) type Discovery = Result<Arc<ModelList>, ListError>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ListError {
    #[error("this provider has no model list")]
    NoList,
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error("its answer is not a model list")]
    Unreadable,
}

#[derive(Default)]
struct State {
    latest: Option<Discovery>,
    fresh_until: Option<Instant>,
    fetching: bool,
}

#[derive(Default)]
pub(crate) struct Listing(watch::Sender<State>);

impl Upstream {
    /// What is known now. `None` until the first attempt has ended.
    pub(crate) fn discovered(&self) -> Option<Discovery> {
        self.listing.0.borrow().latest.clone()
    }

    /// Starts a fetch unless the list is fresh.
    pub(crate) fn discover(self: &Arc<Self>) {
        let is_due = |state: &State| !state.fetching && state.fresh_until.is_none_or(|until| Instant::now() >= until);
        if !is_due(&self.listing.0.borrow()) {
            return;
        }
        if self.listing.0.send_if_modified(|state| is_due(state) && !std::mem::replace(&mut state.fetching, true)) {
            let upstream = self.clone();
            tokio::spawn(async move {
                let fetched = upstream.fetch_list().await;
                upstream.listing.0.send_modify(|state| {
                    state.fetching = false;
                    state.fresh_until = Some(Instant::now() + if fetched.is_ok() { KEEP_LIST } else { KEEP_FAILURE });
                    // An old list is better than none.
                    if fetched.is_ok() || !matches!(state.latest, Some(Ok(_))) {
                        state.latest = Some(fetched);
                    }
                });
            });
        }
    }

    /// Waits for the list if there is none yet.
    pub(crate) async fn offer(self: &Arc<Self>) -> Discovery {
        self.discover();
        let mut changes = self.listing.0.subscribe();
        let known = changes.wait_for(|state| !state.fetching || matches!(state.latest, Some(Ok(_)))).await;
        known.ok().and_then(|state| state.latest.clone()).unwrap_or(Err(ListError::NoList))
    }

    async fn fetch_list(&self) -> Discovery {
        let api = self.vendor;
        let route =
            api.model_list.and_then(|target| route::classify(api, &self.config.base_url.path, "GET", target).ok());
        let target = route.and_then(|route| route.free_target(None)).ok_or(ListError::NoList)?;
        let mut headers = HeaderMap::new();
        if api.quirks.lists_prices {
            // The version whose list has prices.
            headers.insert("x-github-api-version", HeaderValue::from_static("2026-07-01"));
        }
        let (status, body) = self.ask(target, headers, Vec::new()).await.map_err(FetchError::from)?;
        if status != StatusCode::OK {
            return Err(FetchError::status(status, &body).into());
        }
        let mut models = model_list::parse(api, &body).ok_or(ListError::Unreadable)?;
        models.sort_by(|a, b| a.id.cmp(&b.id));
        let ids = models.iter().map(|model| model.id.clone()).collect();
        Ok(Arc::new(ModelList { ids, models, observed_at: Timestamp::now() }))
    }
}
