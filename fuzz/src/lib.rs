//! What the fuzz targets share.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::LazyLock;

const STRETCHED_BYTES: usize = 1 << 20;
const STRETCHED_COPIES: usize = 50_000;

/// Makes choices from a hash of the input. Any file is then a seed as it is, and a finding
/// happens again from its input alone.
pub struct Dice(u64);

impl Dice {
    pub fn new(input: &[u8]) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(input))
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.0);
        self.0 as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// Now and then, the input with a line or a few bytes of it repeated many times. Inputs are too
/// short for a cost that is not linear to reach `-timeout` or `-rss_limit_mb` otherwise.
pub fn stretched(input: &[u8]) -> Option<Vec<u8>> {
    static ONE_IN: LazyLock<usize> = LazyLock::new(|| {
        std::env::var("RALPH_FUZZ_STRETCH")
            .ok()
            .and_then(|it| it.parse().ok())
            .unwrap_or(2000)
    });
    let mut dice = Dice::new(input);
    if input.is_empty() || dice.below(*ONE_IN) > 0 {
        return None;
    }
    let at = dice.below(input.len());
    let (start, end) = if dice.pick(&[true, false]) {
        let is_end = |byte: &u8| *byte == b'\n';
        let end = input[at..]
            .iter()
            .position(is_end)
            .map_or(input.len(), |it| at + it + 1);
        (
            input[..at].iter().rposition(is_end).map_or(0, |it| it + 1),
            end,
        )
    } else {
        (at, input.len().min(at + 1 + dice.below(8)))
    };
    let copies = STRETCHED_COPIES.min(STRETCHED_BYTES / (end - start));
    Some(
        [
            &input[..start],
            &input[start..end].repeat(copies),
            &input[end..],
        ]
        .concat(),
    )
}
