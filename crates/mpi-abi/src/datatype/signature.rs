//! Type signatures: which basic types a datatype holds, in which order (MPI 5.0, section 5.1).

use std::sync::Arc;

use super::predefined::Basic;

pub struct Signature {
    /// Packed bytes, natively.
    size: usize,
    /// Packed bytes in `external32`.
    pub external_size: usize,
    elements: usize,
    /// Each with its number of repeats. None is empty, and a basic type has none.
    parts: Vec<(usize, Arc<Signature>)>,
    /// The one predefined type that it is made of, if there is one. That may be a pair.
    pub only: Option<&'static Basic>,
}

impl Signature {
    pub fn basic(basic: &'static Basic) -> Self {
        Self {
            size: basic.size,
            external_size: basic.external_size,
            elements: 1,
            parts: Vec::new(),
            only: Some(basic),
        }
    }

    /// The layout has checked that the total size does not overflow, and the other totals are no larger.
    pub fn sequence(parts: impl IntoIterator<Item = (usize, Arc<Self>)>) -> Self {
        let mut parts: Vec<_> = parts.into_iter().collect();
        let first = parts
            .iter()
            .find(|(count, part)| count * part.size > 0)
            .or(parts.first())
            .and_then(|(_, part)| part.only);
        parts.retain(|(count, part)| count * part.size > 0);
        let total = |of: fn(&Self) -> usize| parts.iter().map(|(count, part)| count * of(part)).sum();
        let handle = |basic: Option<&Basic>| basic.map(|basic| basic.handle);
        Self {
            size: total(|part| part.size),
            external_size: total(|part| part.external_size),
            elements: total(|part| part.elements),
            only: first.filter(|_| parts.iter().all(|(_, part)| handle(part.only) == handle(first))),
            parts,
        }
    }

    /// The basic elements in the first `bytes` of a message, unless those end within one.
    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |part| part.size, |part| part.elements)
    }

    /// The bytes of a message's first `elements` basic elements.
    pub fn bytes_in(&self, elements: usize) -> usize {
        self.convert(elements, |part| part.elements, |part| part.size).unwrap_or(0)
    }

    /// Measures by `to` the start of a message that measures `amount` by `from`.
    fn convert(&self, amount: usize, from: fn(&Self) -> usize, to: fn(&Self) -> usize) -> Option<usize> {
        let Some(whole) = amount.checked_div(from(self)) else { return Some(0) };
        let (mut result, mut rest) = (whole.checked_mul(to(self))?, amount % from(self));
        for (count, part) in &self.parts {
            let here = rest.min(count * from(part));
            result += if here > 0 { part.convert(here, from, to)? } else { break };
            rest -= here;
        }
        (rest == 0).then_some(result)
    }

    /// Hands `visit` each run of one basic type in `count` elements.
    pub fn runs(&self, count: usize, visit: &mut impl FnMut(&'static Basic, usize)) {
        match (&self.parts[..], self.only) {
            ([], Some(basic)) => visit(basic, count * self.elements),
            ([], None) => {}
            ([(repeats, part)], _) => part.runs(count * repeats, visit),
            (parts, _) => {
                (0..count).flat_map(|_| parts).for_each(|(repeats, part)| part.runs(*repeats, visit))
            }
        }
    }
}
