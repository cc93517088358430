apiVersion: v2
name: wattshed
description: A Kubernetes scheduler that follows renewable power and switches idle nodes off
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
