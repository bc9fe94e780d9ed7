use std::path::Path;

use tollgate_policy::{Catalogue, Source, ecosystem, ecosystems_wanted, suggest};

use crate::{assert_errors, assert_verdicts, catalogue, policy, verdict, visit};

#[test]
fn words_expand_in_both_lists() {
    assert_verdicts(
        &policy("[network]\nallow = ['Node', 'default-safe-outputs', 'codex']\nblock = ['dart']"),
        &[
            ("node.packages.example", "ok"),
            ("cdn.example", "host_blocked"),
            ("coverage.example", "ok"),
            ("api.github.com", "ok"),
            ("http://ocsp.digicert.com", "ok"),
            ("chat.example", "ok"),
            ("172.30.0.1", "host_not_allowed"),
            ("elsewhere.example", "host_not_allowed"),
        ],
    );
}

#[test]
fn an_unknown_word_gets_the_likely_one() {
    assert_errors(
        "policy.toml",
        &[
            ("network.allow = ['npm']", "did you mean `node`"),
            ("network.allow = ['pip']", "did you mean `python`"),
            ("network.allow = ['default']", "did you mean `defaults`"),
            ("network.block = ['gihtub']", "did you mean `github`"),
            ("network.allow = ['jenkins']", "write `=jenkins`"),
            ("network.allow = ['rust']", "--ecosystems"),
        ],
    );
}

#[test]
fn only_ecosystems_that_are_not_built_in_need_the_catalogue() {
    let text = b"[network]\nallow = ['defaults', 'github', 'local', 'localhost', 'a.example', 'Go']\nblock = ['zig']";
    let source = Source::read("policy.toml", text, Path::new("")).unwrap();
    assert_eq!(Vec::from_iter(ecosystems_wanted(&[source])), ["go", "zig"]);
}

#[test]
fn a_plain_map_is_a_catalogue_and_lists_can_be_written_out() {
    let catalogue = Catalogue::parse("\u{feff}{\"node\": [\"mirror.example\"]}".as_bytes()).unwrap();
    let entries = ["node", "=b.example", "mirror.example"].map(String::from);
    assert_eq!(catalogue.expand(&entries).unwrap(), ["=b.example", "mirror.example"]);
}

#[test]
fn a_suggestion_allows_what_was_seen_and_names_ecosystems_that_fit() {
    let cases: &[(&[&str], &[&str])] = &[
        (&[], &[]),
        (&["b.example", "http://b.example", "a.example:22", "8.8.8.8"], &["8.8.8.8", "=a.example:22", "=b.example"]),
        (&["node.packages.example"], &["node"]),
        (&["cdn.example"], &["=cdn.example"]),
        (&["cdn.example", "pub.example", "pub.example:22"], &["dart", "=pub.example:22"]),
        (&["a.browser.example", "b.browser.example"], &["=a.browser.example", "=b.browser.example"]),
        (&["api.github.com"], &["=api.github.com"]),
        (&["github.com", "api.github.com", "raw.githubusercontent.com"], &["github"]),
    ];
    for (urls, expected) in cases {
        let text = suggest(&urls.iter().map(|url| (visit(url), tollgate_policy::Use::Unseen)).collect(), &catalogue());
        let source = Source::read("policy.toml", text.as_bytes(), Path::new("")).unwrap();
        assert_eq!(source.document.network.allow, *expected);
        assert!(urls.iter().all(|url| verdict(&policy(&text), url) == "ok"), "{text}");
    }
}

#[test]
fn a_suggestion_never_opens_a_private_address_or_lists_a_provider() {
    let text = suggest(
        &["169.254.169.254", "api.openai.com"].map(|url| (visit(url), tollgate_policy::Use::Unseen)).into(),
        &catalogue(),
    );
    assert_eq!(text, "[network]\nallow = []\n# Left out, as it is not public: 169.254.169.254:443\n");
}

#[test]
#[ignore = "needs ../shared"]
fn every_ecosystem_of_the_published_catalogue_is_known_and_loads() {
    let json = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/data/ecosystems.json")).unwrap();
    let (catalogue, file) =
        (Catalogue::parse(&json).unwrap(), serde_json::from_slice::<serde_json::Value>(&json).unwrap());
    for name in ["ecosystems", "engine-defaults"].iter().flat_map(|part| file[part].as_object().unwrap().keys()) {
        assert!(ecosystem::is_built_in(name) != ecosystem::is_published(name), "{name}");
        let hosts = catalogue.expand(std::slice::from_ref(name)).unwrap();
        assert!(!policy(&format!("network.allow = {hosts:?}")).network.allow.rules().is_empty(), "{name}");
    }
}
