//! Choices that proptest can shrink.
//!
//! A generator is an ordinary function that reads its choices from a tape of bytes. Proptest removes
//! tapes and lowers their bytes, so every list of choices here starts with the simplest.

use std::{ops::RangeInclusive, slice};

use proptest::{collection::vec, prelude::*};

pub type Tape = Vec<u8>;

pub fn tapes(count: RangeInclusive<usize>) -> impl Strategy<Value = Vec<Tape>> {
    vec(vec(any::<u8>(), 80), count)
}

/// Past the end of its tape it always makes the first choice, which ends every recursion.
pub struct Dice<'a> {
    tape: slice::Iter<'a, u8>,
    chosen: Vec<usize>,
}

impl<'a> Dice<'a> {
    pub fn new(tape: &'a [u8]) -> Self {
        Self { tape: tape.iter(), chosen: Vec::new() }
    }

    /// What a generator chooses with this tape.
    pub fn choices(tape: &'a [u8], generate: impl FnOnce(&mut Self)) -> Vec<usize> {
        let mut dice = Self::new(tape);
        generate(&mut dice);
        dice.chosen
    }

    pub fn below(&mut self, bound: usize) -> usize {
        let choice = self.tape.next().map_or(0, |byte| usize::from(*byte) * bound / 256);
        self.chosen.push(choice);
        choice
    }

    pub fn int(&mut self, range: RangeInclusive<i32>) -> i32 {
        range.start() + self.below(range.clone().count()) as i32
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn flip(&mut self) -> bool {
        self.one_in(2)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// One of the words in a text.
    pub fn word<'w>(&mut self, words: &'w str) -> &'w str {
        self.pick(&words.split_whitespace().collect::<Vec<_>>())
    }

    pub fn maybe<T>(&mut self, one_in: usize, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.one_in(one_in).then(|| make(self))
    }

    pub fn list<T>(
        &mut self,
        length: RangeInclusive<i32>,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.int(length)).map(|_| make(self)).collect()
    }
}
