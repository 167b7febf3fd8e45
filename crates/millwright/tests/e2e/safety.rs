//! Updates that cost no more than they must, and that cannot strand a node.

mod admission;
