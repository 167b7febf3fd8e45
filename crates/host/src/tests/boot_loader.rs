//! Kernel arguments on Red Hat's family. Debian's GRUB is tested on the kubeadm cluster.

use std::sync::{Arc, Mutex};

use millwright_render::effect::Os;

use super::folder::Folder;

/// What grubby makes of an entry's options. It takes out each argument of a name that it is given
/// to remove or to add, and appends the new: `update_args` in
/// <https://src.fedoraproject.org/rpms/grubby/blob/f40/f/grubby-bls>
pub(super) fn grubby(options: &str, remove: &str, add: &str) -> String {
    let name = |word: &str| word.split('=').next().map(String::from);
    let goes = |word: &&str| {
        let is_removed = |given: &str| *word == given || name(word).as_deref() == Some(given);
        remove.split_whitespace().any(is_removed)
            || add
                .split_whitespace()
                .any(|given| name(given) == name(word))
    };
    let kept = options.split_whitespace().filter(|word| !goes(word));
    Vec::from_iter(kept.chain(add.split_whitespace())).join(" ")
}

fn os(arguments: &str) -> Os {
    Os {
        kernel_arguments: arguments.split_whitespace().map(String::from).collect(),
        ..Os::default()
    }
}

#[test]
fn grubby_keeps_the_machines_own_arguments_of_the_same_name_and_goes_back_to_them() {
    let own = "ro quiet console=tty0";
    let (folder, entry) = (Folder::bare(), Arc::new(Mutex::new(own.to_owned())));
    folder.write("/usr/sbin/grubby", "");
    let edited = entry.clone();
    let (host, _) = folder.open_with(move |command, _| {
        let flags = command.strip_prefix("grubby --update-kernel=ALL --remove-args=")?;
        let (remove, add) = flags.split_once(" --args=")?;
        let mut options = edited.lock().unwrap();
        *options = grubby(&options, remove, add);
        Some(Ok(String::new()))
    });
    let boot = || {
        folder.write("/proc/cmdline", &entry.lock().unwrap());
        folder.read("/proc/cmdline")
    };
    boot();
    let (none, some) = (os(""), os("console=ttyS0 nosmt"));
    let (old, new) = host.stage("a", &none, &some).unwrap().unwrap();
    assert_eq!(boot(), own, "a boot before the drain changes nothing");
    assert!(host.runs(&old).unwrap() && !host.runs(&new).unwrap());

    (0..2).for_each(|_| host.release(&new).unwrap());
    assert_eq!(boot(), format!("{own} console=ttyS0 nosmt"));
    assert!(host.runs(&new).unwrap() && !host.runs(&old).unwrap());
    let withdrawn = host.stage("b", &some, &none).unwrap().unwrap().1;
    for id in [old, withdrawn] {
        host.release(&new).unwrap();
        host.boot_next(&id).unwrap();
        assert_eq!(boot(), own);
    }
}

#[test]
fn what_a_shell_would_read_or_an_unknown_boot_loader_is_refused() {
    let folder = Folder::bare();
    let refusal = |argument| {
        let (host, calls) = folder.open_with(|_, _| None);
        let error = host.stage("a", &os(""), &os(argument)).unwrap_err();
        assert!(error.is_refusal() && calls.all().is_empty());
        error.to_string()
    };
    assert!(refusal("nosmt").contains("an unknown boot loader"));
    folder.write("/usr/sbin/grubby", "");
    for argument in ["a=$(id)", "a=`id`", "a;b", "--title=a", "a/b=1"] {
        assert!(
            refusal(argument).contains("GRUB is given only"),
            "{argument}"
        );
    }
}
