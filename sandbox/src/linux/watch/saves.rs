//! Hides a secret again when the user saves or copies it, and finds out whether the command got to it first.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    thread,
    time::Duration,
};

use secrecy::ExposeSecret;

use super::{
    Breach, State,
    activity::Activity,
    folder::{Cover, Entry},
    queue::{Excuse, READS, fingerprint},
};
use crate::linux::{
    files, git,
    inside::Holding,
    message::{Mount, Source},
    scan::Scan,
    secrets::{Kind, Redacted},
};

/// Everything waits for a search, and a sparse file of any size takes no time to make.
const MAX_GROWTH_BYTES: u64 = 1 << 30;
const PIECE_BYTES: usize = 8 << 20;
/// How often a file may be renamed between a search and its mask before we give up on it.
const MAX_TRIES: usize = 100;

impl State {
    /// Deals with every file that has changed up to now.
    pub(super) fn hide_saved_secrets(&mut self) -> Result<(), Breach> {
        let is_due = |entry: &&Entry| entry.needs_search();
        if !self.has_files_to_search() && !self.watched.values().any(|it| it.is_searched && it.folder.has_lost_files())
        {
            self.watched.values_mut().for_each(|watched| watched.folder.lost_files().for_each(drop));
            self.spare_excuses.clear();
            return Ok(());
        }
        let turn = self.excuses.as_ref().map(|excuses| excuses.turn()).transpose()?;
        self.read_events()?;
        let searched = self.watched.iter().filter(|(_, it)| it.is_searched);
        let due: Vec<_> = searched
            .flat_map(|(watch, it)| it.folder.entries.values().filter(is_due).map(|entry| (*watch, entry.id)))
            .collect();
        for (watch, id) in due {
            self.follow(watch, id)?;
        }
        self.judge_gone_files()?;
        drop(turn);
        Ok(())
    }

    fn follow(&mut self, watch: i32, id: u64) -> Result<(), Breach> {
        for _ in 0..MAX_TRIES {
            let Some(name) = self.watched[&watch].folder.name_of(id) else { return Ok(()) };
            if self.search_and_mask(watch, id, &name)? {
                return Ok(());
            }
        }
        Err(io::Error::other("a file there is renamed over and over").into())
    }

    /// Says whether the file kept its name for long enough.
    fn search_and_mask(&mut self, watch: i32, id: u64, name: &OsStr) -> Result<bool, Breach> {
        let (watched, inside) = (&self.watched[&watch], self.inside()?);
        let path = watched.path_now()?.join(name);
        let secret_kind = watched.folder.secret_names.get(name).copied();
        let is_named_so = watched.folder.is_draft(name) || Kind::of(&path) >= Some(Kind::Credentials);
        let kind = secret_kind.unwrap_or(if is_named_so { Kind::Copy } else { Kind::KnownValues });
        let earlier_excuses = self.spare_excuses.clone();
        let (mut before, cover) = (watched.folder.entries[name].activity, watched.folder.entries[name].cover);
        let (file, redacted) = self.search(watch, &path, kind, cover != Cover::Bare)?.unzip();
        let (redacted, mut masked, mut holding) = (redacted.flatten(), Ok(()), Holding::No);
        if let (Some(file), Some(redacted)) = (&file, &redacted) {
            let source = Source::ReadOnlyFile { content: redacted.content.clone(), mode: file.mode() & 0o777 };
            masked = inside.init.mount(vec![Mount { path: path.clone().into(), source }]);
            if cover == Cover::Bare && masked.is_ok() {
                holding = inside.holding(file.dev(), file.ino(), name);
            }
        }
        if let Some(entry) = self.entry(watch, name) {
            entry.is_new = false;
            entry.keys = redacted.as_ref().map(|redacted| redacted.keys.clone()).or(entry.keys.take());
            entry.is_written |= redacted.is_some();
        }
        self.read_events()?;

        let (has_started, has_nested, is_linking) = (self.has_started, self.has_nested, self.linking_until.is_some());
        let Some(now) = self.watched[&watch].folder.name_of(id) else { return Ok(true) };
        let Some(entry) = self.watched.get_mut(&watch).and_then(|it| it.folder.entries.get_mut(&now)) else {
            return Ok(true);
        };
        if entry.is_new || masked.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return Ok(false);
        }
        let Some(file) = file else { return self.judge_unsearched(watch, &path, &before).map(|()| true) };
        // Only now is it certain that we read this entry's file.
        (entry.inode, entry.names) = (Some(file.ino()), vec![fingerprint(name)]);
        let own = self.spare_excuses.extract_if(.., |excuse| excuse.inode == file.ino());
        own.for_each(|excuse| entry.activity.excuse(excuse.reads));
        earlier_excuses
            .iter()
            .filter(|excuse| excuse.inode == file.ino())
            .for_each(|excuse| before.excuse(excuse.reads));
        let is_reachable = cover == Cover::Bare && (holding == Holding::Yes || entry.is_linked || file.nlink() > 1);
        // Whoever read the file may have emptied it since.
        let was_secret =
            redacted.is_some() || (secret_kind.is_some() && file.len() == 0 && !entry.activity.is_being_written);
        if has_started
            && was_secret
            && (is_reachable || (entry.may_have_been_read() && !inside.has_slept_since(entry.pulse)))
        {
            return Err(Breach::Exposed { path, keys: entry.keys.clone().unwrap_or_default() });
        }
        masked?;
        entry.activity.forget(&before);
        entry.is_linked = file.nlink() > 1 || is_linking;
        if let Some(redacted) = redacted {
            if cover == Cover::Bare {
                let is_leaky = has_started && (has_nested || holding == Holding::Unknown);
                entry.cover = if is_leaky { Cover::Leaky } else { Cover::Masked };
            }
            self.keep_out_of_commits(&path);
            self.secrets.follow(redacted.tokens);
            self.take_pulse()?;
        } else if !(entry.activity.is_open() || entry.needs_search() || file.nlink() > 1) {
            self.watched.entry(watch).and_modify(|watched| drop(watched.folder.entries.remove(name)));
        }
        Ok(true)
    }

    fn entry(&mut self, watch: i32, name: &OsStr) -> Option<&mut Entry> {
        self.watched.get_mut(&watch)?.folder.entries.get_mut(name)
    }

    /// `None` if there is no regular file that we may read.
    fn search(
        &mut self,
        watch: i32,
        path: &Path,
        kind: Kind,
        is_masked: bool,
    ) -> io::Result<Option<(fs::Metadata, Option<Redacted>)>> {
        // Each write has the file searched again, and the start left the tokens in a large one readable.
        let is_secret = kind > Kind::Copy || is_masked;
        let limit = if is_secret { files::MAX_FILE_BYTES } else { files::MAX_TEXT_BYTES };
        let Some((found, text)) = self.read(path, |file, found| files::content_of(file, found, limit))? else {
            return Ok(None);
        };
        let name = path.file_name().unwrap_or_default();
        let searched = self.watched.get_mut(&watch).and_then(|it| it.folder.searched_bytes.remove(name));
        let redacted = match text {
            Ok(text) => self
                .secrets
                .redact(kind, &text)
                .or_else(|| is_masked.then(|| Redacted { content: text, keys: Vec::new(), tokens: Vec::new() })),
            Err(_) if is_secret => self.secrets.redact(Kind::Whole, b""),
            Err(_) if Kind::of(path).is_none() => None,
            Err(_) => {
                let key =
                    self.key_in_large(path, &found, searched.filter(|bytes| *bytes <= found.len()).unwrap_or(0))?;
                if key.is_some() && found.len() <= files::MAX_FILE_BYTES {
                    // It is about to be masked, and is small enough to show with placeholders.
                    return self.search(watch, path, kind, true);
                }
                if let Some(watched) = self.watched.get_mut(&watch).filter(|_| key.is_none()) {
                    watched.folder.searched_bytes.insert(name.into(), found.len());
                }
                key.map(|key| Redacted { content: Vec::new(), keys: vec![key], tokens: Vec::new() })
            }
        };
        Ok(Some((found, redacted)))
    }

    /// Names a key in what follows the `searched` bytes. To search it all after each write would stall the network for
    /// as long as a database is in use.
    fn key_in_large(&mut self, path: &Path, found: &fs::Metadata, searched: u64) -> io::Result<Option<String>> {
        let keys = Vec::from_iter(self.secrets.unmistakable());
        let values = keys.iter().map(|key| key.value.expose_secret().as_bytes());
        let Some(overlap) = values.clone().map(<[u8]>::len).max().filter(|_| searched < found.len()) else {
            return Ok(None);
        };
        let (mut scan, end) = (Scan::new(values), found.len().min(searched.saturating_add(MAX_GROWTH_BYTES)));
        for start in (searched.saturating_sub(overlap as u64)..end).step_by(PIECE_BYTES) {
            let piece = |file: &File, _: &fs::Metadata| {
                let mut piece = vec![0; PIECE_BYTES.min((end - start) as usize)];
                file.read_at(&mut piece, start).map(|length| piece.truncate(length)).map(|()| piece)
            };
            match self.read(path, piece)? {
                Some((now, Ok(piece))) if now.ino() == found.ino() && !scan.has_found() => scan.push(&piece),
                _ => break,
            }
        }
        let key = scan.finish().map(|index| keys[index].name.clone());
        if key.is_none() && end < found.len() {
            self.notices
                .insert(format!("{path:?} grew by over 1 GiB at once, and the rest was not searched for your keys."));
        }
        Ok(key)
    }

    /// Opens the file for the one read that `content` makes, and tells every run that this was Tollgate.
    fn read(
        &self,
        path: &Path,
        content: impl FnOnce(&File, &fs::Metadata) -> io::Result<Vec<u8>>,
    ) -> io::Result<Option<(fs::Metadata, io::Result<Vec<u8>>)>> {
        if !path.symlink_metadata().is_ok_and(|found| found.is_file()) {
            return Ok(None);
        }
        let Ok(file) = files::open_to_read(path) else { return Ok(None) };
        // The kernel merges like events that follow each other. This watch's events keep ours apart from the command's.
        let watch = self.queue.watch(&files::handle_of(&file), READS)?;
        let found = file.metadata()?;
        let text = content(&file, &found);
        // A file that has been removed causes no events in its folder.
        let has_read = found.nlink() > 0 && text.as_ref().is_ok_and(|text| !text.is_empty());
        let reads = u8::from(has_read) + u8::from(file.metadata()?.nlink() > 0);
        drop(file);
        self.queue.unwatch(watch);
        self.excuses.as_ref().map_or(Ok(()), |excuses| {
            excuses.announce(Excuse {
                inode: found.ino(),
                name: fingerprint(path.file_name().unwrap_or_default()),
                reads,
            })
        })?;
        Ok(Some((found, text)))
    }

    /// A file that cannot be read now may be opened up later, so it stays on the list.
    fn judge_unsearched(&mut self, watch: i32, path: &Path, before: &Activity) -> Result<(), Breach> {
        let (Some(watched), Some(name)) = (self.watched.get_mut(&watch), path.file_name()) else { return Ok(()) };
        let Some(entry) = watched.folder.entries.get(name) else { return Ok(()) };
        if self.has_started && entry.may_have_been_read() && watched.folder.is_suspect(name, entry) {
            return Err(Breach::Exposed { path: path.into(), keys: entry.keys.clone().unwrap_or_default() });
        }
        if !path.symlink_metadata().is_ok_and(|found| found.is_file()) && path.symlink_metadata().is_ok() {
            watched.folder.entries.remove(name);
        } else if let Some(entry) = watched.folder.entries.get_mut(name) {
            entry.activity.forget(before);
        }
        Ok(())
    }

    fn judge_gone_files(&mut self) -> Result<(), Breach> {
        if self.watched.values().any(|watched| watched.folder.moving.values().any(|(_, entry)| entry.is_some())) {
            // The second half of a rename is queued a moment after the first.
            thread::sleep(Duration::from_millis(5));
            self.read_events()?;
        }
        let (mut moved, inside) = (Vec::new(), self.inside()?);
        for watched in self.watched.values_mut() {
            let lost: Vec<_> = watched.folder.lost_files().collect();
            for (name, mut entry, is_elsewhere) in lost.into_iter().filter(|_| watched.is_searched && self.has_started)
            {
                while !entry.activity.is_explained()
                    && let Some(own) = self.spare_excuses.iter().position(|excuse| entry.names.contains(&excuse.name))
                {
                    entry.activity.excuse(self.spare_excuses.remove(own).reads);
                }
                let is_uncovered = is_elsewhere && entry.cover != Cover::Masked && entry.needs_search();
                let is_suspect =
                    (entry.may_have_been_read() || is_uncovered) && watched.folder.is_suspect(&name, &entry);
                if is_suspect && !inside.has_slept_since(entry.pulse) {
                    return Err(Breach::Exposed {
                        path: watched.path.join(name),
                        keys: entry.keys.unwrap_or_default(),
                    });
                }
                moved.extend(
                    (is_elsewhere && entry.cover != Cover::Bare && self.has_nested).then(|| watched.path.join(name)),
                );
            }
        }
        for path in moved {
            self.notices.insert(format!(
                "{path:?} was moved to another folder during the run. Unless you did that, find it and move it back, \
                 since the next run may not look for secrets there."
            ));
        }
        Ok(())
    }

    fn keep_out_of_commits(&mut self, path: &Path) {
        if self.kept_out.insert(path.into())
            && let (Some((info, rules)), Ok(inside)) = (git::rules_for(path), self.inside())
            && inside.is_guarded(&info)
        {
            // The command may have removed these files of its own.
            rules.iter().for_each(|(name, rule)| drop(inside.append(&info.join(name), rule)));
        }
    }
}
