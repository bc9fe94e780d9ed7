//! The sandbox of `tollgate run`: any command, with what an agent needs when a person sits at it.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;

use tollgate_engines::interactive::{self, Interactive};
use tollgate_policy::{HomeKind, SecretSource};
use tollgate_sandbox::Spec;

use super::Session;
use super::home::Home;
use crate::Failure;
use crate::engine::read_text;
use crate::options::variable;

/// Whether a person sits at this run.
pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && !crate::is_in_actions()
}

impl Session<'_> {
    /// Runs a command of the user's to its end, and returns the status to exit with.
    pub fn run_command(&self, command: Vec<OsString>) -> Result<u8, Failure> {
        let program = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
        let agent = program.and_then(interactive::of_program);
        // An agent can do nothing before the network opens, so it would gain nothing from an earlier start.
        self.run_agent(Spec { hurries: agent.is_none(), ..self.spec(command)? }, agent)
    }

    /// `agent` is what the command needs in its home, if it is one that Tollgate knows.
    pub(crate) fn run_agent(&self, mut spec: Spec, agent: Option<&Interactive>) -> Result<u8, Failure> {
        let is_attended = is_attended();
        if is_attended
            && let Some(id) = self.control.attend()
            && agent.is_some()
        {
            eprintln!("tollgate: run {id}. `tollgate runs watch` can allow a host or add budget.");
        }

        // Under sudo, the folder would be root's and the command the user's.
        let usual = if is_attended && tollgate_sandbox::invoking_user().is_none() {
            HomeKind::Project
        } else {
            HomeKind::Empty
        };
        let lasts = self.options.home.or(self.run.gate.policy.sandbox.home).unwrap_or(usual) == HomeKind::Project;
        // Left to itself, Codex would call a host at which a subscription is no good.
        let has_login = self.run.gate.policy.secret_sources().any(|it| matches!(it, SecretSource::Login(..)));
        if let Some(agent) = agent.filter(|_| is_attended || lasts || has_login) {
            self.furnish(&mut spec, agent, lasts && self.options.takes_users_settings());
        }
        let home = if lasts { Home::of(&spec.workdir)? } else { None };
        if lasts && home.is_none() {
            eprintln!(
                "note: another run is using this project's home, so this one has an empty home that will not last"
            );
        }
        spec.home = home.as_ref().map(Home::path);
        self.execute(spec)
    }

    /// Writes the agent's settings into the home, over the user's own where those are to come along.
    fn furnish(&self, spec: &mut Spec, agent: &Interactive, with_users: bool) {
        let writable = self.writable();
        let outside = |path: &str| {
            let found = agent.place_outside(path, &variable).filter(|found| with_users && found.exists())?;
            // In a repository of dotfiles, an agent could have put a link there to any file of the user's.
            let is_steered = writable.hold(&found) && found.canonicalize().is_ok_and(|end| !writable.hold(&end));
            (!is_steered).then_some(found)
        };
        let users = |path: &str| {
            let file = outside(path).filter(|file| file.is_file())?;
            let settings =
                File::open(&file).and_then(read_text).ok().and_then(|text| tollgate_engines::tree::parse(path, &text));
            if settings.is_none() {
                eprintln!("note: {} cannot be read as settings, so it stays outside", file.display());
            }
            settings
        };
        let inside = |name: &str| match name {
            "PWD" => spec.workdir.to_str().map(String::from),
            _ => spec.env.iter().find(|(own, _)| own == name)?.1.to_str().map(String::from),
        };
        let files = agent.files(inside, users, |text| self.holds_secret(text.as_ref()));
        spec.home_files.splice(..0, files.into_iter().map(|(path, text)| (path.into(), text.into_bytes())));
        spec.brought.extend(agent.brought.iter().filter_map(|path| Some((outside(path)?, path.into()))));
        // Later entries win, so `--env` still can.
        spec.env.splice(..0, agent.env.iter().map(|(name, value)| (name.into(), value.into())));
    }
}
