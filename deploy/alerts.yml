# Example rules for the metrics of `keepermig watch` and `keepermig verify`.
groups:
  # These need --lag-interval. Keep each `for` above it, so that two measurements must agree.
  - name: keepermig-lag
    rules:
      - alert: QueueIsStalled
        expr: |
          keepermig_queue_lag_cause
          and on (keeper, path, table) keepermig_queue_lag_state{state="stalled"} == 1
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.table }} is stalled ({{ $labels.cause }}); run keepermig lag"
      - alert: QueueIsBehind
        expr: |
          keepermig_queue_oldest_unread_seconds > 900
          unless on (keeper, path, table) keepermig_queue_lag_state{state="paused"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A file has waited over 15 minutes for {{ $labels.table }}; run keepermig lag"
      - alert: QueueLagIsUnknown
        expr: |
          keepermig_queue_lag_state{state="unknown"} == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The files of {{ $labels.table }} cannot be counted; run keepermig lag"
      - alert: QueueLosesOrDoublesRows
        expr: |
          keepermig_queue_lag_findings{severity="error"} > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.code }} on {{ $labels.table }}; run keepermig lag"
      - alert: QueueHasGivenUpFiles
        expr: |
          keepermig_queue_given_up_files > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} will not read {{ $value }} failed files; run keepermig files --state failed"
      - alert: KeepermigLagIsStale
        expr: |
          keepermig_lag_scan_age_seconds > 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "keepermig has not been able to measure the lag for an hour"
  - name: keepermig
    rules:
      - alert: QueueNearTrackedFilesLimit
        expr: |
          keepermig_queue_findings{code="near-limit"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.table }} nears tracked_files_limit; past it, kept objects are read again"
      - alert: QueueHasError
        expr: |
          keepermig_queue_findings{severity="error"} > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.code }} on {{ $labels.path }}; run keepermig inspect"
      # This needs no --lag-interval.
      - alert: QueueFilesAreFailing
        expr: |
          delta(keepermig_queue_failed_files[30m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Files of {{ $labels.table }} have failed in the last half hour; run keepermig files --state failed"
      - alert: ReplicaDoesNotAnswer
        expr: |
          keepermig_replica_up == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.address }} does not answer, so keepermig does not see its queues"
      - alert: QueueTreeGrowsTooLarge
        expr: |
          predict_linear(keepermig_queue_znodes[6h], 7 * 86400) > 1e6
          and on (keeper, path) keepermig_queue_in_maintenance == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.path }} will pass a million znodes within a week"
      - alert: OrphanQueueTrees
        expr: |
          keepermig_findings{code="orphan-tree"} > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Keeper holds trees that no table owns; run keepermig plan clean"
      - alert: QueueMigrationNotFinished
        expr: |
          keepermig_queue_in_maintenance == 1
        for: 7d
        labels: { severity: info }
        annotations:
          summary: "A plan has held {{ $labels.path }} for a week; prune it or roll it back"
      - alert: QueuePauseIsForgotten
        expr: |
          time() - keepermig_queue_paused_since_seconds > 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.by }} paused {{ $labels.path }} over a day ago ({{ $labels.reason }}); run keepermig plan resume"
      - alert: KeepermigScanIsStale
        expr: |
          keepermig_scan_age_seconds > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "keepermig has not been able to scan for ten minutes"
  # Run `keepermig verify --format prometheus` from cron, into the directory of node_exporter's textfile collector.
  - name: keepermig-verify
    rules:
      - alert: RowsAreMissing
        expr: |
          keepermig_verify_missing_rows > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.target }} lacks {{ $value }} rows of {{ $labels.table }}; run keepermig plan repair"
      - alert: RowsAreRepeated
        expr: |
          keepermig_verify_extra_rows > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.target }} has {{ $value }} rows of {{ $labels.table }} again; run keepermig verify"
      - alert: RowsCannotBeVerified
        expr: |
          keepermig_verify_files{state="unknown"} > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} files of {{ $labels.table }} could not be checked; run keepermig verify"
