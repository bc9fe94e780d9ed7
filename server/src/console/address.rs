//! A page's address. All that a page shows follows from it, so it can be shared.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::Date;
use url::form_urlencoded;

use crate::api::FIRST_DAY;

/// The names by which spend is narrowed and split. An empty value stands for runs that have no such name.
pub(super) const FILTERS: [&str; 4] = ["team", "repository", "workflow", "model"];
pub(super) const DATES: [&str; 3] = ["from", "to", "days"];
const MAX_DAYS: i32 = 800;
const MAX_VALUE: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("Write `{0}` as a day, like 2027-01-31.")]
    Day(&'static str),
    #[error("A range is from 1 to {MAX_DAYS} days long, and `from` is not after `to`.")]
    Range,
    #[error("A parameter is longer than {MAX_VALUE} bytes.")]
    TooLong,
}

#[derive(Clone, Default)]
pub(super) struct Address {
    /// The id of the run whose page it is.
    pub(super) run: Option<String>,
    /// Both days are included.
    pub(super) from: Date,
    pub(super) to: Date,
    /// The page is a file, and has no other page to link to.
    pub(super) is_file: bool,
    /// In lower case.
    search: String,
    parameters: BTreeMap<String, String>,
}

impl Address {
    pub(super) fn parse(run: Option<&str>, query: &str, today: Date) -> Result<Self, Fault> {
        let mut address = Self::home(run);
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            if value.len() > MAX_VALUE {
                return Err(Fault::TooLong);
            }
            if !value.trim().is_empty() || FILTERS.contains(&&*name) {
                address.parameters.insert(name.into(), value.trim().into());
            }
        }
        let day = |name| address.get(name).map(|day| day.parse::<Date>().map_err(|_| Fault::Day(name))).transpose();
        let days = address.get("days").map_or(Some(1), |days| days.parse().ok());
        let days = days.filter(|days| (1..=MAX_DAYS).contains(days)).ok_or(Fault::Range)?;
        let to = day("to")?.unwrap_or(today);
        let from = day("from")?.unwrap_or(to.saturating_sub((days - 1).days()));
        if from > to {
            return Err(Fault::Range);
        }
        // There is no spend outside these days, so an open-ended range means all of it.
        address.to = to.min(today.max(from));
        address.from = from.max(FIRST_DAY.min(address.to.saturating_sub(365.days())));
        if address.days().nth(MAX_DAYS as usize).is_some() {
            return Err(Fault::Range);
        }
        address.search = address.get("q").unwrap_or_default().to_lowercase();
        Ok(address)
    }

    pub(super) fn home(run: Option<&str>) -> Self {
        Self { run: run.map(str::to_owned), ..Self::default() }
    }

    pub(super) fn of_file() -> Self {
        Self { is_file: true, ..Self::default() }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub(super) fn days(&self) -> impl Iterator<Item = Date> + use<> {
        days(self.from, self.to)
    }

    pub(super) fn is_search(&self) -> bool {
        !self.search.is_empty()
    }

    /// Whether any of `texts` holds what was searched for, whatever its case.
    pub(super) fn finds<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> bool {
        let wanted = self.search.as_bytes();
        let holds_it = |text: &str| match self.search.is_ascii() {
            true => text.as_bytes().windows(wanted.len()).any(|part| part.eq_ignore_ascii_case(wanted)),
            false => text.to_lowercase().contains(&self.search),
        };
        wanted.is_empty() || texts.into_iter().any(holds_it)
    }

    /// Leads to the overview. Links are relative, so the console works under any prefix.
    pub(super) fn root(&self) -> &'static str {
        if self.run.is_some() { "../" } else { "./" }
    }

    pub(super) fn of_run(&self, id: &str) -> String {
        format!("{}runs/{id}", self.root())
    }

    /// This page with one parameter changed.
    pub(super) fn with(&self, name: &str, value: &str) -> String {
        let kept = self.parameters().filter(|(known, _)| *known != name);
        format!(
            "?{}",
            form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).append_pair(name, value).finish()
        )
    }

    /// The parameters that still hold when `changed` get other values. Any change starts each table on its first page.
    pub(super) fn without<'a>(&'a self, changed: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.parameters().filter(|(name, _)| !changed.contains(name) && !name.ends_with("-page"))
    }

    /// This page without the parameters in `dropped`, and with those in `added`.
    pub(super) fn changed(&self, dropped: &[&str], added: &[(&str, &str)]) -> String {
        let kept = self.without(dropped).filter(|(name, _)| added.iter().all(|(new, _)| new != name));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).extend_pairs(added).finish();
        if query.is_empty() && self.run.is_none() { "./".into() } else { format!("?{query}") }
    }

    /// The overview of the same days, narrowed to `filters` alone.
    pub(super) fn of_view(&self, filters: &[(&str, &str)]) -> String {
        let dates = self.parameters().filter(|(name, _)| DATES.contains(name));
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(filters).extend_pairs(dates).finish();
        format!("{}{}{query}", self.root(), if query.is_empty() { "" } else { "?" })
    }

    /// The filters that are set, widest first.
    pub(super) fn filters(&self) -> Vec<(&'static str, &str)> {
        FILTERS.into_iter().filter_map(|name| Some((name, self.get(name)?))).collect()
    }

    /// This view, narrowed by one more name.
    pub(super) fn narrowed(&self, filter: &'static str, name: &str) -> String {
        let mut filters = self.filters();
        filters.retain(|(known, _)| *known != filter);
        filters.push((filter, name));
        self.of_view(&filters)
    }

    fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

pub(super) fn days(from: Date, to: Date) -> impl Iterator<Item = Date> {
    from.series(1.day()).take_while(move |day| *day <= to)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_range_is_today_unless_it_is_given_and_nonsense_is_refused() {
        let range = |query| Address::parse(None, query, date(2027, 3, 9)).map(|to| format!("{} {}", to.from, to.to));
        assert_eq!(range("from=&to=").unwrap(), "2027-03-09 2027-03-09");
        assert_eq!(range("days=7").unwrap(), "2027-03-03 2027-03-09");
        assert_eq!(range("from=1999-01-01&to=9999-12-31").unwrap(), "2026-01-01 2027-03-09");
        for query in ["days=0", "days=801", "days=x", "from=March", "from=2027-03-02&to=2027-03-01"] {
            assert!(range(query).is_err(), "{query}");
        }
        assert!(range("to=-009999-01-01&days=800").is_ok() && range("from=9999-12-31&to=9999-12-31").is_ok());
    }
}
