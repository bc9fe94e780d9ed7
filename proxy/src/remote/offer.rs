//! What a shared proxy tells a run about itself, so that a local proxy can forward to it and price its models.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_policy::api::Api;
use tollgate_policy::prices::CustomPrice;

#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub providers: Vec<OfferedProvider>,
    pub prices: BTreeMap<String, CustomPrice>,
    #[serde(default)]
    pub unpriced: Option<CustomPrice>,
    pub aliases: BTreeMap<String, Vec<String>>,
    /// The text of the operator's price file.
    pub catalog: Option<String>,
    /// The root that intercepted hosts are signed by, as PEM.
    pub ca: String,
}

#[derive(Serialize, Deserialize)]
pub struct OfferedProvider {
    pub name: String,
    pub api: Api,
    /// Of its base URL upstream, which decides the routes and fields that it knows.
    pub base_path: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    pub has_key: bool,
    pub takes_caller_key: bool,
}
