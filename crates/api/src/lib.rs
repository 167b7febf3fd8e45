//! Resource types, their CRDs, and reading manifests.
