//! Host lists and hostfiles, as people write them.

use std::collections::HashMap;
use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use super::MAX_RANKS;

const MAX_FILE: u64 = 16 << 20;
const FORMS: &str = "write `host`, `host:4` or `host slots=4`";

/// A host, and the number of ranks that it takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// A name or an address, perhaps after `user@`. It never starts with a dash.
    pub name: String,
    /// At least 1.
    pub slots: u32,
}

/// Reads `a:4,b:4`.
pub fn parse_list(text: &str) -> Result<Vec<Host>, String> {
    let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    collect(entries.map(|entry| parse_entry(entry).map_err(|problem| format!("in the host list: {problem}"))))
}

/// Reads the contents of a hostfile. An error gives the number of the line.
pub fn parse_file(bytes: &[u8]) -> Result<Vec<Host>, String> {
    if bytes.contains(&0) {
        return Err("it is UTF-16 or no text at all: save it as UTF-8".into());
    }
    let text = String::from_utf8_lossy(bytes).replace('\u{feff}', "").replace("\r\n", "\n");
    let entries = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default().trim());
    let entries = entries.zip(1..).filter(|(entry, _)| !entry.is_empty());
    collect(
        entries.map(|(entry, line)| parse_entry(entry).map_err(|problem| format!("line {line}: {problem}"))),
    )
}

pub(super) fn read_file(path: &Path) -> Result<Vec<Host>, String> {
    let mut bytes = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > MAX_FILE => Err(format!("it is over {} MiB long", MAX_FILE >> 20)),
        Ok(_) => parse_file(&bytes),
        Err(error) => Err(crate::failure::explain(&error)),
    }
    .map_err(|problem| format!("hostfile {}: {problem}", path.display()))
}

/// Adds up the slots of a host that is named more than once, in either letter case.
pub(super) fn merge(hosts: Vec<Host>) -> Vec<Host> {
    let (mut merged, mut places) = (Vec::<Host>::new(), HashMap::new());
    for host in hosts {
        let place = *places.entry(host.name.to_ascii_lowercase()).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(first) => first.slots = first.slots.saturating_add(host.slots),
            None => merged.push(host),
        }
    }
    merged
}

fn collect(hosts: impl Iterator<Item = Result<Host, String>>) -> Result<Vec<Host>, String> {
    let hosts = merge(hosts.collect::<Result<_, _>>()?);
    if hosts.is_empty() { Err(format!("no host is named: {FORMS}")) } else { Ok(hosts) }
}

fn parse_entry(entry: &str) -> Result<Host, String> {
    let entry = entry.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    let (first, rest) = entry.split_once(char::is_whitespace).unwrap_or((&entry, ""));
    let (name, mut slots) = split_count(first)?;
    let mut most = None;
    for word in rest.split_whitespace().filter(|&word| word != ":") {
        let (key, value) = word.split_once('=').unwrap_or(("", word.trim_start_matches(':')));
        let field = match key.to_ascii_lowercase().as_str() {
            "" if value.starts_with(|c: char| c.is_ascii_digit()) => &mut slots,
            "slots" | "cpu" | "count" => &mut slots,
            "max_slots" | "max-slots" => &mut most,
            _ => return Err(format!("{} is not understood: {FORMS}", quoted(word))),
        };
        if field.replace(value).is_some() {
            return Err(format!("the slots of {name} are given twice: {FORMS}"));
        }
    }
    let most = most.map(parse_slots).transpose()?;
    Ok(Host { name: name.into(), slots: slots.map(parse_slots).transpose()?.or(most).unwrap_or(1) })
}

/// Splits `host:4` or `[::1]:4`. The last group of a bare IPv6 address is no count.
fn split_count(word: &str) -> Result<(&str, Option<&str>), String> {
    let (name, count) = match word.rsplit_once(':') {
        Some((name, count)) if !is_ipv6(word) && !word.ends_with(']') => (name, Some(count)),
        _ => (word, None),
    };
    let bracketed = name.strip_circumfix('[', ']');
    let name = bracketed.filter(|name| is_ipv6(name)).unwrap_or(name);
    let is_plain = |part: &str| !part.starts_with('-') && is_made_of_name_characters(part);
    if name.len() > 255 || name.starts_with('-') || !(is_ipv6(name) || name.splitn(2, '@').all(is_plain)) {
        return Err(format!("{} is not a host name: {FORMS}", quoted(word)));
    }
    Ok((name, count.filter(|count| !count.is_empty())))
}

fn is_made_of_name_characters(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}

fn is_ipv6(name: &str) -> bool {
    let (user, address) = name.split_once('@').unwrap_or(("user", name));
    let (address, zone) = address.split_once('%').unwrap_or((address, "zone"));
    address.parse::<Ipv6Addr>().is_ok() && [user, zone].into_iter().all(is_made_of_name_characters)
}

fn parse_slots(text: &str) -> Result<u32, String> {
    let slots = text.parse().ok().filter(|slots| (1..=MAX_RANKS).contains(slots));
    slots.ok_or_else(|| format!("{} is not a number of slots from 1 to {MAX_RANKS}", quoted(text)))
}

fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(60).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(text: &str) -> Result<String, String> {
        let hosts = parse_file(text.as_bytes())?;
        Ok(hosts.iter().map(|host| format!("{}*{}", host.name, host.slots)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn hostfiles_are_read_as_people_write_them() {
        for (text, hosts) in [
            ("a\nb:4\nc slots=2\nd 3\ne: 5\nf : 6", "a*1 b*4 c*2 d*3 e*5 f*6"),
            ("\u{feff}# rack 1\r\n\r\n\ta\tSLOTS = 2 # old\r\nA\r\n", "a*3"),
            ("node1\nnode10\nnode1.lab\rnode1", "node1*2 node10*1 node1.lab*1"),
            ("a slots=2 max_slots=8\nb max-slots=3\nme@c:2", "a*2 b*3 me@c*2"),
            (
                "fd00::4\n[fd00::5]:4\n[fd00::6]\nfe80::1%eth0 slots=2",
                "fd00::4*1 fd00::5*4 fd00::6*1 fe80::1%eth0*2",
            ),
        ] {
            assert_eq!(read(text).as_deref(), Ok(hosts));
        }
    }

    #[test]
    fn a_bad_line_is_reported_by_number() {
        let bad =
            ["-oProxyCommand=x", "me@-v", "a b", "a:0", "a:x", "a slots=", "a:2 slots=3", "a;b", "a:9999999"];
        for line in
            bad.into_iter().chain(["a slot=2", "slots=2", "n[1-4]", "a,b", ":4", "a:2:3", "a 10.0.0.2"])
        {
            assert!(read(&format!("ok\r\n\r\n{line}")).unwrap_err().starts_with("line 3: "), "{line}");
        }
        assert!(read("# nothing\n").unwrap_err().contains("no host"));
        assert!(read("a\0\n\0").unwrap_err().contains("UTF-16"));
    }

    proptest! {
        #[test]
        fn an_accepted_name_is_never_an_option_or_shell_syntax(text in "[-a1:@%=\\[\\] $;'\n]{0,12}") {
            for host in parse_file(text.as_bytes()).into_iter().chain(parse_list(&text)).flatten() {
                prop_assert!(host.slots > 0 && !host.name.is_empty() && !host.name.starts_with('-'));
                prop_assert!(!host.name.contains([' ', '$', ';', '\'', '[', '=']));
            }
        }

        #[test]
        fn every_form_gives_the_same_slots(name in "[a-z][-a-z0-9.]{0,9}", slots in 1..9u32) {
            let repeated = format!("{name}\n").repeat(slots as usize);
            for text in [format!("{name}:{slots}"), format!("{name}\tslots={slots}\r\n"), repeated] {
                prop_assert_eq!(read(&text), Ok(format!("{name}*{slots}")));
            }
        }
    }
}
