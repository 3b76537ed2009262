# promtool test rules deploy/prometheus/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 1m
group_eval_order: [pgtally.records, pgtally.proxy, pgtally.workload]

tests:
  - name: a fleet is summed, across a restart of one proxy
    interval: 1m
    input_series:
      - series: pgtally_statement_calls_total{instance="a", upstream="main", fingerprint="f"}
        values: 0+60x10
      - series: pgtally_statement_calls_total{instance="b", upstream="main", fingerprint="f"}
        values: 0+180x7 180+180x2
      - series: pgtally_statement_duration_seconds_sum{instance="a", upstream="main", fingerprint="f"}
        values: 0+120x10
    promql_expr_test:
      - expr: upstream_fingerprint:pgtally_statement_calls:rate5m + 0
        eval_time: 10m
        exp_samples: [{ labels: '{upstream="main", fingerprint="f"}', value: 4 }]
      - expr: upstream_fingerprint:pgtally_statement_seconds:mean5m + 0
        eval_time: 10m
        exp_samples: [{ labels: '{upstream="main", fingerprint="f"}', value: 0.5 }]

  - name: a proxy without buckets does not raise the percentile
    interval: 1m
    input_series:
      - series: pgtally_statement_duration_seconds_bucket{instance="a", upstream="main", fingerprint="f", le="1"}
        values: 0+60x10
      - series: pgtally_statement_duration_seconds_bucket{instance="a", upstream="main", fingerprint="f", le="10"}
        values: 0+60x10
      - series: pgtally_statement_duration_seconds_bucket{instance="a", upstream="main", fingerprint="f", le="+Inf"}
        values: 0+60x10
      - series: pgtally_statement_duration_seconds_bucket{instance="b", upstream="main", fingerprint="f", le="+Inf"}
        values: 0+600x10
    promql_expr_test:
      - expr: upstream_fingerprint:pgtally_statement_seconds:p99_5m + 0
        eval_time: 10m
        exp_samples: [{ labels: '{upstream="main", fingerprint="f"}', value: 0.99 }]

  - name: two spellings give one text
    interval: 1m
    input_series:
      - { series: 'pgtally_statement_info{instance="a", fingerprint="f", query="select $1"}', values: 1x2 }
      - { series: 'pgtally_statement_info{instance="b", fingerprint="f", query="SELECT $1"}', values: 1x2 }
    promql_expr_test:
      - expr: count(fingerprint:pgtally_statement_info:one)
        eval_time: 2m
        exp_samples: [{ labels: "{}", value: 1 }]

  - name: proxy a is in every kind of trouble, and b only for a moment or below the threshold
    interval: 30s
    input_series:
      - { series: 'up{job="pgtally", instance="a"}', values: 0x20 }
      - { series: 'up{job="pgtally", instance="b"}', values: 1x19 0 }
      - { series: 'up{job="node", instance="c"}', values: 0x20 }
      - { series: 'pgtally_logins_total{instance="a", upstream="main", outcome="unreachable"}', values: 0+5x20 }
      - { series: 'pgtally_logins_total{instance="b", upstream="main", outcome="unreachable"}', values: 0x19 5 }
      - { series: 'pgtally_connections{instance="a", upstream="main", state="idle"}', values: 50x20 }
      - { series: 'pgtally_connections{instance="a", upstream="main", state="active"}', values: 40x20 }
      - { series: 'pgtally_connections{instance="b", upstream="main", state="idle"}', values: 80x20 }
      - { series: 'pgtally_max_connections{instance="a", upstream="main"}', values: 100x20 }
      - { series: 'pgtally_max_connections{instance="b", upstream="main"}', values: 100x20 }
      - { series: 'process_open_fds{job="pgtally", instance="a"}', values: 900x20 }
      - { series: 'process_max_fds{job="pgtally", instance="a"}', values: 1000x20 }
      - { series: 'process_open_fds{job="node", instance="c"}', values: 900x20 }
      - { series: 'process_max_fds{job="node", instance="c"}', values: 1000x20 }
      - { series: 'pgtally_config_last_reload_successful{instance="a"}', values: 0x20 }
      - { series: 'pgtally_config_last_reload_successful{instance="b"}', values: 1x18 0 0 }
      - { series: 'pgtally_last_save_successful{instance="a"}', values: 0x20 }
      - { series: 'pgtally_last_save_successful{instance="b"}', values: 1x18 0 0 }
      - { series: 'pgtally_history_last_write_successful{instance="a"}', values: 0x20 }
      - { series: 'pgtally_history_last_write_successful{instance="b"}', values: 1x18 0 0 }
      - { series: 'pgtally_incident_open{instance="a", upstream="main", kind="pile_up"}', values: 0x16 1x3 }
      - { series: 'pgtally_incident_open{instance="b", upstream="main", kind="pile_up"}', values: 0x19 1 }
      - { series: 'pgtally_unobserved_connections_total{instance="a", upstream="main"}', values: 0x10 1x9 }
      - { series: 'pgtally_unobserved_connections_total{instance="b", upstream="main"}', values: 3x20 }
      - { series: 'pgtally_oldest_statement_seconds{instance="a", upstream="main"}', values: 0+30x20 }
      - { series: 'pgtally_oldest_statement_seconds{instance="b", upstream="main"}', values: 299x20 }
      - { series: 'pgtally_oldest_transaction_seconds{instance="a", upstream="main"}', values: 600+30x20 }
      - { series: 'pgtally_oldest_transaction_seconds{instance="b", upstream="main"}', values: 899x20 }
    alert_rule_test:
      - alertname: PgtallyDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, job: pgtally, instance: a }
            exp_annotations: { summary: "a does not answer scrapes, so its clients may have no database." }
      - alertname: PgtallyUpstreamUnreachable
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, upstream: main, outcome: unreachable }
            exp_annotations: { summary: a cannot reach main. Its log has the cause. }
      - alertname: PgtallyConnectionsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, upstream: main }
            exp_annotations: { summary: a holds 90% of max_connections for main. }
      - alertname: PgtallyDescriptorsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: pgtally, instance: a }
            exp_annotations: { summary: a uses 90% of its file descriptors. }
      - alertname: PgtallyReloadFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a refused its configuration file and runs on the old settings. }
      - alertname: PgtallySaveFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a cannot save its statistics. Its log has the cause. }
      - alertname: PgtallyHistoryWriteFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: a cannot write its history. Its log has the cause. }
      - alertname: PgtallyPileUp
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, upstream: main, kind: pile_up }
            exp_annotations: { summary: "Connections to main are stuck. `pgtally report` on a names the likely blocker." }
      - alertname: PgtallyUnobservedConnections
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: info, instance: a, upstream: main }
            exp_annotations: { summary: a relays connections to main without counting them. }
      - alertname: PgtallyStatementStuck
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, upstream: main }
            exp_annotations: { summary: A statement on main through a has run for 10m 0s. }
      - alertname: PgtallyTransactionLong
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, upstream: main }
            exp_annotations: { summary: A transaction on main through a has been open for 20m 0s. }

  - name: at Prometheus's default interval an outage alerts, across a restart too, and one failure does not
    interval: 1m
    input_series:
      - { series: 'pgtally_logins_total{instance="a", upstream="main", outcome="unreachable"}', values: 0+50x5 5+50x4 205x10 }
      - { series: 'pgtally_logins_total{instance="b", upstream="main", outcome="unreachable"}', values: 0 0 1x18 }
    alert_rule_test:
      - alertname: PgtallyUpstreamUnreachable
        eval_time: 4m
        exp_alerts: &unreachable
          - exp_labels: { severity: critical, instance: a, upstream: main, outcome: unreachable }
            exp_annotations: { summary: a cannot reach main. Its log has the cause. }
      - { alertname: PgtallyUpstreamUnreachable, eval_time: 7m, exp_alerts: *unreachable }
      - { alertname: PgtallyUpstreamUnreachable, eval_time: 13m, exp_alerts: [] }

  - name: load alerts while an outage lasts, but not on a server that is always busy or still nearly idle
    interval: 1m
    input_series:
      - { series: 'pgtally_load_seconds_total{upstream="blocked"}', values: 0+6x300 2280+480x29 16206+6x9 }
      - { series: 'pgtally_load_seconds_total{upstream="busy"}', values: 0+600x340 }
      - { series: 'pgtally_load_seconds_total{upstream="idle"}', values: 0+1x300 420+120x39 }
    alert_rule_test:
      - { alertname: PgtallyLoadHigh, eval_time: 300m, exp_alerts: [] }
      - alertname: PgtallyLoadHigh
        eval_time: 305m
        exp_alerts: &load
          - exp_labels: { severity: warning, upstream: blocked }
            exp_annotations: { summary: "8.0 statements run at once on blocked, far more than usual." }
      - { alertname: PgtallyLoadHigh, eval_time: 330m, exp_alerts: *load }
      - { alertname: PgtallyLoadHigh, eval_time: 334m, exp_alerts: [] }

  - name: errors alert when they are both many and a large share
    interval: 1m
    input_series:
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="failing"}', values: 0+600x15 }
      - { series: 'pgtally_statement_errors_total{upstream="main", fingerprint="failing", sqlstate="40001"}', values: 0+30x15 }
      - { series: 'pgtally_statement_errors_total{upstream="main", fingerprint="failing", sqlstate="23505"}', values: 0+30x15 }
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="rare"}', values: 0+1x15 }
      - { series: 'pgtally_statement_errors_total{upstream="main", fingerprint="rare", sqlstate="23505"}', values: 0+1x15 }
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="busy"}', values: 0+60000x15 }
      - { series: 'pgtally_statement_errors_total{upstream="main", fingerprint="busy", sqlstate="23505"}', values: 0+60x15 }
    alert_rule_test:
      - alertname: PgtallyStatementFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, upstream: main, fingerprint: failing }
            exp_annotations: { summary: 10% of the calls of failing on main fail. }

  - name: slower alerts for a costly statement, but not for a cheap one, a rare one, more calls or other
    interval: 1m
    input_series:
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="slower"}', values: 0+600x90 }
      - { series: 'pgtally_statement_duration_seconds_sum{upstream="main", fingerprint="slower"}', values: 0+6x70 450+30x19 }
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="other"}', values: 0+600x90 }
      - { series: 'pgtally_statement_duration_seconds_sum{upstream="main", fingerprint="other"}', values: 0+6x70 450+30x19 }
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="cheap"}', values: 0+600x90 }
      - { series: 'pgtally_statement_duration_seconds_sum{upstream="main", fingerprint="cheap"}', values: 0+1x70 75+5x19 }
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="rare"}', values: 0+1x90 }
      - { series: 'pgtally_statement_duration_seconds_sum{upstream="main", fingerprint="rare"}', values: 0+6x70 450+30x19 }
      - { series: 'pgtally_statement_calls_total{upstream="main", fingerprint="busier"}', values: 0+600x70 45000+3000x19 }
      - { series: 'pgtally_statement_duration_seconds_sum{upstream="main", fingerprint="busier"}', values: 0+6x70 450+30x19 }
    alert_rule_test:
      - { alertname: PgtallyStatementSlower, eval_time: 70m, exp_alerts: [] }
      - alertname: PgtallyStatementSlower
        eval_time: 90m
        exp_alerts:
          - exp_labels: { severity: warning, upstream: main, fingerprint: slower }
            exp_annotations: { summary: slower on main takes 5.0 times as long as an hour ago. }
