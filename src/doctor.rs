//! `tollgate doctor`: can this machine sandbox, and if not, what is the fix?

use crate::failure::Failure;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print an AppArmor profile that lets this binary use user namespaces, and check nothing
    #[arg(long)]
    apparmor_profile: bool,
}

pub(crate) fn run(args: Args) -> Result<u8, Failure> {
    if args.apparmor_profile {
        let binary = std::env::current_exe()
            .map_err(|error| Failure::internal(format!("this program's own path is unknown: {error}")))?;
        print!("{}", tollgate_sandbox::apparmor_profile(&binary));
        return Ok(0);
    }
    for check in tollgate_sandbox::diagnose() {
        match check.outcome {
            Ok(remark) if remark.is_empty() => println!("ok      {}", check.name),
            Ok(remark) => println!("ok      {}\n        {remark}", check.name),
            Err(error) => {
                println!("FAILED  {}\n\n{error}", check.name);
                return Ok(1);
            }
        }
    }
    println!("\nThis machine can run the sandbox.");
    Ok(0)
}
