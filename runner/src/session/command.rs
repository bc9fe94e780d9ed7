//! The sandbox of `tollgate run`: any command, with what an agent needs when a person sits at it.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;

use tollgate_engines::interactive;
use tollgate_policy::HomeKind;

use super::Session;
use super::home::Home;
use crate::Failure;

impl Session<'_> {
    /// Runs a command of the user's to its end, and returns the status to exit with.
    pub fn run_command(&self, command: Vec<OsString>) -> Result<u8, Failure> {
        let program = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
        let is_attended = io::stdin().is_terminal() && io::stdout().is_terminal() && !crate::is_in_actions();
        let agent = program.filter(|_| is_attended).and_then(interactive::of_program);
        let mut spec = self.spec(command)?;
        if is_attended
            && let Some(id) = self.control.attend()
            && agent.is_some()
        {
            eprintln!(
                "tollgate: this is run {id}. To allow a host or add budget, run `tollgate runs watch` beside it."
            );
        }
        if let Some(agent) = agent {
            let variable = |name: &str| match name {
                "PWD" => spec.workdir.to_str().map(String::from),
                _ => spec.env.iter().find(|(own, _)| own == name)?.1.to_str().map(String::from),
            };
            let files: Vec<_> = agent.files(variable).map(|(path, text)| (path.into(), text.into_bytes())).collect();
            spec.home_files.extend(files);
            // Later entries win, so `--env` still can.
            spec.env.splice(..0, agent.env.iter().map(|(name, value)| (name.into(), value.into())));
        }

        // Under sudo, the folder would be root's and the command the user's.
        let usual = if is_attended && tollgate_sandbox::invoking_user().is_none() {
            HomeKind::Project
        } else {
            HomeKind::Empty
        };
        let lasts = self.options.home.or(self.run.gate().policy().sandbox.home).unwrap_or(usual) == HomeKind::Project;
        let home = if lasts { Home::of(&spec.workdir)? } else { None };
        if lasts && home.is_none() {
            eprintln!(
                "note: another run is using this project's home, so this one has an empty home that will not last"
            );
        }
        spec.home = home.as_ref().map(|home| home.path.clone());
        self.execute(spec)
    }
}
