//! Schedules in words. Each becomes a cron whose free parts are scattered, so that runs do not all start at once.

use super::cron;
use crate::Diagnostic;
use crate::plan::scatter;

const DAY: i64 = 24 * 60;
const DAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub(super) fn looks_like_one(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    ["hourly", "daily", "weekly", "bi-weekly", "tri-weekly", "monthly", "every"].contains(&first.as_str())
        || is_cron(text)
}

fn is_cron(text: &str) -> bool {
    text.trim().starts_with(|first: char| first.is_ascii_digit() || first == '*')
}

pub(super) fn cron(text: &str, seed: &str) -> Result<String, Diagnostic> {
    if is_cron(text) {
        return cron::check(text);
    }
    let lower = text.to_ascii_lowercase();
    let words = Vec::from_iter(lower.split_whitespace());
    let (words, weekdays) = words.strip_suffix(&["on", "weekdays"]).map_or((&words[..], "*"), |rest| (rest, "1-5"));
    let scatter = |slot, range: i64| scatter(seed, slot, range.cast_unsigned()).cast_signed();
    let unknown = || format!("`{text}` is not a schedule");
    let (count, unit, rest) = period(words).ok_or_else(unknown)?;
    let (day, rest) = match rest {
        ["on", day, rest @ ..] if (count, unit) == (1, "w") => (
            DAYS.iter()
                .position(|name| day.len() >= 3 && name.starts_with(day.trim_end_matches('s')))
                .ok_or_else(unknown)? as i64,
            rest,
        ),
        ["on", day, rest @ ..] if unit == "mo" => {
            (day.parse().ok().filter(|day| (1..=31).contains(day)).ok_or_else(unknown)?, rest)
        }
        _ if unit == "mo" => (1 + scatter(1, 28), rest),
        _ => (scatter(1, 7), rest),
    };
    let (start, length) = window(rest).filter(|_| rest.is_empty() || !matches!(unit, "m" | "h")).ok_or_else(unknown)?;
    let moment = start + scatter(0, length);
    // An offset can move the time into the day before or after, in UTC.
    let (shift, minute, hour) = (moment.div_euclid(DAY), moment.rem_euclid(60), moment.rem_euclid(DAY) / 60);
    let shifted = ["0-4", "1-5", "2-6"][(shift.clamp(-1, 1) + 1) as usize];
    match (count, unit, weekdays) {
        (..5, "m", _) => Err(cron::TOO_OFTEN.into()),
        (5..60, "m", _) => Ok(format!("*/{count} * * * {weekdays}")),
        (1..24, "h", _) => Ok(format!("{minute} */{count} * * {weekdays}")),
        (1, "d", "*") | (24, "h", "*") => Ok(format!("{minute} {hour} * * *")),
        (1, "d", _) | (24, "h", _) => Ok(format!("{minute} {hour} * * {shifted}")),
        (2..=31, "d", "*") => Ok(format!("{minute} {hour} */{count} * *")),
        (1, "w", "*") => Ok(format!("{minute} {hour} * * {}", (day + shift).rem_euclid(7))),
        (2..=4, "w", "*") => Ok(format!("{minute} {hour} */{} * *", count * 7)),
        (1..=12, "mo", "*") => Ok(format!("{minute} {hour} {} */{count} *", (day + shift).clamp(1, 31))),
        _ => Err(format!("a cron cannot say `{text}`").into()),
    }
}

/// How often, as a count and a unit, and the words that follow.
fn period<'a>(words: &'a [&'a str]) -> Option<(i64, &'static str, &'a [&'a str])> {
    let (count, unit, rest) = match words {
        ["hourly", rest @ ..] => ("1", "h", rest),
        ["daily", rest @ ..] => ("1", "d", rest),
        ["weekly", rest @ ..] => ("1", "w", rest),
        ["bi-weekly", rest @ ..] => ("2", "w", rest),
        ["tri-weekly", rest @ ..] => ("3", "w", rest),
        ["monthly", rest @ ..] => ("1", "mo", rest),
        ["every", count, unit, rest @ ..] if count.parse::<u32>().is_ok() => (*count, *unit, rest),
        ["every", both, rest @ ..] => {
            let (count, unit) = both.split_at(both.find(|c: char| !c.is_ascii_digit())?);
            (if count.is_empty() { "1" } else { count }, unit, rest)
        }
        _ => return None,
    };
    let unit = match unit.trim_end_matches('s') {
        "m" | "min" | "minute" => "m",
        "h" | "hour" => "h",
        "d" | "day" => "d",
        "w" | "week" => "w",
        "mo" | "month" => "mo",
        _ => return None,
    };
    Some((count.parse().ok()?, unit, rest))
}

/// The first minute that a run may start at, from midnight UTC, and how many there are to choose from.
fn window(words: &[&str]) -> Option<(i64, i64)> {
    match words {
        [] => Some((0, DAY)),
        ["around", time @ ..] => Some((minutes(time)? - 60, 120)),
        ["at", time @ ..] => Some((minutes(time)?, 1)),
        ["between", rest @ ..] => {
            let (from, to) = rest.split_at(rest.iter().position(|word| *word == "and")?);
            let (start, end) = (minutes(from)?, minutes(&to[1..])?);
            Some((start, (end - start).rem_euclid(DAY).max(1)))
        }
        _ => None,
    }
}

fn minutes(words: &[&str]) -> Option<i64> {
    let text = words.concat();
    let (time, offset) = text.split_once("utc").unwrap_or((&text, ""));
    let in_half =
        |half: &str| Some(clock(time.strip_suffix(half)?).filter(|it| (60..13 * 60).contains(it))? % (DAY / 2));
    let local = match time {
        "noon" => DAY / 2,
        "midnight" => 0,
        _ => in_half("am").or_else(|| Some(in_half("pm")? + DAY / 2)).or_else(|| clock(time))?,
    };
    match offset.split_at_checked(1) {
        None if offset.is_empty() => Some(local),
        Some(("+", ahead)) => Some(local - clock(ahead)?),
        Some(("-", behind)) => Some(local + clock(behind)?),
        _ => None,
    }
}

fn clock(text: &str) -> Option<i64> {
    let (hour, minute) = text.split_once(':').unwrap_or((text, "0"));
    let (hour, minute): (u8, u8) = (hour.parse().ok()?, minute.parse().ok()?);
    (hour < 24 && minute < 60).then(|| i64::from(hour) * 60 + i64::from(minute))
}
