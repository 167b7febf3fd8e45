//! Whether the OS asks for a reboot.

use super::folder::Folder;

#[test]
fn debian_asks_by_a_file_and_names_its_packages_in_another() {
    let folder = Folder::bare();
    assert_eq!(folder.open().reboot_required(false).unwrap(), None);
    folder.write("/run/reboot-required", "");
    folder.write(
        "/run/reboot-required.pkgs",
        "linux-base\r\ndbus\nlinux-base\n",
    );
    assert_eq!(
        folder.open().reboot_required(false).unwrap().unwrap(),
        "the update of dbus, linux-base"
    );
}

/// <https://github.com/rpm-software-management/dnf-plugins-core/blob/4.10.1/plugins/needs_restarting.py>
#[test]
fn an_error_of_dnfs_is_no_request() {
    let folder = Folder::bare();
    folder.write("/usr/bin/dnf", "");
    for (answer, expected) in [
        (Ok("Reboot should not be necessary."), Some(false)),
        (
            Err("  * kernel\n\nReboot is required to fully utilize these updates."),
            Some(true),
        ),
        (Err("No such command: needs-restarting."), None),
    ] {
        let (host, _) = folder.open_with(move |_, _| Some(answer.map(String::from)));
        assert_eq!(
            host.reboot_required(false).ok().map(|why| why.is_some()),
            expected
        );
    }
}
