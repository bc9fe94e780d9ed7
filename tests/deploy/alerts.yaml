rule_files: [../../charts/tollgate/rules/alerts.yaml]
tests:
  - name: a proxy that is gone
    interval: 1m
    input_series:
      - {series: 'tollgate_build_info{job="t"}', values: 1 1 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: TollgateDown}
      - eval_time: 8m
        alertname: TollgateDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No Tollgate replica answers Prometheus.}

  - name: an outage and a loss of data are told apart
    interval: 1m
    input_series:
      - {series: 'tollgate_ledger_up{job="t",instance="a"}', values: 1 0x9}
      - {series: 'tollgate_ledger_emptied{job="t",instance="a"}', values: 0x5 1x4}
    alert_rule_test:
      - {eval_time: 2m, alertname: TollgateLedgerDown}
      - {eval_time: 5m, alertname: TollgateLedgerEmptied}
      - eval_time: 5m
        alertname: TollgateLedgerDown
        exp_alerts:
          - exp_labels: {severity: critical, job: t, instance: a}
            exp_annotations: {summary: "a cannot use its ledger, and refuses all calls. Its log has the cause."}
      - {eval_time: 9m, alertname: TollgateLedgerDown}
      - eval_time: 9m
        alertname: TollgateLedgerEmptied
        exp_alerts:
          - exp_labels: {severity: critical, job: t}
            exp_annotations:
              summary: The ledger has lost data. Calls are refused until `tollgate runs acknowledge-reset`.

  - name: the very first refusal counts, and so does a later one
    interval: 1m
    input_series:
      - {series: 'tollgate_calls_refused_total{job="t",code="model_unpriced",repository="r"}', values: _ _ 1x30 2x10}
      - {series: 'tollgate_calls_refused_total{job="t",code="out_of_daily_credits",team="pay",repository="r"}', values: _ _ 1x30}
      - {series: 'tollgate_calls_refused_total{job="t",code="out_of_credits",repository="r"}', values: 0+1x30}
    alert_rule_test:
      - eval_time: 2m
        alertname: TollgateUnpricedModel
        exp_alerts: &unpriced
          - exp_labels: {severity: warning, job: t, repository: r}
            exp_annotations:
              summary: r was refused a model with no price. The console names it. Add its price to the policy.
      - {eval_time: 25m, alertname: TollgateUnpricedModel}
      - {eval_time: 35m, alertname: TollgateUnpricedModel, exp_alerts: *unpriced}
      - eval_time: 5m
        alertname: TollgateCapRefusesCalls
        exp_alerts:
          - exp_labels: {severity: warning, job: t, code: out_of_daily_credits, team: pay, repository: r}
            exp_annotations:
              summary: Calls of r (team pay) are refused with out_of_daily_credits. `tollgate runs top-up` raises the cap.
      - {eval_time: 25m, alertname: TollgateCapRefusesCalls}

  - name: two replicas raise one alert for a cap
    interval: 1m
    input_series:
      - {series: 'tollgate_budget_spent_ai_credits{job="t",instance="a",repository="r",period="day"}', values: 50x9 95x9}
      - {series: 'tollgate_budget_spent_ai_credits{job="t",instance="b",repository="r",period="day"}', values: 50x9 95x9}
      - {series: 'tollgate_budget_cap_ai_credits{job="t",instance="a",repository="r",period="day"}', values: 100x19}
      - {series: 'tollgate_budget_cap_ai_credits{job="t",instance="b",repository="r",period="day"}', values: 100x19}
    alert_rule_test:
      - {eval_time: 9m, alertname: TollgateBudgetNearlySpent}
      - eval_time: 19m
        alertname: TollgateBudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, job: t, repository: r, period: day}
            exp_annotations: {summary: r has spent 95% of its cap for the day.}

  - name: a cap that will run out is warned of, but not on the strength of its first calls
    interval: 1m
    input_series:
      - {series: 'tollgate_budget_spent_ai_credits{job="t",team="pay",repository="r",period="month"}', values: 10x19 40x40}
      - {series: 'tollgate_budget_forecast_ai_credits{job="t",team="pay",repository="r",period="month"}', values: 130x39 95x20}
      - {series: 'tollgate_budget_cap_ai_credits{job="t",team="pay",repository="r",period="month"}', values: 100x60}
    alert_rule_test:
      - {eval_time: 19m, alertname: TollgateBudgetWillRunOut}
      - eval_time: 38m
        alertname: TollgateBudgetWillRunOut
        exp_alerts:
          - exp_labels: {severity: warning, job: t, team: pay, repository: r, period: month}
            exp_annotations:
              summary: r (team pay) will run out before the month ends. It is on course for 130% of its cap.
      - {eval_time: 45m, alertname: TollgateBudgetWillRunOut}

  - name: errors and lost calls add up, but a client's bad requests do not
    interval: 1m
    input_series:
      - {series: 'tollgate_upstream_responses_total{job="t",provider="p",status="200"}', values: 0+2x30}
      - {series: 'tollgate_upstream_responses_total{job="t",provider="p",status="529"}', values: 0+1x30}
      - {series: 'tollgate_upstream_failures_total{job="t",provider="p",code="dns_failed"}', values: 0+1x30}
      - {series: 'tollgate_upstream_responses_total{job="t",provider="q",status="400"}', values: 0+9x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: TollgateProviderFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: t, provider: p}
            exp_annotations: {summary: 50% of the calls to p fail.}

  - name: a policy that stays bad
    interval: 1m
    input_series:
      - {series: 'tollgate_policy_reload_failed{job="t"}', values: 0 1x9}
    alert_rule_test:
      - {eval_time: 3m, alertname: TollgatePolicyNotReloaded}
      - eval_time: 8m
        alertname: TollgatePolicyNotReloaded
        exp_alerts:
          - exp_labels: {severity: warning, job: t}
            exp_annotations:
              summary: The new policy is bad. The old one holds, but a restart would fail. The log has the cause.
