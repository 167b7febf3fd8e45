//! Parses, validates, converts and merges Ignition configs.
