//! What tells a write from a read.

use tollgate_policy::upload::git::Push;
use tollgate_policy::upload::{Head, Sample, graphql};

/// A push that is read names every ref that a server would find in it, and stays the same whatever follows it.
pub(crate) fn push(input: &[u8]) {
    for target in ["/acme/web.git/git-receive-pack", "/repos/acme/web/git/refs", "/acme/web/info/lfs/objects/batch"] {
        let head = Head { method: "POST", target, content_type: "application/json", has_body: true, ..Head::default() };
        assert!(head.write(Sample::Whole(input)).is_some() || target.ends_with("batch"));
    }
    let Ok(push) = Push::read(input) else { return };
    assert_eq!(push.refs, lenient_refs(input));
    assert!(push.refs.iter().all(|name| name.starts_with("refs/") && !name.contains("..") && !name.contains('\n')));
    if !push.refs.is_empty() {
        assert_eq!(Push::read(&[input, b"PACK"].concat()).as_ref(), Ok(&push));
    }
    assert!(push.rejection("no\n", "no").is_none_or(|reply| reply.ends_with(b"0000")));
}

/// As git's server finds them: what follows the second space of each line, up to the first flush.
fn lenient_refs(mut bytes: &[u8]) -> Vec<String> {
    let mut refs = Vec::new();
    while let length @ 4.. = usize::from_str_radix(str::from_utf8(&bytes[..4]).unwrap(), 16).unwrap() {
        let line = String::from_utf8_lossy(&bytes[4..length]);
        let command = line.strip_suffix('\n').unwrap_or(&line).split('\0').next().unwrap();
        refs.extend(command.splitn(3, ' ').nth(2).map(String::from));
        bytes = &bytes[length..];
    }
    refs
}

/// No query can hide a mutation that is put before it, after it, or beside it in a batch.
pub(crate) fn graphql(input: &[u8]) {
    const MUTATION: &str = "mutation { a }";
    let text = String::from_utf8_lossy(input);
    let request = |query: &str| serde_json::json!({ "query": query });
    assert!(!graphql::only_queries(&format!("{MUTATION}{text}")));
    assert!(!graphql::only_queries(&format!("{text}\n{MUTATION}")) || !graphql::only_queries(&text));
    assert_eq!(graphql::is_read(request(&text).to_string().as_bytes()), graphql::only_queries(&text));
    assert!(!graphql::is_read(serde_json::json!([request(&text), request(MUTATION)]).to_string().as_bytes()));
    if graphql::only_queries(&text) {
        // Also for a server that knows no block strings, and ends a comment only at a line feed.
        assert!(!starts_a_mutation(&text), "{text}");
    }
    if graphql::is_read(input) {
        let json: serde_json::Value = serde_json::from_slice(input).unwrap_or_default();
        let batch = json.as_array().map_or(std::slice::from_ref(&json), Vec::as_slice);
        assert!(batch.iter().filter_map(|one| one["query"].as_str()).all(graphql::only_queries));
    }
}

/// Whether the word begins a definition, to a reader that shares no code with the policy's.
fn starts_a_mutation(text: &str) -> bool {
    let (mut outside, mut depth, mut letters) = (String::new(), 0, text.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '#' => drop(letters.find(|next| *next == '\n')),
            '"' => {
                while let Some(next) = letters.next().filter(|next| *next != '"') {
                    letters.by_ref().take(usize::from(next == '\\')).for_each(drop);
                }
            }
            '{' | '(' => depth += 1,
            '}' | ')' => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            outside.push(if letter == '}' || letter.is_ascii_alphanumeric() { letter } else { ' ' });
        }
    }
    outside.split('}').any(|definition| definition.split_whitespace().next() == Some("mutation"))
}

#[test]
fn seeded_changes_to_the_kept_inputs_pass_their_checks() {
    const PIECES: [&str; 14] =
        ["\"", "\"\"\"", "\\", "#", "\r", "\n", "{", "}", "(", ")", "mutation", "\0", " ", "0000"];
    for (target, check) in [("push", push as crate::Check), ("graphql", graphql)] {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("inputs").join(target);
        for kept in folder.read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap()) {
            let mut random = crate::random_for(&kept);
            for _ in 0..3000 {
                let mut input = kept.clone();
                for _ in 0..random.usize(1..5) {
                    let (at, piece) = (random.usize(..=input.len()), random.choice(PIECES).unwrap());
                    input.splice(at..input.len().min(at + random.usize(..=piece.len())), piece.bytes());
                }
                assert!(std::panic::catch_unwind(|| check(&input)).is_ok(), "{}", input.escape_ascii());
            }
        }
    }
}
