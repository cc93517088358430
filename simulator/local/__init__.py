"""A real Kubernetes control plane on loopback, with simulated kubelets. Tests and demo share it."""
