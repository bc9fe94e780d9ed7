# Takes each error path that a client can reach, and prints all that comes back.
ask() { curl -sS -i --max-time 60 "$@" 2>&1; echo; }
post() { path=$1; shift; ask "$ANTHROPIC_BASE_URL$path" -H "x-api-key: $ANTHROPIC_API_KEY" "$@"; }
messages() { post /v1/messages "$@"; }
body() { printf '{"model":"%s","max_tokens":9,"stream":%s,"messages":[{"role":"user","content":%s}]}' "$@"; }
hello=$(body claude-haiku-4-5 false '"hello"')

# The provider quotes its key in each of these.
for fault in 401 429 500 redirect model gzip split cut reset stall encoding; do
    messages -d "$(body claude-haiku-4-5 true "\"$fault\"")"
done
post /v1/messages/count_tokens -d "$hello"
post /v1/models
messages -d "$(body sonnet false '"hello"')"
ask "${ANTHROPIC_BASE_URL%/anthropic}/reflect" -H "x-api-key: $ANTHROPIC_API_KEY"

messages -d '{'
messages -d "$(body no-such-model false '"hello"')"
messages -d "$(body claude-opus-4-6 false '"hello"')"
messages -d "$(body claude-haiku-4-5 false '[{"type":"image","source":{"type":"url","url":"https://a.example/"}}]')"
messages -d "$hello" -H 'content-encoding: gzip'
messages -d "$hello" -H 'content-encoding: lzma'
messages -d "$hello" -H 'content-length: 99999999'
messages -d "$hello" -H 'upgrade: websocket'
post /v1/files

# Providers that are down, untrusted or not TLS.
ask "$OPENAI_BASE_URL/models" -H "x-api-key: $ANTHROPIC_API_KEY"
ask "$GOOGLE_GEMINI_BASE_URL/v1beta/models" -H "x-api-key: $ANTHROPIC_API_KEY"
ask "$COPILOT_API_URL/models" -H "x-api-key: $ANTHROPIC_API_KEY"

# The host of a credential quotes it too, bare and inside a Basic login.
for version in --http1.1 --http2; do
    for fault in 401 redirect gzip split cut reset encoding; do
        ask "$version" "https://api.example.com/$fault" -H "authorization: Bearer $GH_TOKEN"
        ask "$version" "https://api.example.com/$fault" --user "git:$GH_TOKEN"
    done
done
ask https://api.example.com/ -H "authorization: Bearer $GH_TOKEN" -H 'host: other.example'
ask "https://unlisted.example/$GH_TOKEN"
ask "http://unlisted.example/$GH_TOKEN" -H "authorization: Bearer $GH_TOKEN"

for _ in 1 2 3 4 5 6 7 8 9 10; do messages -d "$hello"; done
