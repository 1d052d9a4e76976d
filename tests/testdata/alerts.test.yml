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
