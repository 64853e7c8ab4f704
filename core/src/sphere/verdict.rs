/// The answer to a question about two shapes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    No,
    /// They only touch, so a server's answer depends on how it rounds.
    TooClose,
    Yes,
}

impl Verdict {
    pub fn any(verdicts: impl Iterator<Item = Self>) -> Self {
        Self::combine(verdicts, Self::No, Self::Yes)
    }

    pub fn all(verdicts: impl Iterator<Item = Self>) -> Self {
        Self::combine(verdicts, Self::Yes, Self::No)
    }

    fn combine(verdicts: impl Iterator<Item = Self>, mut so_far: Self, deciding: Self) -> Self {
        for verdict in verdicts {
            if verdict == deciding {
                return verdict;
            } else if verdict == Self::TooClose {
                so_far = verdict;
            }
        }
        so_far
    }
}

impl From<bool> for Verdict {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}
