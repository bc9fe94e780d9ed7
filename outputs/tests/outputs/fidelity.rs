//! What the agent meant is what is posted, or else the call is refused.

use std::path::PathBuf;

use fastrand::Rng;
use pulldown_cmark::{Event, Options, Parser, TextMergeStream};
use serde_json::json;
use tollgate_outputs::SECRETS_VARIABLE;
use tollgate_outputs::Status::Applied;

use crate::renderer::render;
use crate::sanitising::sanitizer;
use crate::scene::{Agent, LONG, Scene, assert_statuses, context};

/// Split at `|`.
const WORDS: &str = "plain|Café|cafe\u{301}|10⁶|H₂O|½|ﬁne|™|①|…|№5|a\u{a0}b|x²+y²|µs|ℝ|你好，世界！（测试）：是？|ｆｕｌｌ|ﾊﾝｶｸ|\
    \u{3000}段落|葛\u{e0100}城|ｗｗｗ．|안녕|Привет|Dockerе|Ελληνικά|می\u{200c}خواهم|API\u{200c}ها|שלום\u{200f}!|क्\u{200d}ष|\
    അവന്\u{200d}|ภาษา\u{200b}ไทย|ᠮᠣᠩ\u{180e}ᠠ|👩\u{200d}💻|❤\u{fe0f}\u{200d}🔥|👍🏽|1\u{fe0f}\u{20e3}|🇯🇵|\
    🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}|a < b|x > y|R&D|&amp;|&lt;b&gt;|&amp;lt;|&copy;|&nbsp;|&#42;|\
    \\*|\\_|C:\\dir|$5|50%|{a}|{{a}}|${b}|snake_case|a@example.com|@author|#12|-->|it's|\"so\"|(x)|[y]|a-1|2*3";
/// Split at `|`.
const CODE: &str =
    "Vec<T>|@entrant|&amp;|{{ a }}|<!-- c -->|10⁶|，|＠ｘ|pаypаl|👩\u{200d}💻|\\n|https://github.com/a|fixes #1";

fn pick<'a>(random: &mut Rng, list: &'a str) -> &'a str {
    random.choice(list.split('|').collect::<Vec<_>>()).unwrap()
}

fn inline(random: &mut Rng) -> String {
    let piece = |random: &mut Rng| {
        let word = pick(random, WORDS);
        match random.u8(..16) {
            0 => format!("**{word}**"),
            1 => format!("_{word}_"),
            2 => format!("~~{word}~~"),
            3 => format!("`{}`", pick(random, CODE)),
            4 => format!("[{word}](https://example.com/a?b=1&c=2)"),
            5 => format!("![{word}](docs/a.png)"),
            6 => format!("<kbd>{word}</kbd>"),
            7 => "https://github.com/acme/widgets/pull/3".into(),
            _ => word.into(),
        }
    };
    Vec::from_iter((0..random.usize(1..6)).map(|_| piece(random))).join(" ")
}

fn block(random: &mut Rng) -> String {
    let (a, b, code) = (inline(random), inline(random), pick(random, CODE));
    match random.u8(..11) {
        0 => format!("## {a}"),
        1 => format!("- {a}\n  - [x] {b}"),
        2 => format!("1. {a}\n\n   ```\n   {code}\n   ```"),
        3 => format!("> [!NOTE]\n> {a}"),
        4 => format!("```suggestion\n\t{code}  \n\n{code}\n```"),
        5 => format!("# Title\n\n    {code}"),
        6 => format!("| {a} | b |\n|:--|--:|\n| c | {b} |"),
        7 => format!("<details>\n<summary>More</summary>\n\n{a}\n\n</details>"),
        8 => format!("{a}  \n{b}"),
        9 => "---".into(),
        _ => a,
    }
}

/// Markdown in many scripts, with no threat in it.
fn harmless_texts(count: usize) -> impl Iterator<Item = String> {
    let mut random = Rng::with_seed(17);
    let text = move |_| Vec::from_iter((0..random.usize(1..5)).map(|_| block(&mut random))).join("\n\n");
    // Indented code comes first in some.
    (0..count).map(text).map(|text| text.trim_start_matches("# Title\n\n").into())
}

#[test]
fn harmless_markdown_parses_the_same_before_and_after() {
    let options = Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS | Options::ENABLE_STRIKETHROUGH;
    let parsed = |text: &str| {
        let text = format!("{text}\n");
        Vec::from_iter(TextMergeStream::new(Parser::new_ext(&text, options)).map(Event::into_static))
    };
    let agent = Agent::new("add-comment: {max: 1000}", &{
        let mut context = context(&[]);
        context.link_hosts = vec!["example.com".into()];
        context
    });
    for text in harmless_texts(1000) {
        agent.call("add_comment", json!({"body": text})).unwrap_or_else(|why| panic!("{why}: {text:?}"));
    }
    for (text, item) in harmless_texts(1000).zip(agent.finish().items) {
        assert_eq!(parsed(item.text("body").unwrap()), parsed(&text), "{text:?}");
    }
}

#[test]
#[ignore = "needs cmark-gfm"]
fn harmless_markdown_renders_the_same_before_and_after() {
    let sanitizer = sanitizer("noop:");
    for text in harmless_texts(2000) {
        assert_eq!(render(&sanitizer.sanitize(&text)), render(&text), "{text:?}");
    }
}

#[test]
fn code_is_posted_intact_or_refused() {
    let agent = Agent::new("add-comment: {max: 9}", &context(&[]));
    let suggestion = "```suggestion\nlet a = 1;\nget(\"https://unlisted.test/v2\");\n```";
    agent.refused("add_comment", json!({"body": suggestion}), "as it is, at `get(\"https://unlisted.test/v2\");`");
    for body in ["`a\u{202e}b`", "```mermaid\ngraph TD\nclick A \"//unlisted.test\"\n```"] {
        agent.refused("add_comment", json!({"body": body}), "has code that cannot be posted as it is");
    }
    let agent = Agent::new("{add-comment: {}, urls: allowed-or-code-region}", &context(&[]));
    agent.call("add_comment", json!({"body": suggestion.replace('\n', "\r\n")})).unwrap();
    assert_eq!(agent.finish().items[0].text("body"), Some(suggestion));
}

#[test]
fn titles_and_commit_messages_are_plain_text_and_keep_their_trailers() {
    let scene = Scene::new("{create-pull-request: {}, max-bot-mentions: 1}");
    let agent = scene.check_out("main");
    let credit = "Co-authored-by: A Bot <1+a[bot]@users.example.com>";
    scene.shell(&format!(
        "git checkout -qb fix; echo 1 >a; git add a; git commit -qm 'Return Vec<T> & ${{x}}' -m '{credit}'
         echo 2 >a; git commit -qam 'Tidy' -m 'Fixes #1, `fixes #2`' -m 'Refs: 7'"
    ));
    let title = "Use Vec<T> for {{x}}, &amp; `@types/node` and <!-- this";
    agent.call("create_pull_request", json!({"title": title, "body": LONG})).unwrap();
    agent.finish();
    assert_statuses(&scene.apply(), &[Applied]);
    assert_eq!(scene.item(2).data["title"], title);
    let repository = scene.github.repository();
    let head = repository.pull_request(2).unwrap()["head"]["sha"].as_str().unwrap().to_owned();
    let shown = |format: &str| repository.git(&["log", "-1", &format!("--format={format}"), &head]).unwrap();
    assert!(shown("%B").starts_with("Return Vec<T> & ${x}\n\nTidy\n\nFixes #1, `fixes # 2`\n\n"), "{}", shown("%B"));
    assert!(shown("%(trailers:only)").starts_with(&format!("{credit}\nRefs: 7\ntollgate-item: ")), "{}", shown("%B"));
}

#[test]
fn secrets_and_tokens_are_refused_wherever_they_are() {
    let mut scene = Scene::new("{add-comment: {max: 9}, create-pull-request: {}, upload-artifact: {}}");
    let secrets = [(SECRETS_VARIABLE, "short\ncorrect horse\n".into()), ("TOLLGATE_GITHUB_TOKEN", "the-job-s".into())];
    scene.context.secrets = context(&secrets).secrets;
    let (agent, token) = (scene.check_out("main"), format!("ghp_{}", "a1B2c3D4e5F6".repeat(3)));
    let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n", "MIIEvQIBADANBgk1".repeat(4));
    for body in ["`the-job-s`", "correct\u{200b} horse", "correct <!-- -->horse", &format!("_{token}_"), &key] {
        agent.refused("add_comment", json!({"body": body}), "holds a secret");
    }
    agent.refused("add_comment", json!({"body": "Hi", "repo": token}), "holds a secret");
    scene.shell("echo 'correct horse' >notes.txt");
    agent.refused("create_pull_request", json!({"title": "T", "body": LONG}), "holds a secret");
    agent.refused("upload_artifact", json!({"path": "notes.txt"}), "holds a secret");
    let harmless =
        format!("short ghp_{} AKIAIOSFODNN7EXAMPLE sk-learn-is-a-library-for-machine-learning-v2", "x".repeat(36));
    agent.call("add_comment", json!({"body": harmless})).unwrap();
    assert!(!json!(agent.finish()).to_string().contains(&token));
    assert!(scene.forge(json!([{"type": "add_comment", "body": token}])).refused[0].contains("holds a secret"));
}

#[test]
#[ignore = "needs ../shared"]
fn real_documents_are_not_refused_for_their_code() {
    let agent = Agent::new("{add-comment: {max: 999}, urls: allowed-or-code-region}", &context(&[]));
    let documents = crate::configuration::public_workflows();
    // One of our own markers would be altered, even in code.
    let documents = documents.iter().filter(|(_, text)| text.len() < 60_000 && !text.contains("<!-- gh-aw-"));
    let refusal = |(path, text): &(_, String)| {
        Some((PathBuf::clone(path), agent.call("add_comment", json!({"body": text})).err()?))
    };
    assert_eq!(Vec::from_iter(documents.filter_map(refusal)), []);
    assert!(agent.finish().items.len() > 60);
}
