//! Durations as Go writes them, which is how the Machine API has them.

use jiff::SignedDuration;

/// Reads `0`, or numbers with units such as `1h30m` and `1.5s`.
pub(super) fn parse(text: &str) -> Result<SignedDuration, String> {
    sum(text).ok_or_else(|| format!("{text:?} is not a duration such as 300s, 10m or 1h30m"))
}

fn sum(mut text: &str) -> Option<SignedDuration> {
    let numeric = |it: char| it.is_ascii_digit() || it == '.';
    if text == "0" {
        return Some(SignedDuration::ZERO);
    }
    let mut total = SignedDuration::ZERO;
    loop {
        let (number, rest) = text.split_at(text.find(|it| !numeric(it))?);
        let (unit, rest) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
        let seconds = match unit {
            "ns" => 1e-9,
            "us" | "µs" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        let part = SignedDuration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds);
        total = total.checked_add(part.ok()?)?;
        if rest.is_empty() {
            return Some(total);
        }
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_go_would_read_is_a_duration() {
        for (text, millis) in [
            ("0", Some(0)),
            ("300s", Some(300_000)),
            ("1.5h30m", Some(7_200_000)),
            ("1s1m", Some(61_000)),
            ("2000µs", Some(2)),
            ("", None),
            ("10", None),
            ("1d", None),
            ("-1s", None),
            ("1m ", None),
            ("1h30", None),
            ("99999999999999999999999h", None),
        ] {
            assert_eq!(sum(text).map(|it| it.as_millis()), millis, "{text}");
        }
    }
}
