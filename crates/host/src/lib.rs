//! One machine's files, units, users and reboots, changed through a journal.
