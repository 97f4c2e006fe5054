//! Settings: each is declared once, beside the code that reads it, and set by a `SENDI_` variable.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

/// The declaration of a setting.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Setting {
    /// The environment variable.
    pub name: &'static str,
    /// The value when the variable is unset or empty. An empty default means that the value is derived.
    pub default: &'static str,
    /// The values allowed.
    pub range: Range,
    /// One sentence on what it does.
    pub help: &'static str,
}

/// Shared by the launcher and the transports between hosts. The kernel ends a TCP connection after 924 s.
pub const LINK_TIMEOUT: Setting = Setting {
    name: "SENDI_LINK_TIMEOUT",
    default: "60",
    range: Range::Number(2, 900),
    help: "The seconds for which another host may be out of reach before the job ends.",
};

/// The values that a setting allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Range {
    /// A whole number between these two, inclusive. `K`, `M` and `G` multiply by powers of 1024.
    Number(u64, u64),
    /// One of these words, in either letter case.
    OneOf(&'static [&'static str]),
    /// Text of this description, which its reader checks.
    Text(&'static str),
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(least, most) => write!(f, "a whole number from {least} to {most}"),
            Self::OneOf(words) => write!(f, "one of {}", words.join(", ")),
            Self::Text(description) => f.write_str(description),
        }
    }
}

/// A variable that is not a setting, or a value that its setting does not allow.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadSetting(pub String);

impl Setting {
    /// The error for a value outside the range.
    pub fn rejects(&self, value: &str) -> BadSetting {
        BadSetting(format!("{}={value:?} is not allowed: set it to {}", self.name, self.range))
    }

    fn checked(&self, value: &str) -> Result<String, BadSetting> {
        match self.range {
            Range::Number(least, most) => {
                parse_number(value).filter(|number| (least..=most).contains(number)).map(|_| value.into())
            }
            Range::OneOf(words) => Some(value.to_lowercase()).filter(|word| words.contains(&word.as_str())),
            Range::Text(_) => Some(value.into()),
        }
        .ok_or_else(|| self.rejects(value))
    }
}

fn parse_number(text: &str) -> Option<u64> {
    let shift = match text.chars().last()?.to_ascii_uppercase() {
        'K' => 10,
        'M' => 20,
        'G' => 30,
        _ => return text.parse().ok(),
    };
    text[..text.len() - 1].parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// The checked values that the user gave. The default value has none.
#[derive(Debug, Clone, Default)]
pub struct Settings(BTreeMap<&'static str, String>);

impl Settings {
    /// Checks every `SENDI_` variable among `variables`, usually `std::env::vars_os()`.
    pub fn read(
        declared: &[Setting],
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Result<Self, BadSetting> {
        let mut values = BTreeMap::new();
        for (name, value) in variables {
            let (name, value) = (name.into(), value.into());
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            if !name.starts_with("SENDI_") {
                continue;
            }
            let setting = declared.iter().find(|setting| setting.name == name);
            let setting = setting.ok_or_else(|| unknown(&name, declared))?;
            if !value.trim().is_empty() {
                values.insert(setting.name, setting.checked(value.trim())?);
            }
        }
        Ok(Self(values))
    }

    /// The value as text; `None` if it is neither set nor has a default.
    pub fn text(&self, setting: &Setting) -> Option<&str> {
        Some(self.0.get(setting.name).map_or(setting.default, String::as_str)).filter(|text| !text.is_empty())
    }

    /// The value of a [`Range::Number`]; `None` if it is neither set nor has a default.
    pub fn number(&self, setting: &Setting) -> Option<u64> {
        self.text(setting).and_then(parse_number)
    }

    /// The value of [`LINK_TIMEOUT`].
    pub fn link_timeout(&self) -> Duration {
        Duration::from_secs(self.number(&LINK_TIMEOUT).expect("it has a default"))
    }
}

fn unknown(name: &str, declared: &[Setting]) -> BadSetting {
    let nearest = declared.iter().min_by_key(|setting| strsim::damerau_levenshtein(name, setting.name));
    let guess = nearest.map_or_default(|setting| format!(" (the nearest is {})", setting.name));
    BadSetting(format!("{name} is not a setting{guess}: correct or unset it; `sendi info` lists them all"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: Setting =
        Setting { name: "SENDI_SIZE", default: "4K", range: Range::Number(1, 1 << 20), help: "" };
    const MODE: Setting =
        Setting { name: "SENDI_MODE", default: "", range: Range::OneOf(&["on", "off"]), help: "" };

    fn read(name: &str, value: &str) -> Result<Settings, BadSetting> {
        Settings::read(&[SIZE, MODE], [(name, value), ("PATH", "/bin")])
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        assert_eq!(read("SENDI_SIZE", " 64k ").unwrap().number(&SIZE), Some(65536));
        assert_eq!(read("SENDI_SIZE", "").unwrap().number(&SIZE), Some(4096));
        assert_eq!(read("SENDI_MODE", "OFF").unwrap().text(&MODE), Some("off"));
        assert_eq!(Settings::default().text(&MODE), None);
    }

    #[test]
    fn a_bad_value_names_the_range() {
        for value in ["0", "2M", "-1", "many", "é", "99999999999999G"] {
            assert!(read("SENDI_SIZE", value).unwrap_err().0.contains("from 1 to 1048576"), "{value}");
        }
    }

    #[test]
    fn a_misspelt_name_gets_the_nearest() {
        assert!(read("SENDI_MDOE", "on").unwrap_err().0.contains("the nearest is SENDI_MODE"));
    }
}
