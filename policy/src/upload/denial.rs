//! Why a request that could store data may not leave.

use super::git::BadPush;
use crate::host::Destination;
use crate::refusal::{Advice, Code};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UploadDenial {
    #[error(
        "{} is download-only, and this request could store data there. It needs a credential that the user gave, under \
         [[credentials]] or with --env",
        .0.host
    )]
    DownloadOnly(Destination),
    #[error(
        "this request could store data on {}, so it must carry ${credential} in its `{header}` header, over HTTPS",
        destination.host
    )]
    NeedsCredential { destination: Destination, credential: String, header: String },
    #[error("this request could store data, and its `{0}` is not the user's credential. Leave that out")]
    OtherLogin(&'static str),
    #[error("`{0}` could turn a read into a write. Leave it out, and use the real method")]
    Override(&'static str),
    #[error("the push cannot be checked, since {0}")]
    UnreadablePush(BadPush),
    #[error("the credential {credential} may not {what}; {remedy}")]
    OutOfScope { credential: String, what: String, remedy: String },
}

impl UploadDenial {
    pub fn code(&self) -> Code {
        if matches!(self, Self::OutOfScope { .. }) { Code::RepositoryNotAllowed } else { Code::UploadNotAllowed }
    }

    pub fn advice(&self) -> Option<Advice> {
        if let Self::DownloadOnly(destination) = self { Some(Advice::to_open(destination)) } else { None }
    }
}
