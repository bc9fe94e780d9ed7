//! What each model costs.

mod custom;

pub use custom::CustomPrice;
