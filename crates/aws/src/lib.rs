//! The EC2 machine provider.
