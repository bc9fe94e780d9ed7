//! `tollgate runs`: operates a shared proxy through its runs API.

mod client;
mod table;

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tollgate_runner::Failure;
use tollgate_runner::print;

use self::client::{Client, Fault};

#[derive(clap::Args)]
#[command(after_help = "The admin token is read from TOLLGATE_ADMIN_TOKEN.\n\
                        Exit status: 0 done, 1 the proxy refused or is out of reach, 2 a bad flag.")]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// The proxy, at the address that agents use [default: http://127.0.0.1:3128]
    #[arg(long, global = true, value_name = "URL", env = "TOLLGATE_URL")]
    url: Option<String>,
    /// Read the admin token from this file
    #[arg(long, global = true, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// A PEM root to trust, besides the system's
    #[arg(long, global = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Print the proxy's JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List runs, newest first
    List {
        /// Only this repository or namespace
        #[arg(long, value_name = "NAME")]
        repository: Option<String>,
        /// Only runs whose token still works
        #[arg(long)]
        live: bool,
        /// Most runs to list
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: usize,
    },
    /// Print a run's summary, as JSON
    Show {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
    },
    /// Start a run, and print its token
    Start {
        /// Most model calls, if that is fewer than the policy allows
        #[arg(long, value_name = "N")]
        max_turns: Option<u64>,
        /// Most AI credits, if that is fewer than the policy allows
        #[arg(long, value_name = "N", value_parser = credits)]
        max_ai_credits: Option<f64>,
        /// Such as repository=acme/widgets
        #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
        label: Vec<(String, String)>,
    },
    /// End a run's tokens and close its connections
    Revoke {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
    },
    /// Refuse the model calls of a repository or namespace, or of all with '*'
    Freeze { name: String },
    /// Undo a freeze
    Unfreeze { name: String },
    /// Raise a run's cap, or today's and this month's of a repository, a namespace or '*'
    TopUp {
        #[arg(value_name = "ID|NAME")]
        target: String,
        #[arg(value_parser = credits)]
        ai_credits: f64,
    },
    /// List repositories and namespaces, with their spend and caps
    Scopes,
    /// Print a month's spend as CSV
    Export {
        /// The month, in UTC [default: this one]
        #[arg(long, value_name = "YYYY-MM")]
        month: Option<String>,
    },
    /// Accept that the ledger has lost data, and serve again
    AcknowledgeReset,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

fn credits(text: &str) -> Result<f64, &'static str> {
    tollgate_policy::money::parse_credits(text).ok().filter(|credits| *credits >= 0.0).ok_or("give a number, 0 or more")
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    match act(&Client::new(args)?, &args.action) {
        Ok((json, _)) if args.json && !json.is_null() => print(&format!("{json:#}\n")).map(|()| 0),
        Ok((_, text)) => print(&text).map(|()| 0),
        Err(fault) => {
            eprintln!("error: {}", tollgate_runner::inert(&fault.message));
            Ok(1)
        }
    }
}

/// The answer as JSON and as text.
fn act(client: &Client, action: &Action) -> Result<(Value, String), Fault> {
    let of_run = |id: &str, rest: &str| format!("runs/{}{rest}", escape(id));
    let post = |path: &str, body: Value| client.json(Method::POST, path, &body);
    let get = |path: &str| client.json(Method::GET, path, &Value::Null);
    let saying = |json: Value, text: String| (json, text + "\n");
    let shown = |json: Value, show: fn(&Value) -> String| {
        let text = show(&json);
        (json, text)
    };
    Ok(match action {
        Action::List { repository, live, limit } => {
            let filter = repository.as_ref().map(|name| format!("&repository={}", escape(name))).unwrap_or_default();
            let (mut runs, mut before) = (Vec::new(), Some(String::new()));
            while let Some(position) = before.filter(|_| runs.len() < *limit) {
                let page = get(&format!("runs?live={live}&limit={}{filter}{position}", limit - runs.len()))?;
                runs.extend(page["runs"].as_array().cloned().unwrap_or_default());
                before = page["next"].as_u64().map(|next| format!("&before={next}"));
            }
            shown(json!({ "runs": runs }), table::runs)
        }
        Action::Show { id } => shown(get(&of_run(id, ""))?, |run| format!("{run:#}\n")),
        Action::Start { max_turns, max_ai_credits, label } => {
            let labels = Value::from_iter(label.iter().cloned());
            let run =
                post("runs", json!({ "max_turns": max_turns, "max_ai_credits": max_ai_credits, "labels": labels }))?;
            shown(run, |run| format!("{}\n", table::text(&run["token"])))
        }
        Action::Revoke { id } => {
            saying(client.json(Method::DELETE, &of_run(id, ""), &Value::Null)?, format!("Run {id} is revoked."))
        }
        Action::Freeze { name } => {
            saying(post("scopes/freeze", json!({ "name": name }))?, format!("{name} is frozen."))
        }
        Action::Unfreeze { name } => {
            saying(post("scopes/unfreeze", json!({ "name": name }))?, format!("{name} is no longer frozen."))
        }
        Action::TopUp { target, ai_credits } => {
            match post(&of_run(target, "/top-up"), json!({ "ai_credits": ai_credits })) {
                Err(Fault { status: Some(StatusCode::NOT_FOUND), .. }) => saying(
                    post("scopes/top-up", json!({ "name": target, "ai_credits": ai_credits }))?,
                    format!("{target} has {ai_credits} more AI credits, for today and this month."),
                ),
                run => saying(run?, format!("Run {target} has {ai_credits} more AI credits.")),
            }
        }
        Action::Scopes => shown(get("scopes")?, table::scopes),
        Action::Export { month } => {
            let query = month.as_ref().map(|month| format!("?month={}", escape(month))).unwrap_or_default();
            (Value::Null, client.text(Method::GET, &format!("spend{query}"), &Value::Null)?)
        }
        Action::AcknowledgeReset => shown(post("ledger/acknowledge-reset", json!({}))?, |reply| {
            let text = if reply["was_reset"] == true {
                "The proxy serves again, and budgets start afresh."
            } else {
                "The ledger has lost nothing."
            };
            format!("{text}\n")
        }),
    })
}

fn escape(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
