//! A version as a row of numbers.

/// `1.10` comes after `1.9`, and `01`, `1` and `1_0` are the same.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Version(Vec<u128>);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts: Vec<u128> = text.split(['.', '_']).map(|part| part.parse().ok()).collect::<Option<_>>()?;
        while parts.last() == Some(&0) {
            parts.pop();
        }
        Some(Self(parts))
    }
}
