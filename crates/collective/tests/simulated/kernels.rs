//! The predefined operations against plain arithmetic.

use bytemuck::{Pod, cast_slice};
use sendi_collective::Operator::*;
use sendi_collective::{Op, Operator, Scalar};

use crate::data;

/// The result of the operation on operands that are not aligned.
fn reduce(operator: Operator, scalar: Scalar, left: &[u8], right: &[u8]) -> Vec<u8> {
    let (mut left, mut right) = ([&[0], left].concat(), [&[0], right].concat());
    Op::predefined(operator, scalar).unwrap().reduce_local(&data(&mut left[1..]), &data(&mut right[1..]));
    right.split_off(1)
}

/// Tries every pair of samples, which fills several vectors and leaves some elements over.
fn check<T: Pod>(operator: Operator, scalar: Scalar, samples: &[T], expected: impl Fn(T, T) -> T) {
    let (left, right): (Vec<T>, Vec<T>) =
        samples.iter().flat_map(|a| samples.iter().map(|b| (*a, *b))).unzip();
    let expected: Vec<_> = left.iter().zip(&right).map(|(a, b)| expected(*a, *b)).collect();
    let found = reduce(operator, scalar, cast_slice(&left), cast_slice(&right));
    assert_eq!(found, cast_slice::<T, u8>(&expected), "{operator:?} of {scalar:?}");
}

#[test]
fn integers() {
    macro_rules! each {
        ($($type:ty: $scalar:ident),*) => {$(
            let samples = [0, 1, 2, 3, 100, !0, !5, <$type>::MIN, <$type>::MAX];
            let check = |operator, expected: fn($type, $type) -> $type| {
                self::check(operator, Scalar::$scalar, &samples, expected)
            };
            check(Sum, <$type>::wrapping_add);
            check(Product, <$type>::wrapping_mul);
            check(Min, Ord::min);
            check(Max, Ord::max);
            check(LogicalAnd, |a, b| (a != 0 && b != 0).into());
            check(LogicalOr, |a, b| (a != 0 || b != 0).into());
            check(LogicalXor, |a, b| ((a != 0) ^ (b != 0)).into());
            check(BitAnd, |a, b| a & b);
            check(BitOr, |a, b| a | b);
            check(BitXor, |a, b| a ^ b);
        )*};
    }
    each!(i8: I8, i16: I16, i32: I32, i64: I64, i128: I128, u8: U8, u16: U16, u32: U32, u64: U64, u128: U128);
}

#[test]
fn floats_and_complex_numbers() {
    let samples = [0.5, -3.0, 1e30, 7.25, -0.125];
    check(Sum, Scalar::F64, &samples, |a: f64, b| a + b);
    check(Product, Scalar::F32, &samples.map(|x| x as f32), |a, b| a * b);
    let samples = [0.5, -3.0, f64::NAN, f64::INFINITY, 2.0];
    check(Min, Scalar::F64, &samples, |a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { a.min(b) });
    check(Max, Scalar::F64, &samples, |a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { a.max(b) });
    let (a, b) = ([1.0f32, 2.0], [3.0f32, 4.0]);
    assert_eq!(
        reduce(Product, Scalar::ComplexF32, cast_slice(&a), cast_slice(&b)),
        cast_slice(&[-5.0f32, 10.0])
    );
    assert_eq!(reduce(Sum, Scalar::ComplexF32, cast_slice(&a), cast_slice(&b)), cast_slice(&[4.0f32, 6.0]));
}

#[test]
fn a_tie_goes_to_the_lower_index() {
    let packed = |pairs: [(f64, i32); 4]| {
        pairs.map(|(v, i)| [&v.to_ne_bytes()[..], &i.to_ne_bytes()].concat()).concat()
    };
    let left = packed([(1.0, 5), (2.0, 5), (3.0, 5), (3.0, 1)]);
    let right = packed([(2.0, 4), (1.0, 4), (3.0, 4), (3.0, 4)]);
    assert_eq!(
        reduce(MinLoc, Scalar::DoubleInt, &left, &right),
        packed([(1.0, 5), (1.0, 4), (3.0, 4), (3.0, 1)])
    );
    assert_eq!(
        reduce(MaxLoc, Scalar::DoubleInt, &left, &right),
        packed([(2.0, 4), (2.0, 5), (3.0, 4), (3.0, 1)])
    );
}

#[test]
fn undefined_pairings_are_refused() {
    for (operator, scalar) in
        [(BitAnd, Scalar::F64), (Max, Scalar::ComplexF64), (MinLoc, Scalar::I32), (Sum, Scalar::IntInt)]
    {
        assert!(Op::predefined(operator, scalar).is_none(), "{operator:?} of {scalar:?}");
    }
}
