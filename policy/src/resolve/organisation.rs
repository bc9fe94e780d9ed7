//! `[teams]` and `[[admins]]`.

use tollgate_diagnostics::Diagnostic;

use super::{Context, login, server, values};
use crate::document::{AdminTable, LoginTable};
use crate::policy::Policy;
use crate::server::{Admin, AdminProof, is_plain_name};
use crate::source::{At, Source};

pub(super) fn apply_teams(policy: &mut Policy, source: &Source) -> Result<(), Diagnostic> {
    for (name, table) in &source.document.teams {
        let at = source.at("teams").child(name);
        at.check(check_name(name))?;
        let (caps, budget) = (policy.server.teams.entry(name.clone()).or_default(), &table.budget);
        server::apply_periods(caps, budget.daily_ai_credits, budget.monthly_ai_credits, at.child("budget"))?;
    }
    Ok(())
}

pub(super) fn apply_admins(policy: &mut Policy, source: &Source, context: Context<'_>) -> Result<(), Diagnostic> {
    for (table, at) in source.root().items("admins", &source.document.admins) {
        let name = table.name.trim().to_owned();
        at.child("name").check(check_name(&name))?;
        if policy.admins.iter().any(|earlier| earlier.name == name) {
            return Err(at.child("name").error(Diagnostic::new("an earlier admin has the same name")));
        }
        let proof = proof(table, at, policy, source, context)?;
        policy.admins.push(Admin { name, role: table.role, proof });
    }
    Ok(())
}

fn proof(
    table: &AdminTable,
    at: At<'_>,
    policy: &Policy,
    source: &Source,
    context: Context<'_>,
) -> Result<AdminProof, Diagnostic> {
    match (&table.token, &table.issuer) {
        (Some(token), None) if table.claims.is_empty() => {
            at.child("token").check(values::secret(token, source, context)).map(AdminProof::Token)
        }
        (None, Some(issuer)) => {
            let table = table.clone();
            let rule = LoginTable {
                name: Some(table.name),
                issuer: issuer.clone(),
                audience: table.audience,
                claims: table.claims,
                subject: table.subject.or(Some("sub".into())),
                jwks_url: table.jwks_url,
                jwks_token: table.jwks_token,
                ca_file: table.ca_file,
                ..LoginTable::default()
            };
            login::rule(&rule, at, policy, source, context).map(|rule| AdminProof::Oidc(Box::new(rule)))
        }
        _ => {
            Err(at.child("name").error(Diagnostic::new("an admin needs either a `token`, or an `issuer` and `claims`")))
        }
    }
}

fn check_name(name: &str) -> Result<(), Diagnostic> {
    if is_plain_name(name) {
        return Ok(());
    }
    Err(Diagnostic::new("this is not a usable name").hint("use up to 64 letters, digits and the signs - _ . @"))
}
