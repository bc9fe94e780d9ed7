use tollgate_policy::money::Nanos;
use tollgate_policy::{Budget, MAX_POLICY_BYTES};

use crate::{assert_errors, assert_verdicts, error_in, load_file, policy};

#[test]
fn an_error_shows_the_line_the_cause_and_a_hint() {
    let expected = "\
unknown key `max_turns`
 --> policy.toml:3:1
  |
3 | max_turns = 5
  | ^^^^^^^^^
  |
  = help: did you mean `max-turns`?";
    assert_eq!(error_in("policy.toml", "\u{feff}# Größe\r\n[budget]\r\nmax_turns = 5\r\n"), expected);
}

#[test]
fn each_mistake_is_named() {
    assert_errors(
        "policy.toml",
        &[
            ("[netwrok]", "did you mean `network`"),
            ("[Network]", "did you mean `network`"),
            ("[network]\nallowed = []", "did you mean `allow`"),
            ("[network]\nhostPorts = []", "did you mean `host-ports`"),
            ("[network]\nzebra = 1", "the keys here are allow, block"),
            ("allow = []", "belongs under [network]"),
            ("[network]\nmax-turns = 1", "belongs under [budget]"),
            ("[models]\nallow = ['a']\n[models.prices.m]\ninput = 1\noutput = 1\ncache_read = 1", "`cache-read`"),
            ("[providers.openai]\nkey = { evn = 'A' }", "did you mean `env`"),
            ("[providers.openai]\nkey = { env = 'A', file = 'b' }", "one choice"),
            ("[providers.openai]\nkey = { env = '$A' }", "no `$`"),
            ("[network]\nmode = 'Audit'", "did you mean `audit`"),
            ("[network]\nmode = 'log'", "`enforce` or `audit`"),
            ("[network]\nallow = 'example.com'", "brackets"),
            ("[network]\nallow = [\n  'a.example',\n  'b..example',\n]", "policy.toml:4:3"),
            ("[network]\nallow = [“example.com”]", "curly quotes"),
            ("[network]\nallow\u{a0}= []", "non-breaking"),
            ("[network]\nallow = [example.com]", "policy.toml:2"),
            ("[network]\nallow = ['a.example'\n\n", "policy.toml:2"),
            ("network:\n  allow: []", "looks like YAML"),
            ("[credentials]\nname = 'A'", "[[name]]"),
            ("[network]\nhost-ports = [70000]", "1 to 65535"),
            ("[network]\nprivate = ['corp.example']", "names go in `allow`"),
            ("[network]\nresolve.'a.example' = 'b.example:443'", "must lead to an address"),
            ("[budget]\nmax-turns = '5'", "without quotes"),
            ("[budget]\nmax-turns = 1.5", "whole number"),
            ("[budget]\nmax-turns = -2", "-1 turns the limit off"),
            ("[budget]\nmax-ai-credits = nan", "must be a number"),
            ("[budget]\nmax-ai-credits = inf", "must be a number"),
            ("[budget]\nmax-turn-cache-misses = 0", "from 1"),
            ("[budget]\nrequests-per-minute = 0", "from 1"),
            ("[models]\nallow = []", "is empty"),
            ("[models]\nallow = ['a']\nblock = ['a,b']", "policy.toml:3"),
        ],
    );
}

#[test]
fn a_pasted_secret_is_never_repeated() {
    for text in [
        "[providers.openai]\nkey = 'hunter2'",
        "[providers.openai]\nkey = \"a\\\"hunter2\"",
        "[providers.openai]\nkey = hunter2",
        "[providers.openai]\nkey = \"hunter2",
        "[providers.openai]\nkey = “hunter2”",
        "[providers.openai]\nkey = '''\nhunter2\n'''",
        "[providers.openai]\nkey = ['hunter2']",
        "[providers.openai]\napi_key = 'hunter2'",
        "[providers.openai]\nkey = { value = 'hunter2' }",
        "[providers.openai]\nkey = { literal = 'hunter2' }",
        "[providers.openai]\nkey = { env = 'sk-hunter2' }",
        "[providers.openai]\nkey = { env = 'hunter2!' }",
        "[providers.openai]\nkey = { env = 'ghp_hunter2hunter2' }",
        "[providers.openai]\nkey = { file = 'sk-hunter2' }",
        "[providers.openai]\nheaders = { Authorization = 'Bearer hunter2' }",
        "[providers.openai]\nbase-url = 'https://me:hunter2@a.example'",
        "[providers.openai]\nbase-url = 'https://a.example/?code=hunter2'",
        "[providers]\nopenai = 'hunter2'",
        "[providers]\nopenai = { hosted-tool = true, key = 'hunter2' }",
        "[providers.openai]\nkey = 'hunter2'\nkey = 'hunter2'",
        "[network]\nparent-proxy = 'https://me:hunter2@a.example'",
        "[network]\nparent-proxy = 'me:hunter2#1@a.example'",
        "[network]\nparent_proxy = \"http://me:a b'hunter2@a.example\"",
        "[network]\nparent-proxy-auth = 'me:hunter2'",
        "[network]\nallow = ['https://hunter2@a.example', 'sk-hunter2']",
        "[network]\nallow = ['sk-hunter2']",
        "[[credentials]]\nname = 'A'\nhosts = []\nvalue = 'hunter2'",
        "[credentials]\nGH_PAT = 'hunter2'",
        "[[credentials]]\nGH_PAT = 'hunter2'",
        "[network]\nregion = 'sk-hunter2'",
        "[network]\nhook = 'https://a.example/T0/hunter2'",
        "OPENAI_API_KEY=hunter2",
        "sk-hunter2",
        r#"{"network": {"upstreamProxy": "socks://me:hunter2@a.example"}}"#,
        r#"{"apiProxy": {"targets": {"copilot": {"extraHeaders": {"x-api-key": "hunter2"}}}}}"#,
    ] {
        let error = error_in("policy.toml", text);
        assert!(!error.contains("hunter2"), "{error}");
    }
    assert_errors("policy.toml", &[("[providers.openai]\nkey = 'hunter2'", "{ env = \"NAME\" }")]);
}

#[test]
fn a_value_that_cannot_be_a_secret_is_shown() {
    for line in [
        "region = 'us-east-1'",
        "region = \"westeurope\"",
        "regoin = 'ap-southeast-2'",
        "default_model = 'claude-sonnet-4-6'",
        "mdoe = 'audit'",
        "max-memory = '1.5G'",
        "base_url = 'https://llm.corp.example:8443/v1'",
        "ca-file = '~/certs/root.pem'",
    ] {
        let error = error_in("policy.toml", &format!("[network]\n{line}"));
        assert!(error.contains(line), "{error}");
    }
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    for text in ["\"\\u001b[2J\" = 1", "x = 1 \u{1b}[2J", "network.allow = [\"\\u001b[2J.example/\"]"] {
        assert!(!error_in("policy.toml", text).contains('\u{1b}'), "{text:?}");
    }
}

#[test]
fn a_file_saved_on_windows_reads_as_a_clean_one() {
    let policy = policy("\u{feff}[network]\r\nallow = [\r\n\t\" Example.COM \",\r\n]\r\n");
    assert_verdicts(&policy, &[("example.com", "ok")]);
}

#[test]
fn a_file_that_is_not_utf8_or_is_too_large_says_so() {
    let utf16: Vec<u8> = "\u{feff}[network]".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let large = vec![b'#'; MAX_POLICY_BYTES + 1];
    for (bytes, words) in
        [(&utf16[..], "UTF-16"), (b"\n# caf\xe9", "line 2 is not UTF-8"), (&large, "larger than 4 MiB")]
    {
        assert!(load_file("policy.toml", bytes, &[]).unwrap_err().to_string().contains(words), "{words}");
    }
    assert_errors("policy.toml", &[(&format!("x = {}", "[".repeat(10_000)), "not valid TOML")]);
}

#[test]
fn budgets_have_defaults_and_can_be_turned_off() {
    let usual = policy("").budget;
    assert_eq!((usual.max_turns, usual.max_credits), (Some(500), Some(Nanos::whole_credits(1000))));
    let set = policy("budget = { max-turns = -1, max-ai-credits = 0.5, requests-per-minute = 6, soft-landing = true }");
    let requests_per_minute = 6.try_into().ok();
    let max_credits = Some(Nanos(5_000_000));
    assert_eq!(
        set.budget,
        Budget { max_turns: None, max_credits, requests_per_minute, soft_landing: Some(true), ..usual }
    );
    assert_eq!(policy("budget.max-ai-credits = -1").budget.max_credits, None);
}
