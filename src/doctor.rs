//! `tollgate doctor`: can this machine sandbox, and if not, what is the fix?

use tollgate_runner::{Failure, print};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print an AppArmor profile that lets this binary use user namespaces, and check nothing
    #[arg(long)]
    apparmor_profile: bool,
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    if args.apparmor_profile {
        let binary = std::env::current_exe()
            .map_err(|error| Failure::internal(format!("this program's own path is unknown: {error}")))?;
        return print(&tollgate_sandbox::apparmor_profile(&binary)).map(|()| 0);
    }
    for check in tollgate_sandbox::diagnose() {
        match check.outcome {
            Ok(remark) if remark.is_empty() => print(&format!("ok      {}\n", check.name))?,
            Ok(remark) => print(&format!("ok      {}\n        {remark}\n", check.name))?,
            Err(error) => return print(&format!("FAILED  {}\n\n{error}\n", check.name)).map(|()| 1),
        }
    }
    print("\nThis machine can run the sandbox.\n").map(|()| 0)
}
