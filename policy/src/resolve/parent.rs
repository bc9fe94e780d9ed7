//! The parent proxy: the policy's own, or else the one that Tollgate's environment names.

use percent_encoding::percent_decode_str;
use tollgate_diagnostics::Diagnostic;

use super::{Context, values};
use crate::endpoint::parse_url;
use crate::network::{HostList, ParentCredentials, ParentProxy, Scheme};
use crate::source::Source;

pub(super) fn resolve(sources: &[Source], context: Context<'_>) -> Result<Option<ParentProxy>, Diagnostic> {
    let written =
        sources.iter().rev().find_map(|source| Some((source, source.document.network.parent_proxy.as_ref()?)));
    let mut parent = match written {
        Some((_, url)) if url.trim().eq_ignore_ascii_case("none") => None,
        Some((source, url)) => Some(source.at("network").child("parent-proxy").check(parse(url))?),
        None => from_environment(context)?,
    };
    // These are checked even where there is no proxy, so that a policy is valid on every machine or on none.
    let mut unused = HostList::default();
    for source in sources {
        let (table, at) = (&source.document.network, source.at("network"));
        let no_proxy = parent.as_mut().map_or(&mut unused, |parent| &mut parent.no_proxy);
        for (entry, at) in at.items("no-proxy", &table.no_proxy) {
            at.check(entry.parse().and_then(|pattern| no_proxy.add(pattern, at.origin())))?;
        }
        if let Some(secret) = &table.parent_proxy_auth {
            let secret = at.child("parent-proxy-auth").check(values::secret(secret, source, context))?;
            if let Some(parent) = &mut parent {
                parent.credentials = Some(ParentCredentials::Source(secret));
            }
        }
    }
    Ok(parent)
}

fn from_environment(context: Context<'_>) -> Result<Option<ParentProxy>, Diagnostic> {
    // Lower case wins, as in curl.
    let first_set = |names: &[&'static str]| names.iter().find_map(|&name| Some((name, context.variable(name)?)));
    let Some((name, url)) = first_set(&["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"]) else {
        return Ok(None);
    };
    let (list_name, exempt) = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    let exempt: Vec<&str> = exempt.split([',', ' ']).collect();
    if exempt.contains(&"*") {
        return Ok(None);
    }
    // Going direct instead would quietly get round the company's proxy.
    let mut parent = parse(&url).map_err(|problem| {
        let hint = "correct the variable, or set `parent-proxy` under [network]: to an http:// URL, or to \"none\"";
        crate::source::error_at(&format!("${name}"), problem.hint(hint))
    })?;
    // Programs disagree on this list's syntax, so each skips the entries that it cannot read.
    for pattern in exempt.iter().filter_map(|entry| entry.parse().ok()) {
        let added = parent.no_proxy.add(pattern, list_name.into());
        added.map_err(|problem| crate::source::error_at(&format!("${list_name}"), problem))?;
    }
    Ok(Some(parent))
}

fn parse(text: &str) -> Result<ParentProxy, Diagnostic> {
    let hint =
        "write it like \"http://proxy.example.com:3128\", with any `/`, `#` or `?` in a password percent-encoded";
    if text.split_once("://").is_some_and(|(scheme, _)| !scheme.trim().eq_ignore_ascii_case("http")) {
        return Err(Diagnostic::new("the parent proxy must be an http:// proxy").hint(hint));
    }
    let (url, _, destination) = parse_url(text, Scheme::Http).map_err(|problem| problem.hint(hint))?;
    if &url[url::Position::BeforePath..] != "/" {
        return Err(Diagnostic::new("a proxy's URL has no path, and proxy scripts are not read").hint(hint));
    }
    let credentials = (!url.username().is_empty() || url.password().is_some()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        ParentCredentials::Inline(percent_decode_str(&pair).decode_utf8_lossy().into_owned().into())
    });
    Ok(ParentProxy { destination, credentials, no_proxy: HostList::default() })
}
