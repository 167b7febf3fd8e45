//! Files in which only some lines are ours. The others keep their bytes and their order.

use std::path::Path;

use super::Draft;
use crate::error::{Result, refuse};
use crate::ledger::{Record, Was};
use crate::node::{Access, File, Node, Shape};

impl Draft<'_> {
    /// Makes sure that there is a file to add lines to.
    pub(crate) fn share(&mut self, place: &Path, access: Access) -> Result<()> {
        self.check_allowed(place)?;
        self.claim_parents(place)?;
        self.shared.insert(place.into());
        match self.view.shape(place)? {
            Shape::Absent => {
                let node = self.within_our_power(Node::file(b"", access));
                self.view.put(place, node)?;
            }
            Shape::File if self.lingering.contains(place) => {}
            Shape::File => return Ok(()),
            _ => return refuse(format!("{place:?} is not a regular file")),
        }
        let record = Record::new(place, None, Was::AbsentShared);
        self.ledger.places.entry(place.into()).or_insert(record);
        Ok(())
    }

    /// Changes the lines of a file, if there is one. Each line has its ending.
    pub(crate) fn edit(
        &mut self,
        place: &Path,
        change: impl FnOnce(&mut Vec<Vec<u8>>),
    ) -> Result<()> {
        let Node::File(file) = self.view.node(place)? else {
            return Ok(());
        };
        let mut lines = lines(&file.contents).map(<[u8]>::to_vec).collect();
        change(&mut lines);
        self.view.put(
            place,
            Node::File(File {
                contents: lines.concat().into(),
                ..file
            }),
        )
    }

    /// Leaves a file alone if the disk already has its lines, in any order.
    pub(crate) fn ignore_order(&mut self, place: &Path) -> Result<()> {
        let (Node::File(wanted), Node::File(found)) =
            (self.view.node(place)?, self.view.disk.node(place)?)
        else {
            return Ok(());
        };
        if sorted(&wanted.contents) != sorted(&found.contents) {
            return Ok(());
        }
        self.view.put(
            place,
            Node::File(File {
                contents: found.contents,
                ..wanted
            }),
        )
    }
}

pub(crate) fn lines(contents: &[u8]) -> impl Iterator<Item = &[u8]> {
    contents.split_inclusive(|it| *it == b'\n')
}

fn sorted(contents: &[u8]) -> Vec<&[u8]> {
    let mut lines: Vec<_> = lines(contents)
        .map(<[u8]>::trim_ascii)
        .filter(|it| !it.is_empty())
        .collect();
    lines.sort_unstable();
    lines.dedup();
    lines
}
