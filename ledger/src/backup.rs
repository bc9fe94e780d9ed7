//! Backups, and moving a ledger from one store to another.
//!
//! Whatever the store, a snapshot is a SQLite ledger in memory. So an old backup is migrated as an old ledger is, and a
//! new kind of store needs only to convert to and from that one form.

use std::fmt::Write;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use rusqlite::{Connection, MAIN_DB};

use crate::local::file::{self, Lock};
use crate::location::Location;
use crate::store::Revocation;
use crate::{Error, FORMAT_VERSION, valkey};

/// A backup is a line of this, the format's version and a checksum, and then the database.
const MAGIC: &str = "tollgate-ledger-backup";
/// These bytes of a database say whether it has a write-ahead log, which one in memory cannot have.
const JOURNAL_MODE: std::ops::Range<usize> = 18..20;

/// All that a ledger holds, with the calls that were in flight counted as spent.
pub struct Snapshot {
    db: Connection,
    /// A server was using the ledger, and what it does from then on is not here.
    pub was_in_use: bool,
}

impl Snapshot {
    /// Reads a ledger without changing it, even one of an older format or under load.
    pub async fn take(url: &str, password: Option<&str>) -> Result<Self, Error> {
        match Location::parse(url)? {
            Location::Memory => Err(in_memory()),
            Location::Sqlite(path) => {
                Ok(Self { db: file::snapshot(path)?, was_in_use: matches!(Lock::try_take(path), Ok(None)) })
            }
            Location::Valkey(url) => {
                let db = file::in_memory()?;
                Ok(Self { was_in_use: valkey::export(url, password, &db).await?, db })
            }
        }
    }

    /// Writes into a ledger that is empty and that no server uses, all at once or not at all.
    pub async fn restore(&self, url: &str, password: Option<&str>) -> Result<(), Error> {
        match Location::parse(url)? {
            Location::Memory => Err(in_memory()),
            Location::Sqlite(path) => {
                let (mut target, _lock) = file::open(path)?;
                if !is_empty(&target)? {
                    return Err(Error::not_empty());
                }
                file::copy_into(&self.db, &mut target)?;
                target.close().map_err(|(_, error)| error.into())
            }
            Location::Valkey(url) => valkey::import(url, password, &self.db).await,
        }
    }

    /// Ends every token and key, as an operator would, and counts the runs that had one which still worked.
    pub fn revoke_all(&self) -> Result<usize, Error> {
        let sql = "UPDATE runs SET revoked = ?1, generation = generation + 1, expires_at = ?2 WHERE expires_at > ?2";
        let count = self.db.execute(sql, (Revocation::ByOperator as u8, Timestamp::now().as_millisecond()))?;
        self.db.execute("DELETE FROM tokens", [])?;
        Ok(count)
    }

    /// Whether it has no run, no spend and no freeze.
    pub fn is_empty(&self) -> Result<bool, Error> {
        is_empty(&self.db)
    }

    pub fn count_runs(&self) -> Result<u32, Error> {
        Ok(self.db.query_row("SELECT count(*) FROM runs", [], |row| row.get(0))?)
    }

    pub fn to_bytes(&mut self) -> Result<Vec<u8>, Error> {
        let mut image = self.db.serialize(MAIN_DB)?.to_vec();
        image[JOURNAL_MODE].fill(1);
        Ok([format!("{MAGIC} {FORMAT_VERSION} {}\n", checksum(&image)).into_bytes(), image].concat())
    }

    /// Whether the file starts as a backup does.
    pub fn is_backup(file: &Path) -> bool {
        let mut start = [0; MAGIC.len()];
        file.is_file()
            && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == MAGIC.as_bytes()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (header, image) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        let header = String::from_utf8_lossy(header);
        let [MAGIC, version, sum] = header.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(Error::Unusable("this is not a file that `tollgate ledger backup` wrote".into()));
        };
        if version.parse::<u32>().is_ok_and(|version| version > FORMAT_VERSION) {
            return Err(Error::newer_format(version));
        }
        if sum != checksum(image) {
            return Err(Error::Unusable("the backup is damaged or cut short: its checksum does not match".into()));
        }
        let mut db = Connection::open_in_memory()?;
        db.deserialize_read_exact(MAIN_DB, image, image.len(), false)?;
        Ok(Self { db: file::prepare(db, Path::new("in the backup"))?, was_in_use: false })
    }
}

fn is_empty(db: &Connection) -> Result<bool, Error> {
    let sql = "SELECT NOT EXISTS (SELECT 1 FROM runs UNION ALL SELECT 1 FROM periods UNION ALL SELECT 1 FROM scopes WHERE frozen)";
    Ok(db.query_row(sql, [], |row| row.get(0))?)
}

fn checksum(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

fn in_memory() -> Error {
    Error::Unusable("a ledger in memory belongs to its server alone. Name a SQLite file or a Valkey store.".into())
}
