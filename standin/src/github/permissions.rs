//! What a job's token needs for each REST route, by GitHub's table of permissions for Apps, which Actions' token is.
//!
//! That table is `server-to-server-permissions.json` under `src/github-apps/data` in the repository github/docs.
//! Reads are checked as in a private repository. A route that is not here is refused, so that a new one cannot go
//! unchecked.

/// The methods, the path below the repository, and the scopes of which any one will do. `*` is one segment and `**` is
/// the rest. A GET needs `read`, and any other method `write`. The first line that fits counts.
const ROUTES: &str = "
    GET                   /                                      metadata
    GET                   /collaborators/*/permission            metadata
    GET                   /tags                                  metadata
    GET,POST              /issues                                issues
    GET                   /issues/*                              issues
    PATCH                 /issues/*                              issues,pull-requests
    GET,PATCH             /issues/comments/*                     issues,pull-requests
    POST                  /issues/comments/*/reactions           issues
    POST                  /issues/*/reactions                    issues
    GET,POST              /issues/*/sub_issues                   issues
    GET                   /issues/*/parent                       issues
    GET                   /issues/*/dependencies/*               issues
    GET,POST              /issues/*/comments                     issues,pull-requests
    GET,POST,DELETE       /issues/*/labels/**                    issues,pull-requests
    POST,DELETE           /issues/*/assignees                    issues,pull-requests
    PUT,DELETE            /issues/*/lock                         issues,pull-requests
    GET,POST              /labels                                issues,pull-requests
    GET                   /labels/*                              issues,pull-requests
    GET,POST              /milestones                            issues,pull-requests
    GET                   /pulls/*                               pull-requests,contents
    PUT                   /pulls/*/merge                         contents
    GET,POST,PATCH,PUT    /pulls/**                              pull-requests
    GET                   /commits/*/pulls                       pull-requests
    GET                   /commits/*/check-runs                  checks
    POST                  /check-runs                            checks
    GET                   /commits/*/status                      statuses
    GET                   /commits/**                            contents
    GET                   /branches                              contents
    GET                   /branches/*                            contents
    GET                   /compare/**                            contents
    GET                   /contents/**                           contents
    GET                   /readme                                contents
    GET,POST,PATCH        /git/**                                contents
    GET,PATCH             /releases/**                           contents
    POST                  /code-scanning/sarifs                  security-events
    GET                   /actions/artifacts/**                  actions
    GET                   /actions/jobs/**                       actions
    GET                   /actions/runs/**                       actions
    GET                   /actions/workflows/**                  actions
    POST                  /actions/workflows/*/dispatches        actions
";

pub(super) fn scopes_for(method: &str, path: &[&str]) -> Vec<&'static str> {
    let mut rows =
        ROUTES.lines().filter_map(|line| <[&str; 3]>::try_from(Vec::from_iter(line.split_whitespace())).ok());
    let row = rows.find(|[methods, pattern, _]| methods.split(',').any(|known| known == method) && fits(pattern, path));
    row.map(|[.., scopes]| scopes.split(',').collect()).unwrap_or_default()
}

fn fits(pattern: &str, path: &[&str]) -> bool {
    let mut given = path.iter();
    for segment in pattern.split('/').filter(|segment| !segment.is_empty()) {
        if segment == "**" {
            return true;
        } else if !given.next().is_some_and(|given| segment == "*" || segment == *given) {
            return false;
        }
    }
    given.next().is_none()
}
