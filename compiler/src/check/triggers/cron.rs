//! The crons that Actions takes.

use crate::Diagnostic;

const MIN_MINUTES: u8 = 5;

/// The least and greatest value of each field, and the names for its values.
const FIELDS: [(u8, u8, &str); 5] = [
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"),
    (0, 6, "sun mon tue wed thu fri sat"),
];

pub(super) const TOO_OFTEN: &str = "Actions runs a schedule at most every 5 minutes";

/// The cron as Actions wants it written.
pub(super) fn check(text: &str) -> Result<String, Diagnostic> {
    let mut fields = Vec::from_iter(text.split_whitespace());
    match &mut fields[..] {
        // Other programs take this for Sunday.
        [_, _, _, _, day @ "7"] => *day = "0",
        [_, _, _, _, _] => {}
        _ => return Err("a cron has five fields: minute, hour, day, month and day of the week".into()),
    }
    let read = |(field, kind): (&&str, (u8, u8, &str))| {
        values(field, kind).ok_or_else(|| format!("`{field}` is not a cron field from {} to {}", kind.0, kind.1))
    };
    let minutes = fields.iter().zip(FIELDS).map(read).collect::<Result<Vec<_>, _>>()?.swap_remove(0);
    if minutes.windows(2).any(|pair| pair[1] - pair[0] < MIN_MINUTES) {
        return Err(TOO_OFTEN.into());
    }
    Ok(fields.join(" "))
}

/// Those that a field stands for, in order.
fn values(field: &str, (least, most, names): (u8, u8, &str)) -> Option<Vec<u8>> {
    let value = |text: &str| {
        let named = names.split_whitespace().zip(least..).find(|(name, _)| name.eq_ignore_ascii_case(text));
        named.map(|(_, number)| number).or(text.parse().ok()).filter(|number| (least..=most).contains(number))
    };
    let mut values = Vec::new();
    for part in field.split(',') {
        let (range, step) = part.split_once('/').map_or((part, None), |(range, step)| (range, Some(step)));
        let (first, last) = match range.split_once('-') {
            _ if range == "*" => (least, most),
            Some((first, last)) => (value(first)?, value(last)?),
            None => (value(range)?, if step.is_some() { most } else { value(range)? }),
        };
        let step = step.unwrap_or("1").parse().ok().filter(|step| *step > 0 && first <= last)?;
        values.extend((first..=last).step_by(step));
    }
    values.sort_unstable();
    values.dedup();
    Some(values)
}
