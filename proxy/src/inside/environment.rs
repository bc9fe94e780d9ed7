//! The variables that lead programs to the proxy, with a placeholder wherever they expect a key.

use tollgate_policy::api::Api;

use super::PROXY_PORT;
use crate::random_text;
use crate::run::Run;
use crate::run::ports::{AWF_ADDRESS, AWF_NAME, ProviderPort};

/// Points a provider's clients at `base_url`, with `key` as their key.
pub fn wire_provider(port: &ProviderPort, base_url: &str, key: &str, set: &mut impl FnMut(&[&str], &str)) {
    let wiring = &port.api.clients;
    let url = format!("{base_url}{}", wiring.url_path);
    if port.number == port.api.port {
        set(wiring.url_variables, &url);
        set(wiring.key_variables, key);
        if let Some(region) = port.upstream.as_ref().and_then(|upstream| upstream.config.region.as_ref()) {
            set(&["AWS_REGION", "AWS_DEFAULT_REGION"], region);
        }
    } else {
        let stem = port.name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        set(&[&format!("{stem}_BASE_URL")], &url);
        set(&[&format!("{stem}_API_KEY")], key);
    }
}

pub(super) fn variables(run: &Run) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut set =
        |names: &[&str], value: &str| variables.extend(names.iter().map(|name| ((*name).to_owned(), value.to_owned())));
    set(&["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], &format!("http://127.0.0.1:{PROXY_PORT}"));
    set(&["NO_PROXY", "no_proxy"], &format!("localhost,127.0.0.1,::1,0.0.0.0,{AWF_NAME},{AWF_ADDRESS}"));

    // Its telemetry and update checks would only be refused, and fill the summary.
    set(&["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"], "1");

    for port in ProviderPort::all(&run.gate).iter().filter(|port| port.upstream.is_some()) {
        let placeholder = format!("{}tollgate{}", port.api.clients.key_prefix, random_text(28));
        wire_provider(port, &run.gate.deployment.url_of(port), &placeholder, &mut |names, value| {
            if port.api.is_on_aws() && names == port.api.clients.key_variables {
                // AWS's SDKs send no API key over plain HTTP, and with no credentials they look for an EC2 machine's.
                set(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], value);
                set(&["AWS_EC2_METADATA_DISABLED"], "true");
            } else {
                set(names, value);
            }
        });
    }

    let is_on = |api| run.gate.providers.iter().any(|it| it.config.api == api && it.config.is_built_in());
    if is_on(Api::Bedrock) && !is_on(Api::Anthropic) {
        set(&["CLAUDE_CODE_USE_BEDROCK"], "1");
    }

    let mut git_settings = Vec::new();
    for (credential, placeholder) in run.gate.policy.credentials.iter().zip(&run.placeholders) {
        set(&[&credential.name], placeholder);
        // Git reads no token from a variable, so it gets a helper that answers with the placeholder.
        let helper = format!("!f() {{ echo username=x-access-token; echo password={placeholder}; }}; f");
        let hosts = credential.hosts.iter().filter(|_| credential.header == "authorization");
        git_settings
            .extend(hosts.map(|host| (format!("credential.https://{}.helper", host.authority(443)), helper.clone())));
    }
    for (index, (key, value)) in git_settings.iter().enumerate() {
        set(&[&format!("GIT_CONFIG_KEY_{index}")], key);
        set(&[&format!("GIT_CONFIG_VALUE_{index}")], value);
    }
    if !git_settings.is_empty() {
        set(&["GIT_CONFIG_COUNT"], &git_settings.len().to_string());
    }
    variables
}
