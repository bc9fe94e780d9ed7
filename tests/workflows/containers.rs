//! An MCP server in a container, and the sidecar as one. Podman stands in for Docker.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};
use tollgate_standin::github::TOKEN;
use tollgate_standin::origin::{Origin, Response};

use super::scene::{Action, MAINTAINER, ROOT, Scene, assert_holds, model, output};
use crate::support::{Tollgate, isolated, tool, wait_until};

/// Writes a `docker` whose images and containers are in the project's folder, and gives its path.
fn docker(project: &Tollgate) -> PathBuf {
    let (root, podman) = (project.root().display(), tool("podman/bin"));
    let script = format!(
        "#!/bin/sh\nPATH={}:$PATH exec podman --root {root}/images --runroot {root}/r --tmpdir {root}/t --storage-driver vfs \
         --runtime runc --cgroup-manager cgroupfs --events-backend none \"$@\"\n",
        podman.display()
    );
    let file = project.root().join("programs/docker");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(&file, script).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    file
}

fn shell(project: &Tollgate, script: &str) {
    let mut command = project.outside("sh");
    command.current_dir(project.root()).args(["-ec", script]);
    project.start(command).wait().succeeded();
}

/// Its one tool reports what it can see and reach.
const SERVER: &str = r#"while read -r line; do
  id=${line#*\"id\":}; id=${id%%[,\}]*}
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"look","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*)
      read -r mounted </data/note.txt
      text="$PWD $1 $FROM_IMAGE $GIVEN $mounted $(curl -s http://listed.example/) $(curl -so /dev/null -w '%{http_code}' http://unlisted.example/)"
      curl -s --noproxy '*' "http://$DIRECT/" >/dev/null || text="$text no-way-round"
      [ -e /usr/bin/git ] || text="$text own-files"
      result='{"content":[{"type":"text","text":"'$text'"}]}' ;;
    *) continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
done"#;

#[test]
#[ignore = "needs act, Podman, root and the agent CLIs"]
fn a_server_in_a_container_has_its_own_files_and_only_the_listed_hosts() {
    isolated(|| {
        let site = Origin::plain(|_| Response::text("the-page")).unwrap();
        let workflow = format!(
            "---\non: issues\nengine: claude\nnetwork: {{allowed: [listed.example]}}\nmcp-servers:\n  box:\n    \
             container: localhost/box\n    version: v1\n    entrypointArgs: [an-argument]\n    \
             env: {{GIVEN: given, DIRECT: '{}'}}\n    mounts: ['${{{{ github.workspace }}}}/notes:/data:ro']\n\
             safe-outputs:\n  add-comment:\n  threat-detection: false\n---\nLook.",
            site.address()
        );
        let actions = vec![Action::Mcp("box", "look", json!({})), output("add_comment", json!({"body": "Seen."}))];
        let scene = Scene::new(&workflow, model(actions)).file("notes/note.txt", "mounted\n").publish();
        let docker = docker(&scene.project);
        fs::write(scene.project.root().join("server.sh"), SERVER).unwrap();
        shell(
            &scene.project,
            r#"mkdir -p box/app box/etc; cp server.sh box/app; echo 'hosts: files dns' >box/etc/nsswitch.conf
               cp -L --parents /bin/sh /usr/bin/curl $(ldd /usr/bin/curl | grep -o '/[^ ]*') box
               tar -cf box.tar -C box .
               programs/docker import -q -c 'ENTRYPOINT ["/bin/sh", "server.sh"]' -c 'WORKDIR /app' -c 'ENV FROM_IMAGE=own' box.tar localhost/box:v1"#,
        );
        let scene = scene.with(|project| {
            let project = project.on_path(docker.parent().unwrap().into());
            project.pin("listed.example:80", site.address()).pin("unlisted.example:80", site.address())
        });
        let run = scene.act("issues", scene.issue(MAINTAINER, "Look", "")).succeeded();
        assert_holds(&scene.results()[0], &["/app an-argument own given mounted the-page 403 no-way-round own-files"]);
        assert_eq!((site.seen().len(), scene.comments(1).len()), (1, 1), "{run}");
    });
}

/// `act` starts no service for a job that runs on the host, so the test starts it from the lock's own settings.
#[test]
#[ignore = "needs act, Podman, root, the agent CLIs, and `scripts/image-root.sh dev` before it"]
fn a_run_beside_the_sidecar_container_comments() {
    isolated(|| {
        let workflow =
            "---\non: issues\nengine: claude\nsafe-outputs:\n  add-comment:\n  threat-detection: false\n---\nGo.";
        let scene = Scene::new(workflow, model(vec![output("add_comment", json!({"body": "Hello."}))]));
        let scene = scene
            .file(".github/tollgate.toml", "[proxy]\nplacement = 'sidecar'\nimage = 'localhost/tollgate:1'")
            .publish();
        let lock: Value = serde_saphyr::from_str(&scene.lock()).unwrap();
        let service = &lock["jobs"]["agent"]["services"]["tollgate"];
        // The stand-in for the provider is reached through a pin and a root of its own.
        let policy = service["env"]["TOLLGATE_POLICY_TOML"].as_str().unwrap();
        let server = Tollgate::new().origin(scene.provider.origin()).policy(policy);
        let (docker, root) = (docker(&server), server.root().display().to_string());
        let policy = fs::read_to_string(server.policy_file()).unwrap();
        shell(
            &server,
            &format!("chmod 755 .; programs/docker build -q --isolation chroot -t {} {ROOT}", service["image"]),
        );

        // Whatever Podman starts ends with this namespace.
        let mut run = server.outside("unshare");
        run.args(["--pid", "--kill-child", "--mount-proc"]).arg(docker);
        run.args(["run", "--network=host", "--no-healthcheck", &format!("--volume={root}:{root}:ro")]);
        for (name, value) in service["env"].as_object().unwrap() {
            let value = match value.as_str().unwrap() {
                _ if name == "TOLLGATE_POLICY_TOML" => policy.clone(),
                "${{ github.token }}" => TOKEN.into(),
                "${{ github.server_url }}" => "https://github.com".into(),
                secret if secret.contains("secrets.") => scene.provider.key().to_owned(),
                plain => plain.into(),
            };
            run.arg(format!("--env={name}={value}"));
        }
        run.arg(service["image"].as_str().unwrap());
        let mut container = server.start(run);
        wait_until("the proxy listens", || container.has_ended() || container.stderr().contains("listening on"));
        assert!(!container.has_ended(), "{}", container.stderr());
        let run = scene.act("issues", scene.issue(MAINTAINER, "Hi", "")).succeeded();
        assert!(scene.comments(1).concat().contains("Hello."), "{run}");
    });
}
