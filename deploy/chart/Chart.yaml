apiVersion: v2
name: millwright
description: Looks after the machines under a Kubernetes cluster
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
