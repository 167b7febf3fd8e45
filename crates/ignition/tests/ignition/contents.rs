use std::io::Write;

use millwright_ignition::data_url::{self, Error};
use millwright_ignition::{Budget, ContentError, Resource};

#[test]
fn data_urls_are_as_strict_as_ignitions() {
    for (url, expected) in [
        ("data:,", Ok("")),
        ("data:;base64,", Ok("")),
        ("data:,a+b%20c%2B?%0a", Ok("a+b c+?\n")),
        ("data:text/plain;charset=utf8;base64,YQ==", Ok("a")),
        ("data:;base64,YR==", Ok("a")),
        ("data:x-a/;b=\"c, \\\"d\",e", Ok("e")),
        (r#"data:;a="\x41\101\u00e9\n",e"#, Ok("e")),
        (r#"data:;a="\8",e"#, Err(Error::Header)),
        (r#"data:;a="\ud800",e"#, Err(Error::Header)),
        ("DATA:,a", Err(Error::Header)),
        ("data:a", Err(Error::Header)),
        ("data:base64,YQ==", Err(Error::Header)),
        ("data:font/a,a", Err(Error::Header)),
        ("data:text/plain; charset=utf-8,a", Err(Error::Header)),
        ("data:;base64;a=b,YQ==", Err(Error::Header)),
        ("data:;base64,YQ", Err(Error::Base64)),
        ("data:;base64, YQ==", Err(Error::Base64)),
        ("data:;base64,YQ==\n", Err(Error::LineBreak(17))),
        ("data:,a b", Err(Error::Unescaped(7))),
        ("data:,a#b", Err(Error::Unescaped(7))),
        ("data:,é", Err(Error::Unescaped(6))),
        ("data:,100%", Err(Error::Escape(9))),
    ] {
        assert_eq!(
            data_url::decode(url),
            expected.map(|it| it.as_bytes().to_vec()),
            "{url}"
        );
    }
}

fn gzipped(bytes: &[u8]) -> Resource {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    Resource {
        compression: Some("gzip".into()),
        ..Resource::inline(&encoder.finish().unwrap())
    }
}

#[test]
fn one_budget_bounds_all_resources_together() {
    let budget = &mut Budget::new(2001);
    assert_eq!(gzipped(&[0; 1000]).bytes(budget), Ok(Some(vec![0; 1000])));
    assert_eq!(
        Resource::inline(&[0; 1000]).bytes(budget),
        Ok(Some(vec![0; 1000]))
    );
    assert_eq!(
        gzipped(b"ab").bytes(budget),
        Err(ContentError::TooLarge(2001))
    );
}

#[test]
fn a_hash_is_held_against_the_decompressed_bytes() {
    let hash_of_a = "sha256-ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";
    for (bytes, expected) in [(b"a", None), (b"b", Some(ContentError::Hash))] {
        let mut resource = gzipped(bytes);
        resource.verification.hash = Some(hash_of_a.into());
        assert_eq!(resource.bytes(&mut Budget::new(10)).err(), expected);
    }
}

#[test]
fn plain_bytes_are_not_taken_for_gzip() {
    let resource = Resource {
        compression: Some("gzip".into()),
        ..Resource::inline(b"plain text, long enough")
    };
    assert_eq!(
        resource.bytes(&mut Budget::new(100)),
        Err(ContentError::Gzip)
    );
}
