apiVersion: apps/v1
kind: Deployment
metadata:
  name: wattshed
  namespace: wattshed-system
  labels:
    app.kubernetes.io/name: wattshed
spec:
  replicas: 2 # one leads; the other takes over when the Lease is released or expires
  selector:
    matchLabels:
      app.kubernetes.io/name: wattshed
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wattshed
      annotations:
        # Or a drain could pack the standby onto the leader's node, and if that one then failed,
        # nothing would wake the others.
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
    spec:
      serviceAccountName: wattshed
      # With every free node off, it must be able to displace a pod: nothing else would wake one.
      priorityClassName: system-cluster-critical
      # Its node stays on, so it prefers one that stays on anyway.
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: wattshed
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wattshed
          image: wattshed:0.1.0
          imagePullPolicy: IfNotPresent
          args: [run, "--metrics-address=:8080", "--webhook-address=:9443"]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
