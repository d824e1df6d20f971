# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a well cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="muster", instance="a"}', values: 1x60}
      - {series: 'up{job="muster", instance="b"}', values: 1x60}
      - {series: 'muster_is_leader{job="muster", instance="a"}', values: 1x60}
      - {series: 'muster_is_leader{job="muster", instance="b"}', values: 0x60}
      - {series: 'muster_raft_term{job="muster", instance="a"}', values: 1x30 2x30}
      - {series: 'muster_raft_peer_lag_entries{job="muster", instance="a", peer="b"}', values: 3x60}
      - {series: 'muster_disk_full{job="muster", instance="a"}', values: 0x60}
      - {series: 'muster_log_sync_seconds_bucket{job="muster", instance="a", le="0.1"}', values: 0+10x60}
      - {series: 'muster_log_sync_seconds_bucket{job="muster", instance="a", le="+Inf"}', values: 0+10x60}
      - {series: 'muster_nodes{job="muster", kind="volunteer", state="lost"}', values: 9x60}
      - {series: 'muster_attempts_total{job="muster", outcome="lost"}', values: 0+1x60}
      - {series: 'muster_attempts_total{job="muster", outcome="succeeded"}', values: 0+99x60}
      - {series: 'muster_jobs{job="muster", queue="default", state="pending"}', values: 2x60}
      - {series: 'muster_jobs_held{job="muster", queue="default"}', values: 2x60}
      - {series: 'muster_tasks{job="muster", queue="default", state="running"}', values: 0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 45m, exp_samples: []}

  - name: the leader is gone and no other takes over
    interval: 1m
    input_series:
      - {series: 'up{job="muster", instance="a"}', values: 1 1 0x8}
      - {series: 'muster_is_leader{job="muster", instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - eval_time: 5m
        alertname: MusterServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: muster, instance: a}
            exp_annotations: {summary: a cannot be scraped}
      - eval_time: 5m
        alertname: MusterNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: muster}
            exp_annotations: {summary: "No server leads, so no job starts"}

  - name: each trouble raises its alert
    interval: 1m
    input_series:
      - {series: 'muster_raft_term{job="muster", instance="a"}', values: 1x30 2 3 4 5x30}
      - {series: 'muster_raft_peer_lag_entries{job="muster", instance="a", peer="b"}', values: 5000x60}
      - {series: 'muster_disk_full{job="muster", instance="a"}', values: 1x60}
      - {series: 'muster_log_sync_seconds_bucket{job="muster", instance="a", le="0.1"}', values: 0x60}
      - {series: 'muster_log_sync_seconds_bucket{job="muster", instance="a", le="1"}', values: 0+10x60}
      - {series: 'muster_log_sync_seconds_bucket{job="muster", instance="a", le="+Inf"}', values: 0+10x60}
      - {series: 'muster_nodes{job="muster", kind="own", state="lost"}', values: 2x60}
      - {series: 'muster_attempts_total{job="muster", outcome="lost"}', values: 0+1x60}
      - {series: 'muster_attempts_total{job="muster", outcome="succeeded"}', values: 0+1x60}
      - {series: 'muster_jobs{job="muster", queue="default", state="pending"}', values: 3x60}
      - {series: 'muster_jobs_held{job="muster", queue="default"}', values: 1x60}
      - {series: 'muster_tasks{job="muster", queue="default", state="running"}', values: 0x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="MusterFrequentElections"}', value: 1}
          - {labels: '{alertname="MusterServerBehind"}', value: 1}
          - {labels: '{alertname="MusterDiskFull"}', value: 1}
          - {labels: '{alertname="MusterSlowSyncs"}', value: 1}
          - {labels: '{alertname="MusterNodesOut"}', value: 1}
          - {labels: '{alertname="MusterAttemptsLost"}', value: 1}
          - {labels: '{alertname="MusterWorkWaitsOnIdleCluster"}', value: 1}
