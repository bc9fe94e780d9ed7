//! Asks the Sentinels for the primary, and whether this replica is on the side of most of them.
//!
//! Only those in the URL are dialled, since the addresses that the others announce may be out of reach from here.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{Client, RedisResult};

use super::endpoint::{client, connect};
use super::layout::{Fields, count};
use crate::Error;

const SENTINEL_TIMEOUT: Duration = Duration::from_secs(1);
const SENTINEL_PORT: u16 = 26379;
/// Sentinels ping each other every second. They flag a silent peer only after 30 seconds by default, which is too late.
const IN_TOUCH_WITHIN_MS: u64 = 3000;

/// What `redis+sentinel://[USER:PASSWORD@]HOST[:PORT],…/NAME[/DB]` names.
pub(super) struct Sentinels {
    members: Vec<Sentinel>,
    name: String,
    /// The primary's URL before and after its address.
    around: (String, String),
    password: Option<String>,
    /// The newest configuration that any of them has named.
    epoch: u64,
}

struct Sentinel {
    /// Without the store's password, and with it. A Sentinel refuses a password that it does not need.
    clients: [Client; 2],
    connection: Option<MultiplexedConnection>,
    /// The run id of the one that was last connected to.
    id: Option<String>,
}

/// What one Sentinel says. Both counts include itself.
#[derive(Default)]
struct View {
    /// Redis tells it from version 6.2 on.
    id: Option<String>,
    epoch: u64,
    primary: String,
    in_touch: usize,
    known: usize,
}

impl Sentinels {
    pub(super) fn parse(scheme: &str, rest: &str, password: Option<&str>) -> Result<Self, Error> {
        let form = || Error::Unusable("write the ledger's URL as redis+sentinel://HOST:PORT,HOST:PORT/NAME".into());
        let (authority, path) = rest.split_once('/').ok_or_else(form)?;
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let (name, database) =
            Some(path.split_once('/').unwrap_or((path, ""))).filter(|(name, _)| !name.is_empty()).ok_or_else(form)?;
        let member = |host: &str| {
            let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let host = if has_port { host.to_owned() } else { format!("{host}:{SENTINEL_PORT}") };
            let clients =
                [client(&format!("{scheme}://{host}"), None)?, client(&format!("{scheme}://{login}{host}"), password)?];
            Ok(Sentinel { clients, connection: None, id: None })
        };
        Ok(Self {
            members: hosts.split(',').map(str::trim).map(member).collect::<Result<_, Error>>()?,
            name: name.to_owned(),
            around: (format!("{scheme}://{login}"), format!("/{database}")),
            password: password.map(str::to_owned),
            epoch: 0,
        })
    }

    /// A Sentinel that was cut off may still name the old primary, so most must be in touch, and the newest
    /// configuration wins.
    pub(super) async fn primary(&mut self) -> Result<String, Error> {
        let name = &self.name;
        let answers = join_all(self.members.iter_mut().map(|sentinel| sentinel.ask(name))).await;
        let views = Vec::from_iter(answers.iter().flatten());
        let (in_touch, all) = roll_call(&views, answers.len() - views.len());
        let has_majority = in_touch * 2 > all;
        // Only all of them together can go back, as when they have been set up anew.
        let may_go_back = has_majority && views.len() == answers.len();
        let newest = (views.iter().max_by_key(|view| (view.epoch, &view.primary)))
            .filter(|view| view.epoch >= self.epoch || may_go_back);
        self.epoch = newest.map_or(self.epoch, |view| view.epoch);
        let fault = match newest {
            Some(view) if has_majority => return Ok(view.primary.clone()),
            None if views.is_empty() => format!("no Sentinel in its URL names a primary for {name}"),
            None if has_majority => {
                format!("the Sentinels that answer have missed a fail-over of {name}. Reconnect the others")
            }
            _ => format!(
                "only {in_touch} of the {all} Sentinels for {name} are in touch, so the others may have promoted another \
                 primary. Start or reconnect them. If they are gone for good, take them out of the ledger's URL and run \
                 `SENTINEL RESET {name}` on each of the rest"
            ),
        };
        // Behind a load balancer, a new connection may reach a Sentinel that knows better.
        self.members.iter_mut().for_each(|sentinel| sentinel.connection = None);
        let causes = answers.iter().filter_map(|answer| Some(format!("; {}", answer.as_ref().err()?)));
        Err(Error::Down(fault + &String::from_iter(causes)))
    }

    pub(super) fn client_for(&self, address: &str) -> Result<Client, Error> {
        client(&format!("{}{address}{}", self.around.0, self.around.1), self.password.as_deref())
    }
}

impl Sentinel {
    async fn ask(&mut self, name: &str) -> RedisResult<View> {
        let is_new = self.connection.is_none();
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => connect(&self.clients[0], SENTINEL_TIMEOUT, Some(SENTINEL_TIMEOUT)).await?,
        };
        let mut questions = redis::pipe();
        for question in ["MASTER", "GET-MASTER-ADDR-BY-NAME", "SENTINELS"] {
            questions.cmd("SENTINEL").arg(question).arg(name);
        }
        let answer = questions.query_async(&mut connection).await;
        let (state, (host, port), peers): (Fields, (String, u16), Vec<Fields>) = match answer {
            Err(error) if error.to_string().contains("NOAUTH") => {
                connection = connect(&self.clients[1], SENTINEL_TIMEOUT, Some(SENTINEL_TIMEOUT)).await?;
                questions.query_async(&mut connection).await?
            }
            answer => answer?,
        };
        if is_new {
            self.id = redis::cmd("SENTINEL").arg("MYID").query_async(&mut connection).await.ok();
        }
        self.connection = Some(connection);
        Ok(View {
            id: self.id.clone(),
            epoch: count(&state, "config-epoch"),
            primary: if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") },
            in_touch: 1 + peers.iter().filter(|peer| count(peer, "last-ok-ping-reply") < IN_TOUCH_WITHIN_MS).count(),
            known: 1 + peers.len(),
        })
    }
}

/// How many Sentinels are in touch, and how many there are. The URL has `silent` addresses besides those that answered.
fn roll_call(views: &[&View], silent: usize) -> (usize, usize) {
    let mut ids = HashSet::new();
    let answered = views.iter().filter(|view| view.id.as_ref().is_none_or(|id| ids.insert(id))).count();
    let in_touch = views.iter().map(|view| view.in_touch).fold(answered, usize::max);
    // A Sentinel never forgets a peer that was replaced, but the one that started last has met only the living.
    let known = views.iter().map(|view| view.known).min().unwrap_or_default();
    (in_touch, known.max(in_touch).max(answered + silent))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each answer is an id, and how many Sentinels that one is in touch with and knows.
    fn counted(answers: &[(Option<&str>, usize, usize)], silent: usize) -> (usize, usize) {
        let views = Vec::from_iter(answers.iter().map(|&(id, in_touch, known)| View {
            id: id.map(String::from),
            in_touch,
            known,
            ..View::default()
        }));
        roll_call(&Vec::from_iter(&views), silent)
    }

    #[test]
    fn a_sentinel_vouches_for_those_that_this_replica_cannot_reach() {
        assert_eq!(counted(&[(Some("a"), 3, 3)], 2), (3, 3));
    }

    #[test]
    fn a_sentinel_that_has_met_no_others_is_no_majority_of_the_url() {
        assert_eq!(counted(&[(Some("a"), 1, 1)], 2), (1, 3));
    }

    #[test]
    fn sentinels_that_answer_count_once_each_even_if_they_cannot_reach_each_other() {
        assert_eq!(counted(&[(Some("a"), 1, 3), (Some("a"), 1, 3)], 0), (1, 3));
        assert_eq!(counted(&[(Some("a"), 1, 3), (Some("b"), 1, 3)], 0), (2, 3));
        assert_eq!(counted(&[(None, 1, 3), (None, 1, 3)], 0), (2, 3));
    }
}
