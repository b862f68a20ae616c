# Prometheus alert rules for Weir. Name this file under rule_files, and scrape the admin
# listeners of the daemons that should have the same rules as one job. WeirDown expects
# that job's name to start with "weir".
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job=~"weir.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. If the daemon is down, its proxy is limiting nobody, or refusing everybody."

      - alert: WeirFailingRequests
        expr: sum by (job, instance) (increase(weir_requests_total{status=~"5.."}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has answered with a 5xx. Its log has the cause."

      - alert: WeirRefusingConnections
        expr: increase(weir_connections_refused_total{listener="decision"}[5m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is at its cap on connections. Raise --max-conns, or find who holds them."

      - alert: WeirSlowDecisions
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(weir_decision_duration_seconds_bucket[5m]))) > 0.025
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 25 ms for one decision in a hundred. Look at Redis, and at the processor."

      - alert: WeirDenyingMany
        expr: |
          sum by (job, limit) (rate(weir_decisions_total{outcome="denied"}[5m])) > 1
          and
          sum by (job, limit) (rate(weir_decisions_total{outcome="denied"}[5m])) / sum by (job, limit) (rate(weir_decisions_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The limit {{ $labels.limit }} denies over a quarter of its calls. weir top says whether that is one abuser or everybody."

      - alert: WeirRedisUnreachable
        expr: max by (job, instance) (weir_shared_degraded) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} decides its shared limits without Redis."

      - alert: WeirReloadFailing
        expr: weir_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its rules file, and would not start with it. weir check says why."

      - alert: WeirRulesDiffer
        expr: count by (job) (count by (job, hash) (weir_rules_info)) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The daemons of {{ $labels.job }} have different rules. weir_rules_info shows which has which."

      - alert: WeirSnapshotFailing
        expr: weir_snapshot_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not saving its state, so a restart would forget usage and bans."

      - alert: WeirEvictingKeys
        expr: increase(weir_evictions_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The limit {{ $labels.limit }} on {{ $labels.instance }} is forgetting usage. Its key cap is too low, or someone is inventing keys."

      - alert: WeirDecisionLogIncomplete
        expr: weir_decision_log_failing == 1 or increase(weir_decision_log_dropped_total[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The decision log of {{ $labels.instance }} is losing denials: it cannot be written, or is read too slowly."

      - alert: WeirLeftInShadow
        expr: weir_shadow == 1
        for: 7d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has run with --shadow for a week, and limits nobody."
