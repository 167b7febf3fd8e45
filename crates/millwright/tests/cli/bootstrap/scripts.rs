//! The generated units and scripts, as `apply` lays them out, before a real shell and systemd.
//!
//! The scripts find stand-ins for the programs that would look at or change the machine.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use super::{SETTINGS, Site};

fn machine(settings: &str) -> Site {
    let site = Site::new(settings);
    for folder in ["root", "bin"] {
        fs::create_dir(site.path(folder)).unwrap();
    }
    site.run("apply --root root --pool master in").unwrap();
    for tool in ["install", "rm"] {
        symlink(format!("/usr/bin/{tool}"), site.path("bin").join(tool)).unwrap();
    }
    site
}

fn on_aws() -> Site {
    machine(&SETTINGS.replace("type: None", "type: AWS"))
}

impl Site {
    /// Runs shell commands with only `bin` on the path, and gives what they print.
    fn shell(&self, commands: &str) -> String {
        let mut shell = Command::new("/bin/sh");
        shell
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("RUNTIME_DIRECTORY", ".");
        let output = shell
            .current_dir(self.path(""))
            .args(["-ec", commands])
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a generated script after `prelude`, and gives the environment file that it leaves.
    fn environment(&self, prelude: &str, script: &str) -> String {
        self.shell(&format!(
            "{prelude}\n. root/etc/kubernetes/scripts/{script}.sh"
        ));
        fs::read_to_string(self.path("env")).unwrap()
    }

    fn program(&self, name: &str, body: &str) {
        self.write(name, format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
}

#[test]
fn hostile_characters_in_a_setting_stay_text() {
    let url = r#"http://u:'"$(x)`x`${HOME}%25h;&|@proxy:3128"#;
    let direct = r#"a\,b"c,d\"#;
    let settings = SETTINGS
        .replace(
            "http://proxy.example.com:3128",
            &serde_json::to_string(url).unwrap(),
        )
        .replace(
            "noProxy: .example.com",
            &format!("noProxy: {}", serde_json::to_string(direct).unwrap()),
        );
    let printed = machine(&settings)
        .shell(r#". root/etc/mco/proxy.env; printf '%s\n' "$HTTPS_PROXY" "$NO_PROXY""#);
    let expected = r#".cluster.local,.svc,10.128.0.0/14,127.0.0.1,172.30.0.0/16,a\,api-int.lab.example.com,b"c,d\,localhost"#;
    assert_eq!(printed, format!("{url}\n{expected}\n"));
}

#[test]
fn systemd_finds_no_fault_in_the_units() {
    let site = on_aws();
    for program in [
        "usr/bin/kubelet",
        "usr/bin/millwright",
        "bin/sh",
        "bin/mkdir",
    ] {
        site.program(&format!("root/{program}"), "");
    }
    site.write("root/usr/lib/systemd/system/sysinit.target", "[Unit]\n");
    let units = [
        "kubelet",
        "millwright-agent",
        "millwright-aws-identity",
        "millwright-first-boot",
        "millwright-trust",
    ];
    let mut verify = Command::new("systemd-analyze");
    verify
        .args(["verify", "--man=no", "--root"])
        .arg(site.path("root"))
        .args(units.map(|it| format!("{it}.service")));
    let output = verify.output().expect("systemd-analyze is needed");
    assert_eq!(
        (
            output.status.code(),
            &*String::from_utf8_lossy(&output.stderr)
        ),
        (Some(0), "")
    );
}

#[test]
fn automatic_reservations_grow_with_the_machine() {
    let site = machine(SETTINGS);
    for (gibibytes, cores, memory, cpu) in [
        (2_u64, 1, 512, 60),
        (16, 4, 2662, 80),
        (256, 64, 12165, 230),
    ] {
        let pages = gibibytes << 18;
        let prelude = format!(
            "getconf() {{ case $1 in _PHYS_PAGES) echo {pages};; PAGESIZE) echo 4096;; *) echo {cores};; esac; }}
            NODE_SIZING_ENABLED=true; set worker"
        );
        assert_eq!(
            site.environment(&prelude, "kubelet-environment"),
            format!("SYSTEM_RESERVED_MEMORY={memory}Mi\nSYSTEM_RESERVED_CPU={cpu}m\n")
        );
    }
}

#[test]
fn only_openshifts_kubelet_gives_its_node_a_role() {
    let site = machine(SETTINGS);
    assert_eq!(
        site.environment("ID=debian; set worker", "kubelet-environment"),
        ""
    );
    assert_eq!(
        site.environment(
            "ID=rhcos OPENSHIFT_VERSION=4.18; set worker",
            "kubelet-environment"
        ),
        "KUBELET_ROLE_ARGS=--node-labels=node-role.kubernetes.io/worker=,node.openshift.io/os_id=rhcos\n"
    );
}

#[test]
fn the_aws_identity_outlasts_a_failure_and_an_answer_that_is_no_name() {
    let prelude = r#"AWS_EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1:1/
        attempt=1
        sleep() { attempt=$((attempt + 1)); [ "$attempt" -le 3 ]; }
        curl() {
            case "$attempt $*" in
            1*) return 7 ;;
            *PUT*1:1/latest/api/token) echo TOKEN ;;
            2*) printf 'a\nEVIL=1' ;;
            *TOKEN*/local-hostname) echo 'ip-10-0-0-1.one.example two.example' ;;
            *TOKEN*/placement/availability-zone) echo eu-west-2a ;;
            *TOKEN*/instance-id) echo i-0abc ;;
            esac
        }"#;
    assert_eq!(
        on_aws().environment(prelude, "aws-identity"),
        "KUBELET_NODE_NAME=ip-10-0-0-1.one.example\nKUBELET_PROVIDERID=aws:///eu-west-2a/i-0abc\n"
    );
}

#[test]
fn on_debian_the_trust_store_follows_the_bundle_both_ways() {
    let site = machine(SETTINGS);
    site.program(
        "bin/update-ca-certificates",
        r#"read -r line <store/copy.crt; echo "$line;$*""#,
    );
    for (bundle, expected) in [("", ""), ("one\n", "one;\n"), ("", ";--fresh\n"), ("", "")] {
        site.write("bundle.crt", bundle);
        assert_eq!(
            site.shell("/bin/sh root/etc/kubernetes/scripts/trust.sh bundle.crt store/copy.crt"),
            expected
        );
    }
}
