//! Labels on issues and pull requests.

use http::Method;
use serde_json::{Value, json};
use tollgate_github::{Error, encode};

use super::Status;
use super::step::{MAX_LISTED, Step, each, has_name};
use super::target::FetchedItem;
use crate::catalog::keys;
use crate::item::quoted;

impl Step<'_> {
    pub(super) async fn add_labels(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        self.label(&target, self.item.names("labels")).await
    }

    pub(super) async fn remove_labels(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        self.unlabel(&target, &self.item.names("labels")).await
    }

    /// The new one comes first, so that a failure leaves the item with a label too many rather than none.
    pub(super) async fn replace_label(&mut self) -> Result<Status, Error> {
        let target = self.target().await?;
        let status = self.label(&target, Vec::from_iter(self.item.text("label_to_add"))).await?;
        self.unlabel(&target, self.item.text("label_to_remove").as_slice()).await.map(|_| status)
    }

    async fn label(&mut self, target: &FetchedItem, wanted: Vec<&str>) -> Result<Status, Error> {
        let labels = self.labels_to_add(wanted).await?;
        if labels.is_empty() {
            return Err("no label was added".into());
        }
        self.github.post(&target.id.issue_path("/labels"), json!({"labels": labels})).await?;
        self.note(format!("labelled #{} with {}", target.id.number, labels.join(", ")));
        Ok(Status::Applied)
    }

    /// GitHub creates a label that it does not know. So one that the workflow does not spell out has to exist.
    pub(super) async fn labels_to_add(&mut self, wanted: Vec<&str>) -> Result<Vec<String>, Error> {
        let spelled = [keys::LABELS, keys::ALLOWED, keys::ALLOWED_ADD, keys::ALLOWED_LABELS]
            .map(|key| self.output.list(&key))
            .concat();
        let is_vouched = |label: &str| self.output.flag(&keys::CREATE_IF_MISSING) || has_name(&spelled, label);
        let existing = match wanted.iter().all(|label| is_vouched(label)) {
            true => Value::Null,
            false => self.github.list(&self.path("/labels"), MAX_LISTED).await?.into(),
        };
        let existing = each(&existing, "name");
        let (kept, unknown): (Vec<&str>, Vec<&str>) =
            wanted.into_iter().partition(|label| is_vouched(label) || has_name(&existing, label));
        for label in unknown {
            self.note(format!("the repository has no label {}", quoted(label)));
        }
        Ok(kept.into_iter().map(String::from).collect())
    }

    async fn unlabel(&mut self, target: &FetchedItem, names: &[&str]) -> Result<Status, Error> {
        let mut status = Status::Skipped;
        for label in each(&target.data["labels"], "name").into_iter().filter(|label| has_name(names, label)) {
            let path = target.id.issue_path(&format!("/labels/{}", encode(label)));
            self.github.write(Method::DELETE, &path, Value::Null).await?;
            self.note(format!("removed {label} from #{}", target.id.number));
            status = Status::Applied;
        }
        Ok(status)
    }
}
