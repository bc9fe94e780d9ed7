//! Tells real tokens from other text, and from the values that people type to satisfy a program, such as `lm-studio`.

/// How the tokens of well-known services begin.
const PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- npm_ pypi- \
    xoxb- xoxp- xoxa- xapp- AIza AKIA ASIA ya29. GOCSPX- hf_ gsk_ xai- csk- pplx- r8_ SG. dop_v1_ dckr_pat_ shpat_ hvs. \
    lin_api_ sbp_ AGE-SECRET-KEY-1";
/// The fewest random characters that any of them has.
pub const RANDOM_RUN: usize = 16;
/// A value that is made of nothing else is a dummy.
const WORDS: &str = "a abc admin ai ant anthropic any anything api app bar change changeit changeme default demo dev \
    development dummy empty enter example fake false foo goes guest here id ignored in insert is jan key lemonade litellm \
    llama llamacpp lm lmstudio local localai localhost me minio minioadmin mock my mysql n na need needed no none not \
    null oauth ollama openai pass passwd password placeholder postgres prod production proj put redacted redis replace \
    required root sample secret sk some studio test testing the this todo token true undefined unused used user value vllm \
    with x your";

/// Tollgate's own placeholders count as dummies too.
pub fn is_dummy(value: &[u8]) -> bool {
    let is_filler = |part: &[u8]| {
        let word = part.split(u8::is_ascii_digit).next().unwrap_or_default();
        let is_word = word.is_empty() || WORDS.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(word));
        (is_word && b"1234567890".starts_with(&part[word.len()..]))
            || (part.len() > 2 && part.iter().all(|byte| *byte == part[0]))
    };
    value.windows(8).any(|part| part == b"tollgate") || runs(value).all(is_filler)
}

/// The public marker by which clients tell what kind of token `text` is.
pub fn prefix_of(text: &[u8]) -> Option<&'static str> {
    PREFIXES.split(' ').find(|prefix| text.starts_with(prefix.as_bytes()))
}

/// Whether `word` is the token of a well-known service. A placeholder such as `ghp_xxxx…` is not.
pub fn is_token(word: &[u8]) -> bool {
    // The fewer kinds of character a run has, the longer it must be to stand out from a name in code.
    let is_random = |run: &[u8]| match kinds_in(run) {
        3 => run.len() >= 12,
        2 => run.len() >= if run.iter().any(u8::is_ascii_digit) { RANDOM_RUN } else { 30 },
        _ => false,
    };
    let is_varied = |rest: &[u8]| std::collections::BTreeSet::from_iter(rest).len() >= 8 && !rest.ends_with(b"EXAMPLE");
    word.len() > RANDOM_RUN
        && prefix_of(word).map(|prefix| &word[prefix.len()..]).is_some_and(|rest| {
            rest.len() >= RANDOM_RUN && runs(rest).any(is_random) && is_varied(rest) && !is_dummy(rest)
        })
}

/// Whether `value` has the length and the mix of characters of something that a machine made.
pub fn looks_random(value: &[u8], shortest: usize) -> bool {
    value.len() >= shortest && kinds_in(value) >= 2 && !is_dummy(value)
}

pub fn has_random_run(text: &[u8]) -> bool {
    runs(text).any(|run| looks_random(run, RANDOM_RUN))
}

fn runs(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| !byte.is_ascii_alphanumeric())
}

fn kinds_in(value: &[u8]) -> usize {
    let kinds = [u8::is_ascii_lowercase, u8::is_ascii_uppercase, u8::is_ascii_digit];
    kinds.into_iter().filter(|kind| value.iter().any(kind)).count()
}
