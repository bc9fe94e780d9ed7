//! `engine.auth`: a provider's key in exchange for the job's OIDC token.

use tollgate_engines::{Engine, Settings};
use tollgate_policy::document::OidcTable;

use super::Permissions;
use crate::yaml::Field;

pub(super) fn read(field: &Field<'_>, settings: &mut Settings, granted: &Permissions) -> Option<OidcTable> {
    if field.value().is_none() || (field.is_list() && matches!(settings.engine, Engine::Inline(_))) {
        return None;
    }
    let table = field.table();
    let (text, required) = (|key| table.get(key).text(), |key| table.get(key).required().text());
    table.get("type").required().choice(&["github-oidc"]);
    if !granted.contains_key("id-token") {
        field.error("keyless sign-in needs the job's OIDC token", "add `id-token: write` to `permissions`");
    }
    let provider = table.get("provider").choice(&["anthropic", "aws", "gcp", "azure"]);
    let audience = table.get("audience").or(table.get("oidc-audience")).text();
    let mut oidc = OidcTable { audience, token_url: text("token-url"), ..OidcTable::default() };
    match provider.unwrap_or(if field.child("federation-rule-id").is_set() { "anthropic" } else { "azure" }) {
        "anthropic" => {
            oidc.federation_rule_id = required("federation-rule-id");
            oidc.organization_id = required("organization-id");
            oidc.service_account_id = required("service-account-id");
            oidc.workspace_id = text("workspace-id");
        }
        "aws" => {
            oidc.role_arn = required("aws-role-arn");
            oidc.session_name = text("aws-role-session-name");
            settings.env.extend(required("aws-region").map(|region| ("AWS_REGION".into(), region)));
            settings.model_provider = Some("bedrock".into());
        }
        "gcp" => {
            oidc.workload_identity_provider = required("workload-identity-provider");
            oidc.service_account = text("service-account");
            let variables = [
                ("GOOGLE_GENAI_USE_VERTEXAI", "true".into()),
                ("GOOGLE_CLOUD_PROJECT", required("project").unwrap_or_default()),
                ("GOOGLE_CLOUD_LOCATION", text("location").unwrap_or("us-central1".into())),
            ];
            settings.env.extend(variables.map(|(name, value)| (name.into(), value)));
        }
        _ => {
            oidc.tenant_id = required("azure-tenant-id");
            oidc.client_id = required("azure-client-id");
            oidc.scope = text("azure-scope");
            let cloud = table.get("azure-cloud").choice(&["public", "usgovernment", "china"]);
            oidc.cloud = cloud.and_then(|name| serde_json::from_value(name.replace("usg", "us-g").into()).ok());
        }
    }
    Some(oidc)
}
