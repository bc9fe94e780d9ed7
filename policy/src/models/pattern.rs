//! One entry of an allow list, a block list or an alias.

use super::name::{bare, glob_matches, undated};

/// A glob, with an optional `provider/` or `vendor/` before it.
#[derive(Clone, Copy)]
pub(super) struct Pattern<'a> {
    prefix: Option<&'a str>,
    glob: &'a str,
}

impl<'a> Pattern<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let text = text.strip_prefix("models/").unwrap_or(text);
        match text.split_once('/') {
            Some((prefix, glob)) => Self { prefix: Some(prefix), glob },
            None => Self { prefix: None, glob: text },
        }
    }

    /// Whether the pattern names this model, or the model of which this is a dated snapshot.
    pub(super) fn covers(self, provider: &str, model: &str) -> bool {
        let fits = |name| glob_matches(self.glob, name) || glob_matches(self.glob, undated(name));
        // A wildcard is not tried on a path, where `mini/gpt-5-pro` would pass for `*mini*`.
        let fits_path = |path| fits(if self.glob.contains('/') { path } else { bare(path) });
        let Some(prefix) = self.prefix else { return fits(bare(model)) };
        // Only gateways put a vendor before a name.
        let vendored = model.split_once('/').filter(|_| !matches!(provider, "copilot" | "gemini" | "vertex"));
        (names_provider(prefix, provider) && fits_path(model))
            || vendored.is_some_and(|(vendor, rest)| glob_matches(prefix, vendor) && fits_path(rest))
    }

    /// Like `covers`, but sees through whatever a gateway lets a client put round a name.
    pub(super) fn catches(self, provider: &str, model: &str) -> bool {
        // A Claude model has one snapshot, so its undated name is the same model.
        let pattern = if self.glob.starts_with("claude") { Self { glob: undated(self.glob), ..self } } else { self };
        let starts = model.match_indices(['/', ':', '.', '~']).map(|(at, _)| at + 1);
        std::iter::once(0).chain(starts).any(|start| {
            // Bedrock closes a name with `-v1:0`.
            let rest = &model[start..];
            let rest = rest.split_once("-v1:").map_or(rest, |(name, _)| name);
            let ends = rest.match_indices(['/', ':', '@', '[', '?', '#', ' ']).map(|(at, _)| at);
            std::iter::once(rest.len()).chain(ends).any(|end| pattern.covers(provider, &rest[..end]))
        })
    }
}

fn names_provider(prefix: &str, provider: &str) -> bool {
    let synonyms: &[&str] = match provider {
        "copilot" => &["github-copilot", "github"],
        "gemini" | "vertex" => &["google"],
        "openai" => &["codex"],
        _ => &[],
    };
    glob_matches(prefix, provider) || synonyms.iter().any(|synonym| glob_matches(prefix, synonym))
}
