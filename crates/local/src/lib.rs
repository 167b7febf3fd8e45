//! A local cluster of real Kubernetes parts.
