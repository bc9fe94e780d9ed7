//! The built-in aliases, and which of several matching models an alias means.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::name::{bare, fold, undated, version, version_part};

/// Words that mark a model as unfit for an agent's ordinary turn.
const SPECIALISED: &[&str] = &[
    "audio",
    "computer",
    "cyber",
    "embedding",
    "healthcare",
    "image",
    "law",
    "live",
    "moderation",
    "realtime",
    "research",
    "robotics",
    "search",
    "transcribe",
    "translate",
    "tts",
];
/// Words that mark the smaller or dearer sibling of a model.
const SIBLINGS: &[&str] = &["mini", "nano", "lite", "luna", "pro", "fast"];

pub(super) fn built_in() -> BTreeMap<String, Vec<String>> {
    const CLAUDE: &[&str] = &["copilot", "anthropic"];
    const GPT: &[&str] = &["copilot", "openai"];
    const GEMINI: &[&str] = &["copilot", "google", "gemini"];
    let under = |providers: &[&str], glob: &str| -> Vec<String> {
        providers.iter().map(|provider| format!("{provider}/{glob}")).collect()
    };
    let mut aliases = BTreeMap::new();
    for family in ["sonnet", "haiku", "opus", "fable"] {
        aliases.insert(family.to_owned(), under(CLAUDE, &format!("*{family}*")));
    }
    for version in ["5", "5.1", "5.2", "5.3", "5.4", "5.5", "5.6", "6"] {
        aliases.insert(format!("gpt-{version}"), under(GPT, &format!("gpt-{version}*")));
    }
    for kind in ["mini", "nano", "codex", "pro"] {
        aliases.insert(format!("gpt-5-{kind}"), under(GPT, &format!("gpt-5*{kind}*")));
    }
    for (kind, glob) in [("flash", "gemini-*flash*"), ("flash-lite", "gemini-*flash*lite*"), ("pro", "gemini-*pro*")] {
        aliases.insert(format!("gemini-{kind}"), under(GEMINI, glob));
    }
    let lists = [
        ("mini small detection evals", "haiku gpt-5-mini gpt-5-nano gemini-flash-lite"),
        ("summarization", "haiku gpt-5-mini gemini-flash-lite mini"),
        ("small-agent", "haiku gpt-5-mini gemini-flash"),
        ("large", "sonnet gpt-6 gpt-5-pro gpt-5 gemini-pro"),
        ("auto", "copilot/auto large"),
        ("opusplan", "opus?effort=high"),
        ("any", "*"),
        ("agent copilot claude codex gemini", "sonnet gpt-6 gpt-5.4 gpt-5.5 gpt-5.6 gpt-5.3 gemini-pro any"),
    ];
    for (names, entries) in lists {
        aliases.extend(names.split(' ').map(|name| (name.to_owned(), entries.split(' ').map(String::from).collect())));
    }
    aliases
}

/// The newest of the models that `pattern` matched, leaving out specialised ones that it does not ask for.
pub(super) fn newest<'a>(pattern: &str, matches: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let pattern = fold(pattern);
    let unasked = |word: &str| SPECIALISED.contains(&word) && !pattern.contains(word);
    matches.filter(|model| !fold(bare(model)).split('-').any(unasked)).max_by_key(|model| rank(model))
}

/// Orders by version; within a version the plain, released model comes first, then the latest snapshot.
fn rank(model: &str) -> impl Ord {
    let name = fold(bare(model));
    let stem = undated(&name);
    let words: Vec<&str> = stem.split(['-', ':']).collect();
    let count = |marks: &[&str]| Reverse(words.iter().filter(|word| marks.contains(word)).count());
    let length = Reverse(words.iter().filter(|word| version_part(word).is_none()).count());
    let snapshot = (stem.len() == name.len(), name[stem.len()..].to_owned());
    (version(stem), count(SIBLINGS), count(&["preview", "exp"]), length, snapshot, Reverse(name.clone()))
}
