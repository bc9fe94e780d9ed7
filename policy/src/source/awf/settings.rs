//! Every setting that AWF has, and what becomes of it.

use Handling::{Ignored, Read, Section, Unsupported};

pub(super) enum Handling {
    /// Holds settings of its own, which are listed here too.
    Section,
    Read,
    /// Docker plumbing and diagnostics. Leaving it out lets nothing more through.
    Ignored,
    /// An error with this hint, unless the setting is turned off.
    Unsupported(&'static str),
}

const USE_CREDITS: Handling = Unsupported("remove it, and limit spend with `maxAiCredits`");
const NO_SWAPS: Handling = Unsupported("remove it; Tollgate never swaps one model for another");
const NO_MATCH: Handling = Unsupported("remove it; Tollgate has no such feature");

/// The section, its keys, and their handling.
pub(super) const SETTINGS: &[(&str, &[&str], Handling)] = &[
    ("", &["network", "apiProxy", "rateLimiting", "security", "environment", "filesystem", "container"], Section),
    ("", &["$schema"], Read),
    ("", &["logging", "platform", "chroot", "dind", "runner", "cloudHypervisor", "nvx"], Ignored),
    ("", &["enclaves", "experimental"], NO_MATCH),
    ("network", &["allowDomains", "blockDomains", "upstreamProxy"], Read),
    ("network", &["isolation", "topologyAttach"], Ignored),
    ("network", &["dnsServers"], Unsupported("remove it; Tollgate asks this machine's own resolver")),
    ("apiProxy", &["enabled", "maxTurns", "maxRuns", "maxAiCredits", "enableTokenSteering", "caCert"], Read),
    ("apiProxy", &["maxCacheMisses", "models", "allowedModels", "disallowedModels", "providers"], Read),
    ("apiProxy", &["targets", "auth"], Section),
    ("apiProxy", &["requestedModel", "logging", "diagnostics"], Ignored),
    // These only tune settings that are refused.
    ("apiProxy", &["modelMultipliers", "defaultModelMultiplier", "anthropicCacheTailTtl"], Ignored),
    ("apiProxy", &["maxEffectiveTokens", "maxModelMultiplierCap"], USE_CREDITS),
    ("apiProxy", &["modelFallback", "fallbackModels", "routing"], NO_SWAPS),
    ("apiProxy", &["maxPermissionDenied", "anthropicAutoCache"], NO_MATCH),
    ("apiProxy", &["defaultAiCreditsPricing"], Unsupported("price each model by name, under `apiProxy.providers`")),
    ("apiProxy", &["modelRouter"], Unsupported("name the server under `apiProxy.targets`")),
    ("apiProxy", &["hostedWeb"], Unsupported("remove it, or set `hosted-tools = true` in a TOML policy")),
    ("apiProxy.targets", &["openai", "anthropic", "copilot", "gemini", "antigravity", "vertex"], Read),
    ("apiProxy.auth", &["type", "provider", "oidcAudience"], Read),
    ("apiProxy.auth", &["azureTenantId", "azureClientId", "azureScope", "azureCloud"], Read),
    ("apiProxy.auth", &["gcpWorkloadIdentityProvider", "gcpServiceAccount", "gcpScope"], Read),
    ("apiProxy.auth", &["anthropicFederationRuleId", "anthropicOrganizationId", "anthropicServiceAccountId"], Read),
    ("apiProxy.auth", &["anthropicWorkspaceId", "anthropicTokenUrl"], Read),
    ("apiProxy.auth", &["awsRoleArn", "awsRegion", "awsRoleSessionName"], Read),
    ("rateLimiting", &["enabled", "requestsPerMinute", "requestsPerHour", "bytesPerMinute"], Read),
    ("security", &["allowHostPorts", "allowHostServicePorts"], Read),
    ("security", &["sslBump", "legacySecurity", "securityMode", "enableHostAccess"], Ignored),
    ("security", &["enableDlp"], Unsupported("remove it, and keep secrets outside with [[credentials]]")),
    ("security", &["difcProxy"], Unsupported("remove it; [[network.rules]] limits what `gh` may do")),
    ("environment", &["envAll"], Unsupported("remove it, and pass `--env-all`")),
    ("environment", &["envFile", "excludeEnv"], Unsupported("remove it, and pass each variable with `--env`")),
    ("filesystem", &["allowWrite"], Read),
    ("container", &["agentTimeout"], Unsupported("remove it, and pass a flag such as `--timeout 20m`")),
    ("container", &["imageTag", "imageRegistry", "images", "agentImage", "skipPull", "buildLocal", "tty"], Ignored),
    ("container", &["dockerHost", "dockerHostPathPrefix", "enableDind", "containerRuntime", "mounts"], Ignored),
    ("container", &["workDir", "containerWorkDir", "runnerToolCachePath", "memoryLimit", "pidsLimit"], Ignored),
];
