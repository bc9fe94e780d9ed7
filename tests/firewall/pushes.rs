//! Real git, Git LFS and gh on GitHub's download-only hosts.

use std::collections::HashMap;
use std::sync::Mutex;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tollgate_standin::origin::{Origin, Received, Response, git};

use super::programs::prepare;
use super::{TOKEN, codes};
use crate::support::{Tollgate, isolated};

const STORE: &str = "github-cloud.s3.amazonaws.com";
const STRANGER: &str = "ghp_aStrangersToken0123456789abcdefABCD";
/// Leaves a clone with one new commit, which is too large for git to send in one piece.
const CLONE: &str = "set -e; cd /tmp; git config --global user.name Agent; git config --global user.email agent@example.com
    git clone -q https://github.com/acme/web.git; cd web; head -c 3000000 /dev/urandom >data; git add data; git commit -qm 'Add data'";

/// Anybody may read. Any token may write, as a stranger's may to the stranger's own repository.
fn github() -> (Tollgate, Origin) {
    let tollgate = Tollgate::new();
    let root = tollgate.root().to_owned();
    // With this many branches, git compresses the request of a fetch.
    prepare(
        &root,
        "git init -q -b main seed; cd seed; for n in $(seq 40); do
           git -c user.name=Seed -c user.email=seed@example.com commit -q --allow-empty -m $n; git branch old-$n; done
         for name in acme/web acme/other; do git clone -q --bare . ../$name.git; done",
    );
    let objects = Mutex::new(HashMap::new());
    let origin = Origin::tls(&["github.com", "api.github.com", "lfs.github.com", STORE], move |request| {
        let writes = request.target.contains("git-receive-pack") || request.text().contains(r#""operation":"upload""#);
        match (request.host.as_str(), request.path()) {
            _ if writes && request.header("authorization").is_none() => {
                Response::text("").status(401).header("www-authenticate", "Basic realm=\"git\"")
            }
            (STORE, path) if request.method == "PUT" => {
                objects.lock().unwrap().insert(path.to_owned(), request.body.clone());
                Response::text("")
            }
            (STORE, path) => {
                objects.lock().unwrap().get(path).cloned().map_or_else(Response::not_found, Response::bytes)
            }
            ("lfs.github.com", _) => Response::text(""),
            ("api.github.com", "/graphql") => Response::json(&json!({ "data": { "viewer": { "login": "agent" } } })),
            ("api.github.com", _) => {
                Response::json(&json!({ "html_url": "https://github.com/made" })).header("x-oauth-scopes", "gist")
            }
            (_, path) if path.ends_with("/objects/batch") => batch(request),
            (_, path) if path.contains("/locks") => Response::not_found(),
            (_, path) => git::serve(&root, path, request),
        }
    });
    let origin = origin.unwrap();
    (tollgate.origin(&origin).flags(["--allow=github"]), origin)
}

fn batch(request: &Received) -> Response {
    let asked: Value = serde_json::from_slice(&request.body).unwrap();
    let object = |object: &Value| {
        let (oid, operation) = (object["oid"].as_str().unwrap(), asked["operation"].as_str().unwrap());
        let mut actions = json!({ operation: { "href": format!("https://{STORE}/{oid}?X-Amz-Signature=a%2Fb") } });
        if operation == "upload" {
            actions["verify"] = json!({ "href": format!("https://lfs.github.com/{oid}/verify"), "header": { "Authorization": "RemoteAuth abc" } });
        }
        json!({ "oid": oid, "size": object["size"], "authenticated": true, "actions": actions })
    };
    let objects = Vec::from_iter(asked["objects"].as_array().unwrap().iter().map(object));
    Response::bytes(json!({ "objects": objects }).to_string()).header("content-type", "application/vnd.git-lfs+json")
}

fn with_narrow_token(tollgate: Tollgate) -> Tollgate {
    tollgate.env("GH_TOKEN", TOKEN).policy(
        "[[credentials]]\nname = 'GH_TOKEN'\nhosts = ['github.com', 'api.github.com']\nrepositories = ['acme/web']\nbranches = ['agent/*']",
    )
}

fn count(origin: &Origin, part: &str) -> usize {
    origin.seen().iter().filter(|request| request.target.contains(part)).count()
}

#[test]
#[ignore = "needs ip"]
fn git_fetches_but_a_strangers_token_pushes_nothing() {
    isolated(|| {
        let (tollgate, origin) = github();
        let script = format!(
            "{CLONE}; git -c protocol.version=0 clone -q https://github.com/acme/other.git ../other
            git push https://x:{STRANGER}@github.com/acme/other.git HEAD:main"
        );
        for (tollgate, reason) in [
            (tollgate.clone(), "github.com is download-only"),
            (with_narrow_token(tollgate), "this request could store data"),
        ] {
            let run = tollgate.sh(&script).exited(128);
            assert!(run.stderr.contains(&format!("remote: Tollgate: {reason}")), "{run}");
            assert_eq!(codes(&run), ["upload_not_allowed"]);
        }
        assert_eq!(count(&origin, "receive-pack"), 0);
        assert!(origin.seen().iter().any(|request| request.header("content-encoding") == Some("gzip")));
    });
}

#[test]
#[ignore = "needs ip"]
fn the_users_credential_pushes_only_to_its_repository_and_branches() {
    isolated(|| {
        let (tollgate, origin) = github();
        let run = with_narrow_token(tollgate.clone()).sh(&format!(
            "{CLONE}; set +e; try() {{ git push -q \"$@\"; echo $?; }}
            try origin HEAD:main; try -f origin HEAD~2:main; try origin :old-1; try origin HEAD:refs/heads/agent/y HEAD:main
            try https://github.com/acme/other.git HEAD:refs/heads/agent/x
            try origin HEAD:refs/heads/agent/x; try -f origin HEAD~1:agent/x
            printf 0000 | gzip | curl -sS -u x:$GH_TOKEN -H 'Content-Encoding: gzip' --data-binary @- https://github.com/acme/web.git/git-receive-pack"
        ));
        assert_eq!(
            run.stdout,
            "1\n1\n1\n1\n128\n0\n0\nTollgate: the push cannot be checked, since it is compressed; send it as git does\n",
            "{run}"
        );
        for shown in [
            "remote: Tollgate: the credential GH_TOKEN may not change main; use one of its `branches` (agent/*)",
            "! [remote rejected] HEAD -> main (repository_not_allowed)",
            "remote: Tollgate: the credential GH_TOKEN may not write to acme/other",
        ] {
            assert!(run.stderr.contains(shown), "{shown}: {run}");
        }
        assert_eq!(codes(&run), [&["repository_not_allowed"; 5][..], &["upload_not_allowed"]].concat());
        prepare(
            tollgate.root(),
            "cd acme/web.git; test $(git rev-parse main old-40 agent/x | uniq | wc -l) = 1; git rev-parse old-1; test $(git branch | wc -l) = 42",
        );
        let login = format!("Basic {}", STANDARD.encode(format!("x-access-token:{TOKEN}")));
        let pushes = Vec::from_iter(
            origin
                .seen()
                .into_iter()
                .filter(|request| request.path().ends_with("receive-pack") && request.body != "0000"),
        );
        assert_eq!(Vec::from_iter(pushes.iter().map(|push| push.header("authorization"))), [Some(&*login); 2]);
    });
}

#[test]
#[ignore = "needs ip and Git LFS"]
fn lfs_uploads_with_the_users_credential_and_downloads_with_none() {
    isolated(|| {
        let (tollgate, origin) = github();
        let track = format!(
            "{CLONE}; git lfs install >/dev/null; git lfs track big >/dev/null; seq 200000 >big; git add .; git commit -qm Big"
        );
        let run =
            tollgate.sh(&format!("{track}; git lfs push https://x:{STRANGER}@github.com/acme/web.git main")).exited(2);
        assert!(run.stderr.contains("github.com is download-only"), "{run}");
        assert!(origin.seen().iter().all(|request| request.host != STORE && !request.path().ends_with("batch")));

        let run = with_narrow_token(tollgate.clone()).sh(&format!(
            "{track}; git push -q origin HEAD:refs/heads/agent/x; curl -sS -T big https://{STORE}/other?X-Amz-Signature=a%2Fb"
        ));
        assert_eq!((codes(&run.succeeded()), count(&origin, "X-Amz")), (vec!["upload_not_allowed".into()], 1));
        assert!(origin.seen().iter().any(|request| request.host == "lfs.github.com"));

        let run = tollgate.sh("set -e; cd /tmp; git lfs install; git clone -q -b agent/x https://github.com/acme/web.git; seq 200000 | cmp - web/big");
        assert_eq!(codes(&run.succeeded()), [""; 0]);
    });
}

#[test]
#[ignore = "needs ip and gh"]
fn gh_reads_and_makes_a_pull_request_but_no_gist() {
    isolated(|| {
        let (tollgate, origin) = github();
        let run = tollgate.sh(&format!(
            "export GH_TOKEN={STRANGER}; gh api graphql -f query='{{ viewer {{ login }} }}' --jq .data.viewer.login; echo code | gh gist create -"
        ));
        assert_eq!((run.status, &*run.stdout, codes(&run)), (1, "agent\n", vec!["upload_not_allowed".into()]), "{run}");

        let run = with_narrow_token(tollgate).sh(
            "gh api repos/acme/web/pulls -f head=agent/x -f base=main --jq .html_url; echo code | gh gist create -
            gh api graphql -f query='mutation { createPullRequest(input: {}) { clientMutationId } }' >&2
            gh api -X POST repos/acme/web/forks >&2; gh api user/keys -f key=ssh-ed25519 >&2",
        );
        assert_eq!(
            (&*run.stdout, codes(&run)),
            ("https://github.com/made\n", vec!["repository_not_allowed".into(); 4]),
            "{run}"
        );
        assert!(run.stderr.contains("use the REST call (POST /repos/OWNER/NAME/pulls)"), "{run}");
        assert!(run.stderr.contains("may not make this change"), "{run}");
        assert_eq!(["gists", "graphql", "forks", "keys"].map(|part| count(&origin, part)), [0, 1, 0, 0]);
    });
}
