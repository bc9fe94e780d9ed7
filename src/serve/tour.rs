//! What `serve --mock-provider` prints: commands to paste into another terminal.

use std::net::SocketAddr;

use crate::health::reachable;

pub(super) fn text(scheme: &str, address: SocketAddr, made_admin_token: Option<&str>) -> String {
    let address = reachable(address);
    let token = made_admin_token.map(|token| format!(" TOLLGATE_ADMIN_TOKEN={token}")).unwrap_or_default();
    // No comments among the commands: an interactive zsh would run them.
    format!(
        r#"
Paste this into another terminal. It starts a run with two turns, calls a model three times,
asks for a host that is not allowed, and lists the run.

  export TOLLGATE_URL={scheme}://{address}{token}
  TOKEN=$(tollgate runs start --max-turns 2)
  for turn in 1 2 3; do
    curl -s $TOLLGATE_URL/anthropic/v1/messages -H "x-api-key: $TOKEN" \
      -d '{{"model": "claude-haiku-4-5", "max_tokens": 100, "messages": [{{"role": "user", "content": "Hello"}}]}}'
    echo
  done
  curl -s --proxy $TOLLGATE_URL --proxy-user run:$TOKEN --noproxy '' http://example.com/
  tollgate runs list

"#
    )
}
