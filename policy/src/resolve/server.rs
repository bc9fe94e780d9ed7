//! `[server]`.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tollgate_diagnostics::Diagnostic;

use super::{Context, budget, values};
use crate::document::{KeyPairTable, Secret};
use crate::endpoint::parse_url;
use crate::network::Scheme;
use crate::provider::SecretSource;
use crate::server::{KeyPair, Periods, Server};
use crate::source::{At, Source};

const LONGEST_TIME: Duration = Duration::from_secs(366 * 24 * 3600);

pub(super) fn resolve(sources: &[Source], context: Context<'_>) -> Result<Server, Diagnostic> {
    let if_set = |name: &str| context.variable(name).map(|_| SecretSource::Env(name.to_owned()));
    let mut server = Server {
        admin_token: if_set("TOLLGATE_ADMIN_TOKEN"),
        ledger_password: if_set("TOLLGATE_LEDGER_PASSWORD"),
        ..Server::default()
    };
    sources.iter().try_for_each(|source| apply(&mut server, source, context))?;
    Ok(server)
}

fn apply(server: &mut Server, source: &Source, context: Context<'_>) -> Result<(), Diagnostic> {
    let (table, at) = (&source.document.server, source.at("server"));
    let path = |text: &String| values::path(text, source, context);
    let secret = |secret: &Secret| values::secret(secret, source, context).map(Some);
    let pair = |pair: &KeyPairTable| Ok(Some(KeyPair { cert: path(&pair.cert)?, key: path(&pair.key)? }));
    let some_time = |text: &String| time(text, Duration::from_secs(1));
    let any_time = |text: &String| time(text, Duration::ZERO);

    set(&mut server.listen, &table.listen, at.child("listen"), |text| address(text))?;
    set(&mut server.admin_listen, &table.admin_listen, at.child("admin-listen"), |text| address(text))?;
    server.open_console = table.open_console.or(server.open_console);
    set(
        &mut server.max_metric_repositories,
        &table.max_metric_repositories,
        at.child("max-metric-repositories"),
        |count| at_least(1, *count),
    )?;
    set(&mut server.public_url, &table.public_url, at.child("public-url"), |text| public_url(text).map(Some))?;
    set(&mut server.admin_token, &table.admin_token, at.child("admin-token"), secret)?;
    set(&mut server.ledger, &table.ledger, at.child("ledger"), |text| ledger(text, source, context).map(Some))?;
    set(&mut server.ledger_password, &table.ledger_password, at.child("ledger-password"), secret)?;
    set(&mut server.log_dir, &table.log_dir, at.child("log-dir"), |text| path(text).map(Some))?;
    set(&mut server.token_lifetime, &table.token_lifetime, at.child("token-lifetime"), some_time)?;
    set(&mut server.client_timeout, &table.client_timeout, at.child("client-timeout"), some_time)?;
    set(&mut server.drain_delay, &table.drain_delay, at.child("drain-delay"), any_time)?;
    set(&mut server.drain_timeout, &table.drain_timeout, at.child("drain-timeout"), any_time)?;
    let connections = |count: &u32| at_least(1, *count).map(Some);
    set(&mut server.max_connections, &table.max_connections, at.child("max-connections"), connections)?;
    set(&mut server.max_run_connections, &table.max_run_connections, at.child("max-run-connections"), connections)?;
    set(&mut server.max_buffered_mib, &table.max_buffered_mib, at.child("max-buffered-mib"), |mib| {
        at_least(128, *mib)
    })?;
    set(&mut server.tls, &table.tls, at.child("tls"), pair)?;
    set(&mut server.ca, &table.ca, at.child("ca"), pair)?;
    apply_periods(&mut server.caps, table.budget.daily_ai_credits, table.budget.monthly_ai_credits, at.child("budget"))
}

pub(super) fn apply_periods(
    caps: &mut Periods,
    daily: Option<f64>,
    monthly: Option<f64>,
    at: At<'_>,
) -> Result<(), Diagnostic> {
    set(&mut caps.daily, &daily, at.child("daily-ai-credits"), |credits| budget::credit_limit(*credits))?;
    set(&mut caps.monthly, &monthly, at.child("monthly-ai-credits"), |credits| budget::credit_limit(*credits))
}

fn set<Written, Value>(
    value: &mut Value,
    written: &Option<Written>,
    at: At<'_>,
    read: impl FnOnce(&Written) -> Result<Value, Diagnostic>,
) -> Result<(), Diagnostic> {
    if let Some(written) = written {
        *value = at.check(read(written))?;
    }
    Ok(())
}

fn address(text: &str) -> Result<SocketAddr, Diagnostic> {
    let on = |host: Ipv4Addr, port: &str| port.parse().ok().map(|port: u16| (host, port).into());
    let address = match text.trim().split_once(':') {
        Some(("", port)) => on(Ipv4Addr::UNSPECIFIED, port),
        Some(("localhost", port)) => on(Ipv4Addr::LOCALHOST, port),
        _ => text.trim().parse().ok(),
    };
    address.ok_or(
        Diagnostic::new("this is not an address and a port")
            .hint("write it like \"127.0.0.1:3128\" or \"0.0.0.0:3128\""),
    )
}

fn public_url(text: &str) -> Result<String, Diagnostic> {
    let (url, scheme, destination) = parse_url(text, Scheme::Https)?;
    Ok(format!("{scheme}://{}{}", destination.authority(scheme.default_port()), url.path().trim_end_matches('/')))
}

fn ledger(text: &str, source: &Source, context: Context<'_>) -> Result<String, Diagnostic> {
    let text = text.trim();
    match text.split_once(':') {
        Some(("sqlite", file)) => {
            let file = values::path(file.strip_prefix("//").unwrap_or(file), source, context)?;
            Ok(format!("sqlite:{}", file.display()))
        }
        Some((scheme, _))
            if matches!(scheme.trim_end_matches("+sentinel"), "redis" | "rediss" | "valkey" | "valkeys" | "memory") =>
        {
            Ok(text.to_owned())
        }
        None if text == "memory" => Ok(text.to_owned()),
        _ => Err(Diagnostic::new("this is not a ledger")
            .hint("write \"sqlite:FILE\", \"redis://HOST\", \"rediss://HOST\" or \"redis+sentinel://HOSTS/NAME\"")),
    }
}

fn time(text: &str, least: Duration) -> Result<Duration, Diagnostic> {
    let time = humantime::parse_duration(text.trim()).ok().filter(|time| (least..=LONGEST_TIME).contains(time));
    let cause = format!("this is not a time from {}s to a year", least.as_secs());
    time.ok_or(Diagnostic::new(cause).hint("write it like \"90s\", \"20m\" or \"6h\""))
}

fn at_least(least: u32, count: u32) -> Result<u32, Diagnostic> {
    if count < least { Err(Diagnostic::new(format!("this must be at least {least}"))) } else { Ok(count) }
}
