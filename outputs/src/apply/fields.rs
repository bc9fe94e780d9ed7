//! An organisation's own issue fields.

use serde_json::{Value, json};
use tollgate_github::Error;

use super::Status;
use super::step::{Step, each, has_name};
use crate::item::quoted;

const FIELDS: &str = "query IssueFields($owner: String!, $name: String!) {
    repository(owner: $owner, name: $name) { issueFields(first: 100) { nodes {
        __typename ... on Node { id } ... on IssueFieldCommon { name }
        ... on IssueFieldSingleSelect { options { id name } } ... on IssueFieldMultiSelect { options { id name } } } } } }";
const SET: &str = "mutation SetIssueField($id: ID!, $field: IssueFieldCreateOrUpdateInput!) {
    setIssueFieldValue(input: {issueId: $id, issueFields: [$field]}) { clientMutationId } }";

impl Step<'_> {
    pub(super) async fn set_issue_field(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let (owner, name) = self.repository.split_once('/').unwrap_or_default();
        let fields = self.github.graphql(FIELDS, json!({"owner": owner, "name": name})).await?;
        let [name, value] = ["field_name", "value"].map(|argument| self.item.text(argument).unwrap_or_default());
        let field = named(&fields["repository"]["issueFields"]["nodes"], name, "issue field")?;
        self.github.graphql(SET, json!({"id": target.data["node_id"], "field": setting(field, value)?})).await?;
        self.note(format!("set {name} on #{}", target.id.number));
        Ok(Status::Applied)
    }
}

fn named<'a>(list: &'a Value, name: &str, noun: &str) -> Result<&'a Value, Error> {
    let is_meant = |entry: &&Value| has_name(&[name.trim()], entry["name"].as_str().unwrap_or_default());
    let missing = || format!("there is no {noun} {} among [{}]", quoted(name), each(list, "name").join(", ")).into();
    list.as_array().into_iter().flatten().find(is_meant).ok_or_else(missing)
}

fn setting(field: &Value, value: &str) -> Result<Value, Error> {
    let option = |name| named(&field["options"], name, "option").map(|option| option["id"].clone());
    let is_not = |form| format!("{} is not {form}", quoted(value));
    let (key, value) = match field["__typename"].as_str().unwrap_or_default() {
        "IssueFieldSingleSelect" => ("singleSelectOptionId", option(value)?),
        "IssueFieldMultiSelect" => ("multiSelectOptionIds", value.split(',').map(option).collect::<Result<_, _>>()?),
        "IssueFieldNumber" => ("numberValue", Value::Number(value.parse().map_err(|_| is_not("a number"))?)),
        "IssueFieldDate" => {
            let date = value.parse::<jiff::civil::Date>().map_err(|_| is_not("a date, as YYYY-MM-DD"))?;
            ("dateValue", date.to_string().into())
        }
        _ => ("textValue", value.into()),
    };
    Ok(json!({"fieldId": field["id"], key: value}))
}
