//! From an OIDC token to the rule that lets it start a run.

mod jwt;
mod keys;

use std::sync::Arc;

use jiff::Timestamp;
use tollgate_policy::Network;
use tollgate_policy::server::{Claims, Login};
use tollgate_proxy::Environment;

use self::jwt::Jwt;
use self::keys::KeySet;
use crate::Error;

/// Each rule, with the keys of its issuer.
#[derive(Default)]
pub(crate) struct Logins(Vec<(Login, Arc<KeySet>)>);

pub(crate) enum Rejection {
    /// The cause is for the server's log alone.
    Refused(String),
    IssuerUnreachable,
}

impl Logins {
    pub(crate) fn new(
        rules: &[Login],
        network: &Network,
        earlier: Option<&Self>,
        environment: Environment<'_>,
    ) -> Result<Self, Error> {
        let mut logins = Self::default();
        for login in rules {
            let keys = match logins.keys_of(login) {
                Some(shared) => shared.clone(),
                None => {
                    let keys = KeySet::new(&login.issuer, network, environment)
                        .map_err(Error::in_setting(format!("the login rule for {}", login.issuer.name)))?;
                    if let Some(earlier) = earlier.and_then(|earlier| earlier.keys_of(login)) {
                        keys.inherit(earlier);
                    }
                    Arc::new(keys)
                }
            };
            logins.0.push((login.clone(), keys));
        }
        Ok(logins)
    }

    pub(crate) fn rules(&self) -> impl Iterator<Item = &Login> {
        self.0.iter().map(|(login, _)| login)
    }

    fn keys_of(&self, login: &Login) -> Option<&Arc<KeySet>> {
        self.0.iter().map(|(_, keys)| keys).find(|keys| keys.issuer == login.issuer)
    }

    /// The first rule that matches, and the verified claims.
    pub(crate) async fn admit(&self, token: &str) -> Result<(&Login, Claims), Rejection> {
        let refused = |cause: &str| Rejection::Refused(cause.to_owned());
        let jwt = Jwt::parse(token).ok_or_else(|| refused("it is not the admin token, nor an RS256 or ES256 JWT"))?;
        jwt.check_times(Timestamp::now().as_millisecond() as f64 / 1000.0).map_err(refused)?;
        let mut rejection = Rejection::Refused(format!("no rule has the issuer {:.200?}", jwt.issuer()));
        // Clusters often have the same issuer name and differ in their keys, so each set is asked, but only once.
        let mut verdicts: Vec<(&Arc<KeySet>, Option<bool>)> = Vec::new();
        for (login, keys) in self.0.iter().filter(|(login, _)| login.issuer.name == jwt.issuer()) {
            let verdict = match verdicts.iter().find(|(asked, _)| Arc::ptr_eq(asked, keys)) {
                Some((_, verdict)) => *verdict,
                None => keys.has_signed(&jwt).await,
            };
            verdicts.push((keys, verdict));
            rejection = match (verdict, login.mismatch(&jwt.claims)) {
                (Some(true), None) => return Ok((login, jwt.claims)),
                (Some(true), Some(cause)) => {
                    Rejection::Refused(format!("no rule matches; for {}, {cause}", login.name))
                }
                (Some(false), _) => refused("its signature is not the issuer's"),
                // A later rule must not stand in for one that may have matched.
                (None, None) => return Err(Rejection::IssuerUnreachable),
                (None, Some(_)) => refused("no rule matches"),
            };
        }
        Err(rejection)
    }
}
