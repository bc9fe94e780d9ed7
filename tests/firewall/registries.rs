//! Real package managers download from a private registry with the user's settings, and never hold its token.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tollgate_standin::Encoding;
use tollgate_standin::origin::{Origin, Received, Response};

use super::downloads::with_downloaders;
use super::programs::{prepare, with_node};
use crate::support::{Tollgate, isolated, tool};

const HOST: &str = "packages.example.com";
const TOKEN: &str = "registry7Qx2Lm9Vb4Rt8Kz3";

fn has_token(request: &Received) -> bool {
    let forms =
        [TOKEN.into(), format!("Bearer {TOKEN}"), format!("Basic {}", STANDARD.encode(format!("me@work:{TOKEN}")))];
    forms.iter().any(|form| request.header("authorization") == Some(form))
}

/// Serves the files that `script` makes under `/team`, to the token alone.
fn private_registry(script: &str) -> (Tollgate, Origin) {
    let tollgate = Tollgate::new();
    let folder = tollgate.root().join("site");
    fs::create_dir_all(folder.join("team")).unwrap();
    prepare(&folder.join("team"), script);
    let origin = Origin::tls(&[HOST], move |request| {
        let file = folder.join(request.path()[1..].replace("%2f", "/"));
        match (fs::read(file.join("index.html")), fs::read(&file)) {
            _ if !has_token(request) => Response::text("who are you?\n").status(401),
            (Ok(page), _) => Response::bytes(page).header("content-type", "text/html"),
            (_, Ok(bytes)) => Response::bytes(bytes),
            _ => Response::text(format!("{}\n", request.header("authorization").unwrap()))
                .status(404)
                .encoded(Encoding::ALL[0]),
        }
    });
    let origin = origin.unwrap();
    (tollgate.origin(&origin).flags(["--download", HOST]), origin)
}

#[test]
fn the_token_goes_only_with_downloads_from_its_registry() {
    let (tollgate, origin) = private_registry("");
    let plain = Origin::plain(|_| Response::text("")).unwrap();
    let npmrc =
        format!("\u{feff}@team:registry = https://{HOST}/team ; ours\r\n//{HOST}/:_authToken=\"${{SAVED}}\"\r\n");
    let tollgate = tollgate.pin(&format!("{HOST}:80"), plain.address()).home_file(".npmrc", npmrc).env("SAVED", TOKEN);
    let script = format!(
        "cat copy ~/.npmrc; at=https://{HOST}; c='curl -s --path-as-is'; $c $at/team/echo; $c http://{HOST}/team/a
         for path in user team-b/a team/../user team/%2e%2e/user 'team/a?_method=PUT'; do $c $at/$path; done
         $c -X DELETE $at/team/a; $c -d a $at/team/a; $c -H 'X-HTTP-Method-Override: PUT' $at/team/a"
    );
    // An open host takes uploads, but not with this token.
    let run = tollgate.clone().file("copy", TOKEN).flags(["--allow", HOST]).sh(&script);
    run.assert_hides(TOKEN);
    assert!(run.stdout.starts_with("tollgate-hiddenBearer ****"), "{run}");
    let lent = |origin: &Origin| Vec::from_iter(origin.seen().into_iter().filter(has_token).map(|it| it.target));
    assert_eq!((lent(&origin), origin.seen().len(), lent(&plain).len()), (vec!["/team/echo".into()], 9, 0));

    for unused in [
        tollgate.clone().flags(["--no-config"]),
        tollgate.clone().env("GITHUB_ACTIONS", "true"),
        tollgate.clone().flags(["--write=../home/.npmrc"]),
    ] {
        assert_eq!(unused.sh(&format!("curl -s https://{HOST}/team/echo")).stdout, "who are you?\n");
    }
}

#[test]
#[ignore = "needs ip and node"]
fn npm_installs_and_cannot_publish() {
    isolated(|| {
        let (tollgate, origin) = private_registry(&format!(
            r#"mkdir package @team; echo '{{"name":"@team/demo","version":"1.0.0"}}' >package/package.json
            echo 'console.log("installed")' >package/index.js; tar czf demo.tgz package
            echo '{{"name":"@team/demo","dist-tags":{{"latest":"1.0.0"}},"versions":{{"1.0.0":{{"name":"@team/demo",
              "version":"1.0.0","dist":{{"tarball":"https://{HOST}/team/demo.tgz"}}}}}}}}' >@team/demo"#
        ));
        let login = format!("//{HOST}/team/:username=me@work\n//{HOST}/team/:_password={}", STANDARD.encode(TOKEN));
        let tollgate = with_node(tollgate).home_file(".npmrc", format!("@team:registry=https://{HOST}/team/\n{login}"));
        let run = tollgate.file("package.json", r#"{"name":"@team/code","version":"1.0.0"}"#).sh(&format!(
            "set -e; npm install --silent --no-audit @team/demo; node -e 'require(\"@team/demo\")'
             npm config set //{HOST}/team/:_authToken anything; npm publish"
        ));
        assert!(run.stdout.starts_with("installed\n") && run.stderr.contains("403"), "{run}");
        assert!(origin.seen().iter().all(|seen| seen.method == "GET"));
    });
}

#[test]
#[ignore = "needs ip, Python 3.13 and uv"]
fn pip_and_uv_install() {
    isolated(|| {
        let (tollgate, _origin) = private_registry(
            r#"mkdir -p demo-1.0.dist-info simple/demo; echo 'print("installed")' >demo.py; cd demo-1.0.dist-info; : >RECORD
            printf 'Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n' >METADATA
            printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
            cd ..; python3 -m zipfile -c demo-1.0-py3-none-any.whl demo.py demo-1.0.dist-info
            echo '<a href="../../demo-1.0-py3-none-any.whl">demo</a>' >simple/demo/index.html"#,
        );
        let tollgate = with_downloaders(tollgate.on_path(tool("python313/bin")));
        let install = |tollgate: Tollgate, command: &str| {
            let run =
                tollgate.sh(&format!("env; cd /tmp; {command} --target . demo && python3.13 demo.py")).succeeded();
            run.assert_hides(TOKEN);
        };
        let (pip, uv) = ("python3.13 -m pip install --disable-pip-version-check", "uv pip install --python python3.13");
        let conf = format!("[global]\nindex_url =\n  https://me%40work:{TOKEN}@{HOST}/team/simple\n");
        install(tollgate.clone().home_file(".config/pip/pip.conf", conf), pip);
        let tollgate = tollgate.home_file(".config/pip/pip.conf", "").home_file(
            ".config/uv/uv.toml",
            format!("[[index]]\nname = 'our-own'\nurl = 'https://{HOST}/team/simple'\ndefault = true\nauthenticate = 'always'"),
        );
        install(
            tollgate.clone().env("UV_INDEX_OUR_OWN_USERNAME", "me@work").env("UV_INDEX_OUR_OWN_PASSWORD", TOKEN),
            uv,
        );
        install(
            tollgate.home_file(".netrc", format!("machine a login b\nmachine {HOST}\n login me@work password {TOKEN}")),
            uv,
        );
    });
}

#[test]
#[ignore = "needs ip"]
fn cargo_fetches() {
    isolated(|| {
        let (tollgate, _origin) = private_registry(&format!(
            r#"mkdir -p demo-1.0.0/src index/de/mo dl/demo/1.0.0; : >demo-1.0.0/src/lib.rs
            printf '[package]\nname = "demo"\nversion = "1.0.0"\n' >demo-1.0.0/Cargo.toml; tar czf dl/demo/1.0.0/download demo-1.0.0
            echo '{{"dl":"https://{HOST}/team/dl","auth-required":true}}' >index/config.json; sum=$(sha256sum <dl/demo/1.0.0/download | cut -c-64)
            echo '{{"name":"demo","vers":"1.0.0","deps":[],"features":{{}},"cksum":"'$sum'"}}' >index/de/mo/demo"#
        ));
        let toolchain = std::path::Path::new(env!("CARGO")).parent().unwrap();
        let config = format!(
            "registries.team.index = 'sparse+https://{HOST}/team/index/'\nsource.crates-io.replace-with = 'team'"
        );
        (tollgate.on_path(toolchain.into()).flags(["--read".as_ref(), toolchain.parent().unwrap().as_os_str()]))
            .home_file(".cargo/config.toml", config)
            .home_file(".cargo/credentials.toml", format!("[registries.team]\ntoken = '{TOKEN}'"))
            .file("Cargo.toml", "[package]\nname = 'code'\nversion = '1.0.0'\n[dependencies]\ndemo = '1'")
            .file("src/lib.rs", "")
            .sh("cat /.cargo/config.toml; cargo fetch")
            .succeeded()
            .assert_hides(TOKEN);
    });
}
