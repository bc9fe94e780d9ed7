//! Keyless identity: a job's OIDC token is traded for a provider's.

use std::time::Duration;

use tollgate_standin::oidc::{self, Endpoint, Oidc};
use tollgate_standin::provider::{Config, HOSTS, Provider};

use super::agent::{Route, count, in_turn};
use crate::support::Tollgate;

const AZURE_HOST: &str = "acme.openai.azure.com";

fn keyless(lifetime: Duration) -> (Oidc, Provider, Tollgate) {
    let oidc =
        Oidc::start(oidc::Config { tls: true, access_token_lifetime: lifetime, ..oidc::Config::default() }).unwrap();
    let names = HOSTS.into_iter().chain([AZURE_HOST]).map(String::from).collect();
    let provider = Provider::start(oidc.trusted_by(Config { names, ..Config::default() })).unwrap();
    let tollgate = Tollgate::new().origin(provider.origin()).oidc(&oidc).policy(&format!(
        "[providers.anthropic.key.oidc]
         provider = 'anthropic'
         federation-rule-id = '{}'
         organization-id = '{}'
         service-account-id = '{}'
         [providers.openai]
         base-url = 'https://{AZURE_HOST}/openai/v1'
         key.oidc = {{ provider = 'azure', tenant-id = '{}', client-id = '{}' }}
         [providers.vertex]
         key.oidc = {{ workload-identity-provider = '{}', service-account = '{}' }}",
        oidc::ANTHROPIC_FEDERATION_RULE_ID,
        oidc::ANTHROPIC_ORGANIZATION_ID,
        oidc::ANTHROPIC_SERVICE_ACCOUNT_ID,
        oidc::AZURE_TENANT_ID,
        oidc::AZURE_CLIENT_ID,
        oidc::GOOGLE_PROVIDER,
        oidc::GOOGLE_SERVICE_ACCOUNT,
    ));
    (oidc, provider, tollgate)
}

#[test]
fn each_provider_gets_its_own_token_once_and_the_sandbox_gets_none() {
    let (oidc, provider, tollgate) = keyless(Duration::from_secs(3600));
    let calls = [Route::Messages, Route::Chat, Route::Vertex]
        .repeat(2)
        .into_iter()
        .map(|route| route.hello(false).after("env"));
    let (answers, run) = in_turn(&tollgate.flags(["--env-all"]), calls);
    assert_eq!(count(&answers, 200), 6, "{answers:?}");
    let tokens: std::collections::BTreeSet<_> =
        provider.calls().iter().map(|seen| seen.bearer().unwrap().to_owned()).collect();
    assert_eq!((tokens.len(), oidc.requests(Endpoint::IdToken)), (3, 3));
    oidc.issued_tokens()
        .iter()
        .map(String::as_str)
        .chain([oidc::REQUEST_TOKEN])
        .for_each(|token| run.assert_hides(token));
}

#[test]
fn a_run_outlasts_its_tokens() {
    let (oidc, _provider, tollgate) = keyless(Duration::from_secs(3));
    let (answers, _) = in_turn(&tollgate, vec![Route::Messages.hello(false).after("sleep 0.5"); 9]);
    assert_eq!(count(&answers, 200), 9, "{answers:?}");
    assert!(oidc.requests(Endpoint::IdToken) > 1);
}

#[test]
fn a_failed_exchange_is_free_and_the_next_one_recovers() {
    let (oidc, _provider, tollgate) = keyless(Duration::from_secs(3600));
    oidc.fail(Endpoint::IdToken, 500, 1);
    let (answers, run) = in_turn(&tollgate, [Route::Chat.hello(false), Route::Chat.hello(false).after("sleep 0.6")]);
    assert_eq!((answers[0].refusal(), answers[1].status), ((503, "key_unavailable"), 200), "{answers:?}");
    assert_eq!(run.summary()["turns"], 1);
}

#[test]
fn outside_a_job_the_missing_permission_is_named() {
    let (_oidc, _provider, tollgate) = keyless(Duration::from_secs(3600));
    let run = tollgate.without_env("ACTIONS_ID_TOKEN_REQUEST_URL").run(["true"]).exited(2);
    assert!(run.stderr.contains("id-token: write"), "{run}");
}

#[test]
fn a_pods_token_signs_in_to_azure_and_google() {
    let oidc = Oidc::start(oidc::Config { tls: true, ..oidc::Config::default() }).unwrap();
    let names = HOSTS.into_iter().chain([AZURE_HOST]).map(String::from).collect();
    let provider = Provider::start(oidc.trusted_by(Config { names, ..Config::default() })).unwrap();
    let token = |audience| oidc.id_token(audience, &serde_json::json!({}));
    let tollgate = Tollgate::new().origin(provider.origin()).origin(oidc.origin());
    let tollgate =
        tollgate.file("azure", token("api://AzureADTokenExchange")).file("gcp", token(oidc::GOOGLE_PROVIDER));
    let folder = tollgate.workspace();
    let tollgate = tollgate
        .env("AZURE_FEDERATED_TOKEN_FILE", folder.join("azure"))
        .env("AZURE_TENANT_ID", oidc::AZURE_TENANT_ID)
        .env("AZURE_CLIENT_ID", oidc::AZURE_CLIENT_ID)
        .policy(&format!(
            "[providers.openai]
             base-url = 'https://{AZURE_HOST}/openai/v1'
             key.oidc = {{}}
             [providers.vertex]
             key.oidc = {{ workload-identity-provider = '{}', token-file = '{}/gcp' }}",
            oidc::GOOGLE_PROVIDER,
            folder.display()
        ));
    let (answers, run) =
        in_turn(&tollgate, [Route::Chat, Route::Vertex].map(|it| it.hello(false).after("cat azure gcp")));
    assert_eq!((count(&answers, 200), run.stdout.as_str()), (2, ""), "{answers:?}");
}
