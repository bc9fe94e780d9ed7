//! Leave to download is not leave to upload.

use serde_json::json;
use tollgate_standin::origin::{Origin, Response};

use super::{BOTH_WAYS, TOKEN, codes, greeter, with_token};
use crate::support::Tollgate;

const STRANGER: &str = "ghp_aStrangersToken0123456789abcdefABCD";
/// Prints the status and any refusal's code.
const ASK: &str = r#"ask() { curl -sS -o /tmp/reply -w '%{http_code} %header{x-tollgate-refusal}\n' "$@"; }"#;

fn lines(origin: &Origin) -> Vec<String> {
    origin.seen().iter().map(|request| format!("{} {}", request.method, request.target)).collect()
}

#[test]
fn an_ecosystems_host_can_be_read_and_takes_no_upload() {
    let origin = greeter(&["www.googleapis.com"]);
    for way in BOTH_WAYS.iter().flat_map(|way| ["--http1.1", "--http2"].map(|version| format!("{way} {version}"))) {
        let run = Tollgate::new().origin(&origin).flags(["--allow=defaults"]).sh(&format!(
            r#"{ASK}; url=https://www.googleapis.com; head -c 3000000 /dev/zero >/tmp/code
            ask {way} $url/read
            ask {way} -H 'Authorization: Bearer {STRANGER}' --data-binary @/tmp/code $url/upload/drive/v3/files; cat /tmp/reply >&2
            ask {way} -T /tmp/code "$url/signed?X-Goog-Signature=1"
            ask {way} -b session=1 -X DELETE $url/file
            ask {way} -X GET -d data $url/body
            ask {way} -H 'X-HTTP-Method-Override: POST' $url/override
            ask {way} "$url/override?_method=POST"
            ask {way} "$url/long?$(head -c 9000 /dev/zero | tr '\0' a)"
            ask {way} -H "X-Long: $(head -c 17000 /dev/zero | tr '\0' a)" $url/long"#
        ));
        let run = run.succeeded();
        assert_eq!(
            run.stdout,
            format!("200 \n{}414 head_too_large\n431 head_too_large\n", "403 upload_not_allowed\n".repeat(6)),
            "{run}"
        );
        assert!(
            run.stderr.contains("[[credentials]] or with --env; to allow it, pass `--allow www.googleapis.com`"),
            "{run}"
        );
        assert!(
            run.stderr.contains("×8: an upload without your credential; to open the host: --allow www.googleapis.com"),
            "{run}"
        );
    }
    assert_eq!(lines(&origin), ["GET /read"; 4]);
}

#[test]
fn plain_http_and_websockets_are_held_to_the_same() {
    let (secure, plain) = (greeter(&["files.example.com"]), Origin::plain(|_| Response::text("")).unwrap());
    let tollgate = Tollgate::new().origin(&secure).pin("files.example.com:80", plain.address());
    let run = tollgate.flags(["--download=files.example.com"]).sh(&format!(
        "{ASK}; ask http://files.example.com/; ask -d data http://files.example.com/; ask -p -d data http://files.example.com/
        ask --http1.1 -H 'Connection: upgrade' -H 'Upgrade: websocket' https://files.example.com/"
    ));
    assert_eq!(run.stdout, format!("200 \n{}", "403 upload_not_allowed\n".repeat(3)), "{run}");
    assert_eq!((lines(&plain), secure.connections()), (vec!["GET /".into()], 0));
}

#[test]
fn a_named_host_stays_a_tunnel_and_its_bytes_are_counted() {
    let origin = greeter(&["api.github.com", "codeload.github.com"]);
    let tollgate = Tollgate::new().origin(&origin).flags(["--allow=github,api.github.com"]);
    let run = tollgate.sh("set -e; head -c 2000000 /dev/zero | curl -fsS --data-binary @- https://api.github.com/gists; curl -fsS https://codeload.github.com/");
    let run = run.succeeded();
    assert_eq!(Vec::from_iter(run.audit().iter().map(|record| record["method"].clone())), ["CONNECT", "GET"]);
    assert!(run.stderr.contains("api.github.com ×1, 2.0 MB sent\n  allowed  codeload.github.com ×1, "), "{run}");
    let report = tollgate.cli(["report".as_ref(), run.log_dir.as_os_str()]).succeeded().stdout;
    assert!(report.contains("Sent") && report.contains("2.0 MB"), "{report}");

    let check = tollgate.cli(["check", "--allow=github,api.github.com"]).succeeded().stdout;
    assert!(check.contains("allow         api.github.com\n  download only github ("), "{check}");
}

#[test]
fn on_a_credentials_host_only_that_credential_can_write() {
    let origin = greeter(&["api.example.com"]);
    let run = with_token(Tollgate::new().origin(&origin), &["api.example.com"]).sh(&format!(
        r#"{ASK}; url=https://api.example.com; ours="Authorization: Bearer $GH_TOKEN"; theirs={STRANGER}
        head -c 3000000 /dev/zero | ask -H "$ours" -b session=theirs --data-binary @- $url/ours
        ask -d data $url/anonymous
        ask -d data -H "Authorization: Bearer $theirs" -H "X-Other: $GH_TOKEN" $url/theirs
        ask -d data -H "Authorization: Bearer $theirs" -H "$ours" $url/both
        ask -d data -H "$ours" -H "Private-Token: $theirs" $url/both
        ask -d data -u "$GH_TOKEN:$theirs" $url/both
        ask -d data -H "$ours" "$url/both?access_token=$theirs"
        ask -d data --http1.1 -H "$ours" -H "Connection: authorization" $url/dropped"#
    ));
    assert_eq!(run.stdout, format!("200 \n{}", "403 upload_not_allowed\n".repeat(7)), "{run}");
    let [seen] = &origin.seen()[..] else { panic!("{:?}", lines(&origin)) };
    assert_eq!((seen.bearer(), seen.header("cookie"), seen.body.len()), (Some(TOKEN), None, 3_000_000));
    assert!(run.stderr.contains("api.example.com ×1, 3.0 MB sent"), "{run}");
}

#[test]
fn a_token_that_was_passed_by_name_can_write() {
    let origin = Origin::tls(&["www.googleapis.com"], |_| {
        Response::text("").header("location", "https://www.googleapis.com/upload/a?upload_id=1")
    });
    let origin = origin.unwrap();
    let tollgate = Tollgate::new().origin(&origin).env("DRIVE_TOKEN", "the-users-own-token");
    let run = tollgate.flags(["--allow=defaults", "--env=DRIVE_TOKEN", "--env=MODE=no-token-at-all"]).sh(&format!(
        r#"{ASK}; url=https://www.googleapis.com/upload/a
        ask -X PUT -d data "$url?upload_id=1"
        ask -d data -H "Authorization: Bearer $MODE" $url
        ask -d data -H "Authorization: Bearer $DRIVE_TOKEN" "$url?uploadType=resumable"
        ask -X PUT -d data "$url?upload_id=1"
        ask -X PUT -d data -H "Authorization: Bearer $DRIVE_TOKEN" "$url?upload_id=2""#
    ));
    assert_eq!(
        run.stdout, "403 upload_not_allowed\n403 upload_not_allowed\n200 \n200 \n403 upload_not_allowed\n",
        "{run}"
    );
    assert_eq!(lines(&origin), ["POST /upload/a?uploadType=resumable", "PUT /upload/a?upload_id=1"]);
}

#[test]
fn a_body_too_long_to_judge_is_a_write_and_arrives_whole_with_a_credential() {
    let origin = greeter(&["api.example.com"]);
    let query = json!({ "query": format!("{{ a{} }}", " ".repeat(2 << 20)) }).to_string();
    let run = with_token(Tollgate::new().origin(&origin), &["api.example.com"]).file("query", &query).sh(&format!(
        r#"{ASK}; for version in --http1.1 --http2; do for token in theirs $GH_TOKEN; do
          ask $version -H "Authorization: Bearer $token" --json @query https://api.example.com/graphql; done; done"#
    ));
    assert_eq!(run.stdout, "403 upload_not_allowed\n200 \n".repeat(2), "{run}");
    let length = query.len().to_string();
    assert!(origin.seen().iter().all(|seen| seen.body == query && seen.header("content-length") == Some(&length)));
}

#[test]
fn a_client_that_does_not_trust_the_root_is_told_what_makes_a_tunnel() {
    let origin = greeter(&["files.example.com"]);
    let tollgate = Tollgate::new().origin(&origin).file("own.pem", origin.ca_pem()).flags(["--download=example.com"]);
    let client =
        "curl -fsS --cacert own.pem --capath /none https://files.example.com/; status=$?; sleep 0.2; exit $status";
    let run = tollgate.sh(client).exited(60);
    assert_eq!(codes(&run), ["interception_failed"]);
    assert!(run.stderr.contains("to make the host a tunnel: --allow files.example.com"), "{run}");
    tollgate.flags(["--allow=files.example.com"]).sh(client).succeeded();
}

#[test]
fn an_audit_suggests_download_where_the_run_only_read() {
    let origin = greeter(&["files.example.com", "query.example.com", "store.example.com", "www.googleapis.com"]);
    let tollgate = Tollgate::new().origin(&origin);
    let script = r#"set -e; curl -fsS https://files.example.com/; curl -fsS --json '{"query":"{a}"}' https://query.example.com/graphql
        curl -fsS https://store.example.com/; curl -fsS -d data https://store.example.com/
        if curl -fsS -d data https://www.googleapis.com/; then exit 1; fi"#;
    let run = tollgate.clone().policy("network = { mode = 'audit', allow = ['defaults'] }").sh(script).succeeded();
    let policy = tollgate.cli(["report".as_ref(), "--suggest".as_ref(), run.log_dir.as_os_str()]).succeeded().stdout;
    let expected = r#"[network]allow=["=store.example.com"]download=["=files.example.com","=query.example.com",]"#;
    assert_eq!(policy.replace(char::is_whitespace, ""), expected);
    tollgate.policy(&policy).sh(script).succeeded();
}
