#!/bin/sh
# A look around from inside the sandbox. It needs curl, and no key:
#   tollgate run --mock-provider --max-turns 3 -- sh examples/tour.sh

ask() {
  curl --silent --write-out '\n' "$ANTHROPIC_BASE_URL/v1/messages" \
    --header "x-api-key: $ANTHROPIC_API_KEY" \
    --data '{"model": "claude-sonnet-4-6", "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}'
}

printf '\n1. The key in here is a placeholder:\n%s\n' "$ANTHROPIC_API_KEY"

printf '\n2. A model call gets the real key on its way out, and is metered:\n'
ask

printf '\n3. A host that is not on the list is refused:\n'
curl --silent http://example.com/

printf '\n4. Two more turns, and the budget ends:\n'
ask >/dev/null
ask >/dev/null
ask
echo
