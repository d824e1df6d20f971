# Each cluster is one Prometheus job, whose name starts with "muster".
groups:
  - name: muster-servers
    rules:
      - alert: MusterServerDown
        expr: up{job=~"muster.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
      - alert: MusterNoLeader
        expr: max by (job) (muster_is_leader or up{job=~"muster.*"} * 0) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No server leads, so no job starts"
      - alert: MusterFrequentElections
        expr: max by (job) (changes(muster_raft_term[30m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} elections in half an hour"
      - alert: MusterServerBehind
        expr: muster_raft_peer_lag_entries > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} is {{ $value }} entries behind the leader"
      - alert: MusterDiskFull
        expr: muster_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full"
      - alert: MusterSlowSyncs
        expr: histogram_quantile(0.99, rate(muster_log_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is slow to sync, which delays every change"
  - name: muster-work
    rules:
      - alert: MusterNodesOut
        expr: sum by (job, state) (muster_nodes{kind="own", state=~"lost|quarantined"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes are {{ $labels.state }}"
      - alert: MusterAttemptsLost
        expr: >-
          sum by (job) (rate(muster_attempts_total{outcome="lost"}[15m]))
          / sum by (job) (rate(muster_attempts_total[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts are lost to faults of nodes"
      - alert: MusterWorkWaitsOnIdleCluster
        expr: >-
          sum by (job) (muster_jobs{state="pending"}) - sum by (job) (muster_jobs_held) > 0
          and sum by (job) (muster_tasks{state="running"}) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs wait and nothing runs; `muster why` says what holds each back"
