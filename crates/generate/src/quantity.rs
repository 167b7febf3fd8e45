//! Kubernetes' quantities and Go's durations, read as the programs that we configure read them.

pub(crate) use millwright_api::validation::amount;
use serde_json::Value;

/// The seconds that `1m30s` or `500ms` stands for.
pub(crate) fn seconds(duration: &Value) -> Option<f64> {
    millwright_api::validation::duration(duration.as_str()?).map(|duration| duration.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        for (text, expected) in [
            ("1Ki", Some(1024.0)),
            ("1.5k", Some(1500.0)),
            ("500m", Some(0.5)),
            ("-1", Some(-1.0)),
            ("2e3", Some(2000.0)),
            ("1E", Some(1e18)),
            ("1GB", None),
            ("1K", None),
            ("Gi", None),
            ("1 Gi", None),
            ("1e99", None),
            ("", None),
        ] {
            assert_eq!(amount(&json!(text)), expected, "{text}");
        }
    }

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, expected) in [
            ("0", Some(0.0)),
            ("1h1m0.5s", Some(3660.5)),
            ("-500ms", Some(-0.5)),
            ("10", None),
            ("1d", None),
            ("1m 5s", None),
            ("s", None),
            ("9999999h", None),
            ("", None),
        ] {
            assert_eq!(seconds(&json!(text)), expected, "{text}");
        }
    }
}
