//! Client headers that never reach a provider.

const DROPPED: &[&str] = &[
    // Credentials.
    "authorization",
    "proxy-authorization",
    "api-key",
    "apikey",
    "x-api-key",
    "x-auth-token",
    "x-access-token",
    "x-serverless-authorization",
    "ocp-apim-subscription-key",
    "copilot-session-token",
    "cookie",
    "cookie2",
    // Who pays.
    "openai-organization",
    "openai-project",
    "chatgpt-account-id",
    "anthropic-organization-id",
    "anthropic-workspace-id",
    "anthropic-user-profile-id",
    // Another method, path or model than the one that was checked.
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-original-uri",
    "x-rewrite-url",
    "x-host",
    "azureml-model-deployment",
    "x-ms-model-mesh-model-name",
    // A part of the reply, which may lack the usage.
    "range",
    // Where the call came from.
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "true-client-ip",
    "cf-connecting-ip",
];

const DROPPED_FAMILIES: &[&str] = &[
    "x-forwarded-",
    // Keys, field masks, billing projects, routing and reply encodings.
    "x-goog-",
    // The priority tier and provisioned throughput.
    "x-vertex-ai-",
    // A client's own signature.
    "x-amz-",
    // The tier and the speed, which set the price, and who pays.
    "x-amzn-bedrock-",
    // Gateways take upstream addresses, retries and fallbacks from these.
    "x-portkey-",
    "x-litellm-",
    "helicone-",
    "cf-aig-",
    "x-envoy-",
];

/// Names a guardrail of Bedrock's, whose fee is not metered.
pub const GUARDRAIL_HEADER: &str = "x-amzn-bedrock-guardrailidentifier";

/// A guardrail that the client asks for is passed on or refused, and never dropped in silence.
const KEPT: &[&str] = &[
    "x-goog-api-client",
    "x-amzn-bedrock-accept",
    GUARDRAIL_HEADER,
    "x-amzn-bedrock-guardrailversion",
    "x-amzn-bedrock-trace",
];

/// Whether a client's header must be left out. Hop-by-hop and framing headers are the caller's business.
pub fn drops_header(name: &str) -> bool {
    // CGI-style servers read an underscore as a hyphen.
    if name.bytes().any(|byte| byte == b'_' || byte.is_ascii_uppercase()) {
        return drops_header(&name.to_ascii_lowercase().replace('_', "-"));
    }
    DROPPED.contains(&name) || (DROPPED_FAMILIES.iter().any(|family| name.starts_with(family)) && !KEPT.contains(&name))
}
