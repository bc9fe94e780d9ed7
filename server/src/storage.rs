//! The server's ledger as a whole: opening it, backing it up, and moving it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tollgate_ledger::{Ledger, Page, RunFilter, Snapshot};
use tollgate_policy::server::Server as Settings;
use tollgate_proxy::Environment;
use tollgate_proxy::host::{Secret, StoredSecret};

use crate::Error;

pub struct LedgerAddress {
    url: String,
    password: Option<Arc<Secret>>,
    /// Where the ledger is when the policy names none.
    default_file: PathBuf,
}

/// What a backup, a restore or a copy has carried over.
pub struct Copied {
    pub runs: u32,
    pub was_in_use: bool,
    /// How many runs and keys were revoked on the way.
    pub revoked: usize,
}

impl LedgerAddress {
    pub fn new(settings: &Settings, default_file: &Path, environment: Environment<'_>) -> Result<Self, Error> {
        let stored =
            settings.ledger_password.as_ref().map(|source| StoredSecret::load(source, environment)).transpose();
        Ok(Self {
            url: settings.ledger.clone().unwrap_or_else(|| format!("sqlite:{}", default_file.display())),
            password: stored.map_err(Error::in_setting("server.ledger-password"))?.map(|stored| stored.last_read()),
            default_file: default_file.to_owned(),
        })
    }

    /// Refuses to start afresh on Valkey while the spend so far lies in the default SQLite file.
    pub(crate) async fn open(&self) -> Result<Ledger, Error> {
        let ledger = Ledger::open(&self.url, self.password()).await?;
        let first_run = ledger.list_runs(&RunFilter::default(), Page { before: None, limit: 1 }).await;
        if ledger.is_shared() && first_run.is_ok_and(|page| page.runs.is_empty()) {
            let file = &self.default_file;
            if file.exists()
                && !Snapshot::take(&format!("sqlite:{}", file.display()), None)
                    .await
                    .is_ok_and(|old| old.is_empty() == Ok(true))
            {
                ledger.close().await?;
                return Err(Error::LedgerLeftBehind(file.clone()));
            }
            tracing::warn!(
                "the ledger has no runs yet. To keep the spend and freezes of an earlier one, stop every replica and use `tollgate ledger copy`"
            );
        }
        Ok(ledger)
    }

    /// An earlier backup in `file` is replaced only by a whole one. The name `-` stands for stdout.
    pub async fn back_up(&self, file: &Path) -> Result<Copied, Error> {
        let mut snapshot = Snapshot::take(&self.url, self.password()).await?;
        let bytes = snapshot.to_bytes()?;
        let written = if file == "-" {
            io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())
        } else {
            replace(file, &bytes)
        };
        written.map_err(Error::in_setting(file.display().to_string()))?;
        copied(&snapshot)
    }

    /// A backup cannot tell which tokens were revoked after it, so all are, unless the operator vouches for them.
    pub async fn restore(&self, file: &Path, keeps_tokens: bool) -> Result<Copied, Error> {
        let bytes = std::fs::read(if file == "-" { Path::new("/dev/stdin") } else { file });
        let snapshot = Snapshot::from_bytes(&bytes.map_err(Error::in_setting(file.display().to_string()))?)?;
        let revoked = if keeps_tokens { 0 } else { snapshot.revoke_all()? };
        snapshot.restore(&self.url, self.password()).await?;
        Ok(Copied { revoked, ..copied(&snapshot)? })
    }

    /// A password in `url` goes before the server's own.
    pub async fn copy_to(&self, url: &str) -> Result<Copied, Error> {
        let snapshot = Snapshot::take(&self.url, self.password()).await?;
        let login = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
        snapshot.restore(url, self.password().filter(|_| login.is_none_or(|(login, _)| !login.contains(':')))).await?;
        copied(&snapshot)
    }

    fn password(&self) -> Option<&str> {
        self.password.as_ref().map(|password| password.expose())
    }
}

fn copied(snapshot: &Snapshot) -> Result<Copied, Error> {
    Ok(Copied { runs: snapshot.count_runs()?, was_in_use: snapshot.was_in_use, revoked: 0 })
}

fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    // A slip of the hand must not overwrite the ledger itself, nor the policy.
    if file.metadata().is_ok_and(|old| !old.is_file() || old.len() > 0) && !Snapshot::is_backup(file) {
        return Err(io::Error::other("it exists, and is not an earlier backup"));
    }
    let mut new = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new("")))?;
    new.write_all(bytes)?;
    new.as_file().sync_all()?;
    new.persist(file).map(drop).map_err(|error| error.error)
}
