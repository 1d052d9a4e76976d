# Each night, this checks that the last day's rows are in their tables exactly once. If they are not, the Job fails,
# and its log names the files. Alert on kube_job_status_failed.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: keepermig-verify
spec:
  schedule: "30 4 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: FailJob # bad input, a refusal or unproved rows: trying again will not help
            onExitCodes: { containerName: keepermig, operator: In, values: [2, 3, 4] }
      template:
        spec:
          restartPolicy: Never
          securityContext: { runAsNonRoot: true, fsGroup: 65534 }
          containers:
            - name: keepermig
              image: keepermig:latest
              imagePullPolicy: IfNotPresent
              args: [verify, --table, "*", --since, 25h, --format, json, --log-format, json]
              env:
                - { name: KEEPERMIG_CLICKHOUSE, value: "clickhouse://keepermig@clickhouse-0.clickhouse:9000" }
                - { name: KEEPERMIG_CLUSTER, value: main }
                - { name: KEEPERMIG_KEEPER, value: "keeper:2181 aux=keeper-aux:2181" }
                - name: KEEPERMIG_CLICKHOUSE_PASSWORD
                  valueFrom:
                    secretKeyRef: { name: keepermig, key: password }
              resources:
                requests: { cpu: 200m, memory: 128Mi }
                limits: { memory: 512Mi }
              securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
---
# Each hour, this adds a backup of every queue's progress to the volume. It removes no old one.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: keepermig-backup
spec:
  schedule: "15 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          - action: FailJob # bad input or a refusal: trying again will not help
            onExitCodes: { containerName: keepermig, operator: In, values: [2, 3] }
      template:
        spec:
          restartPolicy: Never
          securityContext: { runAsNonRoot: true, fsGroup: 65534 }
          containers:
            - name: keepermig
              image: keepermig:latest
              imagePullPolicy: IfNotPresent
              args: [backup, --all, --output, backups, --log-format, json]
              env:
                - { name: KEEPERMIG_CLICKHOUSE, value: "clickhouse://keepermig@clickhouse-0.clickhouse:9000" }
                - { name: KEEPERMIG_CLUSTER, value: main }
                - { name: KEEPERMIG_KEEPER, value: "keeper:2181 aux=keeper-aux:2181" }
                - name: KEEPERMIG_CLICKHOUSE_PASSWORD
                  valueFrom:
                    secretKeyRef: { name: keepermig, key: password }
              resources:
                requests: { cpu: 200m, memory: 128Mi }
                limits: { memory: 512Mi }
              securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
              volumeMounts:
                - { name: work, mountPath: /work }
          volumes:
            - name: work
              persistentVolumeClaim: { claimName: keepermig }
