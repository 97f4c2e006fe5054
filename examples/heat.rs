//! The heat equation on a square plate with cold edges, cut into one tile for each rank.
//!
//! Each step swaps the rim of every tile with its four neighbours. The result must equal, bit for bit, that of
//! the whole plate on one rank.

use std::ops::Range;

use sendi::op::Sum;
use sendi::{Communicator, Halo, Result, Shape};

const PLATE: usize = 101;
const STEPS: usize = 100;
/// Diffusivity times the time step, over the square of the spacing. The scheme is stable up to a quarter.
const RATE: f64 = 0.2;

/// A rectangle of the plate, row by row, inside a border of one cell that mirrors its neighbours.
struct Tile {
    rows: Range<usize>,
    columns: Range<usize>,
    cells: Vec<f64>,
    next: Vec<f64>,
}

impl Tile {
    fn new(rows: Range<usize>, columns: Range<usize>) -> Self {
        let cold = vec![0.0; (rows.len() + 2) * (columns.len() + 2)];
        let mut tile = Self { rows, columns, cells: cold.clone(), next: cold };
        for (row, column) in tile.positions() {
            let index = tile.index(row, column);
            tile.cells[index] = ((row * 7 + column * column) % 100) as f64;
        }
        tile
    }

    fn positions(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let columns = self.columns.clone();
        self.rows.clone().flat_map(move |row| columns.clone().map(move |column| (row, column)))
    }

    fn width(&self) -> usize {
        self.columns.len() + 2
    }

    fn index(&self, row: usize, column: usize) -> usize {
        (row - self.rows.start + 1) * self.width() + column - self.columns.start + 1
    }

    fn at(&self, (row, column): (usize, usize)) -> f64 {
        self.cells[self.index(row, column)]
    }

    fn step(&mut self) {
        let (cells, width) = (&self.cells, self.width());
        for row in 1..=self.rows.len() {
            for at in row * width + 1..(row + 1) * width - 1 {
                let around = cells[at - width] + cells[at + width] + cells[at - 1] + cells[at + 1];
                self.next[at] = cells[at] + RATE * (around - 4.0 * cells[at]);
            }
        }
        std::mem::swap(&mut self.cells, &mut self.next);
    }

    /// The top, bottom, left and right sides, `depth` cells in from the outside.
    fn sides(&self, depth: usize) -> Result<[Shape<f64>; 4]> {
        let (height, width) = (self.rows.len() + 2, self.width());
        let row = |row| Shape::block([height, width], [row..row + 1, 1..width - 1]);
        let column = |column| Shape::block([height, width], [1..height - 1, column..column + 1]);
        Ok([row(depth)?, row(height - 1 - depth)?, column(depth)?, column(width - 1 - depth)?])
    }
}

fn main() -> Result<()> {
    let world = sendi::init()?;
    solve(&world)?;
    world.finalize()
}

fn solve(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let down = (1..=size.isqrt()).rfind(|&down| size.is_multiple_of(down)).unwrap_or(1);
    let across = size / down;
    assert!(across <= PLATE, "the plate is too small for {down} by {across} tiles");
    let (row, column) = (rank / across, rank % across);
    let neighbours = [
        (row > 0).then(|| rank - across),
        (row + 1 < down).then(|| rank + across),
        (column > 0).then(|| rank - 1),
        (column + 1 < across).then(|| rank + 1),
    ];
    let share = |index, parts| index * PLATE / parts..(index + 1) * PLATE / parts;
    let mut tile = Tile::new(share(row, down), share(column, across));
    let halo = Halo::new(tile.sides(1)?, tile.sides(0)?)?;

    for _ in 0..STEPS {
        let (rims, mut borders) = halo.of(&mut tile.cells)?;
        world.scope(|scope| {
            for ((rim, border), neighbour) in rims.iter().zip(&mut borders).zip(neighbours) {
                if let Some(neighbour) = neighbour {
                    scope.irecv_into(border, neighbour, 0)?;
                    scope.isend(rim, neighbour, 0)?;
                }
            }
            Ok(())
        })?;
        tile.step();
    }

    let mut whole = Tile::new(0..PLATE, 0..PLATE);
    (0..STEPS).for_each(|_| whole.step());
    let equal = tile.positions().filter(|&cell| tile.at(cell) == whole.at(cell)).count();
    assert_eq!(world.allreduce_value(equal, Sum)?, PLATE * PLATE);
    if rank == 0 {
        println!("{STEPS} steps on {down} by {across} tiles: every cell equals the serial result");
    }
    Ok(())
}

#[sendi::test(ranks = 6)]
fn tiles_give_the_serial_result(world: &Communicator) -> Result<()> {
    solve(world)
}
