//! Leaves out of a failing story whatever it can do without.

use crate::{Fate, Move, Story};

impl Story {
    /// A story that breaks the same promise, and no longer does if any one move is left out.
    pub fn shrunk(&self) -> Self {
        let promise = |story: &Self| story.play().violation.map(|it| it.promise);
        let (broken, mut best) = (promise(self), self.clone());
        let mut adopt = |best: &mut Self, moves: Vec<Move>| {
            let story = Self {
                moves,
                ..best.clone()
            };
            let is_simpler = story.moves != best.moves && promise(&story) == broken;
            if is_simpler {
                *best = story;
            }
            is_simpler
        };
        loop {
            let before = best.moves.clone();
            simplify(&mut best, &mut adopt);
            let mut size = best.moves.len();
            while size > 0 {
                let mut end = best.moves.len();
                while end > 0 {
                    let start = end.saturating_sub(size);
                    let without = [&best.moves[..start], &best.moves[end..]].concat();
                    adopt(&mut best, without);
                    end = start;
                }
                size /= 2;
            }
            if best.moves == before {
                return best;
            }
        }
    }
}

/// Takes out the faults and edits one by one while the steps around them still fit, since steps that
/// have lost their cause do nothing and go in bulk.
fn simplify(best: &mut Story, adopt: &mut impl FnMut(&mut Story, Vec<Move>) -> bool) {
    for index in (0..best.moves.len()).rev() {
        let mut moves = best.moves.clone();
        match &mut moves[index] {
            Move::Edit(_) | Move::Fault(_) => drop(moves.remove(index)),
            Move::Step(_, _, fate) => *fate = Fate::Fine,
            _ => continue,
        }
        adopt(best, moves);
    }
}
