//! Which query parameters travel upstream.

use percent_encoding::percent_decode_str;
use tollgate_policy::api::{Api, Routes};

use super::{Kind, RouteRefusal};

// Names are in lower case and without punctuation, so that `$key`, `api-key` and `apiKey` are all found.

/// Credentials, and the choice of who pays.
const DROPPED: [&str; 13] = [
    "key",
    "apikey",
    "xapikey",
    "xgoogapikey",
    "token",
    "accesstoken",
    "oauthtoken",
    "bearertoken",
    "authorization",
    "subscriptionkey",
    "userproject",
    "quotauser",
    "userip",
];

/// What gateways read as the method, the shape of the reply, the upstream or a field of the request.
const REFUSED: [&str; 18] = [
    "alt",
    "fields",
    "callback",
    "method",
    "httpmethod",
    "xhttpmethodoverride",
    "model",
    "deployment",
    "provider",
    "apibase",
    "baseurl",
    "stream",
    "background",
    "n",
    "maxtokens",
    "maxcompletiontokens",
    "maxoutputtokens",
    "servicetier",
];

/// The query to send, with its `?`.
pub(super) fn clean(api: Api, kind: Kind, query: &str) -> Result<String, RouteRefusal> {
    let mut kept = String::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let decoded = percent_decode_str(name).decode_utf8_lossy();
        let letters = decoded.chars().filter(char::is_ascii_alphanumeric);
        let folded: String = letters.map(|letter| letter.to_ascii_lowercase()).collect();
        if DROPPED.contains(&folded.as_str()) {
            continue;
        }
        let plain = decoded.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"$-._[]".contains(&byte));
        let passes = match api.routes {
            Routes::Gemini | Routes::Vertex => google_passes(kind, &folded, value),
            // Its routes have no parameters, and a signature would have to cover them.
            Routes::Bedrock => continue,
            // Some servers also split a query at semicolons.
            _ => !REFUSED.contains(&folded.as_str()) && !value.contains(';'),
        };
        if !(plain && passes) {
            return Err(RouteRefusal::Parameter(name.chars().take(64).collect()));
        }
        kept.push(if kept.is_empty() { '?' } else { '&' });
        kept.push_str(pair);
    }
    Ok(kept)
}

/// Google binds any parameter that it does not know to a field of the request, so only known ones pass.
fn google_passes(kind: Kind, name: &str, value: &str) -> bool {
    match name {
        "alt" => matches!(&*percent_decode_str(value).decode_utf8_lossy(), "sse" | "json" | "json;enum-encoding=int"),
        _ if value.contains(';') => false,
        "prettyprint" | "beta" => true,
        "pagesize" | "pagetoken" | "filter" | "view" | "orderby" | "listallversions" => kind == Kind::ListModels,
        _ => false,
    }
}
