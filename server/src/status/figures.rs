//! Numbers, times and bars as the page shows them.

use jiff::Timestamp;
use maud::{Markup, html};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;

use crate::metrics::{NEAR_CAP, share};

pub(super) fn whole(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", whole(number / 1000), number % 1000),
    }
}

/// With fewer decimals as the amount grows. Something spent never looks like nothing.
pub(super) fn credits(amount: Nanos) -> String {
    match amount.credits() {
        credits if credits >= 100.0 || credits.fract() == 0.0 => whole(credits.round() as u64),
        credits if credits >= 10.0 => format!("{credits:.1}"),
        credits if credits >= 0.01 => format!("{credits:.2}"),
        _ => "<0.01".into(),
    }
}

pub(super) fn dollars(amount: Nanos) -> String {
    let cents = amount.credits().round() as u64;
    format!("${}.{:02}", whole(cents / 100), cents % 100)
}

pub(super) fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

pub(super) fn ago(then: Timestamp, now: Timestamp) -> String {
    format!("{} ago", span(now.duration_since(then).as_secs()))
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// What is used is solid, and what is reserved hatched.
pub(super) fn bar(used: u64, reserved: u64, cap: Option<u64>) -> Markup {
    let [used, reserved] = [used, reserved].map(|amount| cap.map_or(0.0, |cap| share(amount, cap)));
    html! {
        div.bar.warn[used >= NEAR_CAP].bad[used >= 0.95] {
            span.used style={ "width:" (percent(used)) } {}
            span.reserved style={ "width:" (percent(reserved.min(1.0 - used))) } {}
        }
    }
}

pub(super) fn allowance_bar(allowance: Allowance) -> Markup {
    bar(allowance.spent.0, allowance.reserved.0, allowance.cap.map(|cap| cap.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_keep_the_digits_that_matter() {
        let shown = [0.0, 0.004, 0.256, 12.34, 50.0, 1_234_567.8].map(|n| credits(Nanos::from_credits(n).unwrap()));
        assert_eq!(shown, ["0", "<0.01", "0.26", "12.3", "50", "1,234,568"]);
        assert_eq!(dollars(Nanos::whole_credits(100_205)), "$1,002.05");
    }
}
