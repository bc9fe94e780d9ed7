//! How fast a daily or monthly cap is being spent, and when it will run out. The console and the alerts both go by this.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use tollgate_policy::money::Nanos;
use tollgate_policy::reservation::Allowance;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Forecast {
    pub(crate) per_day: Nanos,
    /// What will have been spent when the period ends, if nothing stops it.
    pub(crate) at_end: Nanos,
    /// `None` if the cap lasts until the period ends, or there is none.
    pub(crate) runs_out: Option<Timestamp>,
}

impl Forecast {
    /// The day's and the month's. The month goes on at its average so far, or at today's spend if that is more.
    pub(crate) fn of([today, month]: [Allowance; 2], now: Timestamp) -> [Self; 2] {
        let date = Offset::UTC.to_datetime(now).date();
        let into_day = now.as_second().rem_euclid(DAY as i64) as f64;
        let into_month = f64::from(date.day() - 1) * DAY + into_day;
        // A period's first call would otherwise pass for a flood.
        let daily = today.spent.0 as f64 / into_day.max(HOUR);
        let monthly = (month.spent.0 as f64 / into_month.max(DAY)).max(today.spent.0 as f64 / DAY);
        let month_left = f64::from(date.days_in_month()) * DAY - into_month;
        [Self::at(daily, today, DAY - into_day, now), Self::at(monthly, month, month_left, now)]
    }

    fn at(per_second: f64, allowance: Allowance, seconds_left: f64, now: Timestamp) -> Self {
        let lasts = allowance.cap.map(|cap| match (cap - allowance.spent).0 {
            0 => 0.0,
            left => left as f64 / per_second,
        });
        Self {
            per_day: Nanos((per_second * DAY).round() as u64),
            at_end: allowance.spent + Nanos((per_second * seconds_left).round() as u64),
            runs_out: lasts
                .filter(|lasts| *lasts < seconds_left)
                .map(|lasts| now + SignedDuration::from_secs(lasts.round() as i64)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs_out(now: &str, spent_and_caps: [(u64, u64); 2]) -> [String; 2] {
        let allowances = spent_and_caps.map(|(spent, cap)| Allowance {
            cap: Some(Nanos::whole_credits(cap)),
            spent: Nanos::whole_credits(spent),
            reserved: Nanos::ZERO,
        });
        let forecasts = Forecast::of(allowances, now.parse().unwrap());
        forecasts.map(|forecast| forecast.runs_out.map(|time| time.to_string()).unwrap_or_default())
    }

    #[test]
    fn a_cap_runs_out_at_the_pace_so_far() {
        assert_eq!(
            runs_out("2027-03-11T06:00Z", [(60, 100), (1025, 2025)]),
            ["2027-03-11T10:00:00Z", "2027-03-21T06:00:00Z"]
        );
        assert_eq!(runs_out("2027-03-11T06:00Z", [(10, 100), (1025, 4000)]), ["", ""]);
        assert_eq!(runs_out("2027-03-11T06:00Z", [(0, 100), (0, 0)]), ["", "2027-03-11T06:00:00Z"]);
    }

    #[test]
    fn a_surge_today_counts_and_a_first_call_is_no_surge() {
        assert_eq!(runs_out("2027-03-25T12:00Z", [(500, 9000), (500, 1500)]), ["", "2027-03-27T12:00:00Z"]);
        assert_eq!(runs_out("2027-03-01T00:00:01Z", [(1, 100), (1, 100)]), ["", ""]);
    }
}
