//! The parsers of one line of text.

use millwright_ignition::{Version, data_url as url};
use millwright_render::effect::split_arguments;

pub(crate) fn accept(bytes: &[u8]) -> bool {
    let header = String::from_utf8_lossy(bytes);
    let chosen = crate::accept::negotiate(&header);
    assert_eq!(
        crate::accept::negotiate(&header.to_ascii_uppercase()),
        chosen
    );
    assert_eq!(
        crate::accept::negotiate(&format!("*/*;q=0.1,{header}")),
        chosen
    );
    // Nothing can be wanted more than this, and the first of equals wins.
    let first = format!("application/vnd.coreos.ignition+json;version=3.1.0,{header}");
    assert_eq!(crate::accept::negotiate(&first), Some(Version::V3_1));
    chosen.is_some()
}

pub(crate) fn data_url(bytes: &[u8]) -> bool {
    assert_eq!(url::decode(&url::encode(bytes)).unwrap(), bytes);
    let text = String::from_utf8_lossy(bytes);
    match url::decode(&text) {
        Ok(contents) => {
            assert!(contents.len() < text.len());
            assert!(
                text.bytes()
                    .all(|it| it.is_ascii() && it != b'\n' && it != b'\r')
            );
            return true;
        }
        Err(url::Error::Escape(at)) => assert!(text[at..].starts_with('%')),
        Err(url::Error::LineBreak(at)) => assert!(text[at..].starts_with(['\n', '\r'])),
        Err(url::Error::Unescaped(at)) => assert!(!text.as_bytes()[at].is_ascii_alphanumeric()),
        Err(_) => {}
    }
    false
}

/// What a render accepts is joined into one line of a boot entry, and must read back from it.
pub(crate) fn kernel_arguments(bytes: &[u8]) -> bool {
    let entries = Vec::from_iter(String::from_utf8_lossy(bytes).split('|').map(String::from));
    let Some(rendered) = crate::ignition::render([serde_json::json!({"kernelArguments": entries})])
    else {
        return false;
    };
    let arguments = rendered.effect.os.kernel_arguments;
    let line = arguments.join(" ");
    assert!(!line.contains(['\n', '\r', '\0']));
    assert_eq!(Vec::from_iter(split_arguments(&line)), arguments);
    assert_eq!(
        split_arguments(&format!("{line} next")).last().unwrap(),
        "next"
    );
    true
}
