use std::assert_matches;

use sendi::{Communicator, Error, Halo, Result, Shape};

use crate::peer;

#[sendi::test(ranks = 2)]
fn every_face_of_a_block_travels_in_row_major_order(world: &Communicator) -> Result<()> {
    for dimensions in [[2, 3, 4], [150, 2, 160]] {
        let block = Vec::from_iter(1..=dimensions.iter().product::<usize>());
        for axis in 0..3 {
            let stride: usize = dimensions[axis + 1..].iter().product();
            let on_face = |value: &usize| (value - 1) / stride % dimensions[axis] == 1;
            let face = Shape::face(dimensions, axis, 1)?;
            let expected = Vec::from_iter(block.iter().copied().filter(on_face));
            let (mut packed, mut placed) = (vec![0; expected.len()], vec![0; block.len()]);
            world.sendrecv(&face.of(&block)?, peer(world), &mut packed, peer(world), 0)?;
            assert!(packed == expected);
            world.sendrecv(&packed, peer(world), &mut face.of_mut(&mut placed)?, peer(world), 0)?;
            assert!(placed.into_iter().eq(block.iter().map(|value| value * usize::from(on_face(value)))));
        }
    }
    Ok(())
}

#[sendi::test(ranks = 1)]
fn runs_keep_their_order_and_a_long_message_stays_inside_them(world: &Communicator) -> Result<()> {
    let runs = Shape::runs([4..6, 1..1, 0..1])?;
    let mut letters = *b"abcdefg";
    world.send(&runs.of(&letters)?, 0, 0)?;
    assert_eq!(world.recv::<u8>(0, 0)?.0, b"efa");
    world.send(b"WXYZ", 0, 0)?;
    assert_matches!(world.recv_into(&mut runs.of_mut(&mut letters)?, 0, 0), Err(Error::Truncated { .. }));
    assert_eq!(&letters, b"YbcdWXg");
    Ok(())
}

#[test]
#[expect(clippy::reversed_empty_ranges, clippy::single_range_in_vec_init)]
fn a_shape_outside_its_array_is_refused() -> Result<()> {
    let shapes = [
        Shape::<f64>::column([3, 4], 4),
        Shape::face([3, 4], 2, 0),
        Shape::face([usize::MAX, 4], 1, 0),
        Shape::block([3, 4], [0..4, 0..1]),
        Shape::runs([3..2]),
        Shape::runs([usize::MAX - 1..usize::MAX]),
        Shape::runs([0..usize::MAX / 4]),
    ];
    assert!(shapes.iter().all(|shape| matches!(shape, Err(Error::Argument(_)))), "{shapes:?}");
    let (column, run) = (Shape::column([3, 4], 0)?, Shape::runs([5..12])?);
    assert!(column.of(&[0.0; 11]).is_err() && run.of_mut(&mut [0.0; 11]).is_err());
    assert!(Halo::new([column], [])?.of(&mut [0.0; 11]).is_err());
    Ok(())
}

#[test]
fn only_shapes_that_are_sent_may_overlap() -> Result<()> {
    let line = |axis, index| Shape::<u16>::face([3, 3], axis, index);
    assert!(Halo::new([line(0, 0)?, line(1, 0)?], [Shape::block([3, 3], [1..3, 1..3])?]).is_ok());
    assert!(Halo::new([line(0, 0)?], [line(1, 2)?]).is_err());
    assert!(Halo::new([], [line(0, 0)?, line(1, 2)?]).is_err());
    Ok(())
}
