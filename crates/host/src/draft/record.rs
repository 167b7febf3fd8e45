//! The state files, which are drafted like any others and so change in the same commit.

use std::path::{Path, PathBuf};

use super::{Draft, subject_at};
use crate::error::Result;
use crate::ledger::Was;
use crate::node::{Access, Node, Shape};
use crate::state;

impl Draft<'_> {
    /// Drafts the ledger, and the originals in OpenShift's layout.
    pub(crate) fn record(&mut self, config: String) -> Result<()> {
        let records = self.withdrawn.values().chain(self.ledger.places.values());
        let names: Vec<PathBuf> = records.map(|it| it.name.clone()).collect();
        for name in names {
            self.discard(&self.state.original(&name))?;
            self.discard(&self.state.no_original(&name))?;
        }
        for (place, record) in self.ledger.places.clone() {
            let Some(subject) = &record.subject else {
                continue;
            };
            let (copy, node) = match self.originals.remove(&record.name) {
                Some(original) => (self.state.original(&record.name), original),
                None if record.was == Was::Absent
                    && self.view.shape(&place)? != Shape::Directory =>
                {
                    (
                        self.state.no_original(&record.name),
                        Node::file(b"", Access::PUBLIC_FILE),
                    )
                }
                None => continue,
            };
            self.attempt(subject, |draft| draft.keep(&copy, node))?;
        }
        self.ledger.config = config;
        let place = self.state.ledger();
        self.store(&place, state::versioned(&place, &self.ledger)?)
    }

    /// Drafts a state file.
    pub(crate) fn store(&mut self, place: &Path, node: Node) -> Result<()> {
        self.attempt(&subject_at(place), |draft| draft.view.put(place, node))
    }

    /// An original may have relied on its directory to keep it secret, so ours are private.
    fn keep(&mut self, place: &Path, node: Node) -> Result<()> {
        for parent in self.view.missing_parents(place)? {
            if self.state.reserves(&parent) {
                let directory = self
                    .view
                    .plain_directory(&parent, Access::PRIVATE_DIRECTORY)?;
                self.view.put(&parent, directory)?;
            }
        }
        self.view.put(place, node)
    }

    /// Removes a file under `orig` or `noorig`, and the directories that held nothing else.
    fn discard(&mut self, place: &Path) -> Result<()> {
        for place in place.ancestors().take_while(|it| self.state.reserves(it)) {
            if self.view.shape(place)? == Shape::Absent || self.view.is_occupied(place)? {
                break;
            }
            self.view.put(place, Node::Absent)?;
        }
        Ok(())
    }
}
