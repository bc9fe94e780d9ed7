//! Lays the guards over what the survey found and what the [`Spec`] names.

use std::path::{Path, PathBuf};

use super::{
    backlog::{Alarm, Backlog, unsearchable},
    files::{self, Trail},
    git,
    guards::{Guards, Role},
    host, remembered,
    secrets::Kind,
    survey::{Finding, Survey},
    sweep::Sweep,
};
use crate::{Error, Spec};

/// Returns the sweep for the end, what is still to be searched, and the names of the files in which secrets were found.
pub(super) fn guard(
    guards: &mut Guards,
    spec: &Spec,
    workdir: &Path,
    read: &[PathBuf],
    survey: &mut Survey,
    homes: &[PathBuf],
) -> Result<(Sweep, Backlog, Option<String>), Error> {
    let home = homes.first().map(PathBuf::as_path);
    let revealed = spec.revealed.iter().map(|path| {
        let refuse =
            |error| Error::usage(format!("--reveal {path:?} cannot be used: {error}"), "Name a path that exists.");
        Trail::existing(path).map(|trail| trail.end).map_err(refuse)
    });
    let revealed = revealed.collect::<Result<Vec<_>, Error>>()?;
    let exempt: Vec<_> = spec.rewritten.iter().map(|path| workdir.join(path)).chain(revealed.clone()).collect();
    let cache = files::cache_folder(homes);
    let mut hidden_before = cache.as_deref().map(remembered::read).unwrap_or_default();
    hidden_before.retain(|file| survey.reaches(file));
    let (mut findings, unread) = survey.findings(&guards.secrets, &revealed, &hidden_before);
    if let Some(cache) = &cache {
        // A user without a cache folder still has the search itself.
        let _ = remembered::update(
            cache,
            &hidden_before,
            findings.iter().map(|it| it.path.clone()).filter(|it| survey.reaches(it)).collect(),
        );
    }
    let blank: Vec<_> = spec.key_files.iter().chain(&spec.masked).flat_map(|path| path.canonicalize()).collect();
    let mut backlog = Backlog::new(&guards.secrets, cache.as_deref(), workdir, survey, spec.hurries);
    backlog.skip(blank.iter().cloned().chain(guards.view.replaced()));
    backlog.skip(spec.unsearched.iter().flat_map(|path| path.canonicalize()));
    let alarms = backlog.search_first(unread);

    let mut repositories = git::Repositories::new(guards, &backlog, home)?;
    survey.work_trees.iter().try_for_each(|folder| repositories.work_tree(folder))?;
    survey.bare_repositories.iter().try_for_each(|folder| repositories.git_folder(folder, None))?;
    // Of a bare repository's settings, the command has its own copy by now.
    let is_copied = |path: &Path| path.canonicalize().is_ok_and(|end| guards.view.cover_of(&end).is_some());
    findings.retain(|it| !(it.kind == Kind::GitSettings && is_copied(&it.path)));
    backlog.skip(guards.view.replaced().chain(findings.iter().map(|finding| finding.path.clone())));
    for (path, alarm) in alarms.into_iter().filter(|(path, _)| !backlog.is_skipped(path)) {
        match alarm {
            Alarm::Failed(error) => return Err(unsearchable(&path, &error)),
            // Git must be able to write its reflogs, so they cannot be hidden.
            Alarm::Key(name) if is_reflog(&path) => {
                return Err(Error::usage(
                    format!("the real value of {name} is in {path:?}, where the command could read it"),
                    "Git logs the URL that `git pull` is given. Run `git reflog expire --expire=now --all`, and give git \
                     the token through a credential helper.",
                ));
            }
            Alarm::Closed => guards.view.mask(&path),
            Alarm::Key(_) => match Finding::of_key_in(&path, &guards.secrets) {
                Some(finding) => findings.push(finding),
                // It held a key a moment ago, and a second read that fails must not leave it in sight.
                None if path.exists() => guards.view.mask(&path),
                None => {}
            },
        }
    }
    for path in spec.protected.iter().chain(read) {
        if path.canonicalize().is_ok_and(|path| path == workdir) && spec.protected.contains(path) {
            let cause = format!("{path:?} must not be written, but it is the working directory");
            return Err(Error::usage(cause, "Name a folder of its own, inside or outside the working directory."));
        }
        guards.protect(path, Role::Protected)?;
    }
    let mut hidden = Vec::new();
    for Finding { path, kind, redacted, found } in findings.into_iter().filter(|it| !blank.contains(&it.path)) {
        guards.hide(&path, kind, redacted, &found);
        hidden.extend(path.canonicalize().ok().filter(|end| guards.view.is_visible(end) && !hidden.contains(end)));
    }
    let names = (!hidden.is_empty()).then(|| files::names_of(&hidden, workdir));
    spec.key_files.iter().for_each(|path| guards.blank(path, true));
    spec.masked.iter().for_each(|path| guards.blank(path, false));
    hidden.extend(blank.into_iter().filter(|path| guards.view.is_visible(path)));
    survey.closed.iter().for_each(|folder| guards.view.mask(folder));
    survey.sockets.iter().chain(&host::listening_sockets(&guards.view)).for_each(|path| guards.close_socket(path));

    let ignore_rules = git::furnish_home(guards, home, workdir, &hidden, &survey.work_trees, &spec.git_hosts)?;
    for (path, is_tracked) in &survey.tool_settings {
        let is_exempt = *is_tracked || exempt.iter().any(|exempt| path.starts_with(exempt));
        if !is_exempt && git::is_ignored(path, &ignore_rules) {
            guards.protect(path, Role::ToolSettings)?;
        }
    }
    let tool_settings = survey.tool_settings.iter().map(|(path, _)| path.clone()).collect();
    let indexes = survey.indexes.iter().filter(|index| guards.view.is_writable(&index.file));
    let indexes = indexes.map(|index| git::Baseline::of(index, &hidden)).collect();
    backlog.skip(guards.view.replaced());
    backlog.refuse_if_unfinished()?;
    Ok((Sweep::new(&guards.view, tool_settings, &exempt, ignore_rules, indexes), backlog, names))
}

fn is_reflog(path: &Path) -> bool {
    path.ancestors().any(|above| above.ends_with("logs") && above.parent().is_some_and(git::is_git_folder))
}
