//! `tollgate runs`: steers this user's runs, or operates a shared proxy through its runs API.

mod local;
pub(crate) mod table;

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;

use serde_json::{Value, json};
use tollgate_runner::options::{read_bounded, variable};
use tollgate_runner::{Failure, fetch, runtime, sign_in};
use tollgate_server::client::{Client, Error, escape};

const DEFAULT_URL: &str = "http://127.0.0.1:3128";

#[derive(clap::Args)]
#[command(
    after_help = "With no admin token and no URL, list, show, top-up and revoke act on your runs on this machine, as \
                        watch and allow always do. The admin token is read from TOLLGATE_ADMIN_TOKEN.\n\
                        Exit status: 0 done, 1 refused or out of reach, 2 a bad flag."
)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    admin: AdminArgs,
    /// Act on your runs on this machine, even if a proxy's URL or token is set
    #[arg(long, global = true)]
    local: bool,
}

#[derive(clap::Args)]
pub(crate) struct AdminArgs {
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
    /// Show your runs live, and allow a refused host or add budget with a key
    Watch,
    /// Let one of your runs reach more hosts, until it ends
    Allow {
        /// The run's id, or its first letters
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// Hosts and ecosystems, as --allow takes them
        #[arg(required = true, value_name = "HOST", value_delimiter = ',')]
        hosts: Vec<String>,
        /// Only to download from
        #[arg(long)]
        download: bool,
    },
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
        /// The team whose caps it spends under
        #[arg(long)]
        team: Option<String>,
    },
    /// End a run, and close its connections
    Revoke {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
    },
    /// Refuse the model calls of a repository, a namespace or a team, or of all with '*'
    Freeze { name: String },
    /// Undo a freeze
    Unfreeze { name: String },
    /// Raise a run's cap, or today's and this month's of a repository, a team or '*'. A negative amount takes a top-up back
    #[command(allow_negative_numbers = true)]
    TopUp {
        #[arg(value_name = "ID|NAME")]
        target: String,
        #[arg(value_parser = amount, required_unless_present = "turns")]
        ai_credits: Option<f64>,
        /// Give a run this many more turns
        #[arg(long, value_name = "N")]
        turns: Option<i64>,
    },
    /// List repositories, namespaces and teams, with their spend and caps
    Scopes,
    /// Print spend as CSV: a month's by repository and workflow, or with any other flag, the history
    Export(Export),
    /// Accept that the ledger has lost data, and serve again
    AcknowledgeReset,
}

#[derive(clap::Args, serde::Serialize)]
struct Export {
    /// The month, in UTC [default: this one]
    #[arg(long, value_name = "YYYY-MM")]
    month: Option<String>,
    /// The first day, in UTC
    #[arg(long, value_name = "YYYY-MM-DD", conflicts_with = "month")]
    from: Option<String>,
    /// The last day [default: today]
    #[arg(long, value_name = "YYYY-MM-DD", conflicts_with = "month")]
    to: Option<String>,
    /// Any of day,team,repository,workflow,provider,model [default: all]
    #[arg(long, value_name = "NAMES")]
    by: Option<String>,
    /// Only this team
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Only this repository, namespace, person or key
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    /// Only this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Only this provider
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// Only this model
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Print JSON, as --json does [default: csv]
    #[arg(long, value_parser = ["csv", "json"])]
    format: Option<String>,
}

fn label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

fn amount(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|credits: &f64| credits.is_finite()).ok_or("give a number")
}

pub(crate) fn credits(text: &str) -> Result<f64, &'static str> {
    tollgate_policy::money::parse_credits(text).ok().filter(|credits| *credits >= 0.0).ok_or("give a number, 0 or more")
}

pub(crate) fn run(args: &Args) -> Result<u8, Failure> {
    // An empty variable is a token that failed to arrive, and no wish for local runs.
    let names_proxy = args.admin.url.as_ref().is_some_and(|url| !url.trim().is_empty())
        || args.admin.token_file.is_some()
        || std::env::var_os("TOLLGATE_ADMIN_TOKEN").is_some();
    if let Some(status) = local::run(args, args.local || !names_proxy)? {
        return Ok(status);
    }
    args.admin.carry_out(async |client| act(client, &args.action, args.admin.json).await)
}

impl AdminArgs {
    /// `act` gives its answer as JSON and as text.
    pub(crate) fn carry_out(
        &self,
        act: impl AsyncFnOnce(&Client) -> Result<(Value, String), Error>,
    ) -> Result<u8, Failure> {
        let answer = runtime::wait_for(act(&connect(self)?)).map_err(Failure::internal)?;
        local::conclude(
            answer.map(|(json, text)| if self.json && !json.is_null() { format!("{json:#}\n") } else { text }),
        )
    }
}

fn connect(args: &AdminArgs) -> Result<Client, Failure> {
    let url = args.url.as_deref().filter(|url| !url.trim().is_empty()).unwrap_or(DEFAULT_URL);
    let url = url.parse().map_err(|problem| Failure::usage(format!("--url: {problem}")))?;
    let file = match (&args.token_file, variable("TOLLGATE_ADMIN_TOKEN")) {
        (None, None) => sign_in::token_file(&url).map_err(Failure::internal)?,
        (file, _) => file.clone(),
    };
    let token = match &file {
        Some(file) => String::from_utf8_lossy(&read_bounded(file, "token")?).into_owned(),
        None => variable("TOLLGATE_ADMIN_TOKEN").ok_or_else(|| {
            Failure::usage("the admin token is missing: set TOLLGATE_ADMIN_TOKEN, or pass --token-file")
        })?,
    };
    Client::new(url, &token, fetch::client_trusting(args.ca_file.clone()).map_err(Failure::usage)?)
        .map_err(Failure::usage)
}

/// Such as `100 more AI credits and 5 fewer turns`.
fn changes(credits: Option<f64>, turns: Option<i64>) -> String {
    let change = |amount: f64, unit| format!("{} {} {unit}", amount.abs(), if amount < 0.0 { "fewer" } else { "more" });
    let changes =
        [credits.map(|credits| change(credits, "AI credits")), turns.map(|turns| change(turns as f64, "turns"))];
    Vec::from_iter(changes.into_iter().flatten()).join(" and ")
}

/// The answer as JSON and as text.
async fn act(client: &Client, action: &Action, as_json: bool) -> Result<(Value, String), Error> {
    let saying = |json: Value, text: String| (json, text + "\n");
    let shown = |json: Value, show: fn(&Value) -> String| {
        let text = show(&json);
        (json, text)
    };
    Ok(match action {
        Action::Watch | Action::Allow { .. } => unreachable!("these are always local"),
        Action::List { repository, live, limit } => {
            shown(client.runs(repository.as_deref(), *live, *limit).await?, table::runs)
        }
        Action::Show { id } => shown(client.get(&format!("runs/{}", escape(id))).await?, |run| format!("{run:#}\n")),
        Action::Start { max_turns, max_ai_credits, label, team } => {
            let labels = Value::from_iter(label.iter().cloned());
            let mut asked = json!({ "max_turns": max_turns, "max_ai_credits": max_ai_credits, "labels": labels });
            if let Some(team) = team {
                asked["team"] = json!(team);
            }
            shown(client.post("runs", &asked).await?, |run| format!("{}\n", table::text(&run["token"])))
        }
        Action::Revoke { id } => {
            saying(client.delete(&format!("runs/{}", escape(id))).await?, format!("Run {id} is revoked."))
        }
        Action::Freeze { name } => {
            saying(client.post("scopes/freeze", &json!({ "name": name })).await?, format!("{name} is frozen."))
        }
        Action::Unfreeze { name } => saying(
            client.post("scopes/unfreeze", &json!({ "name": name })).await?,
            format!("{name} is no longer frozen."),
        ),
        Action::TopUp { target, ai_credits, turns } => {
            let mut amounts = json!({ "ai_credits": ai_credits });
            if let Some(turns) = turns {
                amounts["turns"] = json!(turns);
            }
            let changes = changes(*ai_credits, *turns);
            match client.top_up(target, amounts).await? {
                run if run["id"].is_string() => saying(run, format!("Run {target} has {changes}.")),
                scope => saying(scope, format!("{target} has {changes}, for today and this month.")),
            }
        }
        Action::Scopes => shown(client.get("scopes").await?, table::scopes),
        Action::Export(export) => {
            let mut parameters = json!(export);
            if as_json {
                parameters["format"] = json!("json");
            }
            (Value::Null, client.spend(&parameters).await?)
        }
        Action::AcknowledgeReset => match client.post("ledger/acknowledge-reset", &json!({})).await? {
            reply if reply["was_reset"] == true => {
                let lost = table::text(&reply["lost"]);
                saying(reply, format!("The proxy serves again. {lost}"))
            }
            reply => saying(reply, "The ledger has lost nothing.".into()),
        },
    })
}
