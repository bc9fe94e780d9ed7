//! Real agents and SDKs under `tollgate run`, against the provider stand-in. `.ci/install` fetches them.

mod bedrock;
mod claude_code;
mod local_models;
mod python_sdks;

use tollgate_standin::provider::Provider;

/// The key stayed outside, nothing was rejected, and Tollgate's logs agree with the provider's own bill.
#[track_caller]
fn assert_clean_and_metered(run: &crate::support::Outcome, provider: &Provider) {
    run.assert_hides(&provider.key());
    let rejections: Vec<_> = provider.seen().into_iter().filter_map(|seen| seen.rejected).collect();
    assert!(rejections.is_empty(), "{rejections:?}");
    let bill = provider.bill();
    assert_eq!(run.usage().len() as u64, bill.calls);
    // Each record is rounded to six decimals.
    assert!((run.credits() - bill.credits()).abs() <= 1e-6 * bill.calls as f64, "{} for {bill:?}", run.credits());
}
