//! Times on the command line.

use std::time::Duration;

/// Reads a positive time as `timeout` does: seconds, or a number with `s`, `m`, `h` or `d`.
pub fn parse(text: &str) -> Result<Duration, String> {
    const YEAR: f64 = 365.0 * 86400.0;
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let with_unit = units.iter().find_map(|&(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)));
    let (number, unit) = with_unit.unwrap_or((text, 1.0));
    let seconds = number.parse::<f64>().ok().map(|number| number * unit);
    let seconds = seconds.filter(|seconds| (0.001..=YEAR).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("give a time from 0.001s to 365d, such as 90, 1.5m or 2h".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_have_units_and_limits() {
        assert_eq!(parse("90"), parse("1.5m"));
        assert_eq!(parse("0.25s"), Ok(Duration::from_millis(250)));
        for text in ["", "0", "-1", "nan", "inf", "1e30", "5ms", "soon"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
