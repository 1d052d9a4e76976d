# Applies a plan that has been reviewed. Build the image from the Dockerfile, and
# put move.json on the volume, where the journal and the backups will also go.
apiVersion: batch/v1
kind: Job
metadata:
  name: keepermig-apply
spec:
  # A new pod carries on from wherever the last one stopped.
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - action: FailJob # bad input or a refusal: trying again will not help
        onExitCodes: { containerName: keepermig, operator: In, values: [2, 3] }
  template:
    spec:
      restartPolicy: Never
      # On SIGTERM a cutover is undone or finished. Leave it the time.
      terminationGracePeriodSeconds: 600
      securityContext: { runAsNonRoot: true, fsGroup: 65534 }
      containers:
        - name: keepermig
          image: keepermig:latest
          imagePullPolicy: IfNotPresent
          args: [apply, move.json, --yes, --window, "02:00-04:00 UTC", --wait, --log-format, json]
          env:
            - { name: KEEPERMIG_CLICKHOUSE, value: "clickhouse://keepermig@clickhouse-0.clickhouse:9000" }
            - { name: KEEPERMIG_CLUSTER, value: main }
            - { name: KEEPERMIG_KEEPER, value: "keeper:2181 aux=keeper-aux:2181" }
            - name: KEEPERMIG_CLICKHOUSE_PASSWORD
              valueFrom:
                secretKeyRef: { name: keepermig, key: password }
          resources:
            requests: { cpu: 500m, memory: 128Mi }
            limits: { memory: 512Mi }
          securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true }
          volumeMounts:
            - { name: work, mountPath: /work }
      volumes:
        - name: work
          persistentVolumeClaim: { claimName: keepermig }
