//! Real programs work in the sandbox with no set-up, on intercepted hosts, while holding only placeholders.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;
use tollgate_standin::origin::{Origin, Response, git, websocket};

use super::{TOKEN, greeter, intercepting, with_token};
use crate::support::{Tollgate, isolated, tool};

/// Sends one WebSocket frame, with `ping` or the second argument in it, and prints the one that comes back.
pub(crate) const WEBSOCKET_CLIENT: &str = r#"
const [url, text = "ping"] = process.argv.slice(2);
const headers = { Authorization: `Bearer ${process.env.GH_TOKEN}`, Connection: "Upgrade", Upgrade: "websocket", "Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==" };
require(url.split(":")[0]).get(url, { headers }).on("upgrade", (_, socket) => {
  socket.write(Buffer.concat([Buffer.from([0x81, 0x80 | text.length, 0, 0, 0, 0]), Buffer.from(text)]));
  socket.once("data", (frame) => { console.log(frame.subarray(2).toString()); socket.destroy(); });
});"#;

pub(crate) fn with_node(tollgate: Tollgate) -> Tollgate {
    let path = env::var_os("PATH").unwrap();
    tollgate.on_path(env::split_paths(&path).find(|folder| folder.join("node").exists()).expect("node is missing"))
}

pub(super) fn prepare(folder: &Path, script: &str) {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Serves the files of a folder, as an intercepted host.
fn file_server(tollgate: Tollgate, host: &str, script: &str) -> (Tollgate, Origin) {
    let folder = tollgate.root().join("site");
    fs::create_dir(&folder).unwrap();
    prepare(&folder, script);
    let origin = Origin::tls(&[host], move |request| match fs::read(folder.join(&request.path()[1..])) {
        Ok(bytes) => Response::bytes(bytes),
        Err(_) => Response::not_found(),
    });
    let origin = origin.unwrap();
    (intercepting(tollgate.origin(&origin), host), origin)
}

#[test]
#[ignore = "needs ip"]
fn git_clones_and_pushes() {
    isolated(|| {
        let tollgate = Tollgate::new();
        let root = tollgate.root().to_owned();
        prepare(&root, "git init -q --bare -b main repo.git");
        let login = format!("Basic {}", STANDARD.encode(format!("x-access-token:{TOKEN}")));
        let served = root.clone();
        let origin = Origin::tls(&["github.com"], move |request| match request.header("authorization") {
            Some(given) if given == login => git::serve(&served, request.path(), request),
            _ => Response::text("").status(401).header("www-authenticate", "Basic realm=\"git\""),
        });
        let run = with_token(tollgate.origin(origin.as_ref().unwrap()), &["github.com"]).sh(
            "set -e; cd /tmp; git clone -q https://github.com/repo.git one; cd one; head -c 3000000 /dev/urandom >data; git add data
             git -c user.name=Agent -c user.email=agent@example.com commit -qm 'Add data'; git push -q origin HEAD:main
             git clone -q https://github.com/repo.git ../two; cmp data ../two/data; env; cat .git/config",
        );
        let run = run.succeeded();
        run.assert_hides(TOKEN);
        prepare(&root, "git -C repo.git cat-file -e main:data");
    });
}

#[test]
#[ignore = "needs ip and gh"]
fn gh_api_authenticates() {
    isolated(|| {
        let origin = Origin::tls(&["api.github.com"], |request| {
            Response::json(&json!({ "known": request.header("authorization") == Some(&format!("token {TOKEN}")) }))
        });
        let run = with_token(Tollgate::new().origin(origin.as_ref().unwrap()), &["api.github.com"])
            .sh("gh api user --jq .known");
        assert_eq!(run.succeeded().stdout, "true\n");
    });
}

#[test]
#[ignore = "needs ip and Python 3.13"]
fn pip_installs_and_strict_verifiers_accept_the_certificate() {
    isolated(|| {
        let wheel = r#"mkdir -p demo-1.0.dist-info; echo 'print("installed")' >demo.py; cd demo-1.0.dist-info; : >RECORD
            printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' >METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
            cd ..; python3 -m zipfile -c demo-1.0-py3-none-any.whl demo.py demo-1.0.dist-info"#;
        let (tollgate, _origin) =
            file_server(Tollgate::new().on_path(tool("python313/bin")), "python.example.com", wheel);
        let run = tollgate.sh(r#"set -e
            python3.13 -m pip install -q --disable-pip-version-check --target . https://python.example.com/demo-1.0-py3-none-any.whl
            python3.13 demo.py
            python3.13 -c 'import urllib.request as r; print(r.urlopen("https://python.example.com/demo.py").status)'
            openssl s_client -connect python.example.com:443 </dev/null 2>/dev/null >leaf.pem
            openssl verify -x509_strict -purpose sslserver -verify_hostname python.example.com leaf.pem"#);
        assert_eq!(run.succeeded().stdout, "installed\n200\nleaf.pem: OK\n");
    });
}

#[test]
#[ignore = "needs ip and node"]
fn npm_installs_a_scoped_package_and_fetch_works() {
    isolated(|| {
        let package = r#"mkdir package; echo '{"name":"@acme/demo","version":"1.0.0"}' >package/package.json
            echo 'console.log("installed")' >package/index.js; tar czf demo.tgz package; echo fetched >text
            echo '{"name":"@acme/demo","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"@acme/demo","version":"1.0.0",
              "dist":{"tarball":"https://node.example.com/demo.tgz"}}}}' >@acme%2fdemo"#;
        let (tollgate, _origin) = file_server(with_node(Tollgate::new()), "node.example.com", package);
        let run = tollgate.file("package.json", "{}").sh(r#"set -e
            npm install --silent --no-audit --registry https://node.example.com @acme/demo; node -e 'require("@acme/demo")'
            node -e 'fetch("https://node.example.com/text").then((reply) => reply.text()).then((text) => console.log(text.trim()))'"#);
        assert_eq!(run.succeeded().stdout, "installed\nfetched\n");
    });
}

#[test]
#[ignore = "needs ip and node"]
fn websockets_pass_and_an_echoed_secret_in_one_is_masked() {
    isolated(|| {
        let origin = Origin::tls(&["ws.example.com", "api.example.com"], |_| websocket::echo()).unwrap();
        let tollgate = with_token(
            intercepting(with_node(Tollgate::new()).origin(&origin), "ws.example.com"),
            &["api.example.com"],
        );
        // The sandbox cannot be handed the token, so it is put together inside.
        let (start, end) = TOKEN.split_at(10);
        let run = tollgate
            .file("ws.js", WEBSOCKET_CLIENT)
            .sh(&format!("node ws.js https://ws.example.com/; node ws.js https://api.example.com/ {start}''{end}"));
        assert_eq!(run.succeeded().stdout, format!("ping\n{}\n", "*".repeat(TOKEN.len())));
    });
}

const MAVEN_REPOSITORY: &str = r#"mkdir -p demo/base/1; echo '<project><modelVersion>4.0.0</modelVersion><groupId>demo</groupId>
    <artifactId>base</artifactId><version>1</version><packaging>pom</packaging></project>' >demo/base/1/base-1.pom"#;

#[test]
#[ignore = "needs ip, Maven and Gradle"]
fn maven_and_gradle_resolve_from_a_repository() {
    isolated(|| {
        let (tollgate, origin) = file_server(Tollgate::new(), "java.example.com", MAVEN_REPOSITORY);
        let pom = "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
            <parent><groupId>demo</groupId><artifactId>base</artifactId><version>1</version></parent>
            <repositories><repository><id>central</id><url>https://java.example.com</url></repository></repositories></project>";
        let build = "repositories { maven { url 'https://java.example.com' } }\nconfigurations { wanted }
            dependencies { wanted 'demo:base:1@pom' }\ntask fetch { doLast { println configurations.wanted.singleFile.name } }";
        let run = tollgate
            .file("pom.xml", pom)
            .file("build.gradle", build)
            .sh("mvn -B -q validate && gradle --no-daemon -q fetch");
        assert!(run.succeeded().stdout.contains("base-1.pom"));
        assert!(origin.seen().iter().any(|request| request.header("user-agent").unwrap().contains("Maven")));
    });
}

#[test]
#[ignore = "needs ip and a JDK"]
fn a_jvm_client_reaches_tunnelled_and_intercepted_hosts() {
    isolated(|| {
        let origin = greeter(&["www.example.com", "api.example.com"]);
        let tollgate = intercepting(Tollgate::new().origin(&origin), "api.example.com").flags(["--allow=example.com"]);
        let client = r#"import java.net.URI; import java.net.http.*;
            class Get { public static void main(String[] urls) throws Exception { for (var url : urls) System.out.print(
              HttpClient.newHttpClient().send(HttpRequest.newBuilder(URI.create(url)).build(), HttpResponse.BodyHandlers.ofString()).body()); } }"#;
        let run =
            tollgate.file("Get.java", client).sh("java Get.java https://www.example.com/ https://api.example.com/");
        assert_eq!(run.succeeded().stdout, "hello from www.example.com\nhello from api.example.com\n");
    });
}
