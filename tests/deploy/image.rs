//! The container image, and the Compose file.

use std::net::UdpSocket;
use std::{fs, thread};

use serde_json::json;
use tollgate_standin::provider::{Provider, Reply};

use super::visits::MODEL;
use super::{in_repository, words};
use crate::serve::scene::Server;
use crate::support::{Tollgate, isolated, tool};

const RUN_TOKEN: &str = "the-token-of-the-sidecar-run";

/// Answers that every name is 127.0.0.1.
fn start_name_server() {
    let socket = UdpSocket::bind("127.0.0.1:53").unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut buffer) {
            let mut reply = buffer[..length].to_vec();
            reply[2..4].copy_from_slice(&[0x81, 0x80]);
            if reply.ends_with(&[0, 1, 0, 1]) {
                reply[7] = 1;
                reply.extend([0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1]);
            }
            socket.send_to(&reply, client).unwrap();
        }
    });
}

#[test]
#[ignore = "needs buildah, root, and `scripts/image-root.sh dev` before it"]
fn the_image_serves_a_call_with_only_variables_to_configure_it() {
    isolated(|| {
        start_name_server();
        let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
        let project = Tollgate::new().file("roots.pem", provider.ca_pem());
        let (work, repository) = (project.workspace(), in_repository(""));
        // Whatever buildah starts ends with this namespace.
        let storage = format!(
            "--pid --kill-child --mount-proc buildah --storage-driver=vfs --root={0}/store --runroot={0}/state",
            work.display()
        );
        let buildah =
            |line: &str, more: &[&str]| project.launch("unshare", &[&words(&storage), &words(line), more].concat());
        let build = "build --isolation=chroot --format=docker --tag=tollgate";
        buildah(build, &[repository.to_str().unwrap()]).wait().succeeded();
        buildah("from --pull-never --dns=127.0.0.1 --name=sidecar tollgate", &[]).wait().succeeded();

        let config = buildah("inspect --type=image tollgate", &[]).wait().stdout_json()["Docker"]["config"].take();
        assert_eq!(
            json!([config["User"], config["Entrypoint"], config["Cmd"]]),
            json!(["65532:65532", ["/tollgate"], ["serve"]])
        );
        assert_eq!(config["Healthcheck"]["Test"], json!(["CMD", "/tollgate", "health"]));
        let root = buildah("mount sidecar", &[]).wait().succeeded().stdout;
        let programs = project.finish("find", &[root.trim(), "-type", "f", "-perm", "/111", "-printf", "%P"]);
        assert_eq!(programs.stdout, "tollgate");
        let roots = "/etc/ssl/certs/ca-certificates.crt";
        assert!(fs::read_to_string(format!("{}{roots}", root.trim())).unwrap().contains("BEGIN CERTIFICATE"));

        let policy =
            format!("providers.anthropic.base-url = 'https://api.anthropic.com:{}'", provider.address().port());
        let run = format!(
            "run --isolation=chroot --volume={0}/roots.pem:{roots}:ro \
             --env=TOLLGATE_RUN_TOKEN={RUN_TOKEN} --env=ANTHROPIC_API_KEY={1}",
            work.display(),
            provider.key(),
        );
        let serve = ["--env", &format!("TOLLGATE_POLICY_TOML={policy}"), "sidecar", "/tollgate", "serve"];
        let proxy = Server::around(&project, buildah(&run, &serve));
        assert_eq!(proxy.url(), "http://127.0.0.1:3128");
        assert_eq!(proxy.ask(RUN_TOKEN, MODEL, "hi"), 200, "{}", proxy.process.stderr());
        assert_eq!(provider.bill().calls, 1);
        assert!(fs::exists(format!("{}/data/tollgate.db", root.trim())).unwrap());
        buildah("from --pull-never --name=probe tollgate", &[]).wait().succeeded();
        buildah("run --isolation=chroot probe /tollgate health", &[]).wait().succeeded();
    });
}

#[test]
#[ignore = "needs docker-compose"]
fn the_compose_file_wants_a_token_and_publishes_only_on_loopback() {
    let file = in_repository("compose.yaml");
    let config = |project: &Tollgate| {
        project.finish(tool("clients/bin/docker-compose"), &["-f", file.to_str().unwrap(), "config", "--format=json"])
    };
    let project = Tollgate::new().env("TOLLGATE_POLICY", "examples/shared-policy.toml");
    assert!(config(&project).exited(1).stderr.contains("openssl rand"));
    let services = config(&project.env("TOLLGATE_ADMIN_TOKEN", "token")).succeeded().stdout_json()["services"].take();
    let addresses = services["tollgate"]["ports"].as_array().unwrap().iter().map(|port| &port["host_ip"]);
    assert_eq!(Vec::from_iter(addresses), ["127.0.0.1"; 2]);
}
