//! The built-in providers. To add one that speaks OpenAI's API, add an entry at the end.

use serde::{Deserialize, Serialize};

use super::{Auth, Clients, Descriptor, Quirks, Routes};
use crate::document::OidcProvider;

/// Makes the enum and the table from one list, so that they cannot disagree.
macro_rules! providers {
    ($($variant:ident => $descriptor:expr,)*) => {
        /// A built-in provider, or the API of one. It dereferences to its [`Descriptor`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum Api {
            $($variant,)*
        }

        impl Api {
            pub const ALL: [Self; [$(Self::$variant),*].len()] = [$(Self::$variant),*];
        }

        pub(super) static DESCRIPTORS: [Descriptor; Api::ALL.len()] = [$($descriptor),*];
    };
}

const NO_QUIRKS: Quirks = Quirks {
    cap_fields: &[],
    has_deployments: false,
    messages_path: None,
    moderates_free: false,
    streams_usage_unasked: false,
    tokens_per_second: 500,
    states_cost: false,
    lists_prices: false,
    has_default_tier: false,
    caches_on_request: false,
    reports_region: false,
    regional_since: &[],
    foreign_version_mark: None,
};

/// A provider that speaks OpenAI's API. Its clients read the same two variables as Tollgate does.
const fn compatible(
    name: &'static str,
    port: u16,
    key: &'static [&'static str; 1],
    url: &'static [&'static str; 1],
) -> Descriptor {
    Descriptor {
        name,
        other_names: &[],
        port,
        host: "",
        base_path: "",
        other_hosts: &[],
        key_variables: key,
        url_variable: Some(url[0]),
        workflow_url_variable: None,
        clients: Clients { url_variables: url, url_path: "", key_variables: key, key_prefix: "" },
        routes: Routes::OpenAi,
        model_list: Some("/v1/models"),
        auth: Auth::Bearer,
        sign_in: OidcProvider::Azure,
        price_list: name,
        quirks: NO_QUIRKS,
    }
}

const EITHER_CAP: &[&str] = &["max_tokens", "max_completion_tokens"];
const NEWER_CAP_FIRST: &[&str] = &["max_completion_tokens", "max_tokens"];

providers! {
    OpenAi => Descriptor {
        other_names: &["codex"],
        host: "api.openai.com",
        other_hosts: &["*.api.openai.com"],
        key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
        clients: Clients {
            url_variables: &["OPENAI_BASE_URL"],
            url_path: "/v1",
            key_variables: &["OPENAI_API_KEY", "CODEX_API_KEY"],
            key_prefix: "sk-",
        },
        quirks: Quirks {
            has_deployments: true,
            moderates_free: true,
            has_default_tier: true,
            regional_since: &[("gpt", &[5, 4])],
            ..NO_QUIRKS
        },
        ..compatible("openai", 10000, &["OPENAI_API_KEY"], &["OPENAI_BASE_URL"])
    },
    Anthropic => Descriptor {
        host: "api.anthropic.com",
        key_variables: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"],
        clients: Clients {
            url_variables: &["ANTHROPIC_BASE_URL"],
            url_path: "",
            key_variables: &["ANTHROPIC_API_KEY"],
            key_prefix: "sk-ant-",
        },
        routes: Routes::Anthropic,
        model_list: Some("/v1/models?limit=1000"),
        auth: Auth::Anthropic,
        sign_in: OidcProvider::Anthropic,
        quirks: Quirks {
            caches_on_request: true,
            reports_region: true,
            regional_since: &[("claude", &[4, 6])],
            foreign_version_mark: Some(b'.'),
            ..NO_QUIRKS
        },
        ..compatible("anthropic", 10001, &["ANTHROPIC_API_KEY"], &["ANTHROPIC_BASE_URL"])
    },
    Copilot => Descriptor {
        other_names: &["github", "github-copilot"],
        host: "api.githubcopilot.com",
        other_hosts: &["api.*.githubcopilot.com", "copilot-api.*.ghe.com"],
        url_variable: None,
        workflow_url_variable: Some("GITHUB_COPILOT_BASE_URL"),
        clients: Clients {
            url_variables: &["COPILOT_API_URL"],
            url_path: "",
            key_variables: &["COPILOT_GITHUB_TOKEN"],
            key_prefix: "ghu_",
        },
        routes: Routes::Copilot,
        model_list: Some("/models"),
        auth: Auth::Copilot,
        price_list: "github-copilot",
        quirks: Quirks { states_cost: true, lists_prices: true, foreign_version_mark: Some(b'-'), ..NO_QUIRKS },
        ..compatible("copilot", 10002, &["COPILOT_GITHUB_TOKEN"], &["COPILOT_API_URL"])
    },
    Gemini => Descriptor {
        other_names: &["google"],
        host: "generativelanguage.googleapis.com",
        other_hosts: &["generativelanguage.*.googleapis.com"],
        workflow_url_variable: Some("GEMINI_API_BASE_URL"),
        clients: Clients {
            url_variables: &["GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE_URL"],
            url_path: "",
            key_variables: &["GEMINI_API_KEY"],
            key_prefix: "",
        },
        routes: Routes::Gemini,
        model_list: Some("/v1beta/models?pageSize=1000"),
        auth: Auth::Google,
        sign_in: OidcProvider::Google,
        price_list: "google",
        quirks: Quirks { cap_fields: EITHER_CAP, tokens_per_second: 1000, ..NO_QUIRKS },
        ..compatible("gemini", 10003, &["GEMINI_API_KEY"], &["GOOGLE_GEMINI_BASE_URL"])
    },
    Vertex => Descriptor {
        host: "aiplatform.googleapis.com",
        other_hosts: &["aiplatform.*.googleapis.com", "*-aiplatform.googleapis.com", "*-aiplatform.*.googleapis.com"],
        routes: Routes::Vertex,
        // Its catalogue does not say which models a project can call.
        model_list: None,
        auth: Auth::Google,
        sign_in: OidcProvider::Google,
        price_list: "google",
        quirks: Quirks {
            cap_fields: EITHER_CAP,
            tokens_per_second: 1000,
            caches_on_request: true,
            regional_since: &[("claude", &[4, 5]), ("gemini", &[3, 1])],
            ..NO_QUIRKS
        },
        ..compatible("vertex", 10004, &["GOOGLE_API_KEY"], &["GOOGLE_VERTEX_BASE_URL"])
    },
    Azure => Descriptor {
        base_path: "/openai",
        other_hosts: &["*.openai.azure.com", "*.openai.azure.us", "*.cognitiveservices.azure.com", "*.services.ai.azure.com"],
        auth: Auth::Header("api-key"),
        quirks: Quirks { has_deployments: true, has_default_tier: true, ..NO_QUIRKS },
        ..compatible("azure", 801, &["AZURE_OPENAI_API_KEY"], &["AZURE_OPENAI_ENDPOINT"])
    },
    OpenRouter => Descriptor {
        host: "openrouter.ai",
        base_path: "/api/v1",
        other_hosts: &["*.openrouter.ai"],
        quirks: Quirks {
            cap_fields: EITHER_CAP,
            messages_path: Some("/v1"),
            tokens_per_second: 3000,
            states_cost: true,
            ..NO_QUIRKS
        },
        ..compatible("openrouter", 802, &["OPENROUTER_API_KEY"], &["OPENROUTER_BASE_URL"])
    },
    DeepSeek => Descriptor {
        host: "api.deepseek.com",
        quirks: Quirks { messages_path: Some("/anthropic/v1"), ..NO_QUIRKS },
        ..compatible("deepseek", 803, &["DEEPSEEK_API_KEY"], &["DEEPSEEK_BASE_URL"])
    },
    Groq => Descriptor {
        host: "api.groq.com",
        base_path: "/openai/v1",
        quirks: Quirks { cap_fields: NEWER_CAP_FIRST, tokens_per_second: 1500, ..NO_QUIRKS },
        ..compatible("groq", 804, &["GROQ_API_KEY"], &["GROQ_BASE_URL"])
    },
    Mistral => Descriptor {
        host: "api.mistral.ai",
        other_hosts: &["codestral.mistral.ai"],
        quirks: Quirks { streams_usage_unasked: true, ..NO_QUIRKS },
        ..compatible("mistral", 805, &["MISTRAL_API_KEY"], &["MISTRAL_BASE_URL"])
    },
    XAi => Descriptor {
        host: "api.x.ai",
        other_hosts: &["*.api.x.ai"],
        price_list: "x-ai",
        quirks: Quirks { cap_fields: NEWER_CAP_FIRST, states_cost: true, ..NO_QUIRKS },
        ..compatible("xai", 806, &["XAI_API_KEY"], &["XAI_BASE_URL"])
    },
    Cerebras => Descriptor {
        host: "api.cerebras.ai",
        quirks: Quirks { cap_fields: NEWER_CAP_FIRST, tokens_per_second: 3000, ..NO_QUIRKS },
        ..compatible("cerebras", 807, &["CEREBRAS_API_KEY"], &["CEREBRAS_BASE_URL"])
    },
    Ollama => Descriptor {
        host: "http://127.0.0.1:11434",
        quirks: Quirks { cap_fields: &["max_tokens"], messages_path: Some("/v1"), ..NO_QUIRKS },
        ..compatible("ollama", 808, &["OLLAMA_API_KEY"], &["OLLAMA_BASE_URL"])
    },
    Bedrock => Descriptor {
        host: "bedrock-runtime.{region}.amazonaws.com",
        other_hosts: &[
            "bedrock-runtime*.amazonaws.com",
            "bedrock-runtime*.amazonaws.com.cn",
            "bedrock-agent-runtime*.amazonaws.com",
            "vpce-*.bedrock-runtime.*.amazonaws.com",
            "bedrock-*.api.aws",
        ],
        clients: Clients {
            url_variables: &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "ANTHROPIC_BEDROCK_BASE_URL"],
            url_path: "",
            key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
            key_prefix: "",
        },
        routes: Routes::Bedrock,
        model_list: None,
        sign_in: OidcProvider::Aws,
        price_list: "aws",
        quirks: Quirks { cap_fields: NEWER_CAP_FIRST, regional_since: &[("claude", &[4, 5])], ..NO_QUIRKS },
        ..compatible("bedrock", 809, &["AWS_BEARER_TOKEN_BEDROCK"], &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"])
    },
}
