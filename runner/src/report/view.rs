//! The wording and figures that the terminal and Markdown reports share.

use tollgate_policy::Code;
pub(super) use tollgate_policy::money::show_credits as credits;
use tollgate_policy::reservation::Exhausted;
use tollgate_proxy::journal::{ModelSpend, Rejection, Summary};

use super::read::Report;
use super::session::AgentSession;

/// A heading row and its rows. All but the first `text_columns` hold figures.
pub struct Table {
    pub heading: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
    pub text_columns: usize,
}

pub(super) fn headline(summary: &Summary) -> String {
    let of = |limit: Option<String>| limit.map(|limit| format!(" of {limit}")).unwrap_or_default();
    let (max_turns, max_credits) =
        (of(summary.max_turns.map(|turns| turns.to_string())), of(summary.max_ai_credits.map(credits)));
    let billed = if summary.mock_provider {
        "mock provider, not billed".to_owned()
    } else {
        format!("USD {:.2}", summary.ai_credits / 100.0)
    };
    format!("{}{max_turns} turns, {}{max_credits} AI credits ({billed})", summary.turns, credits(summary.ai_credits))
}

/// What a reader would want to be told, beyond the figures.
pub(super) fn remarks(summary: &Summary) -> Vec<String> {
    let mut remarks = Vec::new();
    remarks.extend(summary.budget_exhausted.map(|limit| match limit {
        Exhausted::Turns => "The run was out of turns. Raise --max-turns to allow more.".to_owned(),
        Exhausted::Credits => "The run was out of AI credits. Raise --max-ai-credits to allow more.".to_owned(),
        Exhausted::CacheMisses => {
            "Too many turns in a row missed the prompt cache. Raise max-turn-cache-misses to allow more.".to_owned()
        }
        Exhausted::Frozen => "The shared proxy had frozen the repository or namespace.".to_owned(),
        _ => "The shared proxy had reached a daily or monthly cap. Its operator can grant a top-up.".to_owned(),
    }));
    let estimated: u64 = summary.models.values().map(|spend| spend.estimated_calls).sum();
    remarks.extend((estimated > 0).then(|| {
        let amount = credits(summary.estimated_ai_credits);
        format!("Calls that reported no usage, charged the most they can have cost: {estimated}, for {amount} of the credits.")
    }));
    let event = |kind: &str| summary.events.get(kind).copied().unwrap_or(0);
    remarks.extend((event("run_revoked") > 0).then(|| "The run was revoked with `tollgate runs`.".to_owned()));
    remarks.extend((event("docker_socket_sought") > 0).then(|| {
        "A program looked for Docker's socket, which stays outside. Start the container yourself, and pass --host-port \
         with its port."
            .to_owned()
    }));
    let counted = [
        (event("reply_cut_short"), "Replies cut short by the budget's output cap"),
        (event("reply_cut_off"), "Replies cut off at the end of the budget, past their cap or from a dearer model"),
        (event("fallback"), "Calls that went on to a fallback"),
        (event("hosted_tools_removed"), "Requests whose hosted tools were taken out (see hosted-tools)"),
        (summary.hosts_unlisted.len() as u64, "Unlisted hosts that audit mode let through (see report --suggest)"),
    ];
    remarks.extend(counted.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{what}: {count}.")));
    remarks
}

pub(super) fn cache_hit_rate<'a>(models: impl IntoIterator<Item = &'a ModelSpend>) -> Option<f64> {
    let (read, all) = models.into_iter().fold((0.0, 0.0), |(read, all), spend| {
        let cached = spend.cache_read_tokens as f64;
        (read + cached, all + cached + spend.input_tokens as f64 + spend.cache_write_tokens as f64)
    });
    (all > 0.0).then(|| read / all)
}

fn percent(rate: Option<f64>) -> String {
    rate.map_or_else(|| "-".to_owned(), |rate| format!("{:.0}%", rate * 100.0))
}

pub(super) fn trends(report: &Report) -> Vec<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let highest = report.spend_over_time.iter().copied().fold(0.0, f64::max);
    let sparkline: String =
        report.spend_over_time.iter().map(|spend| BARS[(spend / highest * 7.0).ceil() as usize % BARS.len()]).collect();
    let mut lines = Vec::new();
    lines.extend(report.cache_hit_rate.map(|rate| format!("Cache hit rate: {}", percent(Some(rate)))));
    lines.extend((highest > 0.0).then(|| format!("Spend over time: {sparkline}")));
    lines
}

/// The flag that would help, or else the whole reason.
pub(crate) fn advice(rejection: &Rejection) -> String {
    if !rejection.routes.is_empty() {
        return format!("{}: {}", Vec::from_iter(rejection.routes.iter().cloned()).join(", "), rejection.message);
    }
    match (&rejection.flag, Code::named(&rejection.code)) {
        (None, _) => rejection.message.clone(),
        (Some(flag), Code::UploadNotAllowed) => format!("an upload without your credential; to open the host: {flag}"),
        (Some(flag), Code::InterceptionFailed) => {
            format!("a client did not trust Tollgate's root; to make the host a tunnel: {flag}")
        }
        (Some(flag), _) => format!("to allow it: {flag}"),
    }
}

/// What left for `host`, such as `1.2 MB`.
pub(super) fn sent(summary: &Summary, host: &str) -> String {
    match summary.bytes_sent.get(host).copied().unwrap_or(0) {
        bytes @ ..1000 => format!("{bytes} B"),
        bytes @ ..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        bytes => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

/// The hosts that took the most come first, so that an odd upload stands out.
pub(super) fn allowed(summary: &Summary) -> Vec<(&String, &u64)> {
    let mut hosts = Vec::from_iter(&summary.hosts_allowed);
    hosts.sort_by_key(|(host, _)| std::cmp::Reverse(summary.bytes_sent.get(*host)));
    hosts
}

pub(super) fn tables(report: &Report) -> Vec<Table> {
    let summary = &report.summary;
    let mut models: Vec<_> = summary.models.iter().collect();
    models.sort_by_key(|(_, spend)| std::cmp::Reverse(spend.nano_dollars));
    let model_row = |(name, spend): (&String, &ModelSpend)| {
        let counts =
            [spend.calls, spend.input_tokens, spend.cache_read_tokens, spend.cache_write_tokens, spend.output_tokens];
        let rest = [percent(cache_hit_rate([spend])), credits(spend.ai_credits), credits(spend.estimated_ai_credits)];
        [name.clone()].into_iter().chain(counts.map(|count| count.to_string())).chain(rest).collect()
    };
    let allowed = allowed(summary).into_iter().map(|(host, count)| {
        let by = if summary.hosts_unlisted.contains_key(host) { "audit mode" } else { "the policy" };
        vec![host.clone(), by.to_owned(), count.to_string(), sent(summary, host)]
    });
    let rejections = |heading, rows: &std::collections::BTreeMap<String, Rejection>| Table {
        heading,
        rows: rows
            .iter()
            .map(|(name, rejection)| vec![name.clone(), advice(rejection), rejection.count.to_string()])
            .collect(),
        text_columns: 2,
    };
    let tables = [
        Table {
            heading: &[
                "Model",
                "Calls",
                "Input",
                "Cache read",
                "Cache write",
                "Output",
                "Cache hits",
                "Credits",
                "Of which estimated",
            ],
            rows: models.into_iter().map(model_row).collect(),
            text_columns: 1,
        },
        Table { heading: &["Host allowed", "By", "Times", "Sent"], rows: allowed.collect(), text_columns: 2 },
        rejections(&["Host refused", "Why", "Times"], &summary.hosts_refused),
        rejections(&["Host not reached", "Why", "Times"], &summary.hosts_failed),
        rejections(&["Model call refused", "Why", "Times"], &summary.calls_refused),
    ];
    let session = report.agent.iter().flat_map(AgentSession::tables);
    tables.into_iter().chain(session).filter(|table| !table.rows.is_empty()).collect()
}
