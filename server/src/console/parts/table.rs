//! A table that sorts, pages, adds up and exports. Only the rows that are shown are ever turned into text.

use std::borrow::Cow;

use jiff::Timestamp;
use maud::{Markup, html};
use tollgate_policy::money::Nanos;

use super::figures::{credits, moment, name, whole};
use super::page::{Section, card};
use crate::console::address::Address;
use crate::csv;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value<'a> {
    None,
    Count(u64),
    Credits(Nanos),
    Time(Timestamp),
    Text(Cow<'a, str>),
}

pub(crate) fn text(text: &str) -> Value<'_> {
    Value::Text(text.into())
}

impl Value<'_> {
    fn html(&self) -> Markup {
        match self {
            Self::None => html! {},
            Self::Count(count) => html! { (whole(*count)) },
            Self::Credits(amount) => credits(*amount),
            Self::Time(time) => html! { (moment(*time)) },
            Self::Text(text) if text.is_empty() => html! {},
            Self::Text(text) => name(text),
        }
    }

    fn csv(&self) -> String {
        match self {
            Self::None => String::new(),
            Self::Count(count) => count.to_string(),
            Self::Credits(amount) => amount.credits().to_string(),
            Self::Time(time) => format!("{time:.0}"),
            Self::Text(text) => csv::cell(text),
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Count(sum), Self::Count(count)) => Self::Count(sum.saturating_add(count)),
            (Self::Credits(sum), Self::Credits(amount)) => Self::Credits(sum + amount),
            (_, first) => first,
        }
    }
}

type Read<'a, Row> = Box<dyn for<'row> Fn(&'row Row) -> Value<'row> + 'a>;
type Show<'a, Row> = Box<dyn Fn(&Row) -> Markup + 'a>;

pub(crate) struct Column<'a, Row> {
    /// Names it in CSV and in addresses.
    key: Cow<'static, str>,
    /// Without one, the column is only exported.
    title: &'a str,
    value: Read<'a, Row>,
    show: Option<Show<'a, Row>>,
    order: Option<Read<'a, Row>>,
    class: &'static str,
    has_total: bool,
}

impl<'a, Row> Column<'a, Row> {
    pub(crate) fn new(
        key: impl Into<Cow<'static, str>>,
        title: &'a str,
        value: impl Fn(&Row) -> Value<'_> + 'a,
    ) -> Self {
        Self {
            key: key.into(),
            title,
            value: Box::new(value),
            show: None,
            order: None,
            class: "text",
            has_total: false,
        }
    }

    pub(crate) fn exported(key: &'static str, value: impl Fn(&Row) -> Value<'_> + 'a) -> Self {
        Self::new(key, "", value)
    }

    pub(crate) fn shown(self, show: impl Fn(&Row) -> Markup + 'a) -> Self {
        Self { show: Some(Box::new(show)), ..self }
    }

    pub(crate) fn ordered(self, order: impl Fn(&Row) -> Value<'_> + 'a) -> Self {
        Self { order: Some(Box::new(order)), ..self }
    }

    /// It is set to the right, and sorts from the largest down.
    pub(crate) fn figure(self) -> Self {
        Self { class: "number", ..self }
    }

    /// The figure that a narrow screen shows beside the row's name.
    pub(crate) fn main(self) -> Self {
        Self { class: "number main", ..self }
    }

    pub(crate) fn totalled(self) -> Self {
        Self { has_total: true, ..self }
    }
}

pub(crate) struct Table<'a, Row> {
    pub(crate) id: Cow<'static, str>,
    pub(crate) title: &'a str,
    pub(crate) rows: Vec<Row>,
    pub(crate) columns: Vec<Column<'a, Row>>,
    /// A column's key, after a `-` for the largest first. Rows that are equal in it keep their order.
    pub(crate) sort: &'static str,
    pub(crate) page_size: usize,
    /// Stands beside the title.
    pub(crate) aside: Markup,
    /// Stands in place of no rows.
    pub(crate) empty: &'static str,
}

impl<'a, Row> Table<'a, Row> {
    pub(crate) fn new(
        id: impl Into<Cow<'static, str>>,
        title: &'a str,
        rows: Vec<Row>,
        columns: Vec<Column<'a, Row>>,
    ) -> Self {
        Self { id: id.into(), title, rows, columns, sort: "", page_size: 10, aside: html! {}, empty: "None." }
    }

    /// The column that sorts the rows, and whether the largest come first.
    fn sorting(&self, address: &Address) -> Option<(&Column<'a, Row>, bool)> {
        let find = |sort: &str| {
            let column = self.columns.iter().find(|column| column.key == sort.trim_start_matches('-'))?;
            Some((column, sort.starts_with('-')))
        };
        address.get(&format!("{}-sort", self.id)).and_then(find).or_else(|| find(self.sort))
    }

    /// The rows from `start` to `end` in their order, found without sorting the rest.
    fn sorted(&self, address: &Address, start: usize, end: usize) -> Vec<&Row> {
        let Some((column, is_falling)) = self.sorting(address) else { return self.rows[start..end].iter().collect() };
        let mut keys = Vec::from_iter(self.rows.iter().map(column.order.as_ref().unwrap_or(&column.value)).zip(0..));
        let order = |(a, first): &(Value<'_>, usize), (b, second): &(Value<'_>, usize)| {
            if is_falling { b.cmp(a) } else { a.cmp(b) }.then(first.cmp(second))
        };
        if start < end {
            keys.select_nth_unstable_by(end - 1, order);
            keys[..end].select_nth_unstable_by(start, order);
        }
        keys[start..end].sort_unstable_by(order);
        keys[start..end].iter().map(|(_, place)| &self.rows[*place]).collect()
    }

    fn title_of(&self, column: &Column<'a, Row>, address: &Address) -> Markup {
        let now = self.sorting(address).filter(|(sorting, _)| sorting.key == column.key).map(|(_, falls)| falls);
        let falls_next = now.map_or(column.class != "text" || column.order.is_some(), |falls| !falls);
        let sort = format!("{}{}", if falls_next { "-" } else { "" }, column.key);
        let link = address.changed(&[], &[(&format!("{}-sort", self.id), &sort)]);
        html! {
            th.(column.class) scope="col" aria-sort=[now.map(|falls| if falls { "descending" } else { "ascending" })] {
                @if address.is_file { (column.title) } @else { a href={ (link) "#" (self.id) } { (column.title) } }
            }
        }
    }

    fn body(&self, address: &Address) -> Markup {
        let (count, parameter) = (self.rows.len(), format!("{}-page", self.id));
        let size = if address.is_file { count } else { self.page_size };
        let pages = count.div_ceil(size);
        let page = address.get(&parameter).and_then(|page| page.parse().ok()).unwrap_or(1).clamp(1, pages);
        let (start, end) = ((page - 1) * size, count.min(page * size));
        let columns = Vec::from_iter(self.columns.iter().filter(|column| !column.title.is_empty()));
        let turn = |title: &str, to: usize| {
            let link =
                (1..=pages).contains(&to).then(|| format!("{}#{}", address.with(&parameter, &to.to_string()), self.id));
            html! { a href=[link] { (title) } }
        };
        html! {
            table {
                thead { tr { @for column in &columns { (self.title_of(column, address)) } } }
                tbody {
                    @for row in self.sorted(address, start, end) {
                        tr {
                            @for column in &columns {
                                td.(column.class) data-title=(column.title) {
                                    (column.show.as_ref().map_or_else(|| (column.value)(row).html(), |show| show(row)))
                                }
                            }
                        }
                    }
                }
                @if count > 1 && columns.iter().any(|column| column.has_total) {
                    tfoot { tr {
                        td { "Total" @if pages > 1 { " of all " (whole(count as u64)) } }
                        @for column in &columns[1..] {
                            td.(column.class) data-title=(column.title) {
                                @if column.has_total {
                                    (self.rows.iter().map(&column.value).fold(Value::None, Value::plus).html())
                                }
                            }
                        }
                    } }
                }
            }
            @if pages > 1 {
                p.pager {
                    span.dim { (whole(start as u64 + 1)) "–" (whole(end as u64)) " of " (whole(count as u64)) }
                    (turn("Previous", page - 1)) (turn("Next", page + 1))
                }
            }
        }
    }
}

impl<Row> Section for Table<'_, Row> {
    fn id(&self) -> &str {
        &self.id
    }

    fn html(&self, address: &Address) -> Markup {
        let body = match self.rows.is_empty() {
            true if address.is_search() => return html! {},
            true => html! { p.dim { (self.empty) } },
            false => self.body(address),
        };
        card(self, self.title, &self.aside, body, address)
    }

    fn csv(&self, address: &Address) -> String {
        let line = |cell: &dyn Fn(&Column<'_, Row>) -> String| {
            Vec::from_iter(self.columns.iter().map(cell)).join(",") + "\r\n"
        };
        let rows =
            self.sorted(address, 0, self.rows.len()).into_iter().map(|row| line(&|column| (column.value)(row).csv()));
        [line(&|column| column.key.to_string())].into_iter().chain(rows).collect()
    }
}
