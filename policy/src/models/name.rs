//! The many ways to write one model's name.

/// Lower case, with hyphens for every other separator: `Claude-Haiku-4.5` gives `claude-haiku-4-5`.
pub(crate) fn fold(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii() { fold_byte(c as u8).into() } else { c }).collect()
}

fn fold_byte(byte: u8) -> u8 {
    match byte {
        b'.' | b'_' | b'@' => b'-',
        _ => byte.to_ascii_lowercase(),
    }
}

/// Equal but for case and separators.
pub(crate) fn same(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().map(fold_byte).eq(b.bytes().map(fold_byte))
}

/// Without `models/`, a vendor or any other path.
pub(crate) fn bare(name: &str) -> &str {
    name.rsplit('/').find(|part| !part.is_empty()).unwrap_or(name)
}

/// Without a closing snapshot date or `-latest`.
pub(crate) fn undated(name: &str) -> &str {
    // `#` stands for a digit.
    const ENDINGS: [&str; 4] = ["-latest", "-20######", "-20##-##-##", "-##-20##"];
    let fits = |(want, got): (u8, u8)| if want == b'#' { got.is_ascii_digit() } else { want == fold_byte(got) };
    ENDINGS
        .iter()
        .find_map(|ending| {
            let (stem, tail) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
            ending.bytes().zip(tail.bytes()).all(fits).then_some(stem)
        })
        .unwrap_or(name)
}

/// Matches a whole name, whatever its case and separators. `*` is the only wildcard.
pub(crate) fn glob_matches(glob: &str, name: &str) -> bool {
    let (glob, name) = (glob.as_bytes(), name.as_bytes());
    // The dot of a version is not the hyphen before a date: `gpt-5.2*` does not cover `gpt-5-2025-08-07`.
    let starts_date = |at: usize| name.get(at + 1..at + 4).is_some_and(|next| next.iter().all(u8::is_ascii_digit));
    let fits = |want: u8, at: usize| {
        want == name[at] || (fold_byte(want) == fold_byte(name[at]) && !(want == b'.' && starts_date(at)))
    };
    let (mut g, mut n, mut last_star) = (0, 0, None);
    while n < name.len() {
        match (glob.get(g), last_star) {
            (Some(b'*'), _) => {
                g += 1;
                last_star = Some((g, n));
            }
            (Some(&want), _) if fits(want, n) => (g, n) = (g + 1, n + 1),
            (_, Some((after_star, from))) => {
                (g, n) = (after_star, from + 1);
                last_star = Some((g, n));
            }
            (_, None) => return false,
        }
    }
    glob[g..].iter().all(|&byte| byte == b'*')
}

/// The first run of version numbers in a folded name, without closing zeros.
pub(crate) fn version(folded: &str) -> Vec<u8> {
    let words = undated(folded).split(['-', ':']);
    let mut version: Vec<u8> = words.map(version_part).skip_while(Option::is_none).map_while(|part| part).collect();
    while version.last() == Some(&0) {
        version.pop();
    }
    version
}

/// Longer numbers, and those with a leading zero, are dates or builds.
pub(crate) fn version_part(word: &str) -> Option<u8> {
    // `o3` and `4o` carry a version too.
    let digits = word.trim_matches('o');
    (digits.len() == 1 || (digits.len() == 2 && !digits.starts_with('0'))).then(|| digits.parse().ok())?
}
