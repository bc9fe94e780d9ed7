//! Calls to model providers: decide, reserve, inject, send, stream back while metering, settle, log.

mod admit;
mod anchors;
mod billing;
mod call;
mod choice;
mod federation;
mod intake;
mod key;
mod landing;
mod listing;
mod reflect;
mod relay;
mod reserve;
mod upstream;

pub(crate) use anchors::Anchors;
pub use call::answer;
pub use intake::MAX_BODY;
pub use key::CALLER_KEY;
pub(crate) use landing::Landing;
pub use reflect::{health, reflect};
pub use upstream::Upstream;
