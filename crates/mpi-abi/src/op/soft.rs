//! Reductions on the floating-point formats that Rust has no type for, computed in software.

use rustc_apfloat::Float;
use sendi_collective::{Op, Operator};

/// The number in the low bits of `bytes`. The rest is padding.
pub fn read<F: Float>(bytes: &[u8]) -> F {
    let mut wide = [0; 16];
    wide[..F::BITS / 8].copy_from_slice(&bytes[..F::BITS / 8]);
    F::from_bits(u128::from_le_bytes(wide))
}

fn write<F: Float, const N: usize>(number: F) -> [u8; N] {
    let wide = number.to_bits().to_le_bytes();
    std::array::from_fn(|index| wide[index])
}

pub fn real<F: Float + 'static, const N: usize>(operator: Operator) -> Option<Op> {
    let combine: fn(F, F) -> F = match operator {
        Operator::Sum => |left, right| (left + right).value,
        Operator::Product => |left, right| (left * right).value,
        Operator::Min => F::minimum,
        Operator::Max => F::maximum,
        _ => return None,
    };
    Some(Op::elementwise(true, move |left: [u8; N], right| write(combine(read(&left), read(&right)))))
}

pub fn complex<F: Float + 'static, const N: usize>(operator: Operator) -> Option<Op> {
    let combine: fn([F; 2], [F; 2]) -> [F; 2] = match operator {
        Operator::Sum => |[a, b], [c, d]| [(a + c).value, (b + d).value],
        Operator::Product => {
            |[a, b], [c, d]| [((a * c).value - (b * d).value).value, ((a * d).value + (b * c).value).value]
        }
        _ => return None,
    };
    let parts = |number: [[u8; N]; 2]| number.map(|part| read(&part));
    Some(Op::elementwise(true, move |left, right| combine(parts(left), parts(right)).map(write::<F, N>)))
}

/// For a 16-byte value and an `int` index.
pub fn located<F: Float>(operator: Operator) -> Option<Op> {
    let better = match operator {
        Operator::MinLoc => std::cmp::Ordering::Less,
        Operator::MaxLoc => std::cmp::Ordering::Greater,
        _ => return None,
    };
    Some(Op::elementwise(true, move |left: [i32; 5], right| {
        let value = |pair: &[i32; 5]| read::<F>(bytemuck::bytes_of(pair));
        let order = value(&left).partial_cmp(&value(&right)).filter(|order| order.is_ne());
        if order.map_or(left[4] < right[4], |order| order == better) { left } else { right }
    }))
}
