//! Keeps a secret that somebody pasted into a file out of the error that it causes, which may end up in a CI log.
//! Masks have the length of what they hide, so that underlines stay in place.

use std::sync::LazyLock;

use regex_lite::Regex;

/// How the keys of well-known services start.
const KEY_PREFIXES: &str =
    r"sk-[\w-]{4,}|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|gsk_|AIza|AKIA|eyJ)[\w.-]{12,}";

const SECRET_KEY_ENDINGS: &str =
    "key|token|secret|password|auth|authorization|cookie|value|openai|anthropic|copilot|gemini|vertex";

static KNOWN_KEY: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^(?:{KEY_PREFIXES})")));
static ANY_KEY: LazyLock<Regex> = LazyLock::new(|| compile(&format!(r"\b({KEY_PREFIXES}|[A-Za-z0-9]{{32,}})")));

/// In each, the group that matched is the secret.
static SECRET_PLACES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    [
        // The value of a key such as `key`, `api_key` or `authorization`, unless it is a table.
        &format!(r#"(?i)(?:{SECRET_KEY_ENDINGS})["']?\s*[=:]\s*(?:"((?:\\.|[^"])+)|([^\s{{"].*))"#),
        // What stands for a variable's name but is not one.
        r#"\benv\s*=\s*["']([^"']*[^"'A-Z0-9_][^"']*)"#,
        // A URL's user name and password.
        r#"["'](?:\w+://)?((?:\\.|[^"])*)@|://(\S*)@"#,
        // A URL's query.
        r#"/[^\s"'?]*\?([^\s"']+)"#,
    ]
    .map(compile)
});

static TEXT_AFTER_KEY: LazyLock<Regex> = LazyLock::new(|| compile(r#"^\s*=\s*(?:"((?:\\.|[^"])+)|'([^']+))"#));

/// Settings that hold no secret, wherever they were written.
static PLAIN_KEY: LazyLock<Regex> = LazyLock::new(|| {
    compile(r#"(?i)(?:^|[\s{,._"'-])(?:region|location|zone|model|mode|version|timeout|memory)["']?$"#)
});

/// A value that is a short word, an amount, a cloud's region, a host, a URL with a short path, or a file.
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        r"[A-Za-z]{1,7}",
        r"\d{1,4}(?:\.\d+)? ?[A-Za-z]{0,3}",
        r"(?:[a-z]{2}|europe|asia)(?:-[a-z]+)+-?\d",
        r"(?:https?://)?(?:localhost|\d+(?:\.\d+){3}|(?:[a-z\d*-]{1,20}\.)+[a-z]{2,8})(?::\d+)?(?:/(?:v\d|[a-z]{0,7}))*",
        r"[~.]*(?:/[a-z_.-]{1,16})+",
    ];
    compile(&format!(r#"^\s*=\s*["'](?:{})["']\s*(?:$|[,}}#])"#, shapes.join("|")))
});

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is a constant")
}

/// Whether a variable's name or a path is really the key itself.
pub fn looks_like_a_key(text: &str) -> bool {
    KNOWN_KEY.is_match(text)
}

/// Hides whatever has the shape of a key.
pub fn mask_keys(text: &str) -> String {
    mask(text, [&*ANY_KEY])
}

/// Also hides whatever stands where a secret would.
pub fn mask_line(line: &str) -> String {
    mask(line, SECRET_PLACES.iter().chain([&*ANY_KEY]))
}

/// A key that we do not know may hold anything, so the text after a faulty key is hidden too, unless the key or the
/// value is plainly something else.
pub fn mask_line_with_fault(line: &str, fault_end: usize) -> String {
    let line = mask_line(line);
    let (before, after) = line.split_at(fault_end);
    if PLAIN_KEY.is_match(before) || PLAIN_VALUE.is_match(after) {
        return line;
    }
    before.to_owned() + &mask(after, [&*TEXT_AFTER_KEY])
}

fn mask<'a>(text: &str, patterns: impl IntoIterator<Item = &'a Regex>) -> String {
    let mut masked = text.to_owned();
    for found in patterns.into_iter().flat_map(|pattern| pattern.captures_iter(text)) {
        for secret in found.iter().skip(1).flatten() {
            masked.replace_range(secret.range(), &"*".repeat(secret.len()));
        }
    }
    masked
}
