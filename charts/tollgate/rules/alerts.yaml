# A threshold ends its line, before a comment with its name. The chart replaces it by `prometheusRule.thresholds.NAME`.
groups:
  - name: tollgate
    rules:
      - alert: TollgateDown
        expr: absent(tollgate_build_info)
        for: 5m # downFor
        labels: {severity: critical}
        annotations:
          summary: No Tollgate replica answers Prometheus.

      - alert: TollgateLedgerDown
        expr: tollgate_ledger_up == 0 unless tollgate_ledger_emptied == 1
        for: 2m # ledgerDownFor
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its ledger, and refuses all calls. Its log has the cause."

      - alert: TollgateLedgerEmptied
        expr: max by (job) (tollgate_ledger_emptied) == 1
        labels: {severity: critical}
        annotations:
          summary: The ledger has lost data. Calls are refused until `tollgate runs acknowledge-reset`.

      - alert: TollgatePolicyNotReloaded
        expr: max by (job) (tollgate_policy_reload_failed) == 1
        for: 5m # badPolicyFor
        labels: {severity: warning}
        annotations:
          summary: The new policy is bad. The old one holds, but a restart would fail. The log has the cause.

      # `increase` cannot see the first refusal of a series, so a new series counts too.
      - alert: TollgateUnpricedModel
        expr: |
          sum by (job, team, repository) (
            increase(tollgate_calls_refused_total{code="model_unpriced"}[15m]) > 0
            or (tollgate_calls_refused_total{code="model_unpriced"} unless last_over_time(tollgate_calls_refused_total[1d] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.repository }}{{ with $labels.team }} (team {{ . }}){{ end }} was refused a model with no price.
            The console names it. Add its price to the policy.

      - alert: TollgateBudgetNearlySpent
        expr: |
          max by (job, team, repository, period) (tollgate_budget_spent_ai_credits / (tollgate_budget_cap_ai_credits > 0))
          >= 0.9 # nearlySpent
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.repository }}{{ with $labels.team }} (team {{ . }}){{ end }} has spent
            {{ $value | humanizePercentage }} of its cap for the {{ $labels.period }}.

      - alert: TollgateBudgetWillRunOut
        expr: |
          max by (job, team, repository, period) (
            tollgate_budget_forecast_ai_credits / (tollgate_budget_cap_ai_credits > 0)
            > 1 # forecast
            and tollgate_budget_spent_ai_credits / tollgate_budget_cap_ai_credits
            >= 0.25 # forecastFrom
          )
        for: 15m # forecastFor
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.repository }}{{ with $labels.team }} (team {{ . }}){{ end }} will run out before the
            {{ $labels.period }} ends. It is on course for {{ $value | humanizePercentage }} of its cap.

      - alert: TollgateCapRefusesCalls
        expr: |
          sum by (job, code, team, repository) (
            increase(tollgate_calls_refused_total{code=~"out_of_.+ly_credits"}[15m]) > 0
            or (tollgate_calls_refused_total{code=~"out_of_.+ly_credits"} unless last_over_time(tollgate_calls_refused_total[1d] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            Calls of {{ $labels.repository }}{{ with $labels.team }} (team {{ . }}){{ end }} are refused with
            {{ $labels.code }}. `tollgate runs top-up` raises the cap.

      - alert: TollgateProviderFailing
        expr: |
          sum by (job, provider) (
            rate(tollgate_upstream_responses_total{status=~"401|403|429|5.."}[10m]) or rate(tollgate_upstream_failures_total[10m])
          )
          / sum by (job, provider) (rate(tollgate_upstream_responses_total[10m]) or rate(tollgate_upstream_failures_total[10m]))
          > 0.2 # providerErrors
        for: 10m # providerErrorsFor
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.provider }} fail."
