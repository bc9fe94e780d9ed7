use super::*;

fn list(words: &str) -> Vec<String> {
    words.split_whitespace().map(String::from).collect()
}

fn rules(allow: &str, block: &str, aliases: &[(&str, &str)]) -> ModelRules {
    let aliases = aliases.iter().map(|(name, entries)| (name.to_string(), list(entries))).collect();
    ModelRules::new(list(allow), list(block), aliases).unwrap()
}

#[track_caller]
fn resolves(rules: &ModelRules, api: Api, name: &str, offered: &str, expected: Option<&str>) {
    let mut offered = list(offered);
    for _ in 0..2 {
        assert_eq!(rules.resolve(api.name, api, name, &offered).as_deref(), expected, "{name}");
        offered.reverse();
    }
}

#[test]
fn block_wins_over_allow() {
    let rules = rules("claude-*", "*opus*", &[]);
    assert_eq!(rules.check("anthropic", "Claude-Sonnet-4.6"), Ok(()));
    assert_eq!(rules.check("anthropic", "claude-opus-5").unwrap_err().code().name(), "model_blocked");
    assert!(rules.check("openai", "gpt-5").unwrap_err().to_string().contains("models.allow"));
}

#[test]
fn no_spelling_gets_round_a_block() {
    let rules = rules("", "claude-opus-4.5 models/gemini-2.5-pro claude-haiku-4-5-20251001", &[]);
    let spellings = "CLAUDE-OPUS-4-5 claude_opus_4_5 claude-opus-4-5-20251101 claude-opus-4-5@20251101 \
        claude-opus-4-5-latest anthropic/claude-opus-4.5:online claude-opus-4-5[1m] claude-opus-4-5/ \
        us.anthropic.claude-opus-4-5 us.anthropic.claude-opus-4-5-20251101-v1:0 gemini-2.5-pro \
        publishers/google/models/gemini-2.5-pro claude-haiku-4.5";
    for model in list(spellings).iter().map(String::as_str).chain([" claude-opus-4-5 "]) {
        assert!(matches!(rules.check("gateway", model), Err(ModelDenial::Blocked { .. })), "{model}");
    }
    assert_eq!(rules.check("gateway", "claude-opus-4-6"), Ok(()));
}

#[test]
fn no_spelling_passes_for_an_allowed_model() {
    let rules = rules("*-mini gpt-5.2* anthropic/*", "", &[]);
    for model in ["x-mini/gpt-5-pro", "gpt-5.2/gpt-5-pro", "gpt-5-2025-08-07", "anthropic/gpt-5"] {
        assert!(rules.check("copilot", model).is_err(), "{model}");
    }
    for model in ["gpt-5-mini-2025-08-07", "openai/gpt-5-2-codex", "anthropic/claude-opus-5"] {
        assert_eq!(rules.check("openrouter", model), Ok(()), "{model}");
    }
}

#[test]
fn a_prefix_narrows_an_entry_to_one_provider() {
    let rules = rules("", "github-copilot/*opus* google/*pro*", &[]);
    assert!(rules.check("copilot", "claude-opus-5").is_err());
    assert!(rules.check("vertex", "gemini-2.5-pro").is_err());
    assert_eq!(rules.check("anthropic", "claude-opus-5"), Ok(()));
}

#[test]
fn auto_must_be_allowed_by_name_beside_a_block_list() {
    assert_eq!(rules("*", "*opus*", &[]).check("copilot", "auto"), Err(ModelDenial::Unverifiable));
    assert_eq!(rules("auto", "*opus*", &[]).check("copilot", "auto"), Ok(()));
}

#[test]
fn odd_names_and_patterns_are_refused() {
    for model in ["a".repeat(257), "a/".repeat(30), "opus\n".into(), "ορus".into()] {
        assert_eq!(ModelRules::default().check("openai", &model), Err(ModelDenial::BadName));
    }
    for entry in ["", "gpt-5,gpt-6", "^claude", "gpt-?"] {
        assert!(
            ModelRules::new(vec![], vec![entry.into()], BTreeMap::new()).unwrap_err().message.contains("models.block")
        );
    }
}

#[test]
fn an_alias_means_the_newest_version_whatever_the_dates() {
    let rules = ModelRules::default();
    let claude = "claude-3-7-sonnet-20250219 claude-sonnet-4-20250514 claude-sonnet-4-6 claude-sonnet-4-5-20250929";
    for alias in ["sonnet", "auto", "Large", "sonnet?effort=high"] {
        resolves(&rules, Api::Anthropic, alias, claude, Some("claude-sonnet-4-6"));
    }
    resolves(&rules, Api::Copilot, "opusplan", "claude-opus-4.8-fast claude-opus-4.8", Some("claude-opus-4.8"));
    resolves(&rules, Api::Copilot, "opus", "claude-opus-4.9 claude-opus-4.10", Some("claude-opus-4.10"));
    let gpt = "gpt-5-2025-08-07 gpt-5.4-mini gpt-5.4-pro gpt-5.4-2026-03-05 gpt-5.5-image";
    resolves(&rules, Api::OpenAi, "gpt-5", gpt, Some("gpt-5.4-2026-03-05"));
    resolves(&rules, Api::OpenAi, "gpt-5.2", gpt, None);
    let gemini = "gemini-2.5-flash-preview-09-2025 gemini-3.8-flash gemini-3.9-flash-tts gemini-4-flash-image";
    resolves(&rules, Api::Gemini, "gemini-flash", gemini, Some("gemini-3.8-flash"));
}

#[test]
fn an_offered_id_beats_an_alias_and_is_never_swapped() {
    resolves(&ModelRules::default(), Api::OpenAi, "gpt-5", "gpt-5 gpt-5.4", Some("gpt-5"));
    resolves(&rules("", "gpt-5", &[]), Api::OpenAi, "gpt-5", "gpt-5 gpt-5.4", None);
    resolves(&ModelRules::default(), Api::OpenAi, "gpt-5.9", "gpt-5 gpt-5.4", None);
    resolves(&ModelRules::default(), Api::Copilot, "claude-haiku-4-5", "claude-haiku-4.5", Some("claude-haiku-4.5"));
}

#[test]
fn entries_are_tried_in_order_among_allowed_models() {
    let aliases = [("fast", "loop *tts* *haiku* *sonnet*"), ("loop", "fast loop")];
    let offered = "claude-haiku-4-5 claude-sonnet-5";
    resolves(&rules("", "", &aliases), Api::Anthropic, "fast", offered, Some("claude-haiku-4-5"));
    resolves(&rules("", "*haiku*", &aliases), Api::Anthropic, "fast", offered, Some("claude-sonnet-5"));
    resolves(&rules("gpt*", "", &aliases), Api::Anthropic, "loop", offered, None);
    resolves(&rules("", "", &aliases), Api::Gemini, "fast", "gemini-3.8-flash-tts", Some("gemini-3.8-flash-tts"));
}

#[test]
fn auto_on_copilots_messages_route_is_a_claude_model() {
    let auto = |offered| ModelRules::default().resolve_for_messages("copilot", Api::Copilot, "auto", &list(offered));
    assert_eq!(auto("auto claude-opus-5 claude-sonnet-4.6").unwrap(), "claude-sonnet-4.6");
    assert_eq!(auto("auto claude-haiku-5.5 claude-opus-5").unwrap(), "claude-opus-5");
    assert_eq!(auto("auto gpt-5.4"), None);
}
