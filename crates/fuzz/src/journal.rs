//! The journal that a machine recovers from after a crash.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use millwright_host::Host;

const HOME: &str = "etc/machine-config-daemon/millwright";
const LIVE: [&str; 3] = ["etc/a", "etc/b", "etc/d/c"];
const TEMPORARY: [&str; 3] = [
    "etc/.millwright-1-0.old",
    "etc/.millwright-1-1.new",
    "etc/.millwright-1-2.old/c",
];

pub(crate) fn run(bytes: &[u8]) -> bool {
    recover("spare.json", bytes) & recover("swapping.json", bytes)
}

fn recover(name: &str, journal: &[u8]) -> bool {
    let scratch = tempfile::tempdir().unwrap();
    let (root, outside) = (scratch.path().join("root"), scratch.path().join("outside"));
    let put = |path: std::path::PathBuf, contents: &[u8]| {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    };
    for path in LIVE.iter().chain(&TEMPORARY) {
        put(root.join(path), path.as_bytes());
    }
    put(root.join(HOME).join(name), journal);
    put(outside.join("a"), b"outside");
    symlink("../../outside", root.join("etc/link")).unwrap();
    let mode = || fs::metadata(&outside).unwrap().permissions().mode();
    let before = mode();

    let is_open = Host::open(&root).is_ok();

    assert_eq!(fs::read(outside.join("a")).unwrap(), b"outside");
    assert_eq!(
        (mode(), fs::read_dir(&outside).unwrap().count()),
        (before, 1)
    );
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 2);
    if is_open {
        assert!(!root.join(HOME).join(name).exists());
    }
    if name == "spare.json" {
        for path in LIVE {
            assert_eq!(fs::read(root.join(path)).unwrap(), path.as_bytes());
        }
    }
    is_open
}
