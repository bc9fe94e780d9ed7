//! AWS regions, and the places where the usual AWS credentials keep their secrets.

use tollgate_diagnostics::Diagnostic;

use super::Context;
use crate::endpoint::BaseUrl;
use crate::provider::{KeySource, Provider, SecretSource};

pub(super) const SET_REGION: &str = "set `region`, such as \"us-east-1\", or the variable AWS_REGION";

fn is_region(text: &str) -> bool {
    let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    text.rsplit_once('-').is_some_and(|(words, number)| {
        words.contains('-') && words.split('-').all(is_word) && number.parse::<u8>().is_ok()
    })
}

pub(super) fn written_region(text: &str) -> Result<String, Diagnostic> {
    let region = Some(text.trim()).filter(|text| is_region(text)).map(String::from);
    region.ok_or_else(|| Diagnostic::new("this is not an AWS region").hint("write it like \"us-east-1\""))
}

/// The region in an AWS host, or else the environment's. A stand-in has one whatever the environment holds.
pub(super) fn usual_region(base_url: Option<&BaseUrl>, context: Context<'_>) -> Option<String> {
    let host = base_url.map(|url| url.destination.host.to_string()).unwrap_or_default();
    let in_host = host.split('.').skip(1).map(String::from);
    let variables = ["AWS_REGION", "AWS_DEFAULT_REGION"].into_iter().filter_map(|name| context.variable(name));
    let for_stand_in = context.all_providers.then(|| "us-east-1".to_owned());
    in_host.chain(variables).chain(for_stand_in).find_map(|text| written_region(&text).ok())
}

pub(super) fn signing_region(provider: &Provider) -> Result<&str, Diagnostic> {
    provider.region.as_deref().ok_or_else(|| Diagnostic::new("signing for AWS needs a region").hint(SET_REGION))
}

pub(super) fn host_in(template: &str, region: &str) -> String {
    template.replace("{region}", region) + if region.starts_with("cn-") { ".cn" } else { "" }
}

pub(super) fn usual_credentials(context: Context<'_>) -> KeySource {
    let variables =
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_CONTAINER_AUTHORIZATION_TOKEN"];
    let in_home = |variable, name| {
        context.variable(variable).or_else(|| Some(format!("{}/.aws/{name}", context.variable("HOME")?)))
    };
    let files = [
        in_home("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        in_home("AWS_CONFIG_FILE", "config"),
        context.variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
        context.variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
    ];
    let files = files.into_iter().flatten().map(|path| SecretSource::File(path.into()));
    KeySource::Aws(variables.into_iter().map(|name| SecretSource::Env(name.into())).chain(files).collect())
}
