//! Spells resource quantities as the API server stores them, so that `0.5` is not a change from
//! `500m`.

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const DECIMAL: [&str; 8] = ["m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

pub fn respell_all(pod: &mut PodSpec) {
    let containers = pod
        .init_containers
        .iter_mut()
        .flatten()
        .chain(&mut pod.containers);
    let resources = containers.filter_map(|container| container.resources.as_mut());
    let amounts = resources
        .flat_map(|r| r.limits.iter_mut().chain(&mut r.requests))
        .flatten();
    let volumes = pod.volumes.iter_mut().flatten();
    let sizes = volumes.filter_map(|volume| volume.empty_dir.as_mut()?.size_limit.as_mut());
    for Quantity(text) in amounts.map(|(_, amount)| amount).chain(sizes) {
        if let Some(canonical) = canonical(text) {
            *text = canonical;
        }
    }
}

/// `None` for the rare forms, such as exponents, which are then sent as they are.
fn canonical(text: &str) -> Option<String> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let power = |suffixes: &[&str]| u32::try_from(suffixes.iter().position(|s| *s == suffix)?).ok();
    let (millis_per_unit, binary) = match power(&DECIMAL) {
        Some(power) => (1000_u128.pow(power), false),
        None => (1000 * 1024_u128.pow(power(&BINARY)?), true),
    };

    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let scaled = digits.checked_mul(millis_per_unit)?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    let millis = (scaled > 0 && scaled.is_multiple_of(divisor)).then(|| scaled / divisor)?;

    if binary && millis >= 1024 * 1000 && millis.is_multiple_of(1000) {
        with_largest_suffix(millis / 1000, 1024, &BINARY)
    } else {
        with_largest_suffix(millis, 1000, &DECIMAL)
    }
}

fn with_largest_suffix(mut amount: u128, step: u128, suffixes: &[&str]) -> Option<String> {
    for suffix in suffixes {
        if !amount.is_multiple_of(step) {
            return Some(format!("{amount}{suffix}"));
        }
        amount /= step;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_spelt_as_kubernetes_does() {
        for (given, stored) in [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1.25", "1250m"),
            ("2000", "2k"),
            ("1024", "1024"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1000Mi", "1000Mi"),
            ("0.5Ki", "512"),
            ("1500M", "1500M"),
        ] {
            assert_eq!(canonical(given).as_deref(), Some(stored), "{given}");
        }
    }

    #[test]
    fn other_forms_are_left_to_the_api_server() {
        for given in [
            "",
            "0",
            "1e3",
            "-1",
            "0.0001",
            "1GB",
            "Mi",
            "1.2.3",
            &"9".repeat(38),
        ] {
            assert_eq!(canonical(given), None, "{given}");
        }
    }
}
