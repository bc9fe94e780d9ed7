//! `key = { oidc = { … } }`, with every default filled in.

use tollgate_diagnostics::Diagnostic;

use crate::api::Api;
use crate::document::{AzureCloud, OidcProvider, OidcTable};
use crate::endpoint::Endpoint;
use crate::provider::Oidc;
use crate::source::At;

pub(super) fn resolve(table: &OidcTable, api: Api, at: At<'_>) -> Result<Oidc, Diagnostic> {
    let keys = Keys { table, at };
    match keys.issuer(api)? {
        OidcProvider::Anthropic => keys.anthropic(),
        OidcProvider::Azure => keys.azure(),
        OidcProvider::Google => keys.google(),
    }
}

struct Keys<'a> {
    table: &'a OidcTable,
    at: At<'a>,
}

impl Keys<'_> {
    /// The issuer that is named, or whose keys are used, or that the API usually has.
    fn issuer(&self, api: Api) -> Result<OidcProvider, Diagnostic> {
        use OidcProvider::{Anthropic, Azure, Google};
        let table = self.table;
        let keys = [
            (Anthropic, "federation-rule-id", table.federation_rule_id.is_some()),
            (Anthropic, "organization-id", table.organization_id.is_some()),
            (Anthropic, "service-account-id", table.service_account_id.is_some()),
            (Anthropic, "workspace-id", table.workspace_id.is_some()),
            (Azure, "tenant-id", table.tenant_id.is_some()),
            (Azure, "client-id", table.client_id.is_some()),
            (Azure, "cloud", table.cloud.is_some()),
            (Google, "workload-identity-provider", table.workload_identity_provider.is_some()),
            (Google, "service-account", table.service_account.is_some()),
            (Google, "impersonation-url", table.impersonation_url.is_some()),
        ];
        let mut written = keys.into_iter().filter_map(|(owner, key, is_set)| is_set.then_some((owner, key)));
        let issuer = table.provider.or(written.clone().next().map(|(owner, _)| owner)).unwrap_or(api.sign_in);
        let stray_scope = (issuer == Anthropic && table.scope.is_some()).then_some("scope");
        match written.find(|(owner, _)| *owner != issuer).map(|(_, key)| key).or(stray_scope) {
            Some(key) => {
                let problem = Diagnostic::new(format!("`{key}` is not a setting of {issuer:?} sign-in"));
                Err(self.at.child(key).error(problem.hint("remove it, or change `provider`")))
            }
            None => Ok(issuer),
        }
    }

    fn anthropic(&self) -> Result<Oidc, Diagnostic> {
        let table = self.table;
        Ok(Oidc::Anthropic {
            audience: or_default(&table.audience, "https://api.anthropic.com"),
            token_url: self.token_url("https://api.anthropic.com/v1/oauth/token")?,
            federation_rule_id: self.required("federation-rule-id", &table.federation_rule_id)?,
            organization_id: self.required("organization-id", &table.organization_id)?,
            service_account_id: self.required("service-account-id", &table.service_account_id)?,
            workspace_id: given(&table.workspace_id).map(String::from),
        })
    }

    fn azure(&self) -> Result<Oidc, Diagnostic> {
        let table = self.table;
        let login = match table.cloud.unwrap_or(AzureCloud::Public) {
            AzureCloud::Public => "login.microsoftonline.com",
            AzureCloud::UsGovernment => "login.microsoftonline.us",
            AzureCloud::China => "login.chinacloudapi.cn",
        };
        let tenant = match given(&table.token_url) {
            Some(_) => String::new(),
            None => self.path_segment("tenant-id", &table.tenant_id)?,
        };
        Ok(Oidc::Azure {
            audience: or_default(&table.audience, "api://AzureADTokenExchange"),
            token_url: self.token_url(&format!("https://{login}/{tenant}/oauth2/v2.0/token"))?,
            client_id: self.required("client-id", &table.client_id)?,
            scope: or_default(&table.scope, "https://cognitiveservices.azure.com/.default"),
        })
    }

    fn google(&self) -> Result<Oidc, Diagnostic> {
        let table = self.table;
        let resource = self.required("workload-identity-provider", &table.workload_identity_provider)?;
        let resource = resource.split_once("//iam.googleapis.com/").map_or(&*resource, |(_, name)| name);
        let impersonation_url = match (given(&table.impersonation_url), given(&table.service_account)) {
            (Some(url), _) => Some(url.to_owned()),
            (None, Some(_)) => Some(format!(
                "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/{}:generateAccessToken",
                self.path_segment("service-account", &table.service_account)?
            )),
            (None, None) => None,
        };
        let impersonation_url = impersonation_url.map(|url| url.parse()).transpose();
        Ok(Oidc::Google {
            audience: or_default(&table.audience, resource),
            token_url: self.token_url("https://sts.googleapis.com/v1/token")?,
            workload_identity_provider: resource.to_owned(),
            scope: or_default(&table.scope, "https://www.googleapis.com/auth/cloud-platform"),
            impersonation_url: self.at.child("impersonation-url").check(impersonation_url)?,
        })
    }

    fn token_url(&self, default: &str) -> Result<Endpoint, Diagnostic> {
        self.at.child("token-url").check(or_default(&self.table.token_url, default).parse())
    }

    fn required(&self, key: &str, value: &Option<String>) -> Result<String, Diagnostic> {
        let missing = || self.at.child(key).error(Diagnostic::new(format!("this OIDC sign-in needs `{key}`")));
        given(value).map(String::from).ok_or_else(missing)
    }

    /// A required value that becomes part of a URL.
    fn path_segment(&self, key: &str, value: &Option<String>) -> Result<String, Diagnostic> {
        let value = self.required(key, value)?;
        if !value.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '@')) {
            let problem = Diagnostic::new(format!("`{key}` can hold only letters, digits, `-`, `_`, `.` and `@`"));
            return Err(self.at.child(key).error(problem));
        }
        Ok(value)
    }
}

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().map(str::trim).filter(|value| !value.is_empty())
}

fn or_default(value: &Option<String>, default: &str) -> String {
    given(value).unwrap_or(default).to_owned()
}
