//! What a model's name tells about the request.

/// Whether the model searches the web or calls other models by itself. Check the target of an alias with this too.
pub fn is_hosted_model(model: &str) -> bool {
    const WORDS: [&str; 5] = ["search", "online", "sonar", "compound", "preset"];
    let is = |word: &[u8], listed: &str| word.eq_ignore_ascii_case(listed.as_bytes());
    let mut previous: &[u8] = b"";
    model.as_bytes().split(|byte| b"-/:@".contains(byte)).any(|word| {
        let after_deep = is(std::mem::replace(&mut previous, word), "deep");
        (after_deep && is(word, "research")) || WORDS.iter().any(|listed| is(word, listed))
    }) || model.starts_with("openrouter/")
}

/// Whether the model answers with images or sound unless told otherwise.
pub(super) fn makes_media(model: &str) -> bool {
    model.as_bytes().split(|byte| *byte == b'-').any(|word| matches!(word, b"image" | b"audio" | b"tts" | b"banana"))
}

/// Whether OpenAI itself serves the model. Its open-weight models run on anybody's server.
pub(super) fn is_openai(model: &str) -> bool {
    let family = ["gpt-", "chatgpt-", "codex-", "computer-use-", "ft:"].iter().any(|family| model.starts_with(family));
    (family && !model.starts_with("gpt-oss"))
        || matches!(model.as_bytes(), [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..])
}

/// Whether the model may reason although the request does not ask it to. One that is not known here may.
pub(super) fn reasons_unasked(model: &str, dialect: crate::Dialect) -> bool {
    const NEVER: [&str; 13] = [
        "gpt-3",
        "gpt-4",
        "chatgpt-4",
        "davinci",
        "gemini-1",
        "gemini-2.0",
        "llama",
        "meta.llama",
        "meta-llama",
        "codestral",
        "amazon.nova-micro",
        "amazon.nova-lite",
        "amazon.nova-pro",
    ];
    let name = model.rsplit('/').next().unwrap_or(model).to_ascii_lowercase();
    if let Some((_, rest)) = name.split_once("claude") {
        // In other dialects, gateways each have a field of their own that turns thinking on.
        let is_native = !matches!(dialect, crate::Dialect::Chat | crate::Dialect::Responses);
        return !(is_native && matches!(rest.bytes().find(u8::is_ascii_digit), Some(b'2'..=b'4')));
    }
    // Bedrock puts a region first.
    let unplaced = name.split_once('.').map_or("", |(_, rest)| rest);
    !NEVER.iter().any(|family| name.starts_with(family) || unplaced.starts_with(family))
}
