//! Patterns for names and for paths. Matching takes time in proportion to pattern times text, and never more.

/// Whatever the case. `*` is any run of characters.
pub fn any_name(patterns: &[&str], name: &str) -> bool {
    let name = name.to_lowercase();
    patterns.iter().any(|pattern| matches(&pattern.to_lowercase().replace('*', "***"), &name))
}

/// `*` stays within a folder and `**` does not. A pattern that ends in `/` covers all below it.
pub fn any_path(patterns: &[&str], path: &str) -> bool {
    let is_below = |pattern: &str| pattern.ends_with('/') && matches(&format!("{pattern}**"), path);
    patterns.iter().map(|pattern| pattern.trim_start_matches("./")).any(|it| matches(it, path) || is_below(it))
}

fn matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, text) = (pattern.as_bytes(), text.as_bytes());
    // Whether the pattern so far can match the first `n` bytes.
    let mut reached: Vec<bool> = (0..=text.len()).map(|n| n == 0).collect();
    while let Some(&first) = pattern.first() {
        let stars = pattern.iter().take_while(|byte| **byte == b'*').count();
        let folders = stars == 2 && pattern.starts_with(b"**/");
        if stars == 0 {
            for n in (0..=text.len()).rev() {
                reached[n] = n > 0 && reached[n - 1] && text[n - 1] == first;
            }
        } else {
            let mut open = false;
            for n in 0..=text.len() {
                let after_slash = n > 0 && text[n - 1] == b'/';
                open = reached[n] || (open && (stars > 1 || !after_slash));
                reached[n] |= open && (!folders || after_slash);
            }
        }
        pattern = &pattern[stars.max(1) + usize::from(folders)..];
    }
    reached[text.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_star_stays_in_its_folder() {
        for (pattern, path, expected) in [
            ("*.json", "a.json", true),
            ("*.json", "x/a.json", false),
            ("docs/**", "docs/a/b.md", true),
            ("docs/**", "docs2/a", false),
            ("docs/", "docs/a/b.md", true),
            ("**/package.json", "package.json", true),
            ("**/package.json", "a/b/package.json", true),
            ("**/package.json", "my-package.json", false),
            ("a/**/*.rs", "a/x.rs", true),
            ("go.mod", "GO.MOD", false),
        ] {
            assert_eq!(any_path(&[pattern], path), expected, "{pattern} {path}");
        }
    }

    #[test]
    fn names_match_in_any_case_and_brackets_are_plain() {
        assert!(any_name(&["area/*"], "Area/UI/x"));
        assert!(any_name(&["*[bot]"], "renovate[bot]"));
        assert!(!any_name(&["*[bot]"], "robot"));
        assert!(!any_name(&["*/widgets"], "widgets"));
        assert!(!any_name(&[], "bug"));
    }
}
