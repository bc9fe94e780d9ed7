//! Declares metrics, with the number of labels in their type so that using one cannot fail.

use prometheus::core::{Collector, MetricVec, MetricVecBuilder};
use prometheus::proto::{Metric, MetricFamily};
use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};
use tollgate_ledger::RunRecord;

use crate::people;

const NAMESPACE: &str = "tollgate";
const MAX_LABEL_BYTES: usize = 160;
/// Stands for the names that found no room.
pub(super) const OTHERS: &str = "(others)";
const UNNAMED: &str = "(none)";

#[derive(Default)]
pub(super) struct Families(Registry);

pub(super) struct Family<Vector, const LABELS: usize>(Vector);
pub(super) type Counters<const LABELS: usize> = Family<IntCounterVec, LABELS>;
pub(super) type Histograms<const LABELS: usize> = Family<HistogramVec, LABELS>;

impl Families {
    pub(super) fn counter<const N: usize>(&self, name: &str, help: &str, labels: [&str; N]) -> Counters<N> {
        self.register(IntCounterVec::new(options(name, help), &labels))
    }

    pub(super) fn sum<const N: usize>(&self, name: &str, help: &str, labels: [&str; N]) -> Family<CounterVec, N> {
        self.register(CounterVec::new(options(name, help), &labels))
    }

    pub(super) fn gauge<const N: usize>(&self, name: &str, help: &str, labels: [&str; N]) -> Family<GaugeVec, N> {
        self.register(GaugeVec::new(options(name, help), &labels))
    }

    pub(super) fn histogram<const N: usize>(
        &self,
        name: &str,
        help: &str,
        labels: [&str; N],
        buckets: &[f64],
    ) -> Histograms<N> {
        self.register(HistogramVec::new(HistogramOpts::from(options(name, help)).buckets(buckets.into()), &labels))
    }

    pub(super) fn gather(&self) -> Vec<MetricFamily> {
        let mut families = self.0.gather();
        // To Prometheus, an empty label is the same as none.
        for metric in families.iter_mut().flat_map(|family| family.mut_metric()) {
            let labels = metric.take_label().into_iter().filter(|label| !label.value().is_empty()).collect();
            metric.set_label(labels);
        }
        families
    }

    fn register<V: Collector + Clone + 'static, const N: usize>(&self, made: prometheus::Result<V>) -> Family<V, N> {
        let registered = made.and_then(|vector| self.0.register(Box::new(vector.clone())).map(|()| vector));
        Family(registered.expect("names are constants, and each is declared once"))
    }
}

impl<V: Collector, const N: usize> Family<V, N> {
    /// Each series, with its labels in the order in which they were declared.
    pub(super) fn each(&self, mut visit: impl FnMut([&str; N], &Metric)) {
        let names = &self.0.desc()[0].variable_labels;
        for series in self.0.collect().iter().flat_map(MetricFamily::get_metric) {
            let value = |name: &str| series.get_label().iter().find(|label| label.name() == name);
            visit(std::array::from_fn(|index| value(&names[index]).map_or("", |label| label.value())), series);
        }
    }
}

impl<B: MetricVecBuilder, const N: usize> Family<MetricVec<B>, N> {
    pub(super) fn with(&self, labels: [&str; N]) -> B::M {
        self.0.with_label_values(&labels)
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace(NAMESPACE)
}

/// Text that a client chose, as a label's value.
pub(super) fn label(text: &str) -> &str {
    let text = &text[..text.floor_char_boundary(MAX_LABEL_BYTES)];
    text.split(char::is_control).next().filter(|text| !text.is_empty()).unwrap_or(UNNAMED)
}

/// A run's team, repository and workflow. With no team, that label is left out.
pub(super) fn owner_labels(run: &RunRecord) -> [&str; 3] {
    let [repository, workflow] =
        ["repository", "workflow"].map(|name| label(run.labels.get(name).map_or("", String::as_str)));
    let group = run.scope.as_deref().and_then(people::group_of);
    [run.team.as_deref().unwrap_or_default(), group.unwrap_or(repository), workflow]
}
