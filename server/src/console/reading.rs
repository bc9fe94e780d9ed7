//! The index as one reader sees it at one address.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use tollgate_ledger::{OVERALL, ScopeRecord, TEAM_PREFIX, utc_date};

use super::address::{Address, FILTERS};
use super::index::Index;
use crate::rules::Rules;
use crate::{Server, people};

const DEFAULT_URL: &str = "http://127.0.0.1:3128";

pub(super) struct Reading<'a> {
    pub(super) server: &'a Server,
    pub(super) rules: Arc<Rules>,
    pub(super) index: &'a Index,
    pub(super) address: &'a Address,
    pub(super) now: Timestamp,
    pub(super) today: Date,
    /// The reader has shown an admin's token.
    pub(super) shows_people: bool,
    filters: [Option<&'a str>; 4],
}

impl<'a> Reading<'a> {
    pub(super) fn new(server: &'a Server, index: &'a Index, address: &'a Address, shows_people: bool) -> Self {
        let (now, filters) = (server.ledger.now(), FILTERS.map(|name| address.get(name)));
        Self { server, rules: server.rules(), index, address, now, today: utc_date(now), shows_people, filters }
    }

    pub(super) fn hides(&self, scope: &str) -> bool {
        !self.shows_people && people::group_of(scope).is_some()
    }

    /// The name of a scope, or of its group if the reader may not know it. Filters and searches see only this too.
    pub(super) fn repository(&self, scope: &'a str) -> &'a str {
        let group = people::group_of(scope).filter(|_| !self.shows_people);
        group.unwrap_or_else(|| self.index.scopes.get(scope).map_or(scope, |scope| &scope.name))
    }

    /// Whether the filters let these through. They are the first of [`FILTERS`], in that order.
    pub(super) fn wants(&self, names: &[&str]) -> bool {
        let fits =
            |(name, filter): (&&str, Option<&str>)| filter.is_none_or(|wanted| name.eq_ignore_ascii_case(wanted));
        names.iter().zip(self.filters).all(fits)
    }

    /// The scope that this view is about, if it is about exactly one.
    pub(super) fn subject(&self) -> Option<&'a ScopeRecord> {
        let scopes = &self.index.scopes;
        let mut found = match self.filters {
            [None, None, None, None] => return scopes.get(OVERALL),
            [Some(team), None, None, None] => return scopes.get(&format!("{TEAM_PREFIX}{team}")),
            [_, Some(name), None, None] => {
                scopes.values().filter(move |scope| scope.name.eq_ignore_ascii_case(name) && !self.hides(&scope.id))
            }
            _ => return None,
        };
        found.next().filter(|_| found.next().is_none())
    }

    /// The caps that bind a run of `scope` in `team`, narrowest first.
    pub(super) fn scopes_over(&self, team: &str, scope: &str) -> [Option<&'a ScopeRecord>; 3] {
        [scope, &format!("{TEAM_PREFIX}{team}"), OVERALL].map(|id| self.index.scopes.get(id))
    }

    /// `tollgate runs VERB TARGET REST`, to be pasted into a shell.
    pub(super) fn command(&self, verb: &str, target: &str, rest: &str) -> String {
        let url =
            if self.rules.url == DEFAULT_URL { String::new() } else { format!("--url {}", quoted(&self.rules.url)) };
        let words = ["tollgate runs", verb, target, rest, &url];
        Vec::from_iter(words.into_iter().filter(|word| !word.is_empty())).join(" ")
    }

    /// Names a scope in a command. Its id serves where its name is not a plain word.
    pub(super) fn target(&self, scope: &ScopeRecord) -> String {
        match quoted(&scope.name) {
            _ if self.hides(&scope.id) => "NAME".into(),
            name if name == scope.name => name,
            _ => quoted(&scope.id),
        }
    }
}

fn quoted(word: &str) -> String {
    let is_plain = |symbol: char| symbol.is_ascii_alphanumeric() || "/_.:@-".contains(symbol);
    match word.starts_with(|first: char| first.is_ascii_alphanumeric()) && word.chars().all(is_plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
