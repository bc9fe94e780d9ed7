//! The image and the chart on a real node: containerd, runc, a kubelet, and the controllers.

use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};
use tollgate_standin::provider::{Provider, Reply};

use super::api_server::{ADDRESS, Cluster};
use crate::deploy::chart::{HELM_4, helm};
use crate::deploy::visits::{MODEL, message};
use crate::deploy::{in_repository, words};
use crate::support::{Tollgate, isolated, tool};

const WAIT: &str = "--wait --timeout=150s";

/// `TOLLGATE_PREVIOUS_BINARY` may name the last release's program. Without it, the released chart runs this one.
#[test]
#[ignore = "needs root, `.ci/install deployment node`, and `scripts/image-root.sh dev` before it"]
fn an_agent_pod_logs_in_and_an_upgrade_from_the_released_chart_keeps_the_ledger() {
    isolated(|| {
        let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
        let policy = format!(
            "[network]\nca-files = ['provider.pem']\n\
             resolve = {{ 'kubernetes.default.svc:443' = '{ADDRESS}', 'api.anthropic.com:443' = '{}' }}\n\
             [[login]]\nissuer = 'https://kubernetes.default.svc.cluster.local'\nclaims.namespace = 'agents'\n",
            provider.address()
        );
        let values = json!({
            "policy": policy, "files": { "provider.pem": provider.ca_pem() }, "existingSecrets": ["keys"],
            "image": { "repository": "localhost/tollgate", "tag": "previous" },
        });
        let cluster = Cluster::start(
            Tollgate::new().time_limit(Duration::from_secs(400)).file("values.json", values.to_string()),
        );
        let project = &cluster.project;
        cluster.kubectl("label namespace --all pod-security.kubernetes.io/enforce-");
        cluster.create(include_str!("host-network.yaml"));
        cluster.create(&volume(project).to_string());
        cluster.kubectl(&format!("create secret generic keys --from-literal=ANTHROPIC_API_KEY={}", provider.key()));
        let paths = [in_repository("tests/deploy/cluster/node.sh"), tool(""), in_repository("")]
            .map(|path| path.display().to_string());
        let previous = env::var("TOLLGATE_PREVIOUS_BINARY").unwrap_or_default();
        let node = project.launch(
            "unshare",
            &[words("--mount --uts --pid --kill-child --mount-proc"), vec![&paths[0], &paths[1], &paths[2], &previous]]
                .concat(),
        );

        let released = in_repository("tests/deploy/cluster/tollgate-0.1.0.tgz");
        let installed = project.finish(
            tool(HELM_4),
            &words(&format!("install --values values.json {WAIT} tollgate {}", released.display())),
        );
        assert_eq!(installed.status, 0, "{installed}{}{}", cluster.kubectl("describe pods").stdout, node.stderr());
        run_agent(&cluster, "before");

        helm(project, HELM_4, &format!("upgrade --reuse-values --set image.tag=current {WAIT} tollgate")).succeeded();
        run_agent(&cluster, "after");
        let admin =
            project.clone().env("TOLLGATE_ADMIN_TOKEN", &cluster.entries("secret", &json!("tollgate-admin"))[0].1);
        let scopes = admin.cli(["runs", "scopes", "--json"]).succeeded().stdout_json();
        assert_eq!(
            (provider.bill().calls, &scopes["scopes"][1]["this_month"]["ai_credits"]),
            (2, &json!(provider.bill().credits()))
        );

        let refused = helm(
            project,
            HELM_4,
            &format!("upgrade --reuse-values --set-literal policy=budget.max-turnz=1 {WAIT} tollgate"),
        )
        .exited(1);
        assert!(refused.stderr.contains("tollgate-check"), "{refused}");
        assert!(cluster.kubectl("get pods --output=yaml").stdout.contains("max-turnz"));
        assert!(!cluster.kubectl("get configmap tollgate --output=yaml").stdout.contains("max-turnz"));
        // Only the kubelet removes a container's control groups.
        cluster.kubectl("delete deployments,jobs,pods --all --all-namespaces --cascade=foreground --timeout=90s");
    });
}

fn volume(project: &Tollgate) -> Value {
    let folder = project.root().join("volume");
    fs::create_dir(&folder).unwrap();
    let on_node = json!({ "matchExpressions": [{ "key": "kubernetes.io/hostname", "operator": "Exists" }] });
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": "ledger" },
        "spec": {
            "capacity": { "storage": "1Gi" }, "accessModes": ["ReadWriteOnce"], "local": { "path": folder },
            "nodeAffinity": { "required": { "nodeSelectorTerms": [on_node] } },
        },
    })
}

/// Runs the example Job to its end. Its shell, curl and jq are this machine's.
fn run_agent(cluster: &Cluster, name: &str) {
    let example = fs::read_to_string(in_repository("examples/agent-job.yaml")).unwrap();
    let mut job: Value =
        serde_saphyr::from_str(&example.replace("PROXY_IP", "127.0.0.1").replace("AGENT_IMAGE", "localhost/pause:1"))
            .unwrap();
    job["metadata"] = json!({ "name": name, "namespace": "agents" });
    let (pod, call) = (
        &mut job["spec"]["template"]["spec"],
        r#"curl -fsS $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -d "$0""#,
    );
    pod["containers"][0]["args"] = json!(["sh", "-c", call, message(MODEL, "hi").to_string()]);
    for folder in ["usr", "bin", "lib", "lib64"].into_iter().filter(|folder| fs::exists(format!("/{folder}")).unwrap())
    {
        pod["volumes"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "name": folder, "hostPath": { "path": format!("/{folder}") } }));
        let mount = json!({ "name": folder, "mountPath": format!("/{folder}"), "readOnly": true });
        pod["containers"][0]["volumeMounts"].as_array_mut().unwrap().push(mount);
    }
    cluster.create(&job.to_string());
    let ended = cluster.project.finish(
        tool("kubernetes/bin/kubectl"),
        &words(&format!("wait --namespace=agents --for=condition=Complete --timeout=90s job/{name}")),
    );
    assert_eq!(ended.status, 0, "{ended}{}", cluster.kubectl("describe pods --namespace=agents").stdout);
}
