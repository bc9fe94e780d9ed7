//! Why a policy cannot be put to work. Each message says what to change.

use std::io;
use std::path::PathBuf;

use crate::refusal::Refusal;
use crate::secret::SecretError;

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("models.catalog: {path} cannot be read: {cause}")]
    CatalogFile { path: PathBuf, cause: io::Error },
    #[error("models.catalog cannot be used: {0}")]
    Catalog(Box<dyn std::error::Error + Send + Sync>),
    #[error("the credential {name} has no value: {cause}")]
    Credential { name: String, cause: SecretError },
    #[error("the provider {name} cannot be used: {cause}")]
    Provider { name: String, cause: Box<Self> },
    #[error("the header {0} is not valid")]
    Header(String),
    #[error("OIDC needs {0}, which is not set. Run in GitHub Actions, with `permissions: id-token: write`.")]
    NoJobIdentity(&'static str),
    #[error("{variable} cannot be used: {cause}")]
    JobIdentity { variable: &'static str, cause: String },
    #[error("the parent proxy's login cannot be used: {0}")]
    ParentLogin(SecretError),
    #[error("{path} in network.ca-files cannot be used: {cause}; it must hold PEM certificates")]
    CaFile { path: PathBuf, cause: io::Error },
    #[error("the added root certificate cannot be used: {0}")]
    AddedRoot(io::Error),
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error(transparent)]
    Refused(#[from] Refusal),
}
