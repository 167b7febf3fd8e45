//! Environment files, the only way in which a setting reaches a unit. A value stays one value, both
//! to systemd's `EnvironmentFile=` and to a shell that sources the file.

/// One line for each variable. Control characters, which no setting has a use for, become spaces.
pub(crate) fn file<'a>(variables: impl IntoIterator<Item = (&'static str, &'a str)>) -> String {
    let mut text = String::new();
    for (name, value) in variables {
        text.extend([name, "=\""]);
        for char in value.chars() {
            match char {
                '"' | '\\' | '$' | '`' => text.extend(['\\', char]),
                _ if char.is_control() => text.push(' '),
                _ => text.push(char),
            }
        }
        text.push_str("\"\n");
    }
    text
}
