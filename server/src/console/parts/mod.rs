//! What pages are made of. Nothing here knows the ledger.

pub(super) mod chart;
pub(super) mod figures;
pub(super) mod page;
pub(super) mod table;
