//! `tollgate keys`: long-lived keys for a shared proxy.

use std::time::Duration;

use serde_json::{Value, json};
use tollgate_runner::Failure;
use tollgate_server::client::{Client, Error, escape};

use crate::runs::{AdminArgs, credits, table};

#[derive(clap::Args)]
#[command(after_help = "The admin token is read from TOLLGATE_ADMIN_TOKEN.\n\
                        Exit status: 0 done, 1 the proxy refused or is out of reach, 2 a bad flag.")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    admin: AdminArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key, and print it. It cannot be shown again
    Create {
        #[arg(long)]
        name: String,
        /// The team whose caps it spends under
        #[arg(long)]
        team: Option<String>,
        /// How long it works, up to two years
        #[arg(long, value_name = "TIME", default_value = "90d", value_parser = humantime::parse_duration)]
        expires: Duration,
        /// Most AI credits in a day [default: one run's budget, if no other cap applies]
        #[arg(long, value_name = "N", value_parser = credits)]
        daily_ai_credits: Option<f64>,
        /// Most AI credits in a month
        #[arg(long, value_name = "N", value_parser = credits)]
        monthly_ai_credits: Option<f64>,
        /// Most AI credits in its whole life
        #[arg(long, value_name = "N", value_parser = credits)]
        max_ai_credits: Option<f64>,
    },
    /// List keys, with their spend and caps
    List,
    /// End a key, and close its connections
    Revoke { name: String },
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    args.admin.carry_out(async |client| act(client, &args.action).await)
}

/// The answer as JSON and as text.
async fn act(client: &Client, action: &Action) -> Result<(Value, String), Error> {
    match action {
        Action::Create { name, team, expires, daily_ai_credits, monthly_ai_credits, max_ai_credits } => {
            let asked = json!({
                "name": name, "team": team, "expires_in": expires.as_secs(), "daily_ai_credits": daily_ai_credits,
                "monthly_ai_credits": monthly_ai_credits, "max_ai_credits": max_ai_credits,
            });
            let key = client.post("keys", &asked).await?;
            if let (None, Some(cap)) = (daily_ai_credits, key["daily_ai_credits"].as_f64()) {
                eprintln!("note: no other cap applies, so this key may spend {cap} AI credits a day");
            }
            let text = format!("{}\n", table::text(&key["key"]));
            Ok((key, text))
        }
        Action::List => client.get("keys").await.map(|keys| (keys.clone(), table::keys(&keys))),
        Action::Revoke { name } => {
            Ok((client.delete(&format!("keys/{}", escape(name))).await?, format!("The key {name} is revoked.\n")))
        }
    }
}
