//! Stands in for a node: starts a pod's container under bubblewrap, with the files and variables that the API server
//! holds for it.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::api_server::Cluster;
use crate::deploy::words;
use crate::support::{Running, binary};

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Cluster {
    /// Creates a pod from a Deployment's or Job's template, as its controller would, and starts it.
    pub(super) fn start_pod(&self, namespace: &str, name: &str, owner: &Value) -> Running {
        let template = &owner["spec"]["template"];
        let metadata = json!({ "name": name, "namespace": namespace, "labels": template["metadata"]["labels"] });
        self.create(
            &json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] }).to_string(),
        );
        let pod = self.get(&format!("pod {name} --namespace={namespace}"));
        let container = &pod["spec"]["containers"][0];

        let mut command = self.project.outside("bwrap");
        command.args(words("--die-with-parent --unshare-pid --dev /dev --proc /proc"));
        for folder in ["/usr", "/bin", "/lib", "/lib64"] {
            command.args(["--ro-bind-try", folder, folder]);
        }
        command.args(["--ro-bind", binary(), "/tollgate"]);
        for mount in items(&container["volumeMounts"]) {
            let folder = self.project.root().join(name).join(text(&mount["name"]));
            fs::create_dir_all(&folder).unwrap();
            self.fill(&folder, &pod, items(&pod["spec"]["volumes"]).find(|it| it["name"] == mount["name"]).unwrap());
            command.arg(if mount["readOnly"] == true { "--ro-bind" } else { "--bind" });
            command.arg(folder).arg(text(&mount["mountPath"]));
        }
        for source in items(&container["envFrom"]) {
            command.envs(self.entries("secret", &source["secretRef"]["name"]));
        }
        for variable in items(&container["env"]) {
            let source = &variable["valueFrom"]["secretKeyRef"];
            let value = variable["value"].as_str().map(str::to_owned).or_else(|| {
                Some(self.entries("secret", &source["name"]).into_iter().find(|(key, _)| source["key"] == *key)?.1)
            });
            command.env(text(&variable["name"]), value.unwrap());
        }
        let entry_point = container.get("command").cloned().unwrap_or(json!(["/tollgate"]));
        command.args(["--remount-ro", "/", "--"]).args(items(&entry_point).chain(items(&container["args"])).map(text));
        self.project.start(command)
    }

    fn fill(&self, folder: &Path, pod: &Value, volume: &Value) {
        let mut files = Vec::new();
        for source in items(&volume["projected"]["sources"]).chain([volume]) {
            if let Some(map) = source.get("configMap") {
                files.extend(self.entries("configmap", &map["name"]));
            } else if let Some(secret) = source.get("secret") {
                files.extend(self.entries("secret", &secret["secretName"]));
            } else if let Some(token) = source.get("serviceAccountToken") {
                files.push((text(&token["path"]).into(), self.token(pod, token["audience"].as_str())));
            }
        }
        files.iter().for_each(|(name, contents)| fs::write(folder.join(name), contents).unwrap());
    }

    fn token(&self, pod: &Value, audience: Option<&str>) -> String {
        let request = format!(
            "create token {} --namespace={} --bound-object-kind=Pod --bound-object-name={} {}",
            text(&pod["spec"]["serviceAccountName"]),
            text(&pod["metadata"]["namespace"]),
            text(&pod["metadata"]["name"]),
            audience.map(|audience| format!("--audience={audience}")).unwrap_or_default(),
        );
        self.kubectl(&request).stdout
    }

    pub(super) fn entries(&self, kind: &str, name: &Value) -> Vec<(String, String)> {
        let decode = |value| match kind {
            "secret" => String::from_utf8(STANDARD.decode(text(value)).unwrap()).unwrap(),
            _ => text(value).to_owned(),
        };
        let object = self.get(&format!("{kind} {}", text(name)));
        object["data"].as_object().unwrap().iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }
}
