# Needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - prometheusrule.yaml
  - servicemonitor.yaml
configMapGenerator:
  - name: wattshed-dashboard
    namespace: wattshed-system
    files: [wattshed.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels: {grafana_dashboard: "1"} # what Grafana's sidecar looks for
