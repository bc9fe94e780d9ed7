//! Real clients download from an ecosystem's host with no set-up, and cannot publish there.

use std::fs;

use serde_json::json;
use tollgate_standin::origin::{Origin, Response};

use super::codes;
use super::programs::{prepare, with_node};
use crate::support::{Outcome, Tollgate, isolated, tool};

const SITE: &str = "https://packages.example.com";

/// Serves the files that `script` makes, as the only host of an ecosystem. It takes any upload.
fn registry(script: &str) -> (Tollgate, Origin) {
    let tollgate = Tollgate::new();
    let (folder, catalogue) = (tollgate.root().join("site"), tollgate.root().join("ecosystems.json"));
    fs::create_dir(&folder).unwrap();
    fs::write(&catalogue, json!({ "packages": ["packages.example.com"] }).to_string()).unwrap();
    prepare(&folder, script);
    let origin =
        Origin::tls(&["packages.example.com"], move |request| match fs::read(folder.join(&request.path()[1..])) {
            _ if !matches!(request.method.as_str(), "GET" | "HEAD") => Response::json(&json!({})),
            Ok(page) if request.path().ends_with(".html") => Response::bytes(page).header("content-type", "text/html"),
            Ok(bytes) => Response::bytes(bytes),
            Err(_) => Response::not_found(),
        });
    let origin = origin.unwrap();
    let flags = ["--allow=packages".as_ref(), "--ecosystems".as_ref(), catalogue.as_os_str()];
    (tollgate.origin(&origin).flags(flags), origin)
}

pub(super) fn with_downloaders(tollgate: Tollgate) -> Tollgate {
    let folder = tool("downloaders");
    let flags = ["--read", "--skip-search"].map(|flag| [flag.as_ref(), folder.as_os_str()]);
    tollgate.on_path(folder.join("bin")).flags(flags.concat())
}

/// The script has printed `shown`, and then failed to publish. Only `reads` were sent with a body.
#[track_caller]
fn assert_only_downloaded(run: &Outcome, shown: &str, origin: &Origin, reads: &[&str]) {
    assert!(
        run.status != 0 && run.stdout.starts_with(shown) && codes(run).contains(&"upload_not_allowed".into()),
        "{run}"
    );
    let posted = Vec::from_iter(
        origin
            .seen()
            .into_iter()
            .filter(|seen| !matches!(seen.method.as_str(), "GET" | "HEAD"))
            .map(|seen| seen.target),
    );
    assert_eq!(posted, reads);
}

#[test]
#[ignore = "needs ip and node"]
fn npm_installs_and_audits_but_does_not_publish() {
    isolated(|| {
        let (tollgate, origin) = registry(&format!(
            r#"mkdir package; echo '{{"name":"demo","version":"1.0.0"}}' >package/package.json
            echo 'console.log("installed")' >package/index.js; tar czf demo.tgz package
            echo '{{"name":"demo","dist-tags":{{"latest":"1.0.0"}},"versions":{{"1.0.0":{{"name":"demo","version":"1.0.0",
              "dist":{{"tarball":"{SITE}/demo.tgz"}}}}}}}}' >demo"#
        ));
        let run = with_node(tollgate).file("package.json", r#"{"name":"code","version":"1.0.0"}"#).sh(&format!(
            "set -e; npm config set registry {SITE}; npm config set //packages.example.com/:_authToken npm_aStrangersToken
            npm install --silent --no-audit demo; npm audit >&2; node -e 'require(\"demo\")'; npm publish"
        ));
        assert_only_downloaded(&run, "installed\n", &origin, &["/-/npm/v1/security/advisories/bulk"]);
    });
}

#[test]
#[ignore = "needs ip, Python 3.13 and uv"]
fn pip_and_uv_install_but_do_not_publish() {
    isolated(|| {
        let (tollgate, origin) = registry(
            r#"mkdir -p demo-1.0.dist-info; echo 'print("installed")' >demo.py; cd demo-1.0.dist-info; : >RECORD
            printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' >METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
            cd ..; python3 -m zipfile -c demo-1.0-py3-none-any.whl demo.py demo-1.0.dist-info
            echo '<a href="demo-1.0-py3-none-any.whl">demo</a>' >index.html"#,
        );
        let run = with_downloaders(tollgate.on_path(tool("python313/bin"))).sh(&format!(
            "set -e; from='--no-index --find-links {SITE}/index.html'
            python3.13 -m pip download -q --disable-pip-version-check $from demo
            uv pip install -q --python python3.13 --target . $from demo; python3.13 demo.py
            uv publish --publish-url {SITE}/legacy/ --token pypi-aStrangersToken *.whl"
        ));
        assert_only_downloaded(&run, "installed\n", &origin, &[]);
    });
}

#[test]
#[ignore = "needs ip"]
fn cargo_fetches_but_does_not_publish() {
    isolated(|| {
        let (tollgate, origin) = registry(&format!(
            r#"mkdir -p demo-1.0.0/src de/mo dl/demo/1.0.0; : >demo-1.0.0/src/lib.rs
            printf '[package]\nname = "demo"\nversion = "1.0.0"\n' >demo-1.0.0/Cargo.toml; tar czf dl/demo/1.0.0/download demo-1.0.0
            echo '{{"dl":"{SITE}/dl","api":"{SITE}"}}' >config.json; sum=$(sha256sum <dl/demo/1.0.0/download | cut -c-64)
            echo '{{"name":"demo","vers":"1.0.0","deps":[],"features":{{}},"cksum":"'$sum'"}}' >de/mo/demo"#
        ));
        let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
        let manifest =
            "[package]\nname = 'code'\nversion = '1.0.0'\n[dependencies]\ndemo = { version = '1', registry = 'site' }";
        let tollgate =
            tollgate.on_path(toolchain.into()).flags(["--read".as_ref(), toolchain.parent().unwrap().as_os_str()]);
        let run = tollgate.file("Cargo.toml", manifest).file("src/lib.rs", "").sh(&format!(
            "set -e; export CARGO_REGISTRIES_SITE_INDEX=sparse+{SITE}/ CARGO_REGISTRIES_SITE_TOKEN=aStrangersToken
            cargo fetch -q; echo fetched; cargo publish --registry site --no-verify --allow-dirty"
        ));
        assert_only_downloaded(&run, "fetched\n", &origin, &[]);
        assert!(origin.seen().iter().any(|seen| seen.target.ends_with("/download")));
    });
}

#[test]
#[ignore = "needs ip and Maven"]
fn maven_resolves() {
    isolated(|| {
        let (tollgate, origin) = registry(
            "mkdir -p demo/base/1; echo '<project><modelVersion>4.0.0</modelVersion><groupId>demo</groupId>
            <artifactId>base</artifactId><version>1</version><packaging>pom</packaging></project>' >demo/base/1/base-1.pom",
        );
        let pom = format!(
            "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId>
            <parent><groupId>demo</groupId><artifactId>base</artifactId><version>1</version></parent>
            <repositories><repository><id>central</id><url>{SITE}</url></repository></repositories></project>"
        );
        tollgate.file("pom.xml", pom).sh("mvn -B -q validate").succeeded();
        assert_eq!(origin.seen()[0].target, "/demo/base/1/base-1.pom");
    });
}

#[test]
#[ignore = "needs ip and Chromium"]
fn chromium_loads_a_page_but_posts_nothing() {
    isolated(|| {
        let (tollgate, origin) = registry(
            r#"echo '<body><script>const post = new XMLHttpRequest(); post.open("POST", "/store", false); post.send("code");
            document.write("status " + post.status)</script>' >index.html"#,
        );
        let run = tollgate
            .sh(&format!("chromium --headless --no-sandbox --disable-gpu --dump-dom {SITE}/index.html"))
            .succeeded();
        assert!(run.stdout.contains("status 403") && origin.seen().iter().all(|seen| seen.method == "GET"), "{run}");
    });
}

#[test]
#[ignore = "needs ip, Go, Deno, Bun and .NET"]
fn go_deno_bun_and_dotnet_trust_the_root() {
    isolated(|| {
        let (tollgate, _origin) = registry(
            r#"echo fetched >text; mkdir -p example.com/demo/@v; echo v1.0.0 >example.com/demo/@v/list
            echo '{"Version":"v1.0.0"}' >example.com/demo/@v/v1.0.0.info; echo 'module example.com/demo' >example.com/demo/@v/v1.0.0.mod
            echo '<package xmlns="http://schemas.microsoft.com/packaging/2013/05/nuspec.xsd"><metadata><id>demo</id><version>1.0.0</version>
              <authors>a</authors><description>a</description></metadata></package>' >demo.nuspec
            mkdir -p flat/demo/1.0.0; python3 -m zipfile -c flat/demo/1.0.0/demo.1.0.0.nupkg demo.nuspec
            echo '{"versions":["1.0.0"]}' >flat/demo/index.json
            echo '{"version":"3.0.0","resources":[{"@id":"https://packages.example.com/flat/","@type":"PackageBaseAddress/3.0.0"}]}' >index.json"#,
        );
        let project = r#"<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><TargetFramework>net10.0</TargetFramework></PropertyGroup>
            <ItemGroup><PackageReference Include="demo" Version="1.0.0" /></ItemGroup></Project>"#;
        let tollgate = with_downloaders(tollgate).on_path(tool("downloaders/lib/dotnet")).file("app.csproj", project);
        let run = tollgate.file("get.js", format!("console.log((await (await fetch('{SITE}/text')).text()).trim())")).sh(&format!(
            "set -e; deno run --allow-net get.js; bun get.js; GOPROXY={SITE} GONOSUMDB=example.com go list -m example.com/demo@latest
            DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 dotnet restore --source {SITE}/index.json >&2; ls ~/.nuget/packages"
        ));
        assert_eq!(run.succeeded().stdout, "fetched\nfetched\nexample.com/demo v1.0.0\ndemo\n");
    });
}
