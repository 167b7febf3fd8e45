//! The planners: what to do next, as a pure function of what was observed.
