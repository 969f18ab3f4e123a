//! Quantities as people type them on a command line.

use std::time::Duration;

/// Nothing here needs more, and far more would overflow.
const MAX_SECS: f64 = 366.0 * 86_400.0;

/// The number, and its unit in lower case.
fn split(text: &str) -> Result<(f64, String), String> {
    let text = text.trim();
    let unit_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let number =
        text[..unit_start].parse().map_err(|_| "it must start with a number, 0 or more")?;
    Ok((number, text[unit_start..].trim().to_lowercase()))
}

fn duration(text: &str, bare_unit_secs: f64) -> Result<Duration, String> {
    let (number, unit) = split(text)?;
    let unit_secs = match unit.as_str() {
        "" => bare_unit_secs,
        "ms" => 1e-3,
        "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return Err("the unit must be ms, s, m, h or d, as in 50ms or 1.5s".into()),
    };
    if number * unit_secs > MAX_SECS {
        return Err("the limit is a year".into());
    }
    Ok(Duration::from_secs_f64(number * unit_secs))
}

/// A time in which a bare number means milliseconds.
pub fn millis(text: &str) -> Result<Duration, String> {
    duration(text, 1e-3)
}

/// A time above zero in which a bare number means seconds.
pub fn seconds(text: &str) -> Result<Duration, String> {
    Some(duration(text, 1.0)?).filter(|time| !time.is_zero()).ok_or("it must be above 0".into())
}

/// A chance from 0 to 1. A bare number below 1 is a fraction, and one above 1 a percentage.
pub fn chance(text: &str) -> Result<f64, String> {
    match split(text)? {
        (1.0, unit) if unit.is_empty() => Err("it could mean either, so write 1% or 100%".into()),
        (fraction @ ..1.0, unit) if unit.is_empty() => Ok(fraction),
        (percent @ ..=100.0, unit) if unit.is_empty() || unit == "%" => Ok(percent / 100.0),
        _ => Err("write a percentage up to 100% or a fraction, as in 20% or 0.2".into()),
    }
}

/// Bits a second.
pub fn rate(text: &str) -> Result<u64, String> {
    let advice = "write bits a second with a unit, as in 500kbit or 10mbit";
    let (number, unit) = split(text)?;
    let unit = unit.strip_suffix("/s").unwrap_or(&unit);
    let factor = match unit.strip_suffix("bit").or(unit.strip_suffix("bps")).unwrap_or(unit) {
        "" => 1.0,
        "k" => 1e3,
        "m" => 1e6,
        "g" => 1e9,
        _ => return Err(advice.into()),
    };
    // Less than this carries no game, so a unit was forgotten.
    if number * factor < 8000.0 {
        return Err(format!("it is below 8kbit: {advice}"));
    }
    Ok((number * factor) as u64)
}
