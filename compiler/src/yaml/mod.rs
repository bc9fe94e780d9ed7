//! Reading a workflow's settings from the YAML tree, and writing a tree out as a lock.

mod field;
mod write;

use serde_saphyr::Options;
pub(crate) use tollgate_diagnostics::yaml::{Entry, Kind, Node};

pub(crate) use self::field::{Field, Table};
pub(crate) use self::write::{check_round_trip, write};

/// A map that leaves out the entries whose value is null, such as `None`.
macro_rules! map {
    ($($key:expr => $value:expr),* $(,)?) => {{
        let mut map = $crate::yaml::Node::empty_map();
        $(map.set_some($key, $value);)*
        map
    }};
}
pub(crate) use map;

/// YAML 1.2, in which `on` and `no` are words.
pub(crate) fn options() -> Options {
    let mut options = tollgate_diagnostics::yaml::options();
    options.strict_booleans = true;
    options
}
