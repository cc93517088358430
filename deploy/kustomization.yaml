# This folder is both a kustomize base and a Helm chart. docs/install.md shows each.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/nodepowerprofiles.yaml
  - crds/powerenvelopes.yaml
  - crds/workloadpolicies.yaml
  - base/namespace.yaml
  - base/rbac.yaml
  - base/service.yaml
  - base/view.yaml
  - base/webhook.yaml
  - base/deployment.yaml
  - base/uninstall.yaml
