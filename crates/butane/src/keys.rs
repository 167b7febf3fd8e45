//! Butane's keys are Ignition's in snake case, and some of its own.

/// The keys whose values are numbers or booleans. Any other value is text, however it is written.
const TYPED: &str = "dir_mode discard enabled file_mode fips gid hard http_response_headers \
    http_total id mask mode needs_network no_create_home no_log_init no_user_group number overwrite \
    resize rootful should_exist size_mib spares start_mib system threshold tpm2 uid wipe_filesystem \
    wipe_partition_entry wipe_table wipe_volume with_mount_unit";

pub(crate) fn is_typed(key: &str) -> bool {
    TYPED.split_whitespace().any(|typed| typed == key)
}

pub(crate) fn camel_case(key: &str) -> String {
    let key = key.replace("_mib", "MiB");
    let mut words = key.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |mut all, word| {
        let mut letters = word.chars();
        all.extend(letters.next().map(|first| first.to_ascii_uppercase()));
        all + letters.as_str()
    })
}

pub(crate) fn snake_case(key: &str) -> String {
    let mut snake = String::new();
    for letter in key.replace("MiB", "_mib").chars() {
        snake.extend(letter.is_ascii_uppercase().then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The field of the source from which one of the MachineConfig comes.
pub(crate) fn source_field(field: &str) -> String {
    match (
        field.strip_prefix("spec.config"),
        field.strip_prefix("spec"),
    ) {
        (Some(rest), _) => snake_case(rest.trim_start_matches('.')),
        (_, Some(rest)) => format!("openshift{}", snake_case(rest)),
        _ => field.into(),
    }
}
