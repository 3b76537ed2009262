# The proxies must be scraped as job "pgtally". The thresholds are a starting point.
groups:
  - name: pgtally.records
    rules:
      # Unlike the statements' time, this counts a call while it still runs.
      - record: upstream:pgtally_load:rate3m
        expr: sum by (upstream) (rate(pgtally_load_seconds_total[3m]))
      - record: upstream_fingerprint:pgtally_statement_calls:rate5m
        expr: sum by (upstream, fingerprint) (rate(pgtally_statement_calls_total[5m]))
      - record: upstream_fingerprint:pgtally_statement_errors:rate5m
        expr: sum by (upstream, fingerprint) (rate(pgtally_statement_errors_total[5m]))
      - record: upstream_fingerprint:pgtally_statement_seconds:rate5m
        expr: sum by (upstream, fingerprint) (rate(pgtally_statement_duration_seconds_sum[5m]))
      - record: upstream_fingerprint:pgtally_statement_seconds:mean5m
        expr: |
          upstream_fingerprint:pgtally_statement_seconds:rate5m
          / (upstream_fingerprint:pgtally_statement_calls:rate5m > 0)
      # A series without a histogram has only the +Inf bucket, where its calls would count as the slowest.
      - record: upstream_fingerprint:pgtally_statement_seconds:p99_5m
        expr: |
          histogram_quantile(0.99, sum by (upstream, fingerprint, le) (
            rate(pgtally_statement_duration_seconds_bucket[5m])
            and ignoring (le) pgtally_statement_duration_seconds_bucket{le!="+Inf"}
          ))
      # Each proxy keeps the spelling that it saw first; a join needs one text for a fingerprint.
      - record: fingerprint:pgtally_statement_info:one
        expr: topk by (fingerprint) (1, max by (fingerprint, query) (pgtally_statement_info))

  - name: pgtally.proxy
    rules:
      - alert: PgtallyDown
        expr: up{job="pgtally"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes, so its clients may have no database."

      # A rate needs two scrapes in its window, and so long a window would outlast `for` after one failure.
      - alert: PgtallyUpstreamUnreachable
        expr: |
          pgtally_logins_total{outcome="unreachable"} > 0
            != pgtally_logins_total{outcome="unreachable"} offset 90s
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.upstream }}. Its log has the cause."

      - alert: PgtallyConnectionsNearLimit
        expr: sum without (state) (pgtally_connections) / pgtally_max_connections > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of max_connections for {{ $labels.upstream }}."

      - alert: PgtallyDescriptorsNearLimit
        expr: process_open_fds{job="pgtally"} / process_max_fds{job="pgtally"} > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."

      - alert: PgtallyReloadFailed
        expr: pgtally_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its configuration file and runs on the old settings."

      - alert: PgtallySaveFailed
        expr: pgtally_last_save_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot save its statistics. Its log has the cause."

      - alert: PgtallyHistoryWriteFailed
        expr: pgtally_history_last_write_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write its history. Its log has the cause."

      - alert: PgtallyUnobservedConnections
        expr: increase(pgtally_unobserved_connections_total[15m]) > 0
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} relays connections to {{ $labels.upstream }} without counting them."

  - name: pgtally.workload
    rules:
      - alert: PgtallyPileUp
        expr: pgtally_incident_open{kind="pile_up"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Connections to {{ $labels.upstream }} are stuck. `pgtally report` on {{ $labels.instance }} names the likely blocker."

      # Against the busy hours of the last day, so that a daily peak does not alert.
      - alert: PgtallyLoadHigh
        expr: |
          upstream:pgtally_load:rate3m > 4
          and upstream:pgtally_load:rate3m
            > 3 * quantile_over_time(0.9, upstream:pgtally_load:rate3m[1d] offset 10m)
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value | printf "%.1f" }} statements run at once on {{ $labels.upstream }}, far more than usual.'

      - alert: PgtallyStatementFailing
        expr: |
          upstream_fingerprint:pgtally_statement_errors:rate5m
            / upstream_fingerprint:pgtally_statement_calls:rate5m > 0.05
          and upstream_fingerprint:pgtally_statement_errors:rate5m > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls of {{ $labels.fingerprint }} on {{ $labels.upstream }} fail."

      # Only statements that cost the server a tenth of a second each second, and had calls enough for a mean.
      - alert: PgtallyStatementSlower
        expr: |
          upstream_fingerprint:pgtally_statement_seconds:mean5m{fingerprint!="other"}
            / (upstream_fingerprint:pgtally_statement_seconds:mean5m offset 1h) > 3
          and upstream_fingerprint:pgtally_statement_seconds:rate5m > 0.1
          and (upstream_fingerprint:pgtally_statement_calls:rate5m offset 1h) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.fingerprint }} on {{ $labels.upstream }} takes {{ $value | printf "%.1f" }} times as long as an hour ago.'

      - alert: PgtallyStatementStuck
        expr: pgtally_oldest_statement_seconds > 300
        labels: { severity: warning }
        annotations:
          summary: "A statement on {{ $labels.upstream }} through {{ $labels.instance }} has run for {{ $value | humanizeDuration }}."

      - alert: PgtallyTransactionLong
        expr: pgtally_oldest_transaction_seconds > 900
        labels: { severity: warning }
        annotations:
          summary: "A transaction on {{ $labels.upstream }} through {{ $labels.instance }} has been open for {{ $value | humanizeDuration }}."
