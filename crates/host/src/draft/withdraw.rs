//! Taking a config away again. What others have put in our directories is never lost.

use std::path::Path;

use super::{Draft, shipped, subject_at};
use crate::error::Result;
use crate::ledger::{Ledger, Record, Was};
use crate::node::{Node, Shape};
use crate::users;

impl Draft<'_> {
    pub(super) fn withdraw(&mut self, ledger: Ledger) -> Result<()> {
        users::withdraw(self, &ledger)?;
        let mut originals = Vec::new();
        for (place, record) in ledger.places.iter().rev() {
            let subject = record.subject.clone().unwrap_or_else(|| subject_at(place));
            if record.subject.is_some() {
                self.attribute(place, &subject);
            }
            self.attempt(&subject, |draft| {
                let original = draft.original(place, record)?;
                draft.clear(place, record, &original)?;
                originals.push((place, subject.clone(), original));
                Ok(())
            })?;
        }
        for (place, subject, original) in originals
            .into_iter()
            .rev()
            .filter(|it| it.2 != Node::Absent)
        {
            self.attempt(&subject, |draft| {
                draft.view.put(&draft.view.locate(place)?, original)
            })?;
        }
        self.withdrawn = ledger.places;
        Ok(())
    }

    fn original(&self, place: &Path, record: &Record) -> Result<Node> {
        match record.was {
            Was::Absent | Was::AbsentShared => Ok(Node::Absent),
            Was::Directory(access) => Ok(Node::Directory(access)),
            Was::AsShipped => shipped(self.view.disk, place),
            Was::Saved => {
                // If somebody has deleted the copy, any file is better than none.
                let mut original = self.view.node(&self.state.original(&record.name))?;
                if original == Node::Absent {
                    original = shipped(self.view.disk, place)?;
                }
                if original == Node::Absent {
                    self.view.node(place)
                } else {
                    Ok(original)
                }
            }
        }
    }

    fn clear(&mut self, place: &Path, record: &Record, original: &Node) -> Result<()> {
        if original.shape() == Shape::Directory {
            return Ok(());
        }
        let has_lines = record.was == Was::AbsentShared
            && self
                .view
                .read(place)?
                .is_some_and(|it| !it.contents.is_empty());
        // A file or link where we made a mere parent is somebody's own doing.
        let is_replaced = record.subject.is_none()
            && record.was != Was::AbsentShared
            && self.view.shape(place)? != Shape::Directory;
        if has_lines || self.view.is_occupied(place)? {
            self.lingering.insert(place.into());
        } else if !is_replaced {
            self.view.put(place, Node::Absent)?;
        }
        Ok(())
    }
}
