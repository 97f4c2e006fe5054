//! The most even way to write a number as a product.

/// `count` factors of `number`, largest first, whose largest and smallest differ as little as they can.
/// `None` if no factors are allowed and `number` is not 1.
pub fn balanced(number: usize, count: usize) -> Option<Vec<usize>> {
    let small = (1..=number.isqrt()).filter(|&divisor| number.is_multiple_of(divisor));
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, number / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { count, chosen: Vec::new(), best: None };
    search.extend(number, &divisors[1..]);
    search.best.map(|(_, mut factors)| {
        factors.resize(count, 1);
        factors
    })
}

struct Search {
    count: usize,
    /// The factors above 1 so far, largest first.
    chosen: Vec<usize>,
    best: Option<(usize, Vec<usize>)>,
}

impl Search {
    /// Tries each way to make `rest` from `allowed`, which is sorted. Of equal spreads, the first has the
    /// smallest leading factors.
    fn extend(&mut self, rest: usize, allowed: &[usize]) {
        let left = self.count - self.chosen.len();
        let smallest = self.chosen.last().filter(|_| left == 0 || rest > 1).unwrap_or(&1);
        let spread = self.chosen.first().map_or(0, |largest| largest - smallest);
        if self.best.as_ref().is_some_and(|(best, _)| spread >= *best) {
            return;
        }
        if rest == 1 {
            self.best = Some((spread, self.chosen.clone()));
            return;
        }
        for (index, &factor) in allowed.iter().enumerate() {
            if rest.is_multiple_of(factor) && factor.saturating_pow(left.min(64) as u32) >= rest {
                self.chosen.push(factor);
                self.extend(rest / factor, &allowed[..=index]);
                self.chosen.pop();
            }
        }
    }
}

#[test]
fn factors_are_as_even_as_they_can_be() {
    let cases: [(usize, &[usize]); 7] = [
        (1, &[]),
        (1, &[1, 1]),
        (7, &[7, 1]),
        (72, &[9, 8]),
        (16, &[4, 2, 2]),
        (360, &[9, 8, 5]),
        (6, &[3, 2, 1, 1]),
    ];
    for (number, factors) in cases {
        assert_eq!(balanced(number, factors.len()).unwrap(), factors);
    }
    assert_eq!(balanced(2, 0), None);
    assert_eq!(balanced(2_095_133_040, 12).unwrap().iter().product::<usize>(), 2_095_133_040);
}
