//! What a shared proxy tells a run about itself, so that a local proxy can forward to it and price its models.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_policy::api::Api;
use tollgate_policy::prices::CustomPrice;

#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) providers: Vec<OfferedProvider>,
    pub(crate) prices: BTreeMap<String, CustomPrice>,
    pub(crate) aliases: BTreeMap<String, Vec<String>>,
    /// The text of the operator's price file.
    pub(crate) catalog: Option<String>,
    /// The root that intercepted hosts are signed by, as PEM.
    pub(crate) ca: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OfferedProvider {
    pub(crate) name: String,
    pub(crate) api: Api,
    /// Of its base URL upstream, which decides the routes and fields that it knows.
    pub(crate) base_path: String,
    pub(crate) has_key: bool,
    pub(crate) takes_caller_key: bool,
}
