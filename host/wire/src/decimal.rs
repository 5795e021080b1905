//! JSON numbers, judged by their digits. An `f64` would take 4.9999999999999999999 for 5.

use serde_json::Number;

/// The most that [`Decimal::size`] may be in a tool's input or schema.
const MAX_SIZE: usize = 1000;

/// The text of a JSON number.
#[derive(Clone, Copy, Debug)]
pub struct Decimal<'a> {
    text: &'a str,
    /// The text before the exponent.
    mantissa: &'a str,
    exponent: i32,
}

impl<'a> Decimal<'a> {
    /// Reads `number` as it was written.
    pub fn of(number: &'a Number) -> Self {
        Self::new(number.as_str())
    }

    pub(crate) fn new(text: &'a str) -> Self {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let huge = if exponent.starts_with('-') { i32::MIN } else { i32::MAX };
        Self { text, mantissa, exponent: exponent.parse().unwrap_or(huge) }
    }

    /// Its length plus that of the zeros which its exponent stands for. The cost of exact arithmetic grows with this.
    pub fn size(self) -> usize {
        self.text.len().saturating_add(self.exponent.unsigned_abs() as usize)
    }

    /// Whether it is cheap to compute with, and no tool would read it as infinity.
    pub fn is_in_range(self) -> bool {
        let size = self.size();
        size <= f64::MAX_10_EXP as usize || (size <= MAX_SIZE && self.text.parse().is_ok_and(f64::is_finite))
    }

    /// Whether it is written with neither a point nor an exponent, and so is an integer to any parser.
    pub fn is_written_as_integer(self) -> bool {
        !self.text.contains(['.', 'e', 'E']) && self.text != "-0"
    }

    /// Its value as a sign with digits, and a power of ten. Equal numbers have one normal form.
    pub fn normal_form(self) -> (String, i64) {
        let (sign, unsigned) = self.mantissa.split_at(usize::from(self.mantissa.starts_with('-')));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
        match digits.trim_matches('0') {
            "" => ("0".to_owned(), 0),
            digits => (
                [sign, digits].concat(),
                i64::from(self.exponent) + trailing_zeros as i64 - fraction.len() as i64,
            ),
        }
    }

    /// The same number written as an integer, if it is whole and in range: 500 for `5.0e2`.
    pub fn to_integer(self) -> Option<Number> {
        if !self.is_in_range() {
            return None;
        }
        let (digits, power) = self.normal_form();
        (digits + &"0".repeat(power.try_into().ok()?)).parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_number_becomes_an_integer() {
        for (text, integer) in [
            ("5.0", Some("5")),
            ("-1.20e3", Some("-1200")),
            ("0.05E2", Some("5")),
            ("1200e-2", Some("12")),
            ("-0.0", Some("0")),
            ("25000000000000000001.000", Some("25000000000000000001")),
            ("4.9999999999999999999", None),
            ("1e-400", None),
            ("1e309", None),
            ("1e99999999999999999999", None),
            ("1e-99999999999999999999", None),
        ] {
            assert_eq!(Decimal::new(text).to_integer().as_ref().map(Number::as_str), integer, "{text}");
        }
    }
}
