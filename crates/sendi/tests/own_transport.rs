//! A process starts once, so this test has a file to itself.

use sendi::btl::Component;

#[test]
fn a_program_can_add_a_transport() -> sendi::Result<()> {
    let world = sendi::init_with(&[Component { name: "own", ..sendi_btl_self::COMPONENT }])?;
    let routes = sendi::raw::runtime::with(|pml| pml.routes(0))?;
    world.finalize()?;
    assert!(routes.eager.contains(&"own".into()), "{routes:?}");
    Ok(())
}
