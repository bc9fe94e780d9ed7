//! `[[credentials]]`: the agent holds a placeholder, and the bound hosts get the secret.

use std::fs;
use std::time::Duration;

use tollgate_standin::Encoding;
use tollgate_standin::origin::{Origin, Response};

use super::{TOKEN, greeter, with_token};
use crate::support::{Outcome, Tollgate};

#[test]
fn the_secret_goes_only_in_its_header_to_its_host_over_tls() {
    let secure = Origin::tls(&["api.example.com", "cdn.example.com"], |request| match request.path() {
        "/moved" => Response::text("").status(302).header("location", "https://cdn.example.com/"),
        _ => Response::text("ok"),
    });
    let (secure, plain) = (secure.unwrap(), Origin::plain(|_| Response::text("ok")).unwrap());
    let tollgate =
        with_token(Tollgate::new().origin(&secure), &["api.example.com"]).pin("api.example.com:80", plain.address());
    let run = tollgate.flags(["--allow=cdn.example.com"]).sh(r#"
        auth="Authorization: Bearer $GH_TOKEN"; echo "$GH_TOKEN"
        curl -sS --location-trusted -H "$auth" -H "X-Other: $GH_TOKEN" "https://api.example.com/moved?t=$GH_TOKEN"
        curl -sS -H "$auth" http://api.example.com/
        curl -sS -H "$auth" -d "$GH_TOKEN" https://api.example.com/"#);
    run.assert_hides(TOKEN);
    assert!(run.stdout.starts_with("ghp_tollgate"), "{run}");
    let seen = [secure.seen(), plain.seen()].concat();
    let holds_token = |request: &tollgate_standin::origin::Received| {
        format!("{} {:?} {}", request.target, request.headers, request.text()).matches(TOKEN).count()
    };
    assert_eq!((seen.iter().map(holds_token).collect::<Vec<_>>(), seen[0].bearer()), (vec![1, 0, 1, 0], Some(TOKEN)));
}

#[test]
fn echoes_are_masked_plain_in_base64_compressed_and_split_and_the_body_stays_whole() {
    let origin = Origin::tls(&["api.example.com"], |request| {
        let shown = request.header("authorization").unwrap_or_default().to_owned();
        let echo = Response::text(format!("<{shown}>\n")).header("x-echo", &shown);
        match request.path() {
            "/split" => Response::chunks([format!("<{}", &shown[..20]), format!("{}>\n", &shown[20..])])
                .pace(Duration::from_millis(20)),
            path => match Encoding::ALL.into_iter().find(|encoding| path[1..] == *encoding.name()) {
                Some(encoding) => echo.encoded(encoding),
                None => echo,
            },
        }
    });
    let origin = origin.unwrap();
    let run = with_token(Tollgate::new().origin(&origin), &["api.example.com"]).sh(r#"set -e
        for path in plain split gzip deflate br zstd; do
          curl -sSi --compressed --http1.1 -H "Authorization: Bearer $GH_TOKEN" https://api.example.com/$path
          curl -sSi --compressed -u "git:$GH_TOKEN" https://api.example.com/$path
        done"#);
    let run = run.succeeded();
    assert_eq!(run.stdout.matches(">\n").count(), 12, "{run}");
    for request in origin.seen() {
        run.assert_hides(&request.header("authorization").unwrap()[20..36]);
    }
}

#[test]
fn a_compressed_echo_is_masked_though_it_calls_itself_an_archive() {
    let origin = Origin::tls(&["api.example.com"], |request| {
        let echo = Response::text(request.bearer().unwrap_or_default());
        echo.header("content-type", "application/x-tar").encoded(Encoding::Gzip)
    });
    let run = with_token(Tollgate::new().origin(origin.as_ref().unwrap()), &["api.example.com"])
        .sh(r#"curl -sS --compressed -H "Authorization: Bearer $GH_TOKEN" https://api.example.com/a.tar.gz"#);
    assert_eq!(run.succeeded().stdout, "*".repeat(TOKEN.len()));
}

/// Serves the file `archive` that `script` makes, labelled as compressed. Returns it, and what arrives.
fn download(script: &str) -> (Vec<u8>, Vec<u8>, Outcome) {
    let maker = Tollgate::new();
    assert!(maker.outside("sh").args(["-ec", script]).env("TOKEN", TOKEN).status().unwrap().success());
    let archive = fs::read(maker.workspace().join("archive")).unwrap();
    let served = archive.clone();
    let origin =
        Origin::tls(&["api.example.com"], move |_| Response::bytes(served.clone()).header("content-encoding", "gzip"));
    let tollgate = with_token(Tollgate::new().origin(origin.as_ref().unwrap()), &["api.example.com"]);
    let run = tollgate.sh("curl -sS --http1.1 -D- -o got https://api.example.com/a.tar.gz");
    (archive, fs::read(tollgate.workspace().join("got")).unwrap(), run)
}

#[test]
fn an_archive_that_is_labelled_as_compressed_arrives_as_it_is() {
    for script in [
        "echo small | gzip > archive",
        "{ head -c 900000 /dev/urandom | gzip; seq 99999 | gzip; head -c 5000 /dev/zero; } > archive",
    ] {
        let (archive, got, run) = download(script);
        assert!(got == archive && run.status == 0 && run.stdout.contains("content-encoding: gzip"), "{run}");
    }
}

#[test]
fn an_archive_gives_no_secret_away_in_its_content_its_name_or_after_its_end() {
    let (_, got, run) = download("{ head -c 900000 /dev/urandom; echo $TOKEN; } | gzip > archive");
    assert!(run.status != 0 && (1..800_000).contains(&got.len()), "{} bytes\n{run}", got.len());

    let (_, got, _) = download("echo text > $TOKEN; gzip -c $TOKEN > archive");
    let got = String::from_utf8_lossy(&got);
    assert!(got.contains(&"*".repeat(TOKEN.len())) && !got.contains(TOKEN), "{got}");

    let (_, _, run) = download("{ echo text | gzip; echo between; echo $TOKEN | gzip; } > archive");
    assert!(run.stdout.contains("x-tollgate-refusal: unreadable_reply"), "{run}");
}

#[test]
fn a_credential_for_a_host_that_is_not_let_through_is_a_policy_error() {
    let origin = greeter(&["api.example.com"]);
    let run = with_token(Tollgate::new().origin(&origin), &["api.example.com"])
        .flags(["--block=example.com"])
        .run(["true"])
        .exited(2);
    assert!(run.stderr.contains("api.example.com"), "{run}");
}
