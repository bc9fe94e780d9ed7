//! Tells the values that people type to satisfy a program, such as `lm-studio`, from real secrets.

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
    value.windows(8).any(|part| part == b"tollgate") || value.split(|byte| !byte.is_ascii_alphanumeric()).all(is_filler)
}
