//! A real API server on a real etcd, with no nodes and no controllers.

use serde_json::{Value, json};

use crate::deploy::visits::curl;
use crate::deploy::words;
use crate::support::{Outcome, Running, Tollgate, tool, wait_until};

pub(super) const ADDRESS: &str = "127.0.0.1:6443";
const CERTIFICATE: &str = "certs/apiserver.crt";

pub(super) struct Cluster {
    _servers: [Running; 2],
    pub(super) project: Tollgate,
}

impl Cluster {
    /// With the namespaces `tollgate`, `agents` and `others`, which admit only restricted pods.
    pub(super) fn start(project: Tollgate) -> Self {
        let config = json!({
            "current-context": "test",
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test", "namespace": "tollgate" } }],
            "clusters": [
                { "name": "test", "cluster": { "server": format!("https://{ADDRESS}"), "certificate-authority": CERTIFICATE } },
            ],
            "users": [{ "name": "test", "user": { "token": "root" } }],
        });
        let project = project.file("kubeconfig", config.to_string()).file("users.csv", "root,root,0,system:masters");
        let project = project.env("KUBECONFIG", "kubeconfig");
        project.finish("openssl", &words("genrsa -out signing.pem 2048")).succeeded();
        let etcd = project.launch(tool("kubernetes/bin/etcd"), &[]);
        let flags = words(
            "--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --cert-dir=certs --token-auth-file=users.csv --authorization-mode=RBAC \
             --service-cluster-ip-range=192.0.2.0/24 --service-account-key-file=signing.pem \
             --service-account-signing-key-file=signing.pem \
             --feature-gates=MutatingAdmissionPolicy=true --runtime-config=admissionregistration.k8s.io/v1beta1=true \
             --service-account-issuer=https://kubernetes.default.svc.cluster.local",
        );
        let mut server = project.launch(tool("kubernetes/bin/kube-apiserver"), &flags);
        wait_until("the API server is ready", || {
            assert!(!server.has_ended(), "{}", server.stderr());
            std::thread::sleep(std::time::Duration::from_millis(200));
            curl(&format!("https://{ADDRESS}/readyz"), &["--insecure"]).0 == 200
        });

        let cluster = Self { _servers: [server, etcd], project };
        let mut objects = vec![definition("ServiceMonitor"), definition("PrometheusRule")];
        for name in ["tollgate", "agents", "others"] {
            let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
            objects.extend([
                json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": labels } }),
                json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": { "name": "default", "namespace": name } }),
            ]);
        }
        cluster.create(&json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string());
        cluster.kubectl(&format!("create configmap kube-root-ca.crt --from-file=ca.crt={CERTIFICATE}"));
        cluster
    }

    #[track_caller]
    pub(super) fn kubectl(&self, arguments: &str) -> Outcome {
        self.project.finish(tool("kubernetes/bin/kubectl"), &words(arguments)).succeeded()
    }

    #[track_caller]
    pub(super) fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} --output=json")).stdout_json()
    }

    #[track_caller]
    pub(super) fn create(&self, manifest: &str) {
        std::fs::write(self.project.workspace().join("manifest.yaml"), manifest).unwrap();
        self.kubectl("create --filename=manifest.yaml");
    }
}

/// Stands in for the Prometheus Operator's, and checks nothing.
fn definition(kind: &str) -> Value {
    let (group, plural) = ("monitoring.coreos.com", kind.to_lowercase() + "s");
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": { "kind": kind, "plural": plural },
            "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
        },
    })
}
