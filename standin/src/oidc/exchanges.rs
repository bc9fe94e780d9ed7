//! The exchanges of an ID token for an access token. An error names the field at fault.

use std::time::SystemTime;

use serde_json::{Map, Value, json};

use super::{
    ANTHROPIC_FEDERATION_RULE_ID, ANTHROPIC_ORGANIZATION_ID, ANTHROPIC_SERVICE_ACCOUNT_ID, ANTHROPIC_WORKSPACE_ID,
    AZURE_CLIENT_ID, Endpoint, GOOGLE_PROVIDER,
    issuer::{Grant, IdToken, Issuer},
};
use crate::origin::Received;

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

impl Issuer {
    pub(super) fn anthropic(&mut self, request: &Received) -> Result<Value, String> {
        if !request.header("anthropic-beta").is_some_and(|betas| betas.contains("oidc-federation-2026-04-01")) {
            return Err("anthropic-beta does not turn federation on".into());
        }
        let mut fields = Fields::json(request)?;
        fields.expect("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer")?;
        fields.expect("federation_rule_id", ANTHROPIC_FEDERATION_RULE_ID)?;
        fields.expect("organization_id", ANTHROPIC_ORGANIZATION_ID)?;
        fields.expect("service_account_id", ANTHROPIC_SERVICE_ACCOUNT_ID)?;
        fields.allow("workspace_id", ANTHROPIC_WORKSPACE_ID)?;
        let assertion = self.verified(&fields.last("assertion")?, &["https://api.anthropic.com"])?;
        if std::mem::replace(&mut assertion.exchanged, true) {
            return Err("the assertion has been used before".into());
        }
        Ok(self.grant(Endpoint::Anthropic, "sk-ant-oat01-"))
    }

    pub(super) fn azure(&mut self, request: &Received) -> Result<Value, String> {
        let mut fields = Fields::form(request)?;
        fields.expect("grant_type", "client_credentials")?;
        fields.expect("client_id", AZURE_CLIENT_ID)?;
        fields.expect("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")?;
        fields.expect("scope", "https://cognitiveservices.azure.com/.default")?;
        self.verified(&fields.last("client_assertion")?, &["api://AzureADTokenExchange"])?;
        Ok(self.grant(Endpoint::Azure, "azure-"))
    }

    pub(super) fn google(&mut self, request: &Received) -> Result<Value, String> {
        let resource = format!("//iam.googleapis.com/{GOOGLE_PROVIDER}");
        let mut fields = Fields::json(request).or_else(|_| Fields::form(request))?;
        fields.expect("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange")?;
        fields.expect("audience", &resource)?;
        fields.expect("scope", GOOGLE_SCOPE)?;
        fields.expect("requested_token_type", "urn:ietf:params:oauth:token-type:access_token")?;
        fields.expect("subject_token_type", "urn:ietf:params:oauth:token-type:jwt")?;
        self.verified(&fields.last("subject_token")?, &[GOOGLE_PROVIDER, &resource, &format!("https:{resource}")])?;
        Ok(self.grant(Endpoint::Google, "ya29.federated-"))
    }

    pub(super) fn google_impersonation(&mut self, request: &Received) -> Result<Value, String> {
        if self.live_grant(request.bearer()) != Some(Endpoint::Google) {
            return Err("the bearer is not a live federated token".into());
        }
        let mut fields = Fields::json(request)?;
        fields.allow("lifetime", "3600s")?;
        if fields.last("scope")? != json!([GOOGLE_SCOPE]) {
            return Err("scope is wrong".into());
        }
        let expires = humantime::format_rfc3339_seconds(SystemTime::now() + self.config.access_token_lifetime);
        let granted = self.grant(Endpoint::GoogleImpersonation, "ya29.account-");
        Ok(json!({ "accessToken": granted["access_token"], "expireTime": expires.to_string() }))
    }

    fn verified(&mut self, token: &Value, audiences: &[&str]) -> Result<&mut IdToken, String> {
        match token.as_str().and_then(|token| self.id_tokens.get_mut(token)) {
            None => Err("the ID token is not from this issuer".into()),
            Some(token) if token.expires <= SystemTime::now() => Err("the ID token has expired".into()),
            Some(token) if !audiences.contains(&&*token.audience) => Err("the ID token has the wrong audience".into()),
            Some(token) => Ok(token),
        }
    }

    fn grant(&mut self, from: Endpoint, prefix: &str) -> Value {
        let (token, lifetime) = (format!("{prefix}{:032x}", fastrand::u128(..)), self.config.access_token_lifetime);
        self.access_tokens.insert(token.clone(), Grant { from, expires: SystemTime::now() + lifetime });
        json!({ "access_token": token, "token_type": "Bearer", "expires_in": lifetime.as_secs() })
    }
}

/// The fields of a request that have not been checked yet.
struct Fields(Map<String, Value>);

impl Fields {
    fn json(request: &Received) -> Result<Self, String> {
        require_content_type(request, "application/json")?;
        serde_json::from_slice(&request.body).map(Self).map_err(|error| error.to_string())
    }

    fn form(request: &Received) -> Result<Self, String> {
        require_content_type(request, "application/x-www-form-urlencoded")?;
        Ok(Self(url::form_urlencoded::parse(&request.body).map(|(name, value)| (name.into(), value.into())).collect()))
    }

    fn expect(&mut self, name: &str, wanted: &str) -> Result<(), String> {
        match self.0.remove(name) {
            Some(value) if value == wanted => Ok(()),
            _ => Err(format!("{name} must be {wanted}")),
        }
    }

    fn allow(&mut self, name: &str, wanted: &str) -> Result<(), String> {
        if self.0.contains_key(name) { self.expect(name, wanted) } else { Ok(()) }
    }

    /// Takes the one field that should be left.
    fn last(mut self, name: &str) -> Result<Value, String> {
        let value = self.0.remove(name).ok_or_else(|| format!("{name} is missing"))?;
        self.0.keys().next().map_or(Ok(value), |unknown| Err(format!("{unknown} is not a known field")))
    }
}

fn require_content_type(request: &Received, wanted: &str) -> Result<(), String> {
    let matches = request.header("content-type").is_some_and(|given| given.starts_with(wanted));
    if matches { Ok(()) } else { Err(format!("content-type must be {wanted}")) }
}
