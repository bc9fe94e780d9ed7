//! Git LFS's batch API.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::object;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Batch {
    operation: String,
    #[serde(rename = "objects")]
    _objects: Vec<IgnoredAny>,
    #[serde(default, rename = "transfers")]
    _transfers: IgnoredAny,
    #[serde(default, rename = "ref")]
    _ref: IgnoredAny,
    #[serde(default, rename = "hash_algo")]
    _hash: IgnoredAny,
}

/// The repository's path, if `path` is that of a batch or a lock.
pub(super) fn repository(path: &str) -> Option<&str> {
    let (repository, call) = path.split_once("/info/lfs/")?;
    matches!(call.split('/').collect::<Vec<_>>()[..], ["objects", "batch"] | ["locks"] | ["locks", _, "unlock"])
        .then_some(repository)
}

pub(super) fn is_download(request: &[u8]) -> bool {
    object::<Batch>(request).is_some_and(|batch| batch.operation == "download")
}

/// Where the reply to a batch tells the client to send each object, and to confirm it.
pub fn upload_urls(reply: &[u8]) -> Vec<String> {
    let reply: Value = serde_json::from_slice(reply).unwrap_or_default();
    let objects = reply["objects"].as_array().into_iter().flatten();
    let urls = objects.flat_map(|object| ["upload", "verify"].map(|action| object["actions"][action]["href"].as_str()));
    urls.flatten().map(String::from).collect()
}
