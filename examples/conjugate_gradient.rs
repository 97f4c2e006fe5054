//! Poisson's equation on a square grid by conjugate gradients, with a band of rows on each rank.
//!
//! The right-hand side is made from a known solution, which the solver must find again.

use sendi::op::{Max, Sum};
use sendi::{Communicator, Result};

const GRID: usize = 64;
const TOLERANCE: f64 = 1e-10;

/// The five-point Laplacian of this rank's band of `field`, with zeros outside the grid.
fn laplacian(world: &Communicator, field: &[f64]) -> Result<Vec<f64>> {
    let (mut above, mut below) = ([0.0; GRID], [0.0; GRID]);
    world.scope(|scope| {
        if let Some(upper) = world.rank().checked_sub(1) {
            scope.irecv_into(&mut above, upper, 0)?;
            scope.isend(&field[..GRID], upper, 0)?;
        }
        if world.rank() + 1 < world.size() {
            scope.irecv_into(&mut below, world.rank() + 1, 0)?;
            scope.isend(&field[field.len() - GRID..], world.rank() + 1, 0)?;
        }
        Ok(())
    })?;
    let stencil = |at: usize| {
        let column = at % GRID;
        let up = if at < GRID { above[column] } else { field[at - GRID] };
        let down = field.get(at + GRID).unwrap_or(&below[column]);
        let left = if column == 0 { 0.0 } else { field[at - 1] };
        let right = if column == GRID - 1 { 0.0 } else { field[at + 1] };
        4.0 * field[at] - up - down - left - right
    };
    Ok((0..field.len()).map(stencil).collect())
}

fn dot(world: &Communicator, a: &[f64], b: &[f64]) -> Result<f64> {
    world.allreduce_value(a.iter().zip(b).map(|(a, b)| a * b).sum(), Sum)
}

/// The field whose Laplacian is `source`, and the number of iterations it took.
fn conjugate_gradient(world: &Communicator, source: Vec<f64>) -> Result<(Vec<f64>, usize)> {
    let mut solution = vec![0.0; source.len()];
    let (mut residual, mut direction) = (source.clone(), source);
    let mut norm = dot(world, &residual, &residual)?;
    let (goal, mut iterations) = (norm * TOLERANCE * TOLERANCE, 0);
    // Every rank gets the same bits from a reduction, so they all stop together.
    while norm > goal && iterations < GRID * GRID {
        let image = laplacian(world, &direction)?;
        let step = norm / dot(world, &direction, &image)?;
        for at in 0..solution.len() {
            solution[at] += step * direction[at];
            residual[at] -= step * image[at];
        }
        let earlier = std::mem::replace(&mut norm, dot(world, &residual, &residual)?);
        for (direction, residual) in direction.iter_mut().zip(&residual) {
            *direction = residual + norm / earlier * *direction;
        }
        iterations += 1;
    }
    Ok((solution, iterations))
}

fn main() -> Result<()> {
    let world = sendi::init()?;
    solve(&world)?;
    world.finalize()
}

fn solve(world: &Communicator) -> Result<()> {
    assert!(world.size() <= GRID, "the grid has too few rows for {} ranks", world.size());
    let start = |rank| rank * GRID / world.size() * GRID;
    let band = start(world.rank())..start(world.rank() + 1);
    // Worked out from the formula alone, so that a wrong exchange of rows cannot cancel out.
    let known = |row: usize, column: usize| match row < GRID && column < GRID {
        true => ((row * row + 3 * column) as f64).sin(),
        false => 0.0,
    };
    let cells = band.map(|at| (at / GRID, at % GRID));
    let source = cells.clone().map(|(row, column)| {
        let vertical = known(row.wrapping_sub(1), column) + known(row + 1, column);
        4.0 * known(row, column) - vertical - known(row, column.wrapping_sub(1)) - known(row, column + 1)
    });

    let (solution, iterations) = conjugate_gradient(world, source.collect())?;

    assert!(solution.iter().all(|value| value.is_finite()));
    let errors = cells.zip(solution).map(|((row, column), found)| (found - known(row, column)).abs());
    let error = world.allreduce_value(errors.fold(0.0, f64::max), Max)?;
    assert!(error < 1e-7, "the solution is off by {error:e}");
    if world.rank() == 0 {
        println!("solved in {iterations} iterations, to within {error:.1e}");
    }
    Ok(())
}

#[sendi::test(ranks = 3)]
fn the_known_solution_is_found(world: &Communicator) -> Result<()> {
    solve(world)
}
