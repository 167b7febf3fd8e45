//! The node agent's loop.
