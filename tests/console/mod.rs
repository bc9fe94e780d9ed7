//! The console, in a real browser and as plain HTTP.

mod access;
mod agreement;
mod browser;
mod history;
mod layout;
mod runs;
mod site;
mod trouble;

macro_rules! on_both_stores {
    ($($module:ident :: $test:ident,)*) => {
        on_both_stores!(@ on_sqlite, Sqlite, $($module::$test,)*);
        on_both_stores!(@ on_valkey, Valkey, $($module::$test,)*);
    };
    (@ $name:ident, $store:ident, $($module:ident :: $test:ident,)*) => {
        mod $name {
            $(
                #[test]
                #[ignore = "needs chromium, playwright-core, libfaketime and valkey-server"]
                fn $test() {
                    crate::support::isolated(|| super::$module::$test(super::site::Store::$store));
                }
            )*
        }
    };
}

on_both_stores! {
    runs::any_of_300_runs_can_be_found_and_those_that_spend_come_first,
    runs::a_run_says_why_it_stopped_or_ended_and_what_helps,
    history::spend_outlives_restarts_and_any_week_can_be_split,
    trouble::refusals_are_counted_for_each_repository_with_the_line_to_add,
    trouble::a_used_up_cap_and_a_failing_provider_are_announced,
    layout::a_phone_shows_whole_names_beside_their_figures_and_a_refresh_moves_nothing,
    agreement::console_api_csv_and_metrics_agree,
}
