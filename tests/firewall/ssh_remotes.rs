//! Git remotes that are written for SSH.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tollgate_standin::origin::{Origin, Response, git};

use super::programs::prepare;
use super::{TOKEN, with_token};
use crate::support::Tollgate;

#[test]
fn they_go_over_https_with_the_bound_credential() {
    let tollgate = (Tollgate::new().home_file(".ssh/config", "Host work home\n  Hostname=ssh.github.com\n  Port 443"))
        .home_file(
            ".gitconfig",
            "[url \"git@github.com:acme/\"]\ninsteadOf = acme:\npushInsteadOf = https://github.com/acme/",
        );
    let root = tollgate.root().to_owned();
    let remotes = "git@work:acme/web.git ssh://git@github.com:22/acme/web.git org-1@github.com:/acme/web.git";
    prepare(
        &root,
        &format!(
            "git init -q --bare acme/web.git; cd work; git init -q; for url in {remotes}; do git remote add r$((n+=1)) $url; done"
        ),
    );
    let login = format!("Basic {}", STANDARD.encode(format!("x-access-token:{TOKEN}")));
    let origin = Origin::tls(&["github.com"], move |request| match request.header("authorization") {
        Some(given) if given == login => git::serve(&root, request.path(), request),
        _ => Response::text("").status(401).header("www-authenticate", "Basic realm=\"git\""),
    });
    let run = with_token(tollgate.origin(origin.as_ref().unwrap()), &["github.com"]).sh(
        "set -e; git commit -qm first --allow-empty
         for to in r1 r2 r3 git@github.com:acme/web.git acme:web.git https://github.com/acme/web.git; do
           git push -q $to HEAD:refs/heads/b$((n+=1))
         done; git ls-remote ssh://git@github.com/acme/web.git | wc -l; git config remote.r1.url",
    );
    assert_eq!(run.succeeded().stdout, "6\ngit@work:acme/web.git\n");
}

#[test]
fn one_without_a_credential_gets_a_hint() {
    let run = Tollgate::new().sh("git ls-remote ssh://git@git.example.com:2222/a 2>&1");
    assert!(run.stdout.contains("[[credentials]]"), "{run}");
    assert!(run.stderr.contains("Git could not reach git.example.com by SSH"), "{run}");
}
