//! Seeded, so that a failure repeats.

use std::path::Path;

use fastrand::Rng;
use tollgate_policy::network::Pattern;
use tollgate_policy::{Destination, Host, Source};

use crate::{load_file, policy, verdict};

const EXAMPLE: &str = include_str!("../../../examples/policy.toml");

fn jumble(rng: &mut Rng, pieces: &[&str], most: usize) -> String {
    (0..rng.usize(1..=most)).map(|_| pieces[rng.usize(..pieces.len())]).collect()
}

const HOST_PIECES: &[&str] = &[
    "a", "B", "com", ".", ".", ".", "0", "1", "127", "0x", "7f", "-", "_", ":", "::", "80", "[", "]", "ffff", "@", "%",
    "é", "/", "*", "=", "https://", " ", "1.2.3.4", "/8",
];

#[test]
fn an_accepted_authority_means_the_same_to_a_url_parser() {
    let mut rng = Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..50_000 {
        let text = jumble(&mut rng, HOST_PIECES, 6);
        let Ok(ours) = Destination::parse(&text, Some(80)) else { continue };
        let theirs = url::Url::parse(&format!("http://{text}/")).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!(theirs.host_str().unwrap().trim_end_matches('.'), ours.host.in_url(), "{text}");
        assert_eq!(theirs.domain().is_some(), ours.host.name().is_some(), "{text}");
        assert_eq!(theirs.port_or_known_default(), Some(ours.port), "{text}");
        assert_eq!(Destination::parse(&ours.to_string(), None), Ok(ours));
        accepted += 1;
    }
    assert!(accepted > 1000);
}

#[test]
fn an_entrys_clean_spelling_is_the_same_entry() {
    let mut rng = Rng::with_seed(2);
    let patterns: Vec<Pattern> = (0..50_000).filter_map(|_| jumble(&mut rng, HOST_PIECES, 6).parse().ok()).collect();
    assert!(patterns.len() > 1000);
    for pattern in patterns {
        assert_eq!(pattern.to_string().parse(), Ok(pattern));
    }
}

#[test]
fn the_index_agrees_with_trying_each_entry() {
    let mut rng = Rng::with_seed(3);
    for _ in 0..200 {
        let mut entry = || ["", "="][rng.usize(..2)].to_owned() + &jumble(&mut rng, &["a.", "b.", "ab."], 3) + "com";
        let (mut allow, block) = (vec![entry(), entry(), entry()], vec![entry()]);
        allow.push(jumble(&mut rng, &["a*.", "a*b.", "b."], 2) + "com");
        let policy = policy(&format!("network = {{ allow = {allow:?}, block = {block:?} }}"));
        let as_regex = |list: &[String]| {
            let each = list.iter().map(|entry| match (entry.strip_prefix('='), entry.contains('*')) {
                (Some(exact), _) => exact.replace('.', r"\."),
                (None, true) => entry.replace('.', r"\.").replace('*', ".*"),
                (None, false) => format!(r"(.*\.)?{}", entry.replace('.', r"\.")),
            });
            regex_lite::Regex::new(&format!("^({})$", Vec::from_iter(each).join("|"))).unwrap()
        };
        let (allowed, blocked) = (as_regex(&allow), as_regex(&block));
        for _ in 0..30 {
            let name = jumble(&mut rng, &["a.", "b.", "ab.", "ba."], 4) + "com";
            let expected = allowed.is_match(&name) && !blocked.is_match(&name);
            assert_eq!(verdict(&policy, &name) == "ok", expected, "{name} with {allow:?} less {block:?}");
        }
    }
}

/// A server that applies any mix of these rewrites, and then resolves dot segments.
fn served(path: &str, rewrites: u8) -> String {
    let each = [("%25", "%"), ("%2f", "/"), ("%5c", "\\"), ("\\", "/"), (";", "/"), ("//", "/")];
    let chosen = each.iter().enumerate().filter(|(bit, _)| rewrites >> bit & 1 == 1);
    let path = chosen.fold(path.to_owned(), |path, (_, (from, to))| path.replace(from, to));
    let url = url::Url::parse(&format!("other://host{path}")).unwrap();
    url.path().split('/').filter(|segment| !segment.is_empty()).flat_map(|segment| ["/", segment]).collect()
}

#[test]
fn no_allowed_path_leaves_its_folder_on_any_server() {
    let policy = policy("network = { allow = ['a.example'], rules = [{ host = 'a.example', paths = ['/in/*'] }] }");
    let pieces = ["/", "/", "/", "in", "out", "..", "..", ".", "%2e", "%2f", "%5c", "\\", ";", "%252e", "%252f"];
    let (mut rng, host, mut allowed) = (Rng::with_seed(4), Host::parse("a.example").unwrap(), 0);
    for _ in 0..20_000 {
        let path = format!("/in/{}", jumble(&mut rng, &pieces, 8));
        if policy.network.decide_request(&host, "GET", &path).is_ok() {
            let served = served(&path, rng.u8(..64)) + "/";
            assert!(served.starts_with("/in/"), "{path} is served as {served}");
            allowed += 1;
        }
    }
    assert!(allowed > 1000);
}

#[test]
fn a_damaged_file_loads_or_says_where_it_is_wrong() {
    let yaml = "network:\n  allowDomains: [a.example, \"é.example\"]\napiProxy:\n  maxRuns: 5\n  models: {a: [b]}\n";
    let pieces =
        ["\"", "'", "[", "]", "{", "}", "=", "\n", "\r", "é", "“", "#", ".", ":", "*", "&", "-", "\t", "\u{feff}"];
    let mut rng = Rng::with_seed(5);
    for (name, clean) in [("policy.toml", EXAMPLE), ("awf.yaml", yaml)] {
        for _ in 0..600 {
            let start = clean.floor_char_boundary(rng.usize(..clean.len()));
            let end = clean.floor_char_boundary(start + rng.choice([0, 1, 5, 10_000]).unwrap());
            let text = [&clean[..start], &jumble(&mut rng, &pieces, 2), &clean[end..]].concat();
            if let Err(error) = load_file(name, text.as_bytes(), &[]) {
                assert!(error.to_string().contains(&format!("--> {name}")), "{text}\n{error}");
            }
        }
    }
}

#[test]
fn a_document_can_be_written_and_read_back() {
    let read = |text: &str| Source::read("policy.toml", text.as_bytes(), Path::new("")).unwrap().document;
    for text in [
        EXAMPLE,
        "[providers]",
        "providers.a = { api = 'openai', key = 'none' }",
        "providers.vertex.key.oidc.scope = 'a'",
    ] {
        assert_eq!(read(&read(text).to_toml()), read(text));
    }
}
