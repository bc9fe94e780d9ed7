//! `key = { oidc = { … } }`, with every default filled in.

use tollgate_diagnostics::Diagnostic;

use super::{Context, aws};
use crate::api::Api;
use crate::document::{AzureCloud, OidcProvider, OidcTable};
use crate::endpoint::Endpoint;
use crate::provider::{Oidc, Provider};
use crate::source::At;

/// The exchange, and the file of a pod's token if that is what is traded.
pub(super) fn resolve(
    table: &OidcTable,
    provider: &Provider,
    at: At<'_>,
    context: Context<'_>,
) -> Result<(Oidc, Option<String>), Diagnostic> {
    let issuer = Keys { table, at }.issuer(provider.api)?;
    let mut table = table.clone();
    if issuer == OidcProvider::Azure {
        // AKS sets these in a pod. A job that runs in such a pod still signs in as the job.
        let is_job = context.variable("ACTIONS_ID_TOKEN_REQUEST_URL").is_some();
        table.token_file = table.token_file.or(context.variable("AZURE_FEDERATED_TOKEN_FILE").filter(|_| !is_job));
        let of_pod = |name| context.variable(name).filter(|_| table.token_file.is_some());
        table.client_id = table.client_id.or(of_pod("AZURE_CLIENT_ID"));
        table.tenant_id = table.tenant_id.or(of_pod("AZURE_TENANT_ID"));
    }
    let keys = Keys { table: &table, at };
    let oidc = match issuer {
        OidcProvider::Anthropic => keys.anthropic(),
        OidcProvider::Aws => keys.aws(at.check(aws::signing_region(provider))?),
        OidcProvider::Azure => keys.azure(),
        OidcProvider::Google => keys.google(),
    };
    Ok((oidc?, table.token_file))
}

struct Keys<'a> {
    table: &'a OidcTable,
    at: At<'a>,
}

impl Keys<'_> {
    /// The issuer that is named, or whose keys are used, or that the API usually has.
    fn issuer(&self, api: Api) -> Result<OidcProvider, Diagnostic> {
        use OidcProvider::{Anthropic, Aws, Azure, Google};
        let table = self.table;
        let keys = [
            (Anthropic, "federation-rule-id", table.federation_rule_id.is_some()),
            (Anthropic, "organization-id", table.organization_id.is_some()),
            (Anthropic, "service-account-id", table.service_account_id.is_some()),
            (Anthropic, "workspace-id", table.workspace_id.is_some()),
            (Aws, "role-arn", table.role_arn.is_some()),
            (Aws, "session-name", table.session_name.is_some()),
            (Azure, "tenant-id", table.tenant_id.is_some()),
            (Azure, "client-id", table.client_id.is_some()),
            (Azure, "cloud", table.cloud.is_some()),
            (Google, "workload-identity-provider", table.workload_identity_provider.is_some()),
            (Google, "service-account", table.service_account.is_some()),
            (Google, "impersonation-url", table.impersonation_url.is_some()),
        ];
        let mut written = keys.into_iter().filter_map(|(owner, key, is_set)| is_set.then_some((owner, key)));
        let issuer = table.provider.or(written.clone().next().map(|(owner, _)| owner)).unwrap_or(api.sign_in);
        let stray_scope = (matches!(issuer, Anthropic | Aws) && table.scope.is_some()).then_some("scope");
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

    fn aws(&self, region: &str) -> Result<Oidc, Diagnostic> {
        let table = self.table;
        Ok(Oidc::Aws {
            audience: or_default(&table.audience, "sts.amazonaws.com"),
            token_url: self.token_url(&aws::host_in("sts.{region}.amazonaws.com", region))?,
            role_arn: self.required("role-arn", &table.role_arn)?,
            session_name: or_default(&table.session_name, "tollgate"),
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
