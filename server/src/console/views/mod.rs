//! The pages, and a file for each of their subjects.

mod caps;
mod controls;
pub(super) mod local;
pub(super) mod notices;
pub(super) mod overview;
mod providers;
mod refusals;
pub(super) mod run;
mod runs;
mod spend;
mod summary;

use maud::{Markup, html};

use super::parts::figures::name_or_none;
use super::reading::Reading;

impl Reading<'_> {
    /// A team's or a repository's name, which leads to its own view.
    fn link(&self, filter: &str, name: &str) -> Markup {
        html! { a href=(self.address.of_view(&[(filter, name)])) { (name_or_none(filter, name)) } }
    }
}
