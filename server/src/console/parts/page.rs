//! The frame of every page.

use std::fmt::Display;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::StatusCode;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::figures::{Tone, pill, visible};
use crate::console::address::Address;

/// A table or a chart.
pub(crate) trait Section {
    /// Names it in addresses.
    fn id(&self) -> &str;
    fn html(&self, address: &Address) -> Markup;
    /// All of its rows, with exact figures.
    fn csv(&self, address: &Address) -> String;
}

/// A section with its heading, and the link that exports it.
pub(crate) fn card(section: &dyn Section, title: &str, aside: &Markup, body: Markup, address: &Address) -> Markup {
    let id = section.id();
    let export = match address.is_file {
        true => format!("data:text/csv;base64,{}", BASE64_STANDARD.encode(section.csv(address))),
        false => address.changed(&[], &[("csv", id)]),
    };
    html! {
        section id=(id) {
            div.heading {
                h2 { (title) }
                (aside)
                a.export href=(export) download={ "tollgate-" (id) ".csv" } aria-label={ (title) " as CSV" } { "CSV" }
            }
            (body)
        }
    }
}

pub(crate) struct Notice {
    pub(crate) tone: Tone,
    /// What the header says in place of "Ready", if this is the gravest notice.
    pub(crate) state: Option<&'static str>,
    pub(crate) body: Markup,
}

/// Sections, one above the other. Those of two stacks stand side by side where there is room.
pub(crate) type Stack<'a> = Vec<Box<dyn Section + 'a>>;

#[derive(Default)]
pub(crate) struct Page<'a> {
    pub(crate) status: StatusCode,
    pub(crate) title: String,
    pub(crate) notices: Vec<Notice>,
    /// The heading, the controls and the tiles.
    pub(crate) top: Markup,
    pub(crate) rows: Vec<Vec<Stack<'a>>>,
    /// It is long enough for links to its sections.
    pub(crate) has_contents: bool,
    /// There is more to see for one who signs in.
    pub(crate) offers_sign_in: bool,
}

impl<'a> Page<'a> {
    pub(crate) fn failure(status: StatusCode, cause: impl Display) -> Self {
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self { status, top: html! { h1 { (title) } p { (cause.to_string()) } }, title, ..Self::default() }
    }

    pub(crate) fn add(&mut self, section: impl Section + 'a) {
        self.rows.push(vec![vec![Box::new(section)]]);
    }

    pub(crate) fn section(&self, id: &str) -> Option<&dyn Section> {
        self.sections().find(|section| section.id() == id)
    }

    fn sections(&self) -> impl Iterator<Item = &dyn Section> {
        self.rows.iter().flatten().flatten().map(|section| &**section as _)
    }

    pub(crate) fn render(&self, address: &Address, facts: &Markup) -> String {
        let gravest = self
            .notices
            .iter()
            .rev()
            .filter_map(|notice| Some((notice.tone, notice.state?)))
            .max_by_key(|(tone, _)| *tone);
        let (tone, state) = gravest.unwrap_or((Tone::Good, "Ready"));
        let (root, is_live) = (address.root(), !address.is_file && self.status == StatusCode::OK);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { @if !self.title.is_empty() { (visible(&self.title)) " · " } "Tollgate" }
                    style { (PreEscaped(include_str!("../style.css"))) }
                    @if is_live { script src={ (root) "refresh.js" } defer {} }
                }
                body {
                    header {
                        a.brand href=[(!address.is_file).then_some(root)] { span.logo {} "Tollgate" }
                        @if is_live { span #state { (pill(tone, state)) } }
                        @if self.has_contents {
                            nav.contents aria-label="Sections" {
                                @for section in self.sections().skip(1) {
                                    a href={ "#" (section.id()) } { (section.id()) }
                                }
                            }
                        }
                        span.facts { (facts) }
                        @if self.offers_sign_in { a href={ (root) "sign-in" } { "Sign in" } }
                    }
                    main {
                        div.notices { @for notice in &self.notices { div.notice.(notice.tone) { (notice.body) } } }
                        div.stack { (self.top) }
                        @for row in &self.rows {
                            div.row {
                                @for stack in row.iter().filter(|stack| !stack.is_empty()) {
                                    div.stack { @for section in stack { (section.html(address)) } }
                                }
                            }
                        }
                    }
                    footer {
                        "One AI credit is USD 0.01. Days, months and times are in UTC. "
                        @if !address.is_file { a href={ (root) "metrics" } { "Metrics" } }
                    }
                }
            }
        };
        page.into_string()
    }
}
