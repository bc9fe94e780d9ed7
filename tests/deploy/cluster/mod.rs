//! The chart on a real API server.

mod api_server;
mod node;
mod real_node;

use std::fs;

use serde_json::json;
use tollgate_standin::provider::{Provider, Reply};

use self::api_server::{ADDRESS, Cluster};
use super::chart::{HELM_3, HELM_4, helm, with_full_values};
use super::in_repository;
use super::visits::{MODEL, curl, message};
use crate::serve::scene::Server;
use crate::support::isolated;

/// One test, since an API server is slow to start.
#[test]
#[ignore = "needs helm, kube-apiserver, etcd, kubectl, bubblewrap and jq"]
fn the_chart_installs_and_its_proxy_lets_in_the_example_job() {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text("hello from the model")).unwrap();
        let pins = format!(
            "[network]\nca-files = ['provider.pem']\n\
             resolve = {{ 'kubernetes.default.svc:443' = '{ADDRESS}', 'api.anthropic.com:443' = '{}' }}\n",
            provider.address()
        );
        let policy = fs::read_to_string(in_repository("examples/shared-policy.toml")).unwrap();
        let values = json!({
            "policy": policy.replace("[network]\n", &pins).replace("\"github\"]", "\"company\"]"),
            "ecosystems": json!({ "company": ["mirror.example"] }).to_string(),
            "prices": fs::read_to_string(in_repository("policy/data/prices.json")).unwrap(),
            "files": { "provider.pem": provider.ca_pem() },
            "existingSecrets": ["keys"],
        });
        let cluster = Cluster::start(with_full_values().file("values.json", values.to_string()));
        cluster.kubectl(&format!("create secret generic keys --from-literal=ANTHROPIC_API_KEY={}", provider.key()));
        helm(&cluster.project, HELM_4, "install --values values.json tollgate").succeeded();

        let pod = cluster.start_pod("tollgate", "proxy", &cluster.get("deployment tollgate"));
        let proxy = Server::around(&cluster.project, pod);
        assert_eq!(proxy.page("/readyz"), "ready\n");
        only_the_chosen_namespace_logs_in(&cluster, &proxy);
        assert_eq!(provider.bill().calls, 1);
        the_made_token_and_authority_work_and_outlast_an_upgrade(&cluster, &proxy);
        a_ledger_left_behind_fails_the_upgrade(&cluster);
        every_optional_part_is_accepted(&cluster);
    });
}

fn only_the_chosen_namespace_logs_in(cluster: &Cluster, proxy: &Server) {
    let agent = ["sh", "-c", r#"curl -fsS $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d "$0""#];
    let example = fs::read_to_string(in_repository("examples/agent-job.yaml")).unwrap();
    cluster.create(&example.replace("PROXY_IP", "127.0.0.1").replace("AGENT_IMAGE", "agent"));
    let mut job = cluster.get("job agent");
    job["spec"]["template"]["spec"]["containers"][0]["args"] =
        json!([&agent[..], &[&message(MODEL, "hi").to_string()]].concat());

    let answered = cluster.start_pod("agents", "welcome", &job).wait();
    assert!(answered.status == 0 && answered.stdout.contains("message_stop"), "{answered}{}", proxy.process.stderr());
    let refused = cluster.start_pod("others", "stranger", &job).wait();
    assert!(refused.status != 0 && refused.stderr.contains("401"), "{refused}");
    assert_eq!(proxy.metric(r#"tollgate_budget_cap_ai_credits{period="day",repository="agents""#), [2000.0]);
    assert_eq!(proxy.metric("tollgate_runs_live"), [0.0]);
}

fn the_made_token_and_authority_work_and_outlast_an_upgrade(cluster: &Cluster, proxy: &Server) {
    let secrets = || ["tollgate-admin", "tollgate-ca"].map(|name| cluster.entries("secret", &json!(name)));
    let made = secrets();
    let (admin_token, certificate) = (&made[0][0].1, &made[1][0].1);
    let authority = cluster.project.workspace().join("authority.pem");
    fs::write(&authority, certificate).unwrap();
    let run = proxy.run_as(admin_token, &json!({})).reply;
    let (through, token) = (run["env"]["HTTPS_PROXY"].as_str().unwrap(), run["token"].as_str().unwrap());
    let flags = ["--proxy", through, "--oauth2-bearer", token, "--cacert", authority.to_str().unwrap()];
    assert_eq!(curl("https://api.anthropic.com/v1/models", &flags).0, 200);

    helm(&cluster.project, HELM_4, "upgrade --no-hooks --values values.json --set drainSeconds=30 tollgate")
        .succeeded();
    assert_eq!(secrets(), made);
}

fn a_ledger_left_behind_fails_the_upgrade(cluster: &Cluster) {
    let project = &cluster.project;
    let to_valkey = "upgrade --no-hooks --values values.json --set ledger.url=redis+sentinel://sentinel/ledger";
    assert!(helm(project, HELM_4, &format!("{to_valkey} tollgate")).exited(1).stderr.contains("tollgate ledger copy"));
    helm(project, HELM_4, &format!("{to_valkey} --set ledger.copied=true --dry-run=server tollgate")).succeeded();
}

fn every_optional_part_is_accepted(cluster: &Cluster) {
    helm(&cluster.project, HELM_3, "install --values full.yaml full").succeeded();
    let kinds = "deployment,service,ingress,hpa,pdb,networkpolicy,servicemonitor,prometheusrule,configmap,pvc,secret";
    let made = cluster.kubectl(&format!("get {kinds} -A --selector=app.kubernetes.io/instance=full --output=name"));
    assert_eq!(made.stdout.lines().count(), 12, "{made}");
    let account = cluster.get("serviceaccount gate")["metadata"].take();
    assert!(
        account["annotations"]["eks.amazonaws.com/role-arn"].is_string() && account["labels"]["cost-centre"] == "4711"
    );
    let pod = cluster.get("deployment full-tollgate")["spec"]["template"]["spec"].take();
    assert_eq!(
        [&pod["serviceAccountName"], &pod["containers"][1]["name"], &pod["initContainers"][0]["name"]],
        ["gate", "shipper", "wait"]
    );
    cluster.kubectl("get configmap full-one full-two");

    let confinement = cluster.get("networkpolicy full-tollgate-agents --namespace=agents")["spec"].take();
    assert_eq!(confinement["podSelector"], json!({ "matchLabels": { "team": "bots" } }));
    let [way_out] = &confinement["egress"].as_array().unwrap()[..] else { panic!("{confinement}") };
    assert_eq!(way_out["ports"], json!([{ "port": 3128, "protocol": "TCP" }]));
    assert_eq!(way_out["to"][0]["podSelector"], cluster.get("deployment full-tollgate")["spec"]["selector"]);
    assert_eq!(cluster.get("service full-tollgate")["spec"]["ports"].as_array().unwrap().len(), 1);
}
