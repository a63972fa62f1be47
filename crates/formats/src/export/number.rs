//! Whether a 64-bit float holds a number as it was typed.

/// A float holds every number of this many digits, if it is neither huge nor tiny.
const SAFE_DIGITS: usize = 15;

pub(super) fn is_integer(typed: &str) -> bool {
    (typed.trim_start_matches('-').bytes()).all(|byte| byte.is_ascii_digit())
}

/// The float, if its shortest form has the digits of `typed`.
pub(super) fn exact_float(typed: &str) -> Option<f64> {
    let number: f64 = typed.parse().ok()?;
    let is_exact = if number.is_normal() {
        typed.len() <= SAFE_DIGITS || digits(typed) == digits(&format!("{number:e}"))
    } else {
        digits(typed).is_empty()
    };
    is_exact.then_some(number)
}

/// A number's significant digits.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa
        .replace(['-', '.'], "")
        .trim_matches('0')
        .to_owned()
}
