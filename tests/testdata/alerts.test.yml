rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'keepermig_queue_lag_state{keeper="default",path="/a",table="d.a",state="stalled"}', values: "1x20" }
      - { series: 'keepermig_queue_lag_cause{keeper="default",path="/a",table="d.a",cause="storage"}', values: "1x20" }
      - { series: 'keepermig_queue_lag_state{keeper="default",path="/b",table="d.b",state="stalled"}', values: "0x20" }
      - { series: 'keepermig_queue_lag_cause{keeper="default",path="/b",table="d.b",cause="backlog"}', values: "1x20" }
      - { series: 'keepermig_queue_oldest_unread_seconds{keeper="default",path="/b",table="d.b"}', values: "600+60x20" }
    alert_rule_test:
      - eval_time: 12m
        alertname: QueueIsStalled
        exp_alerts:
          - exp_labels: { keeper: default, path: /a, table: d.a, cause: storage, severity: critical }
            exp_annotations: { summary: "d.a is stalled (storage); run keepermig lag" }
      - { eval_time: 12m, alertname: QueueIsBehind, exp_alerts: [] }
      - eval_time: 18m
        alertname: QueueIsBehind
        exp_alerts:
          - exp_labels: { keeper: default, path: /b, table: d.b, severity: warning }
            exp_annotations: { summary: "A file has waited over 15 minutes for d.b; run keepermig lag" }
  - interval: 1m
    input_series:
      - { series: 'keepermig_queue_failed_files{table="d.a"}', values: "2x40 3x5" }
      - { series: 'keepermig_queue_given_up_files{table="d.a"}', values: "2x45" }
      - { series: 'keepermig_verify_missing_rows{table="d.a",target="d.rows"}', values: "0x40 7x5" }
      - { series: 'keepermig_verify_extra_rows{table="d.a",target="d.rows"}', values: "0x45" }
    alert_rule_test:
      - { eval_time: 39m, alertname: QueueFilesAreFailing, exp_alerts: [] }
      - eval_time: 45m
        alertname: QueueFilesAreFailing
        exp_alerts:
          - exp_labels: { table: d.a, severity: warning }
            exp_annotations:
              summary: "Files of d.a have failed in the last half hour; run keepermig files --state failed"
      - eval_time: 15m
        alertname: QueueHasGivenUpFiles
        exp_alerts:
          - exp_labels: { table: d.a, severity: warning }
            exp_annotations: { summary: "d.a will not read 2 failed files; run keepermig files --state failed" }
      - { eval_time: 39m, alertname: RowsAreMissing, exp_alerts: [] }
      - eval_time: 45m
        alertname: RowsAreMissing
        exp_alerts:
          - exp_labels: { table: d.a, target: d.rows, severity: critical }
            exp_annotations: { summary: "d.rows lacks 7 rows of d.a; run keepermig plan repair" }
      - { eval_time: 45m, alertname: RowsAreRepeated, exp_alerts: [] }
