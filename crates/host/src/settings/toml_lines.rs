//! Sets keys in somebody else's TOML file, line by line. Each line that we add or displace is marked,
//! so that taking them out needs no record, and gives back every byte of the others.

use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

const ADDED: &str = " # added by millwright";
const DISPLACED: &str = "# replaced by millwright: ";

/// The text with the key set. `None` if it is no TOML, or if no edit of lines can do that.
pub(super) fn set(text: &str, key: &[&str], value: Value) -> Option<String> {
    let mut wanted: Table = text.parse().ok()?;
    let (name, parents) = key.split_last()?;
    let mut table = &mut wanted;
    for parent in parents {
        table = table
            .entry(*parent)
            .or_insert(Table::new().into())
            .as_table_mut()?;
    }
    let candidates = match table.insert((*name).into(), value.clone()) {
        Some(old) if old == value => return Some(text.into()),
        Some(_) => Vec::from_iter(replaced(text, key, &value)),
        None => inserted(text, key, &value),
    };
    let mut candidates = candidates.into_iter();
    candidates.find(|text| text.parse::<Table>().is_ok_and(|table| table == wanted))
}

fn replaced(text: &str, key: &[&str], value: &Value) -> Option<String> {
    let root = DeTable::parse(text).ok()?;
    let mut found = root.get_ref().get(*key.first()?)?;
    for name in &key[1..] {
        let DeValue::Table(table) = found.get_ref() else {
            return None;
        };
        found = table.get(*name)?;
    }
    let span = found.span();
    let start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
    let end = text[span.end..]
        .find('\n')
        .map_or(text.len(), |at| span.end + at);
    let (before, after) = (&text[start..span.start], text[span.end..end].trim_end());
    let theirs = text[start..end].split('\n').filter(|line| !is_added(line));
    let old = String::from_iter(theirs.map(|line| format!("{DISPLACED}{line}\n")));
    let after = after.trim_end_matches(ADDED);
    Some(format!(
        "{}{old}{before}{value}{after}{ADDED}{}",
        &text[..start],
        &text[end..]
    ))
}

/// Every text that may have the key in its place: under its table's header, under a new one, or
/// as a dotted key of a table above.
fn inserted(text: &str, key: &[&str], value: &Value) -> Vec<String> {
    let lines = Vec::from_iter(text.split('\n'));
    let with = |at: usize, new: &str| [&lines[..at], &[new], &lines[at..]].concat().join("\n");
    let line = |depth: usize| format!("{} = {value}{ADDED}", dotted(&key[depth..]));
    let under = |depth: usize| {
        let header = format!("[{}]", dotted(&key[..depth])).parse::<Table>().ok();
        let is_it = |line: &&str| is_header(line) && line.trim_end().parse().ok() == header;
        let at = lines.iter().position(is_it).map(|at| at + 1);
        Some(with(at.or((depth == 0).then_some(0))?, &line(depth)))
    };
    let own = key.len() - 1;
    let end = lines.len() - usize::from(lines.last() == Some(&""));
    let table = format!("[{}]{ADDED}\n{}", dotted(&key[..own]), line(own));
    let candidates = under(own).into_iter().chain([with(end, &table)]);
    candidates.chain((0..own).rev().filter_map(under)).collect()
}

fn dotted(key: &[&str]) -> String {
    let is_bare = |char: char| char.is_ascii_alphanumeric() || "_-".contains(char);
    let part = |name: &&str| match !name.is_empty() && name.chars().all(is_bare) {
        true => (*name).to_owned(),
        false => Value::from(*name).to_string(),
    };
    Vec::from_iter(key.iter().map(part)).join(".")
}

fn is_header(line: &str) -> bool {
    line.trim_start().starts_with('[')
}

fn is_added(line: &str) -> bool {
    line.trim_end().ends_with(ADDED)
}

/// The text as it would be had no key been set. A header of ours stays for the keys of others.
pub(super) fn withdraw(text: &str) -> String {
    let lines = Vec::from_iter(text.split('\n'));
    let has_their_key = |at: usize| {
        let mut table = lines[at + 1..].iter().take_while(|line| !is_header(line));
        table.any(|line| !is_added(line) && line.trim_start().starts_with(|char| char != '#'))
    };
    let kept = lines.iter().enumerate().filter_map(|(at, line)| {
        match line.trim_end().strip_suffix(ADDED) {
            Some(header) => (is_header(header) && has_their_key(at)).then_some(header),
            None => Some(line.strip_prefix(DISPLACED).unwrap_or(line)),
        }
    });
    Vec::from_iter(kept).join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEY: [&str; 3] = ["plugins", "a.b", "path"];

    #[test]
    fn a_key_is_set_however_its_table_is_written_and_every_byte_comes_back() {
        for text in [
            "",
            "version = 2",
            "# nothing\r\n[debug]\r\nlevel = 'info'\r\n",
            "[plugins.'a.b']\n  path = '' # theirs\n  other = 1\n",
            "[plugins.\"a.b\"] # theirs\r\nother = 1\r\n[debug]\r\n",
            "[plugins]\n'a.b'.path = \"\"\"\nlong\"\"\"\n",
            "[plugins]\n'a.b'.other = 1\n",
            "plugins.'a.b' = { path = '', other = 1 }",
            "[plugins.'a.b'.deeper]\nother = 1\n",
            "\u{feff}version = 2\n[plugins.'a.b']\npath = ''\n",
        ] {
            let once = set(text, &KEY, "x".into()).expect(text);
            let twice = set(&once, &KEY, "a\"\\ # b".into()).expect(text);
            let table: Table = twice.parse().unwrap();
            assert_eq!(table["plugins"]["a.b"]["path"].as_str(), Some("a\"\\ # b"));
            assert_eq!([withdraw(&once), withdraw(&twice)], [text; 2]);
        }
    }

    #[test]
    fn what_no_edit_of_lines_can_do_is_refused() {
        for text in ["plugins = 1", "plugins.'a.b' = { other = 1 }", "[broken"] {
            assert_eq!(set(text, &KEY, "x".into()), None, "{text}");
        }
    }

    #[test]
    fn a_key_that_somebody_adds_to_our_table_keeps_its_header() {
        let edited = set("version = 2\n", &KEY, "x".into()).unwrap() + "theirs = 1\n";
        assert_eq!(
            withdraw(&edited),
            "version = 2\n[plugins.\"a.b\"]\ntheirs = 1\n"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_keys_are_withdrawn_to_the_byte(
            text in r"((\[[ab](\.[ab])?\]|[abk](\.k)? = [12]|# c|)\r?\n){0,6}(z = 1)?",
            keys in prop::collection::vec(prop::collection::vec("[abk]", 1..4), 1..4),
        ) {
            let mut edited = text.clone();
            for key in &keys {
                let key = Vec::from_iter(key.iter().map(String::as_str));
                edited = set(&edited, &key, 3.into()).unwrap_or(edited);
            }
            prop_assert_eq!(withdraw(&edited), text);
        }
    }
}
