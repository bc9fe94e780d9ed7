//! `tollgate login`: a person signs in to a shared proxy.

use std::path::PathBuf;

use tollgate_runner::sign_in::{self, Prompt, SignIn};
use tollgate_runner::{Failure, inert, print, runtime};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 done, 1 the sign-in failed or was refused, 2 a bad flag.")]
pub(crate) struct Args {
    /// The shared proxy, as it is given to --remote
    url: String,
    /// The issuer to sign in at [default: the proxy's first that offers a device code]
    #[arg(long, value_name = "URL")]
    issuer: Option<String>,
    /// A scope to ask for [default: openid, email, profile, groups and offline_access, where the issuer has them]
    #[arg(long, value_name = "NAME")]
    scope: Vec<String>,
    /// A PEM root to trust, besides the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Remove this machine's sign-in to the proxy
    #[arg(long, conflicts_with_all = ["issuer", "scope", "ca_file"])]
    forget: bool,
}

pub(crate) fn run(args: Args) -> Result<u8, Failure> {
    let url = args.url.parse().map_err(|problem| Failure::usage(format!("the proxy's URL: {problem}")))?;
    let outcome = if args.forget {
        sign_in::forget(&url)
            .map(|had_one| if had_one { "The sign-in is removed.\n" } else { "There was no sign-in.\n" }.to_owned())
    } else {
        let sign_in = SignIn { url, issuer: args.issuer, scopes: args.scope, ca_file: args.ca_file };
        let name = runtime::wait_for(sign_in.run(show)).map_err(Failure::internal)?;
        name.map(|name| format!("Signed in as {name}. Now use `tollgate run --remote {}`.\n", sign_in.url))
    };
    match outcome {
        Ok(text) => print(&text).map(|()| 0),
        Err(error) => {
            eprintln!("error: {error}");
            Ok(1)
        }
    }
}

fn show(prompt: &Prompt) {
    let page = prompt.verification_uri_complete.as_ref().unwrap_or(&prompt.verification_uri);
    eprintln!("Open {} and confirm the code {}", inert(page), inert(&prompt.user_code));
}
