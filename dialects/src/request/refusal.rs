//! Why a request body is not forwarded.

use tollgate_policy::Code;

use crate::json::Fault;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestRefusal {
    #[error(transparent)]
    Json(#[from] Fault),
    #[error("the request names no model; set `model`")]
    NoModel,
    #[error(
        "this request needs work on the provider's side ({0}), which gets round the host list and the budget; \
         leave it out, or set `hosted-tools = true` for this provider in the policy"
    )]
    NeedsHostedTools(String),
    #[error("the cost of a request with {0} cannot be bounded or metered; leave it out")]
    Unmeterable(&'static str),
    #[error("the request has too many {0}; send fewer")]
    TooMany(&'static str),
}

impl RequestRefusal {
    pub fn code(&self) -> Code {
        match self {
            Self::Json(Fault::Syntax | Fault::TooDeep) => Code::InvalidJson,
            Self::Json(Fault::Twice(_) | Fault::Misspelt(_)) => Code::AmbiguousRequest,
            Self::Json(Fault::BadValue(_)) | Self::NoModel | Self::TooMany(_) => Code::InvalidRequest,
            Self::NeedsHostedTools(_) => Code::HostedToolNotAllowed,
            Self::Unmeterable(_) => Code::UnmeterableRequest,
        }
    }
}
