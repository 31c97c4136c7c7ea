//! The kinds of request that are limited apart.

/// What a request is for. Each has its own allowance, so that a flood of one leaves room for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RequestClass {
    /// Anything else.
    Work,
    /// Looking at holds.
    Review,
    /// Deciding and cancelling.
    Decision,
    /// It may start a turn. Its scope counts it once it has been read: as work, or else as a decision.
    /// Only faulty ones count as this class.
    Turn,
}
