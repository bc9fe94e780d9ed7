//! Names, numbers, times and bars as pages show them.

use jiff::Timestamp;
use maud::{Markup, html};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;

use crate::metrics::{NEAR_CAP, share};

/// Text that somebody else chose, with the characters spelled out that would reorder it or hide in it.
pub(crate) fn visible(text: &str) -> String {
    let is_hidden = |symbol: char| {
        symbol.is_control()
            || matches!(symbol, '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}')
            || matches!(symbol, '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{feff}')
    };
    text.chars().fold(String::new(), |mut shown, symbol| {
        if is_hidden(symbol) {
            shown += &format!("<U+{:04X}>", u32::from(symbol))
        } else {
            shown.push(symbol)
        }
        shown
    })
}

/// Right-to-left letters in a name must not move what stands beside it.
pub(crate) fn name(text: &str) -> Markup {
    html! { bdi { (visible(text)) } }
}

/// A name that may be missing, as `(no team)` is.
pub(crate) fn name_or_none(kind: &str, text: &str) -> Markup {
    html! { @if text.is_empty() { "(no " (kind) ")" } @else { (name(text)) } }
}

/// A line to paste. One click selects it.
pub(crate) fn paste(line: &str) -> Markup {
    html! { code.paste { (visible(line)) } }
}

pub(crate) fn whole(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", whole(number / 1000), number % 1000),
    }
}

/// With fewer decimals as the amount grows. Something spent never looks like nothing.
pub(crate) fn rounded(amount: Nanos) -> String {
    match amount.credits() {
        credits if credits >= 100.0 || credits.fract() == 0.0 => whole(credits.round() as u64),
        credits if credits >= 10.0 => format!("{credits:.1}"),
        credits if credits >= 0.01 => format!("{credits:.2}"),
        _ => "<0.01".into(),
    }
}

pub(crate) fn credits(amount: Nanos) -> Markup {
    html! { data value=(amount.credits()) { (rounded(amount)) } }
}

pub(crate) fn dollars(amount: Nanos) -> String {
    let cents = amount.credits().round() as u64;
    format!("${}.{:02}", whole(cents / 100), cents % 100)
}

pub(crate) fn bytes(count: u64) -> String {
    match count {
        ..1000 => format!("{count} B"),
        1000..1_000_000 => format!("{:.1} kB", count as f64 / 1e3),
        _ => format!("{:.1} MB", count as f64 / 1e6),
    }
}

pub(crate) fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(crate) fn moment(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub(crate) fn ago(then: Timestamp, now: Timestamp) -> Markup {
    html! { span title=(moment(then)) { (span(now.duration_since(then).as_secs())) " ago" } }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

impl maud::Render for Tone {
    fn render_to(&self, buffer: &mut String) {
        buffer.push_str(["plain", "good", "warn", "bad"][*self as usize]);
    }
}

pub(crate) fn pill(tone: Tone, text: &str) -> Markup {
    html! { span.pill.(tone) { (text) } }
}

/// What is used is solid, and what is reserved hatched. A cap can refuse calls before it is full.
pub(crate) fn bar(used: u64, reserved: u64, cap: u64, is_refusing: bool) -> Markup {
    let [used, reserved] = [used, reserved].map(|amount| share(amount, cap));
    html! {
        span.bar.warn[used >= NEAR_CAP].bad[used >= 0.95 || is_refusing] {
            span.used style={ "width:" (percent(used)) } {}
            span.reserved style={ "width:" (percent(reserved.min(1.0 - used))) } {}
        }
    }
}

/// Such as `37.6 of 50`, with its bar.
pub(crate) fn gauge(allowance: Allowance, is_refusing: bool) -> Markup {
    let Allowance { cap, spent, reserved } = allowance;
    html! {
        span.gauge {
            span { (credits(spent)) @if let Some(cap) = cap { span.dim { " of " (rounded(cap)) } } }
            @if let Some(cap) = cap { (bar(spent.0, reserved.0, cap.0, is_refusing)) }
        }
    }
}

pub(crate) fn tile(title: &str, figure: Markup, below: Markup) -> Markup {
    html! { section.tile { h2 { (title) } p.figure { (figure) } (below) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_the_digits_that_matter() {
        let shown = [0.0, 0.004, 0.256, 12.34, 50.0, 1_234_567.8].map(|n| rounded(Nanos::from_credits(n).unwrap()));
        assert_eq!(shown, ["0", "<0.01", "0.26", "12.3", "50", "1,234,568"]);
        assert_eq!(dollars(Nanos::whole_credits(100_205)), "$1,002.05");
    }
}
