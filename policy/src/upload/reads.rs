//! The POSTs that clients need in order to read, by kind of service.
//!
//! Any host may have a path that ends like one of these, so the body must also have the service's own form.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::{Head, MAX_READ, git, graphql, lfs, object};
use crate::glob;

pub(super) struct Service {
    /// `*` stands for anything, slashes included.
    paths: &'static [&'static str],
    pub(super) form: Form,
    pub(super) max_bytes: usize,
}

pub(super) enum Form {
    GitFetch,
    LfsDownload,
    GraphQl,
    /// A JSON object with none but these keys.
    Json(&'static [&'static str]),
    /// A JSON object of package names, each with a list of versions.
    Versions,
    /// A JSON list of package names.
    Names,
    /// A web form with none but these fields.
    Fields(&'static [&'static str]),
    Ocsp,
}

const SMALL: usize = 8 << 10;
const MEDIUM: usize = 1 << 20;
const GRAPHQL_PATHS: &[&str] = &["/graphql", "/api/graphql"];

const fn reads(paths: &'static [&'static str], form: Form, max_bytes: usize) -> Service {
    Service { paths, form, max_bytes }
}

const SERVICES: &[Service] = &[
    // Git and Git LFS.
    reads(&["*/git-upload-pack"], Form::GitFetch, MAX_READ),
    reads(&["*/objects/batch"], Form::LfsDownload, MEDIUM),
    reads(&["*/info/lfs/locks/verify"], Form::Json(&["ref", "cursor", "limit"]), SMALL),
    // GraphQL queries.
    reads(GRAPHQL_PATHS, Form::GraphQl, MEDIUM),
    // Audits: npm and its kin, Composer, OSV, and Sonatype's index.
    reads(&["*/-/npm/v1/security/advisories/bulk"], Form::Versions, MAX_READ),
    reads(
        &["*/-/npm/v1/security/audits", "*/-/npm/v1/security/audits/quick"],
        Form::Json(&[
            "name",
            "version",
            "lockfileVersion",
            "requires",
            "dependencies",
            "install",
            "remove",
            "metadata",
            "dev",
        ]),
        MAX_READ,
    ),
    reads(&["/api/security-advisories"], Form::Fields(&["packages", "updatedSince"]), MEDIUM),
    reads(
        &["/v1/query", "/v1/querybatch"],
        Form::Json(&["queries", "commit", "version", "package", "page_token"]),
        MEDIUM,
    ),
    reads(&["/api/v3/component-report"], Form::Json(&["coordinates"]), MEDIUM),
    // Searches: npms, MetaCPAN and the Snap Store.
    reads(&["/v2/package/mget"], Form::Names, MEDIUM),
    reads(&["/v1/*/_search"], Form::Json(&["query", "filter", "fields", "_source", "size", "from", "sort"]), SMALL),
    reads(&["/v2/snaps/refresh"], Form::Json(&["context", "actions", "fields", "assertion-max-formats"]), MEDIUM),
    // A container registry's token service.
    reads(
        &["/token", "/oauth2/token", "/v2/token", "/v2/auth"],
        Form::Fields(&[
            "grant_type",
            "service",
            "scope",
            "client_id",
            "access_type",
            "refresh_token",
            "username",
            "password",
        ]),
        SMALL,
    ),
    // Certificate status. Responders answer at any path.
    reads(&["*"], Form::Ocsp, SMALL),
];

/// The service that a request could be a read of, going by its head.
pub(super) fn service(head: &Head<'_>, path: &str) -> Option<&'static Service> {
    // To the server, an escaped slash is part of a name, such as that of a file to store.
    if head.method != "POST" || head.target.contains('?') || head.target.to_ascii_lowercase().contains("%2f") {
        return None;
    }
    let is_ocsp = head.media_type() == "application/ocsp-request";
    let mut candidates = SERVICES.iter().filter(|service| matches!(service.form, Form::Ocsp) == is_ocsp);
    candidates.find(|service| service.paths.iter().any(|pattern| glob::matches(pattern, path)))
}

pub(super) fn is_graphql(path: &str) -> bool {
    GRAPHQL_PATHS.contains(&path)
}

impl Form {
    pub(super) fn holds(&self, head: &Head<'_>, body: &[u8]) -> bool {
        match self {
            Self::GitFetch => head.media_type() == "application/x-git-upload-pack-request" && git::is_fetch(body),
            Self::Ocsp => !head.has_login && is_ocsp_request(body),
            Self::Fields(known) => {
                let is_known = |name: &str| known.contains(&name.split('[').next().unwrap_or(name));
                head.media_type() == "application/x-www-form-urlencoded"
                    && url::form_urlencoded::parse(body).all(|(name, _)| is_known(&name))
            }
            _ if !head.is_json(body) => false,
            Self::LfsDownload => lfs::is_download(body),
            Self::GraphQl => graphql::is_read(body),
            Self::Json(known) => object::<BTreeMap<String, IgnoredAny>>(body)
                .is_some_and(|fields| fields.keys().all(|key| known.contains(&key.as_str()))),
            Self::Versions => object::<BTreeMap<String, Vec<String>>>(body).is_some(),
            Self::Names => serde_json::from_slice::<Vec<String>>(body).is_ok(),
        }
    }
}

/// One DER sequence that fills the body, and begins with another (RFC 6960, section 4.1.1).
fn is_ocsp_request(body: &[u8]) -> bool {
    let (length, content) = match body {
        [0x30, 0x82, high, low, content @ ..] => (u16::from_be_bytes([*high, *low]), content),
        [0x30, 0x81, length, content @ ..] | [0x30, length @ 0..=0x7f, content @ ..] => (u16::from(*length), content),
        _ => return false,
    };
    usize::from(length) == content.len() && content.starts_with(&[0x30])
}
