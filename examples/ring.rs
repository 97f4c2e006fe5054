//! Passes a token round all ranks, each of which signs it.

use sendi::{Communicator, Result};

fn main() -> Result<()> {
    let world = sendi::init()?;
    pass_token(&world)?;
    world.finalize()
}

fn pass_token(world: &Communicator) -> Result<()> {
    let (rank, size) = (world.rank(), world.size());
    let (previous, next) = ((rank + size - 1) % size, (rank + 1) % size);
    let mut token = if rank == 0 { Vec::new() } else { world.recv(previous, 0)?.0 };
    token.push(rank);
    world.send(&token, next, 0)?;
    if rank == 0 {
        let (signatures, _) = world.recv::<usize>(previous, 0)?;
        assert_eq!(signatures, Vec::from_iter(0..size));
        println!("the token went round {size} ranks");
    }
    Ok(())
}

#[sendi::test(ranks = 4)]
fn the_token_comes_back(world: &Communicator) -> Result<()> {
    pass_token(world)
}
