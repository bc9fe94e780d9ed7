use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use serde_json::{Value, json};
use tollgate_standin::{
    oidc::{self, Endpoint, Oidc},
    provider::Provider,
};

use crate::{Fetched, curl};

fn fetch(oidc: &Oidc, url: &str, arguments: &[&str]) -> Fetched {
    curl(oidc.address(), oidc.origin().ca_pem(), url, arguments)
}

#[test]
fn an_id_token_verifies_against_the_published_key() {
    let oidc = Oidc::start(Default::default()).unwrap();
    let [(_, url), (_, bearer)] = oidc.actions_env();
    assert_eq!(fetch(&oidc, &url, &[]).status, 401);
    let reply = fetch(&oidc, &format!("{url}&audience=a%3Ab"), &["--oauth2-bearer", &bearer]).json();
    let discovery = fetch(&oidc, &oidc.url(Endpoint::Discovery), &[]).json();
    let keys = fetch(&oidc, discovery["jwks_uri"].as_str().unwrap(), &[]).json();

    let decode = |text: &str| URL_SAFE_NO_PAD.decode(text).unwrap();
    let [n, e] = ["n", "e"].map(|part| decode(keys["keys"][0][part].as_str().unwrap()));
    let (signed, signature) = reply["value"].as_str().unwrap().rsplit_once('.').unwrap();
    RsaPublicKeyComponents { n, e }.verify(&RSA_PKCS1_2048_8192_SHA256, signed.as_bytes(), &decode(signature)).unwrap();
    let claims: Value = serde_json::from_slice(&decode(signed.split_once('.').unwrap().1)).unwrap();
    assert_eq!((&claims["aud"], &claims["iss"]), (&json!("a:b"), &discovery["issuer"]));
}

#[test]
fn an_exchanged_token_works_at_its_own_provider_until_revoked() {
    let oidc = Oidc::start(Default::default()).unwrap();
    let provider = Provider::start(oidc.trusted_by(Default::default())).unwrap();
    let exchange = |audience| {
        let form = format!(
            "grant_type=client_credentials&client_id={}&scope=https://cognitiveservices.azure.com/.default\
             &client_assertion_type=urn:ietf:params:oauth:client-assertion-type:jwt-bearer&client_assertion={}",
            oidc::AZURE_CLIENT_ID,
            oidc.id_token(audience, &Value::Null),
        );
        fetch(&oidc, &oidc.url(Endpoint::Azure), &["-d", &form])
    };
    assert_eq!(exchange("someone else").status, 400);
    oidc.fail(Endpoint::Azure, 503, 1);
    assert_eq!(exchange("api://AzureADTokenExchange").status, 503);
    let granted = exchange("api://AzureADTokenExchange").json();

    let bearer = ["--oauth2-bearer", granted["access_token"].as_str().unwrap()];
    let list = |url| curl(provider.address(), provider.ca_pem(), url, &bearer).status;
    assert_eq!(list("https://api.openai.com/v1/models"), 200);
    assert_eq!(list("https://api.anthropic.com/v1/models"), 401);
    oidc.revoke_access_tokens();
    assert_eq!(list("https://api.openai.com/v1/models"), 401);
}
