//! The folder that carries outputs from the agent's job to the later ones.

use std::fs::{self, File};
use std::io::Read;
use std::path::PathBuf;

use ring::digest::{SHA256, digest};

use crate::FileError;

#[derive(Clone)]
pub(crate) struct Folder(pub(crate) PathBuf);

pub(crate) fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Folder {
    /// Only a plain file: a link in an artifact could point at this job's secrets.
    pub(crate) fn read(&self, name: &str, limit: usize) -> Result<Vec<u8>, FileError> {
        let path = self.0.join(name);
        let unreadable = |error| FileError::Read(path.clone(), error);
        if !fs::symlink_metadata(&path).map_err(unreadable)?.is_file() {
            return Err(FileError::Tampered(name.into(), "is not a plain file"));
        }
        let mut bytes = Vec::new();
        File::open(&path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)).map_err(unreadable)?;
        if bytes.len() > limit {
            return Err(FileError::TooLarge { name: name.into(), limit });
        }
        Ok(bytes)
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) -> Result<(), FileError> {
        let path = self.0.join(name);
        fs::create_dir_all(&self.0)
            .and_then(|()| fs::write(&path, bytes))
            .map_err(|error| FileError::Write(path, error))
    }

    /// Stores a patch or an upload under its hash, and gives the name.
    pub(crate) fn attach(&self, bytes: &[u8], extension: &str) -> Result<String, FileError> {
        let name = format!("{}.{extension}", sha256(bytes));
        self.write(&name, bytes).map(|()| name)
    }

    pub(crate) fn attachment_path(&self, name: &str) -> Option<PathBuf> {
        let (hash, extension) = name.split_once('.')?;
        let is_plain = |part: &str| part.bytes().all(|byte| byte.is_ascii_alphanumeric());
        (hash.len() == 64 && is_plain(hash) && is_plain(extension)).then(|| self.0.join(name))
    }

    pub(crate) fn attachment(&self, name: &str, limit: usize) -> Result<Vec<u8>, FileError> {
        self.attachment_path(name).ok_or(FileError::Tampered("the item".into(), "does not name a recorded file"))?;
        let bytes = self.read(name, limit)?;
        if name.starts_with(&sha256(&bytes)) {
            Ok(bytes)
        } else {
            Err(FileError::Tampered(name.into(), "has changed since it was recorded"))
        }
    }
}
