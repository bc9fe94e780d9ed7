//! The ledger under the real `tollgate serve`: replicas, crashes and outages.

mod agreement;
mod caps;
mod failures;
mod moving;
mod replicas;
mod sentinel;
mod site;
