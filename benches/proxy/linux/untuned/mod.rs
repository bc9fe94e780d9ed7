//! The paths that the comparison leaves out. Each is set against a sibling, or against less of the same work.

mod calls;
mod commands;
mod fleet;
mod grid;
mod stored;

use super::timing::Plan;

type Workload = fn(&Plan);

pub(super) const WORKLOADS: [(&str, Workload); 10] = [
    ("dialects", calls::dialects),
    ("bedrock", calls::bedrock),
    ("sizes", calls::sizes),
    ("rules", commands::rules),
    ("stored", stored::runs),
    ("report", commands::report),
    ("agent", commands::agent),
    ("cores", calls::cores),
    ("features", fleet::features),
    ("replicas", fleet::replicas),
];
