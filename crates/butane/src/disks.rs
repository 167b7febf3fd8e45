//! `boot_device` and `grub`. The partitions are those of a CoreOS image, which a mirror must repeat:
//! <https://docs.fedoraproject.org/en-US/fedora-coreos/storage/>.

use serde_json::{Value, json};

use crate::translate::{Translator, complete, each};
use crate::units::HEADING;

/// A partition's label, its size in MiB, and its type.
type Partition = (&'static str, Option<u32>, Option<&'static str>);

const BIOS: Partition = (
    "bios",
    Some(1),
    Some("21686148-6449-6E6F-744E-656564454649"),
);
const PREP: Partition = (
    "prep",
    Some(4),
    Some("9E1A2D38-C612-4316-AA26-8B49521E5A8B"),
);
const RESERVED: Partition = (
    "reserved",
    Some(1),
    Some("8DA63339-0007-60C0-C436-083AC8230908"),
);
const ESP: Partition = (
    "esp",
    Some(127),
    Some("C12A7328-F81F-11D2-BA4B-00A0C93EC93B"),
);
const BOOT: Partition = ("boot", Some(384), None);
const ROOT: Partition = ("root", None, None);

impl Translator<'_> {
    pub(crate) fn boot_device(&mut self, config: &mut Value) {
        let boot = self.take(config, "", "bootDevice", 3);
        let boot = self.object(boot, "boot_device", &["layout", "luks", "mirror"]);
        let mut keys = vec!["tang", "threshold", "tpm2"];
        keys.extend((self.spec.fcos >= 5).then_some("discard"));
        keys.extend(
            ["cex", "device"]
                .into_iter()
                .filter(|_| self.spec.fcos >= 6),
        );
        let luks = self.object(boot["luks"].clone(), "boot_device.luks", &keys);
        let mirror = self.object(boot["mirror"].clone(), "boot_device.mirror", &["devices"]);
        let devices = self.list(&mirror["devices"], "boot_device.mirror.devices");
        let disk = self.text(&luks["device"], "boot_device.luks.device");
        let layout = self.text(&boot["layout"], "boot_device.layout");

        let by_label = || "/dev/disk/by-partlabel/root".to_owned();
        let (firmware, mut root) = match (layout.unwrap_or("x86_64"), disk) {
            ("x86_64", _) => (Some([BIOS, ESP]), by_label()),
            ("aarch64", _) => (Some([RESERVED, ESP]), by_label()),
            ("ppc64le", _) => (Some([PREP, RESERVED]), by_label()),
            ("s390x-virt", _) => (None, by_label()),
            ("s390x-eckd", Some(disk)) if disk.starts_with("/dev/dasd") => {
                (None, format!("{disk}2"))
            }
            ("s390x-zfcp", Some(disk)) if disk.starts_with("/dev/sd") => (None, format!("{disk}4")),
            _ => {
                let message = "must be x86_64, aarch64, ppc64le or s390x-virt; or s390x-eckd or s390x-zfcp, with a luks.device of that type";
                return self.refuse("invalid-value", "boot_device.layout", message);
            }
        };
        match (devices.len(), firmware) {
            (0, _) => {}
            (2..=64, Some(firmware)) => {
                mirror_disks(config, devices, firmware);
                root = "/dev/md/md-root".into();
            }
            _ => {
                let message = "needs 2 to 64 devices, and a layout other than s390x's";
                return self.refuse("invalid-value", "boot_device.mirror", message);
            }
        }
        let is_encrypted =
            luks["tpm2"] == true || !luks["tang"][0].is_null() || luks["cex"]["enabled"] == true;
        if is_encrypted {
            let mut volume =
                json!({"name": "root", "label": "luks-root", "device": root, "wipeVolume": true});
            for (key, value) in luks.as_object().into_iter().flatten() {
                match key.as_str() {
                    "device" => {}
                    "cex" | "discard" => volume[key] = value.clone(),
                    _ => volume["clevis"][key] = value.clone(),
                }
            }
            complete(config, json!({"storage": {"luks": [volume]}}));
            root = "/dev/mapper/root".into();
        } else if luks.get("tpm2").is_some_and(|value| !value.is_boolean()) {
            self.refuse(
                "wrong-type",
                "boot_device.luks.tpm2",
                "must be true or false",
            );
        }
        if is_encrypted || !devices.is_empty() {
            add_filesystem(config, &root, "xfs", "root");
        }
    }

    pub(crate) fn grub(&mut self, config: &mut Value) {
        let grub = self.take(config, "", "grub", 5);
        let grub = self.object(grub, "grub", &["users"]);
        let (mut names, mut passwords) = (Vec::new(), String::new());
        for (index, user) in self.list(&grub["users"], "grub.users").iter().enumerate() {
            let at = format!("grub.users[{index}]");
            let user = self.object(user.clone(), &at, &["name", "passwordHash"]);
            let [name, hash] =
                ["name", "passwordHash"].map(|key| user[key].as_str().unwrap_or_default());
            let is_plain = |char: char| char.is_ascii_alphanumeric() || "._-".contains(char);
            if [name, hash]
                .iter()
                .any(|word| word.is_empty() || !word.chars().all(is_plain))
            {
                let message = "needs a name and a password_hash of letters, digits and ._-";
                self.refuse("invalid-value", &at, message);
            }
            passwords += &format!("password_pbkdf2 {name} {hash}\n");
            names.push(name.to_owned());
        }
        if !names.is_empty() {
            let text = format!(
                "{HEADING}\n\nset superusers=\"{}\"\n{passwords}",
                names.join(" ")
            );
            let mut part = json!({});
            self.embed(text.as_bytes(), &mut part);
            let storage = json!({
                "files": [{"path": "/boot/grub2/user.cfg", "append": [part]}],
                "filesystems": [{"device": "/dev/disk/by-label/boot", "format": "ext4", "path": "/boot"}],
            });
            complete(config, json!({"storage": storage}));
        }
    }

    /// Up to its spec 4.19, Butane chooses the cipher for a machine in FIPS mode.
    pub(crate) fn fips_ciphers(&self, config: &mut Value) {
        if self.spec.openshift > Some(19) {
            return;
        }
        for (_, volume) in each(config, "storage.luks[]") {
            let options = volume["options"].as_array().into_iter().flatten();
            let mut flags = options.filter_map(|option| option.as_str()?.split('=').next());
            if !flags.any(|flag| matches!(flag, "-c" | "--cipher")) {
                complete(
                    volume,
                    json!({"options": ["--cipher", "aes-cbc-essiv:sha256"]}),
                );
            }
        }
    }
}

fn mirror_disks(config: &mut Value, devices: &[Value], firmware: [Partition; 2]) {
    let member = |label: &str, number: usize| format!("/dev/disk/by-partlabel/{label}-{number}");
    for (number, device) in (1..).zip(devices) {
        let partition = |(label, size, type_): Partition| {
            let mut partition = json!({"label": format!("{label}-{number}")});
            complete(&mut partition, json!({"sizeMiB": size, "typeGuid": type_}));
            partition
        };
        let standard = Vec::from_iter(firmware.into_iter().chain([BOOT, ROOT]).map(partition));
        let disk = json!({"device": device, "wipeTable": true, "partitions": standard});
        complete(config, json!({"storage": {"disks": [disk]}}));
        // Their order gives the partitions their numbers.
        for (_, disk) in each(config, "storage.disks[]") {
            let place = |own: &Value| {
                standard
                    .iter()
                    .position(|other| other["label"] == own["label"])
            };
            let is_this = disk["device"] == *device;
            if let Some(Value::Array(partitions)) = disk.get_mut("partitions").filter(|_| is_this) {
                partitions.sort_by_key(|own| place(own).unwrap_or(usize::MAX));
            }
        }
        if firmware.contains(&ESP) {
            add_filesystem(
                config,
                &member("esp", number),
                "vfat",
                &format!("esp-{number}"),
            );
        }
    }
    let array = |label: &str| {
        let members = Vec::from_iter((1..=devices.len()).map(|number| member(label, number)));
        json!({"name": format!("md-{label}"), "level": "raid1", "devices": members})
    };
    let mut boot = array("boot");
    // With its metadata at the end, the boot loader can read a member as a plain file system.
    boot["options"] = json!(["--metadata=1.0"]);
    complete(config, json!({"storage": {"raid": [boot, array("root")]}}));
    add_filesystem(config, "/dev/md/md-boot", "ext4", "boot");
}

fn add_filesystem(config: &mut Value, device: &str, format: &str, label: &str) {
    let filesystem =
        json!({"device": device, "format": format, "label": label, "wipeFilesystem": true});
    complete(config, json!({"storage": {"filesystems": [filesystem]}}));
}
