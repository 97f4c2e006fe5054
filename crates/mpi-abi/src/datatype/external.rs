//! The `external32` representation (MPI 5.0, section 14.5.2): big-endian, with fixed sizes.

use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::predefined::{Format, Nature};
use super::signature::Signature;

const _: () = assert!(cfg!(target_endian = "little"), "the C library knows only little-endian machines");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    ToExternal,
    ToNative,
}

/// Converts `count` packed elements.
pub fn convert(
    signature: &Signature,
    count: usize,
    direction: Direction,
    mut from: &[u8],
    mut into: &mut [u8],
) {
    signature.runs(count, &mut |basic, count| {
        let numbers = if matches!(basic.nature, Nature::Complex(_)) { 2 } else { 1 };
        let mut sizes = [basic.size / numbers, basic.external_size / numbers];
        sizes.rotate_left(usize::from(direction == Direction::ToNative));
        for _ in 0..count * numbers {
            let number = from.split_off(..sizes[0]).expect("the caller measured its input");
            let room = into.split_off_mut(..sizes[1]).expect("the caller measured its output");
            convert_number(basic.nature, direction, number, room);
        }
    });
}

/// An integer that does not fit loses its high bytes, as the standard says.
fn convert_number(nature: Nature, direction: Direction, number: &[u8], room: &mut [u8]) {
    let mut bytes = [0; 16];
    bytes[..number.len()].copy_from_slice(number);
    if direction == Direction::ToNative {
        bytes[..number.len()].reverse();
        if nature == Nature::Signed && (number[0] as i8) < 0 {
            bytes[number.len()..].fill(0xff);
        }
    }
    if let Nature::Real(Format::Extended) | Nature::Complex(Format::Extended) = nature {
        bytes = match direction {
            Direction::ToExternal => recast::<X87DoubleExtended, Quad>(bytes),
            Direction::ToNative => recast::<Quad, X87DoubleExtended>(bytes),
        };
    }
    room.copy_from_slice(&bytes[..room.len()]);
    if direction == Direction::ToExternal {
        room.reverse();
    }
}

fn recast<From: FloatConvert<To>, To: Float>(bytes: [u8; 16]) -> [u8; 16] {
    crate::op::soft::read::<From>(&bytes).convert(&mut false).value.to_bits().to_le_bytes()
}
