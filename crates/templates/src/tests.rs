use millwright_ignition::data_url;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

const PATH: &str = "common/_base/files/a.yaml";

fn render(files: &[(&str, &str)], platform: Value, more: Value) -> Result<Vec<Config>, Error> {
    let roles = ["common", "master", "worker", "arbiter"]
        .map(|role| (format!("{role}/00-{role}/OWNERS"), vec![]));
    let files = files
        .iter()
        .map(|(path, text)| ((*path).into(), text.as_bytes().into()));
    let templates = Templates {
        folder: "t".into(),
        files: files.chain(roles).collect(),
    };
    let mut spec = more;
    spec["infra"]["metadata"] = json!({});
    spec["infra"]["spec"] = json!({});
    spec["infra"]["status"]["platformStatus"] = platform;
    templates.render(&Values {
        spec: &serde_json::from_value(spec).unwrap(),
        pull_secret: "{}",
        tls_min_version: "VersionTLS12",
        tls_cipher_suites: &["A", "B"],
    })
}

fn file(path: &str, text: &str) -> String {
    format!("path: {path}\nmode: 0600\ncontents:\n  inline: |-\n    {text}\n")
}

fn files(config: &Config) -> Vec<String> {
    let text = |file: &millwright_ignition::File| {
        data_url::decode(file.contents.source.as_ref().unwrap()).unwrap()
    };
    let files = config.ignition.storage.files.iter();
    files
        .map(|file| format!("{} {}", file.path, String::from_utf8(text(file)).unwrap()))
        .collect()
}

fn error(template: &str) -> String {
    let outcome = render(&[(PATH, template)], json!({"type": "None"}), json!({}));
    outcome.err().expect(template).to_string()
}

#[test]
fn a_later_layer_replaces_removes_or_leaves_a_template_of_the_same_name() {
    let [a, b, c, metal, own] = [
        ("/a", "base"),
        ("/b", "base"),
        ("/c", "base"),
        ("/a", "metal"),
        ("/d", "own"),
    ]
    .map(|(path, text)| file(path, text));
    let templates = [
        (PATH, &*a),
        ("common/_base/files/b.yaml", &b),
        ("common/_base/files/c.yaml", &c),
        ("common/baremetal/files/a.yaml", &metal),
        ("common/aws/files/a.yaml", "{{never read}}"),
        ("common/on-prem/files/b.yaml", ""),
        ("common/sno/files/c.yaml", "{{if false}}x{{end}}\n"),
        ("worker/00-worker/_base/files/a.yaml", &own),
        (
            "worker/01-worker-more/_base/units/a.yaml",
            "name: a.service\nenabled: true",
        ),
        (
            "worker/01-worker-more/_base/units/b.yaml",
            "name: a.service\ndropins: [{name: b.conf, contents: ''}]",
        ),
        ("worker/01-worker-more/sno/extensions/usbguard", "x"),
    ];
    let single = json!({"infra": {"status": {"controlPlaneTopology": "SingleReplica"}}});
    let [master, worker, more] =
        &render(&templates, json!({"type": "BareMetal"}), single).unwrap()[..]
    else {
        panic!("the arbiter is only for its own topology")
    };
    assert_eq!(files(master), ["/a metal", "/c base"]);
    assert_eq!(files(worker), ["/d own", "/c base"]);
    assert_eq!(master.ignition.storage.files[0].mode, Some(0o600));
    let unit = &more.ignition.systemd.units[0];
    assert_eq!(
        (unit.enabled, unit.dropins.len(), files(more).len()),
        (Some(true), 1, 0)
    );
    assert_eq!(more.extensions, ["usbguard"]);
}

#[test]
fn fields_and_functions_are_those_that_go_would_have() {
    let more = json!({
        "proxy": {}, "images": {"aKey": "r/a"}, "cloudProviderConfig": "a\r\nb\rc",
        "infra": {"status": {"apiServerInternalURI": "https://[fd00::1]"}},
    });
    let platform = json!({"type": "VSphere", "vsphere": {"apiServerInternalIPs": ["1", "2"]}});
    for (template, expected) in [
        ("{{if .Proxy}}set<{{.Proxy.HTTPProxy}}>{{end}}", "set<>"),
        ("{{.Images.aKey}} {{index .Images \"aKey\"}}", "r/a r/a"),
        (
            "{{$u := .Infra.Status.APIServerInternalURL}}{{urlHost $u}} {{urlPort $u}}",
            "fd00::1 443",
        ),
        (
            "{{range $i, $ip := onPremPlatformAPIServerInternalIPs .}}{{$i}}={{$ip}};{{end}}",
            "0=1;1=2;",
        ),
        (
            "{{len (onPremPlatformIngressIPs .)}} {{isOpenShiftManagedDefaultLB .}} {{cloudProvider .}}",
            "0 true external",
        ),
        (
            "{{if and .Network .Network.MTUMigration}}{{cloudProvider}}{{else}}{{`{{.Later}}`}}{{end}}",
            "{{.Later}}",
        ),
        (
            "{{join .TLSCipherSuites \",\"}}\n{{.CloudProviderConfig | indent 4}}",
            "A,B\na\nb\nc",
        ),
    ] {
        for text in [
            file("/a", template),
            format!("\u{feff}{}", file("/a", template).replace('\n', "\r\n")),
        ] {
            let configs = render(&[(PATH, &text)], platform.clone(), more.clone()).unwrap();
            assert_eq!(files(&configs[0]), [format!("/a {expected}")]);
        }
    }
}

#[test]
fn a_bad_template_is_named_with_its_line() {
    for (action, expected) in [
        ("{{if}}", "does not parse"),
        (
            "{{if false}}{{nonsense .}}{{end}}",
            "unknown function nonsense",
        ),
        ("{{.Nonsense}}", "asks for nonsense"),
        ("{{.Proxy.HTTPProxy}}", "prints a value"),
        (
            "{{onPremPlatformIngressIPs .}}",
            "only for platforms on premises",
        ),
        ("{{range 999999999999}}{{end}}", "does not end"),
        (
            "{{define \"a\"}}{{template \"a\"}}{{end}}{{template \"a\"}}",
            "does not end",
        ),
        (
            "{{$a := \"x\"}}{{range 99}}{{$a = print $a $a}}{{end}}",
            "past the limit",
        ),
        (
            "{{range 9999}}{{printf \"%60000s\" \"\"}}{{end}}",
            "past the limit",
        ),
        ("{{indent 999999999999 \"\"}}", "wrong arguments"),
    ] {
        let said = error(&file("/a", action));
        assert!(
            said.starts_with(&format!("t/{PATH}:5: ")) && said.contains(expected),
            "{said}"
        );
    }
    let said = error("{{/* one\ntwo */ -}}\npath: /a\n{{if true -}}\nmode: x\n{{end}}");
    assert!(said.starts_with(&format!("t/{PATH}:5: mode")), "{said}");
}

#[test]
fn a_block_ends_as_its_file_does() {
    for (end, expected) in [("", "/a b"), ("\n", "/a b\n"), ("\n    ", "/a b\n")] {
        let text = format!("path: /a\ncontents:\n  inline: |\n    b{end}");
        let configs = render(&[(PATH, &text)], json!({"type": "None"}), json!({})).unwrap();
        assert_eq!(files(&configs[0]), [expected]);
    }
}

#[test]
fn the_layer_for_a_clusters_own_dns_counts_only_if_it_can_run() {
    let hosted =
        json!({"dnsType": "ClusterHosted", "clusterHosted": {"apiLoadBalancerIPs": ["1"]}});
    let platform = json!({"type": "GCP", "gcp": {"cloudLoadBalancerConfig": hosted}});
    for (argument, expected) in [(" .", &["/a 1"][..]), ("", &[])] {
        let text = file(
            "/a",
            &format!("{{{{index (cloudPlatformAPILoadBalancerIPs{argument}) 0}}}}"),
        );
        let templates = [("common/cloud-platform-alt-dns/files/a.yaml", &*text)];
        assert_eq!(
            files(&render(&templates, platform.clone(), json!({})).unwrap()[0]),
            expected
        );
    }
}

#[test]
fn a_setting_cannot_add_lines_of_its_own() {
    let outcome = render(
        &[],
        json!({"type": "None"}),
        json!({"networkType": "a\npath: /b"}),
    );
    assert!(outcome.err().unwrap().message.contains("spec.networkType"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_template_renders_or_names_a_line(
        text in r#"(\{\{-? ?(if|range|with|else|end|index|slice|join|indent|len|\$a :=|)( (\.|\.Images|\.TLSCipherSuites|\$a|-1|3|"é"|\(len \.\))){0,3}\}\}|path: /a|contents: |é|- |\n|\x00){0,8}"#,
    ) {
        if let Err(error) = render(&[(PATH, &text)], json!({"type": "None"}), json!({})) {
            prop_assert!(error.line.is_some(), "{error}");
        }
    }
}
