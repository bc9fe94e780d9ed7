//! Opening a database: its lock, its identity and its format.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::backup::{Backup, StepResult};
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::journal;
use crate::{Error, FORMAT_VERSION};

/// Marks the file as ours: "Toll".
const APPLICATION_ID: u32 = 0x546f_6c6c;
/// A server that is being replaced may need a moment to let go.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(1);
/// Each turns the format before it into its own.
const FORMATS: [&str; FORMAT_VERSION as usize] = [include_str!("format-1.sql"), include_str!("format-2.sql")];

/// Makes this process the only writer of a database. It is a file of its own, so that a backup can still read.
pub(crate) struct Lock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl Lock {
    /// `None` if another process has it.
    pub(crate) fn try_take(database: &Path) -> std::io::Result<Option<Self>> {
        let file = File::options().append(true).create(true).open(beside(database, "-lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// A file that belongs to the database, by whichever link that was named.
pub(super) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.canonicalize().unwrap_or_else(|_| database.to_owned()).into_os_string();
    path.push(suffix);
    path.into()
}

/// Opens a file for writing, and makes or migrates its tables.
pub(crate) fn open(path: &Path) -> Result<(Connection, Lock), Error> {
    // If this fails, so does opening, with the better message.
    let _ = path.parent().map(std::fs::create_dir_all);
    let (db, started) = (Connection::open(path).map_err(explain(path))?, Instant::now());
    let lock = loop {
        match Lock::try_take(path).map_err(|error| cannot_open(path, error))? {
            Some(lock) => break lock,
            None if started.elapsed() < WAIT_FOR_LOCK => std::thread::sleep(WAIT_FOR_LOCK / 20),
            None => return Err(in_use(path)),
        }
    };
    Ok((prepare(db, path)?, lock))
}

pub(crate) fn in_memory() -> Result<Connection, Error> {
    prepare(Connection::open_in_memory()?, Path::new("memory"))
}

/// A copy in memory of a file as it is at one moment, even while a server writes to it. Open holds count as spent.
pub(crate) fn snapshot(path: &Path) -> Result<Connection, Error> {
    let source = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE).map_err(explain(path))?;
    if version(&source, path)? == 0 {
        return Err(Error::Unusable(format!("{} is not a ledger", path.display())));
    }
    // Copying a large database can outlast its generation of the log, so the log is read as the copy begins.
    let moment = source.unchecked_transaction()?;
    let unposted =
        if version(&source, path)? > 1 { journal::unposted(&source, path)? } else { journal::Batch::default() };
    let mut copy = Connection::open_in_memory()?;
    copy_into(&source, &mut copy)?;
    drop(moment);
    let copy = prepare(copy, path)?;
    journal::recover(&copy, &unposted)?;
    Ok(copy)
}

/// Replaces all of `target` in one transaction.
pub(crate) fn copy_into(source: &Connection, target: &mut Connection) -> Result<(), Error> {
    match Backup::new(source, target)?.step(-1)? {
        StepResult::Done => Ok(()),
        _ => Err(Error::Down("the database is locked".into())),
    }
}

/// Checks that the database is ours, and brings it up to this format. `name` is for messages.
pub(crate) fn prepare(db: Connection, name: &Path) -> Result<Connection, Error> {
    let version = version(&db, name)?;
    db.set_prepared_statement_cache_capacity(64);
    // A commit is in the kernel's hands at once, and on the disk by the next checkpoint. A large statement would need a
    // temporary file, for which a container may have no folder.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY",
    )
    .map_err(explain(name))?;
    if version < FORMATS.len() {
        let marks = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}");
        db.execute_batch(&format!("BEGIN; {} {marks}; COMMIT", FORMATS[version..].concat())).map_err(explain(name))?;
    }
    Ok(db)
}

/// The version of the database's format, or 0 if it is empty.
fn version(db: &Connection, name: &Path) -> Result<usize, Error> {
    db.busy_timeout(WAIT_FOR_LOCK)?;
    let identity = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    match db.query_row(identity, [], |row| <(i64, i64, i64)>::try_from(row)).map_err(explain(name))? {
        (0, 0, 0) => Ok(0),
        (id, ..) if id != i64::from(APPLICATION_ID) => Err(Error::Unusable(format!(
            "{} is another program's database. Give the ledger its own file.",
            name.display()
        ))),
        (_, version, _) => usize::try_from(version)
            .ok()
            .filter(|known| *known <= FORMATS.len())
            .ok_or_else(|| Error::newer_format(version)),
    }
}

/// A server of release 0.1 keeps SQLite's own lock, and so shows as a busy database.
fn explain(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
    move |error| {
        if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) { in_use(path) } else { cannot_open(path, error) }
    }
}

fn in_use(path: &Path) -> Error {
    Error::Unusable(format!(
        "the ledger {} is in use by another process. One SQLite file serves one server; replicas need \
         `ledger = \"redis://…\"`.",
        path.display()
    ))
}

fn cannot_open(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Unusable(format!(
        "cannot open the ledger {}: {cause}. It must be Tollgate's own file, in a writable folder.",
        path.display()
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_statement_needs_a_temporary_file() {
        const IN_MEMORY: i64 = 2;
        let db = super::in_memory().unwrap();
        assert_eq!(db.query_row("PRAGMA temp_store", [], |row| row.get(0)), Ok(IN_MEMORY));
    }
}
