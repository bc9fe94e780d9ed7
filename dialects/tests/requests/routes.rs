use serde_json::json;
use tollgate_dialects::errors::{ErrorKind, render};
use tollgate_dialects::route::{classify, drops_header};
use tollgate_policy::api::Api;

use crate::{At, CHAT, GEMINI, MESSAGES, RESPONSES, VERTEX_CLAUDE, value};

/// API, base path (`-` for none), method, the client's target, and the upstream's (`=` for the same) or a refusal.
/// A call that Tollgate answers itself has `none`.
const ROUTES: &str = "
anthropic - POST /v1/messages?beta=true =
anthropic - POST /messages /v1/messages
anthropic - POST /v1/messages/count_tokens?beta=true =
anthropic - GET /v1/models?limit=1000 =
anthropic - GET /v1/models/claude-opus-4-1 =
anthropic /anthropic POST /v1/messages /anthropic/v1/messages
anthropic /anthropic POST /anthropic/v1/messages =
anthropic /v1 POST /v1/messages =
anthropic /api/v1 POST /v1/messages /api/v1/messages
anthropic - POST /v1/messages/batches route_not_allowed
anthropic - POST /v1/files route_not_allowed
anthropic - POST /v1/chat/completions route_not_allowed
anthropic - GET /v1/messages route_not_allowed
anthropic - POST /v1/messages/../files route_not_allowed
anthropic - POST /v1/messages%2fbatches route_not_allowed
anthropic - POST /v1/messages;x route_not_allowed
anthropic - POST //v1/messages route_not_allowed
anthropic - GET /v1/models/.. route_not_allowed
anthropic - GET /v1/models/%2e%2e route_not_allowed
anthropic - GET /v1/models/x%2f..%2f..%2ffiles route_not_allowed
anthropic - GET /v1/models/x%5c..%5cfiles route_not_allowed
anthropic - GET /v1/models/x%252f route_not_allowed
anthropic - DELETE /v1/models/x route_not_allowed
anthropic - POST /v1/messages#x bad_target
anthropic /anthropic POST /anthropicv1/messages route_not_allowed
openai - POST /responses /v1/responses
openai - POST /v1/responses/compact =
openai - POST /v1/responses/input_tokens =
openai - POST /v1/embeddings =
openai - GET /v1/models/ft:gpt-4o:acme::1 =
openai /v1 POST /chat/completions /v1/chat/completions
openai /v1 POST /v1/chat/completions =
openai /api/v1 POST /v1/chat/completions /api/v1/chat/completions
openai /api/v1 POST /api/v1/chat/completions =
openai /v1beta/openai POST /v1/chat/completions /v1beta/openai/chat/completions
openai /backend-api/codex POST /v1/responses /backend-api/codex/responses
openai - POST /openai/v1/responses =
openai - POST /openai/responses?api-version=2025-04-01-preview =
openai - POST /openai/deployments/big/chat/completions?api-version=2024-10-21 =
openai /openai POST /v1/responses /openai/v1/responses
openai /openai POST /openai/deployments/big/embeddings?api-version=1 =
openai /openai/v1 POST /v1/responses /openai/v1/responses
openai /openai/v1 POST /openai/v1/responses =
openai /openai/v1 POST /openai/deployments/big/embeddings?api-version=1 =
openai /openai/deployments/big POST /v1/chat/completions?api-version=1 /openai/deployments/big/chat/completions?api-version=1
openai - POST /openai/deployments/../chat/completions route_not_allowed
openai - POST /openai/deployments/big/images/generations route_not_allowed
openai - GET /v1/responses/resp_1 route_not_allowed
openai - GET /v1/chat/completions route_not_allowed
openai - POST /v1/completions =
openai - POST /v1/moderations =
mistral - POST /v1/moderations route_not_allowed
groq /openai/v1 POST /v1/chat/completions /openai/v1/chat/completions
deepseek - POST /v1/messages /anthropic/v1/messages
openrouter /api/v1 POST /api/v1/messages =
ollama - POST /v1/messages =
ollama - POST /api/chat route_not_allowed
openai - POST /v1/realtime/client_secrets route_not_allowed
openai - POST /v1/alpha/search none
openai - POST /v1/responses?api-key=a&x=1&%61pi_KEY=b&access_token /v1/responses?x=1
openai - POST /v1/responses?x=1;api-key=a query_not_allowed
openai - POST /v1/responses?%256bey=a query_not_allowed
openai - POST /v1/responses?_method=DELETE query_not_allowed
openai - POST /v1/responses?model=other query_not_allowed
copilot - POST /v1/messages =
copilot - POST /messages /v1/messages
copilot - POST /v1/responses /responses
copilot - POST /chat/completions =
copilot - GET /v1/models /models
copilot - POST /models/session none
gemini - POST /v1beta/models/g:streamGenerateContent?alt=sse&key=a /v1beta/models/g:streamGenerateContent?alt=sse
gemini - POST /models/g%3AcountTokens?%24key=a&$userProject=p /v1beta/models/g:countTokens
gemini - POST /v1/models/g:batchEmbedContents =
gemini - POST /v1beta/openai/chat/completions =
gemini - GET /v1beta/models?pageSize=1000 =
gemini /gw/v1beta POST /v1beta/models/g:generateContent /gw/v1beta/models/g:generateContent
gemini - POST /v1beta/models/g:batchGenerateContent route_not_allowed
gemini - POST /v1beta/models/imagen-4:predict route_not_allowed
gemini - POST /v1beta/models/g:x:generateContent route_not_allowed
gemini - POST /v1beta/cachedContents route_not_allowed
gemini - POST /v1beta/interactions route_not_allowed
gemini - GET /v1beta/models/g:generateContent route_not_allowed
gemini - POST /v1beta/models/g:generateContent?fields=candidates query_not_allowed
gemini - POST /v1beta/models/g:generateContent?%24fields=candidates query_not_allowed
gemini - POST /v1beta/models/g:generateContent?alt=proto query_not_allowed
gemini - POST /v1beta/models/g:generateContent?callback=f query_not_allowed
gemini - POST /v1beta/models/g:generateContent?$httpMethod=GET query_not_allowed
gemini - POST /v1beta/models/g:generateContent?generationConfig.candidateCount=8 query_not_allowed
vertex - POST /v1/projects/p/locations/us/publishers/google/models/g:generateContent?%24alt=json%3Benum-encoding%3Dint =
vertex - POST /v1beta1/publishers/google/models/g:generateContent =
vertex - POST /v1/publishers/google/models/text-embedding-005:predict =
vertex - POST /projects/p/locations/global/publishers/anthropic/models/c%401:streamRawPredict /v1/projects/p/locations/global/publishers/anthropic/models/c@1:streamRawPredict
vertex - POST /v1/publishers/anthropic/models/count-tokens:rawPredict =
vertex - POST /v1/projects/p/locations/l/endpoints/openapi/chat/completions =
vertex /v1/projects/p/locations/l POST /v1/publishers/google/models/g:countTokens /v1/projects/p/locations/l/publishers/google/models/g:countTokens
vertex /v1/projects/p/locations/l POST /v1/projects/other/locations/l/publishers/google/models/g:countTokens route_not_allowed
vertex - POST /v1/publishers/google/models/g:rawPredict route_not_allowed
vertex - POST /v1/publishers/meta/models/g:generateContent route_not_allowed
vertex - POST /v1/projects/../locations/l/publishers/google/models/g:generateContent route_not_allowed
";

#[test]
fn routes_are_rebuilt_or_refused() {
    for row in ROUTES.trim().lines() {
        let [api, base, method, target, expected] = row.split(' ').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let api = Api::ALL.into_iter().find(|known| known.name == api).unwrap();
        let outcome = classify(api, base.trim_matches('-'), method, target);
        let outcome =
            outcome.map_or_else(|refusal| refusal.code().name().to_owned(), |route| route.upstream_target(None));
        assert_eq!(outcome, if expected == "=" { target } else { expected.trim_start_matches("none") }, "{row}");
    }
}

#[test]
fn a_replaced_model_stays_one_segment() {
    let azure = At(Api::OpenAi, "", "/openai/deployments/big/embeddings").route();
    assert_eq!(azure.model.as_deref(), Some("big"));
    assert_eq!(azure.upstream_target(Some("../a?b")), "/openai/deployments/..%2Fa%3Fb/embeddings");
    assert_eq!(azure.upstream_target(Some("..")), "/openai/deployments/-/embeddings");
    assert_eq!(CHAT.route().upstream_target(Some("other")), "/v1/chat/completions");
}

#[test]
fn counters_are_where_providers_have_them() {
    for (at, expected) in [
        (At(Api::Anthropic, "", "/v1/messages?beta=true"), Some("/v1/messages/count_tokens?beta=true")),
        (RESPONSES, Some("/v1/responses/input_tokens")),
        (At(Api::Gemini, "", "/v1/models/g:streamGenerateContent?alt=sse"), Some("/v1/models/m:countTokens")),
        (VERTEX_CLAUDE, Some("/v1/publishers/anthropic/models/count-tokens:rawPredict")),
        (CHAT, None),
        (At(Api::Copilot, "", "/v1/messages"), None),
        (At(Api::OpenAi, "", "/v1/responses/compact"), None),
    ] {
        assert_eq!(at.route().counter_target("m").as_deref(), expected, "{at:?}");
    }
}

#[test]
fn only_generation_takes_a_turn() {
    assert!([MESSAGES, CHAT, RESPONSES, GEMINI].iter().all(|at| at.route().takes_turn()));
    let free = [At(Api::OpenAi, "", "/embeddings"), At(Api::Anthropic, "", "/v1/messages/count_tokens")];
    assert!(free.iter().all(|at| !at.route().takes_turn()));
}

#[test]
fn headers_with_side_effects_are_dropped() {
    let dropped = "Authorization x_api_key api-key x-goog-api-key X-Goog-FieldMask x-goog-user-project cookie via \
                   x-http-method-override openai-project x-forwarded-for x-vertex-ai-llm-shared-request-type";
    dropped.split(' ').for_each(|name| assert!(drops_header(name), "{name}"));
    let kept = "anthropic-beta anthropic-version x-codex-turn-metadata x-goog-api-client user-agent viable";
    kept.split(' ').for_each(|name| assert!(!drops_header(name), "{name}"));
}

#[test]
fn a_spent_budget_is_told_in_the_clients_dialect() {
    let text = "out of \"budget\"";
    let anthropic = (402, json!({"type": "error", "error": {"type": "billing_error", "message": text}}));
    let openai =
        (400, json!({"error": {"message": text, "type": "invalid_request_error", "param": null, "code": "c"}}));
    let google = (400, json!({"error": {"code": 400, "message": text, "status": "FAILED_PRECONDITION"}}));
    for (At(api, _, path), expected) in [
        (At(Api::Anthropic, "", "/v1/messages?beta=true"), &anthropic),
        (At(Api::Copilot, "", "/v1/messages"), &anthropic),
        (VERTEX_CLAUDE, &anthropic),
        (RESPONSES, &openai),
        (At(Api::Copilot, "", "/chat/completions"), &openai),
        (At(Api::Gemini, "", "/v1beta/openai/chat/completions"), &openai),
        (GEMINI, &google),
    ] {
        let (status, body) = render(api, path, ErrorKind::OutOfBudget, "c", text);
        assert_eq!(&(status, value(&body)), expected, "{path}");
        assert_eq!(render(api, path, ErrorKind::NotAllowed, "c", text).0, expected.0, "{path}");
        assert_eq!(render(api, path, ErrorKind::RateLimited, "c", text).0, 429, "{path}");
    }
}
