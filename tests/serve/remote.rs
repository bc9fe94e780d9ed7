//! `run --remote`.

use std::fs;
use std::net::TcpListener;
use std::time::Duration;

use serde_json::{Value, json};
use tollgate_standin::oidc::{self, Endpoint, Oidc};
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Config, Provider, Reply};

use super::client::{SONNET, chat, question};
use super::scene::{ADMIN, Server, issuer, login_rule, project, provider, site};
use super::tls::{self_signed, with_pair};
use crate::support::{Tollgate, wait_until};

/// A shell line that calls a model, and prints the head and the body of the answer.
fn call(model: &str) -> String {
    format!(
        "curl -si $ANTHROPIC_BASE_URL/v1/messages -H \"x-api-key: $ANTHROPIC_API_KEY\" -d '{}'; echo\n",
        question(model)
    )
}

/// A machine with no key.
fn runner(server: &Server) -> Tollgate {
    Tollgate::new().flags(["--remote", &server.url()])
}

fn runs(server: &Server) -> Vec<Value> {
    server.api("GET /v1/runs", ADMIN, &Value::Null).json()["runs"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{parts:?} in:\n{text}");
}

#[test]
fn a_job_without_keys_calls_models_and_both_sides_agree_on_the_spend() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let script = call(SONNET)
        + &format!(
            "curl -fsS https://api.openai.com/v1/chat/completions -d '{}'\n\
             curl -fsS $ANTHROPIC_BASE_URL/v1/messages/count_tokens -d '{}'\ncurl -fsS $ANTHROPIC_BASE_URL/v1/models\nenv",
            json!({ "model": "gpt-5.4", "stream": true, "messages": [{ "role": "user", "content": "Hello" }] }),
            json!({ "model": SONNET, "messages": [{ "role": "user", "content": "Hello" }] }),
        );
    let job = runner(&server).oidc(&issuer).flags(["--env-all"]);
    let outcome = job.run(["sh", "-ec", &script]).succeeded();
    assert_holds(&outcome.stdout, &["200 OK", "[DONE]", "{\"input_tokens\"", "has_more"]);
    for secret in
        issuer.issued_tokens().iter().map(String::as_str).chain(["tgr_", oidc::REQUEST_TOKEN, &provider.key()])
    {
        outcome.assert_hides(secret);
    }
    let (summary, remote) = (outcome.summary(), runs(&server).remove(0));
    assert_eq!((&summary["turns"], &remote["turns"]), (&json!(2), &json!(2)));
    assert_eq!([&summary["ai_credits"], &remote["ai_credits"]], [provider.bill().credits(); 2]);

    job.sh(&call(SONNET)).succeeded();
    job.flags(["--purpose", "detection"]).sh(&call(SONNET)).succeeded();
    let spend = Vec::from_iter(runs(&server).iter().map(|run| json!([run["labels"]["purpose"], run["turns"]])));
    assert_eq!(spend, [json!(["detection", 1]), json!(["agent", 3])]);
}

#[test]
fn a_refusal_keeps_its_code_and_says_which_side_made_it() {
    let provider = provider();
    let server = Server::start(project(&provider).policy("budget.max-turns = 1\nmodels.block = ['*opus*']"));
    let job = runner(&server).env("TOLLGATE_RUN_TOKEN", server.run().token).policy("models.block = ['*haiku*']");
    let local = job.sh(&call("claude-haiku-4-5")).succeeded();
    assert_holds(&local.stdout, &["refusal: model_blocked", "refused-by: local", "refused by the local proxy"]);
    let remote = job.sh(&call("claude-opus-4-6")).succeeded();
    assert_holds(
        &remote.stdout,
        &["refusal: model_blocked", "refused-by: remote", "refused by the remote proxy: the model"],
    );
    assert_eq!((&remote.summary()["budget_exhausted"], &remote.summary()["turns"]), (&Value::Null, &json!(0)));

    let spent = job.sh(&call(SONNET).repeat(2)).succeeded();
    assert_holds(
        &spent.stdout,
        &["200 OK", "402 Payment", "refusal: out_of_turns", "x-should-retry: false", "billing_error"],
    );
    let message = spent.stdout.trim().lines().last().unwrap();
    assert!(
        message.contains("remote proxy: this run is out of budget") && !message.contains(|c: char| c.is_ascii_digit()),
        "{message}"
    );
    assert_eq!((&spent.summary()["budget_exhausted"], &spent.summary()["turns"]), (&json!("turns"), &json!(1)));
}

#[test]
fn the_local_budget_and_provider_list_hold_too() {
    let provider = provider();
    let server = Server::start(project(&provider));
    let job =
        runner(&server).env("TOLLGATE_ADMIN_TOKEN", ADMIN).flags(["--max-turns", "1"]).policy("[providers.anthropic]");
    let outcome = job.sh(&(call(SONNET).repeat(2) + "curl -si 127.0.0.1:10000/v1/models")).succeeded();
    assert_holds(&outcome.stdout, &["local proxy: this run is out of budget", "provider_not_configured"]);
    assert_eq!(provider.seen().len(), 1);
    assert_eq!(runs(&server)[0]["state"], "revoked", "a run made with the admin token ends with its command");
}

#[test]
fn a_call_that_broke_after_the_remote_sent_it_is_paid_for_on_both_sides() {
    let provider = Provider::replying(|_| Reply::default().reset_before_head()).unwrap();
    let server = Server::start(project(&provider));
    let outcome = runner(&server).env("TOLLGATE_ADMIN_TOKEN", ADMIN).sh(&call(SONNET)).succeeded();
    assert_holds(&outcome.stdout, &["502", "upstream_reset", "reported by the remote proxy"]);
    assert!(outcome.credits() >= provider.bill().credits() && runs(&server)[0]["turns"] == 1);
}

#[test]
fn the_operators_own_prices_aliases_and_providers_can_be_used() {
    let answer =
        json!({ "model": "house-model", "choices": [], "usage": { "prompt_tokens": 1000, "completion_tokens": 10 } });
    let house = Origin::plain(move |_| Response::json(&answer)).unwrap();
    let provider = provider();
    let policy = format!(
        "providers = {{ anthropic = {{}}, house = {{ api = 'openai', base-url = 'http://{}/llm/v1', key = 'none' }} }}\n\
         models = {{ prices.house-model = {{ input = 2, output = 100 }}, aliases.thrifty = ['*haiku*'] }}",
        house.address()
    );
    let server = Server::start(project(&provider).policy(&policy));
    let script =
        call("thrifty") + &format!("curl -fsS $HOUSE_BASE_URL/chat/completions -d '{}'", question("house-model"));
    let outcome = runner(&server).env("TOLLGATE_ADMIN_TOKEN", ADMIN).sh(&script).succeeded();
    assert!(provider.calls()[0].model.contains("haiku"));
    assert_eq!(house.seen()[0].target, "/llm/v1/chat/completions");
    assert_eq!(outcome.usage()[1]["ai_credits_this_response"], 0.3);
    assert_eq!(outcome.summary()["ai_credits"], runs(&server)[0]["ai_credits"]);
}

#[test]
fn a_jobs_own_copilot_token_goes_along_only_where_the_rule_permits() {
    let (issuer, provider) =
        (issuer(), Provider::start(Config { key: "ghs_the_jobs_own_token".into(), ..Config::default() }).unwrap());
    let script = format!("curl -si $COPILOT_API_URL/chat/completions -d '{}'; env", chat());
    for (keys, answer) in [("caller-keys = ['copilot']", "200 OK"), ("", "401 Unauthorized")] {
        let server = Server::start(
            project(&provider)
                .env("COPILOT_GITHUB_TOKEN", "ghs_the_operators_token")
                .policy(&(login_rule(&issuer) + keys)),
        );
        let outcome = runner(&server).oidc(&issuer).env("COPILOT_GITHUB_TOKEN", provider.key()).sh(&script).succeeded();
        assert_holds(&outcome.stdout, &[answer]);
        outcome.assert_hides(&provider.key());
    }
}

#[test]
fn a_run_outlives_its_oidc_token_and_its_first_run_token_on_one_budget() {
    let issuer =
        Oidc::start(oidc::Config { tls: false, id_token_lifetime: Duration::from_secs(2), ..oidc::Config::default() })
            .unwrap();
    let provider = provider();
    let server = Server::start(
        project(&provider)
            .policy(&format!("server.token-lifetime = '4s'\n{}budget.max-turns = 2", login_rule(&issuer))),
    );
    let job = runner(&server).oidc(&issuer);
    let running = job.spawn(["sh", "-c", &format!("{0}until [ -e go ]; do sleep 0.05; done\n{0}{0}", call(SONNET))]);
    wait_until("the first tokens have expired", || issuer.requests(Endpoint::IdToken) > 3);
    fs::write(job.workspace().join("go"), "").unwrap();
    let outcome = running.wait().succeeded();
    assert_eq!(outcome.stdout.matches("200 OK").count(), 2, "{outcome}");
    assert_holds(&outcome.stdout, &["out_of_turns"]);
    assert_eq!(runs(&server).len(), 1);
}

#[test]
fn a_revoked_run_stays_revoked() {
    let (provider, issuer) = (provider(), issuer());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let job = runner(&server).oidc(&issuer);
    let mut running =
        job.spawn(["sh", "-c", &format!("echo in; until [ -e go ]; do sleep 0.05; done\n{}", call(SONNET))]);
    running.wait_for_output("in");
    server.operate(&["revoke", runs(&server)[0]["id"].as_str().unwrap()]).succeeded();
    fs::write(job.workspace().join("go"), "").unwrap();
    assert_holds(&running.wait().stdout, &["401", "remote proxy: this run has been revoked"]);
    assert!(provider.seen().is_empty());
}

#[test]
fn other_traffic_leaves_from_the_runner_unless_it_is_sent_through() {
    let (provider, plain, pair) = (provider(), site(), self_signed(false));
    let secure =
        Origin::tls(&["open.example", "watched.example", "closed.example"], |_| Response::text("the secure page"))
            .unwrap();
    let policy = "network.allow = ['open.example', 'watched.example']\n[[network.rules]]\nhost = 'watched.example'\nmethods = ['GET']";
    let project = project(&provider).origin(&secure).pin("open.example:80", plain.address()).policy(policy);
    let server = Server::start(with_pair(project, "tls", &pair));
    let job = Tollgate::new()
        .trust(&pair.0)
        .origin(&secure)
        .file("token", ADMIN)
        .policy("network.allow = ['open.example', 'watched.example', 'closed.example']");
    let job = job.pin("open.example:80", plain.address()).pin("closed.example:80", plain.address());
    let job = job.flags(["--remote", &format!("https://{}", server.address), "--remote-token-file", "token"]);
    let direct = job.sh("curl -sS https://closed.example/; cat token");
    assert_holds(&direct.stdout, &["the secure page"]);
    direct.assert_hides(ADMIN);

    let job = job.flags(["--remote-egress"]);
    let through = job.sh("curl -sS https://open.example/ https://watched.example/ http://open.example/").succeeded();
    assert_eq!(through.stdout, "the secure pagethe secure pagethe page");
    let refused = job.sh("curl -si https://closed.example/; curl -si http://closed.example/ http://unlisted.example/");
    assert_eq!(refused.stdout.matches("refused-by: remote").count(), 2, "{refused}");
    assert_holds(
        &refused.stdout,
        &["remote proxy: closed.example is not on the allow list", "local proxy: unlisted.example"],
    );
    let urls = Vec::from_iter(server.stop().1.audit().iter().map(|record| record["url"].as_str().unwrap().to_owned()));
    assert_holds(&urls.join(" "), &["open.example:443", "https://watched.example/", "http://open.example/"]);
}

#[test]
fn a_remotes_download_only_hosts_take_no_upload_whatever_the_job_allows() {
    let (provider, site) = (provider(), Origin::tls(&["github.com"], |_| Response::text("the page\n")).unwrap());
    let policy = "network.allow = ['github']\n[[credentials]]\nname = 'GH_TOKEN'\nhosts = ['github.com']\nrepositories = ['acme/web']\nbranches = ['agent/*']";
    let server = Server::start(project(&provider).origin(&site).policy(policy).env("GH_TOKEN", "the-servers-token"));
    let script = "curl -sS https://github.com/; curl -si -d data -H 'Authorization: Bearer theirs' https://github.com/repos/acme/web/issues";
    for allowed in ["--allow=github", "--allow=github.com"] {
        let job = runner(&server).env("TOLLGATE_ADMIN_TOKEN", ADMIN).flags(["--remote-egress", allowed]).sh(script);
        assert_holds(&job.stdout, &["the page\n", "x-tollgate-refusal: upload_not_allowed"]);
    }

    // A plain client holds the server's placeholder.
    let run = server.run();
    fs::write(server.project.workspace().join("ca.pem"), server.api("GET /v1/ca.pem", &run.token, &Value::Null).body)
        .unwrap();
    let post = |repository: &str| {
        let (url, login) =
            (format!("https://github.com/repos/{repository}/issues"), format!("Authorization: Bearer {}", run.token));
        server
            .curl(&[
                "--cacert",
                "ca.pem",
                "--proxy",
                run.reply["env"]["HTTPS_PROXY"].as_str().unwrap(),
                "-H",
                &login,
                "-d",
                "{}",
                &url,
            ])
            .stdout
    };
    assert_holds(&[post("acme/web"), post("other/web")].concat(), &["the page\n", "may not write to other/web"]);
    let posted = Vec::from_iter(site.seen().into_iter().filter(|seen| seen.method == "POST"));
    assert_eq!(Vec::from_iter(posted.iter().map(|seen| seen.bearer())), [Some("the-servers-token")]);
}

#[test]
fn a_sidecar_that_is_still_starting_is_waited_for() {
    let (provider, early) = (provider(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (address, token) = (early.local_addr().unwrap().to_string(), "sidecar-token-6e1d0b9c47a2");
    let job = Tollgate::new().env("TOLLGATE_RUN_TOKEN", token).env("TOLLGATE_POLICY_TOML", "budget.max-turns = 1");
    let mut command = job.command();
    command.args(["run", "--remote", &format!("http://{address}"), "--", "sh", "-c", &call(SONNET).repeat(2)]);
    let running = job.start(command);
    // Docker's port forwarder accepts and closes until the container listens.
    drop((early.accept().unwrap(), early));
    let sidecar = project(&provider).env("TOLLGATE_RUN_TOKEN", token);
    let policy = sidecar.policy_file();
    let _server = Server::with_arguments(
        sidecar,
        &["--policy", policy.to_str().unwrap(), "--listen", &address, "--admin-listen", "127.0.0.1:0"],
    );
    assert_holds(&running.wait().succeeded().stdout, &["200 OK", "local proxy: this run is out of budget"]);
}

#[test]
fn the_command_does_not_start_without_a_run_on_the_remote() {
    let (provider, issuer, stranger) = (provider(), issuer(), site());
    let server = Server::start(project(&provider).policy(&login_rule(&issuer)));
    let at = |url: &str| Tollgate::new().flags(["--remote", url]).env("TOLLGATE_RUN_TOKEN", "some-token-of-ours");
    for (job, status, named) in [
        (runner(&server), 2, "id-token: write"),
        (at("http://gate.example:3128"), 2, "use https://"),
        (at(&server.url()), 125, "$TOLLGATE_RUN_TOKEN"),
        (at(&format!("http://{}", stranger.address())), 125, "does not answer as"),
        (runner(&server).oidc(&issuer).flags(["--remote-audience", "other"]), 125, "audience \"other\""),
        (runner(&server).flags(["--mock-provider"]), 2, "cannot be used with"),
    ] {
        let outcome = job.sh("echo started").exited(status);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains(named), "{outcome}");
    }
}
