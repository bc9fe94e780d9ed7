//! The status page.

use serde_json::json;
use tollgate_standin::origin::{Origin, Response};
use tollgate_standin::provider::{Provider, Reply};

use super::visits::{MODEL, curl};
use super::words;
use crate::serve::scene::{ADMIN, Server};
use crate::support::{Tollgate, isolated};

/// A run that is labelled `label`, has used two of four turns, and has been refused a host and a model of that name.
fn used_proxy(label: &str) -> Server {
    let provider = Provider::replying(|_| Reply::text("hello")).unwrap();
    let proxy = Server::beside(&Tollgate::new().provider(&provider));
    let token =
        proxy.run_as(ADMIN, &json!({ "max_turns": 4, "labels": { "repository": label, "workflow": label } })).token;
    assert_eq!([(); 2].map(|()| proxy.ask(&token, MODEL, "a private prompt")), [200; 2]);
    assert_ne!(proxy.ask(&token, label, "hi"), 200);
    assert_eq!(proxy.fetch("http://unlisted.example/", &token).status, 403);
    let page = proxy.page("/");
    assert!([&token, &provider.key(), "a private prompt"].iter().all(|secret| !page.contains(secret)), "{page}");
    proxy
}

#[test]
fn the_page_shows_runs_spend_and_refusals_and_changes_nothing() {
    let proxy = used_proxy("acme/app");
    let page = proxy.page("/");
    for shown in ["acme/app", "width:50.0%", "height:100.0%", MODEL, "unlisted.example", "model_unpriced"] {
        assert!(page.contains(shown), "{shown} is missing: {page}");
    }
    assert_eq!(curl(&proxy.admin_address.to_string(), &["-X", "POST"]).0, 405);
}

#[test]
#[ignore = "needs chromium"]
fn a_browser_shows_markup_in_a_label_as_text() {
    isolated(|| {
        let outside = Origin::plain(|_| Response::text("")).unwrap();
        let image = format!("<img src=http://{}/>", outside.address());
        let proxy = used_proxy(&format!("\">{image}<script>document.title='ran'</script>"));
        let mut flags = words(
            "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
             --disable-component-update --disable-sync --user-data-dir=profile --dump-dom",
        );
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let url = format!("http://{}", proxy.admin_address);
        flags.push(&url);
        let document = proxy.project.finish("chromium", &flags).succeeded().stdout;

        let as_text = image.replace('<', "&lt;").replace('>', "&gt;");
        assert!(document.contains(&format!(">\"&gt;{as_text}&lt;script&gt;")), "{document}");
        assert!(document.contains("<title>Tollgate</title>") && !document.contains("<img"), "{document}");
        assert_eq!(outside.connections(), 0);
    });
}
