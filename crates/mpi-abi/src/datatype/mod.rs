//! Datatypes (MPI 5.0, chapter 5).

pub mod construct;
mod external;
pub mod pack;
pub mod predefined;
mod signature;

use std::ffi::c_char;
use std::ops::Deref;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use sendi_layout::Layout;
use signature::Signature;

use crate::argument::{Array, IntegerOut, Out};
use crate::attribute::{self, Labelled, Labels};
use crate::constants::{COMBINER_NAMED, DATATYPE_NULL, ERR_ARG, ERR_TYPE};
use crate::error::{Result, ensure};
use crate::table::{Handle, Object, Ref, object};

pub struct Datatype {
    definition: Arc<Definition>,
    /// `UNCOMMITTED`, `SCATTERED`, or the size of an element if any number of them are a plain array.
    /// Relaxed: all else about the datatype was there before its handle was.
    state: AtomicUsize,
    labels: Labels,
}

const UNCOMMITTED: usize = usize::MAX;
const SCATTERED: usize = usize::MAX - 1;

object!(Datatype, DATATYPE_NULL, ERR_TYPE, "datatype");

/// The part of a datatype that never changes, and that the types built from it keep.
pub struct Definition {
    pub layout: Arc<Layout>,
    pub signature: Arc<Signature>,
    recipe: Recipe,
    /// The handle of a predefined type.
    permanent: OnceLock<Handle>,
}

/// The call that made a datatype, as `MPI_Type_get_contents` gives it back.
#[derive(Default)]
struct Recipe {
    combiner: i32,
    integers: Vec<i32>,
    addresses: Vec<isize>,
    large_counts: Vec<i64>,
    datatypes: Vec<Arc<Definition>>,
}

impl Recipe {
    fn new(combiner: i32) -> Self {
        Self { combiner, ..Self::default() }
    }

    fn check_small(&self) -> Result {
        ensure!(self.large_counts.is_empty(), ERR_TYPE, "datatype has large counts; use this call's _c form");
        Ok(())
    }
}

impl Definition {
    fn new(layout: Layout, signature: Arc<Signature>, recipe: Recipe) -> Arc<Self> {
        Arc::new(Self { layout: layout.into(), signature, recipe, permanent: OnceLock::new() })
    }
}

impl Deref for Datatype {
    type Target = Definition;

    fn deref(&self) -> &Definition {
        &self.definition
    }
}

impl Labelled for Datatype {
    fn labels(&self) -> &Labels {
        &self.labels
    }
}

impl Datatype {
    fn new(definition: Arc<Definition>) -> Self {
        Self { definition, state: UNCOMMITTED.into(), labels: Labels::default() }
    }

    fn commit(&self) {
        let plain = self.layout.dense_offset() == Some(0);
        self.state.store(if plain { self.layout.size() } else { SCATTERED }, Relaxed);
    }

    fn committed(self) -> Self {
        self.commit();
        self
    }

    pub fn is_committed(&self) -> bool {
        self.state.load(Relaxed) != UNCOMMITTED
    }

    /// The size of an element, if it is committed and any number of elements are a plain array.
    #[inline(always)]
    pub fn plain_size(&self) -> Option<usize> {
        Some(self.state.load(Relaxed)).filter(|&size| isize::try_from(size).is_ok())
    }
}

pub fn type_commit(handle: Out<Handle>) -> Result {
    Datatype::find(handle.get(), "datatype").map(|datatype| datatype.commit())
}

pub fn type_free(handle: Out<Handle>) -> Result {
    let datatype = Datatype::find(handle.get(), "datatype")?;
    ensure!(datatype.permanent.get().is_none(), ERR_TYPE, "datatype is predefined, so it cannot be freed");
    datatype.labels.clear(datatype.handle)?;
    Datatype::free(handle, "datatype")
}

pub fn type_size(datatype: Ref<Datatype>, size: IntegerOut) -> Result {
    size.give(datatype.layout.size())
}

pub fn type_get_extent(datatype: Ref<Datatype>, lower_bound: IntegerOut, extent: IntegerOut) -> Result {
    lower_bound.give(datatype.layout.lower_bound())?;
    extent.give(datatype.layout.extent())
}

pub fn type_get_true_extent(datatype: Ref<Datatype>, lower_bound: IntegerOut, extent: IntegerOut) -> Result {
    let bounds = datatype.layout.true_bounds();
    lower_bound.give(bounds.start)?;
    extent.give(bounds.len())
}

pub fn type_get_name(datatype: Option<Ref<Datatype>>, name: Array<c_char>, len: Out<i32>) -> Result {
    attribute::get_name(datatype, "MPI_DATATYPE_NULL", name, len)
}

pub fn type_set_name(datatype: Ref<Datatype>, name: &[u8]) -> Result {
    attribute::set_name(datatype, name)
}

pub fn type_get_envelope(
    of: Ref<Datatype>,
    integers: IntegerOut,
    addresses: IntegerOut,
    datatypes: IntegerOut,
    combiner: Out<i32>,
) -> Result {
    of.recipe.check_small()?;
    envelope(&of.recipe, [integers, addresses, datatypes], combiner)
}

pub fn type_get_envelope_c(
    of: Ref<Datatype>,
    integers: IntegerOut,
    addresses: IntegerOut,
    large_counts: IntegerOut,
    datatypes: IntegerOut,
    combiner: Out<i32>,
) -> Result {
    large_counts.give(of.recipe.large_counts.len())?;
    envelope(&of.recipe, [integers, addresses, datatypes], combiner)
}

fn envelope(
    recipe: &Recipe,
    [integers, addresses, datatypes]: [IntegerOut; 3],
    combiner: Out<i32>,
) -> Result {
    integers.give(recipe.integers.len())?;
    addresses.give(recipe.addresses.len())?;
    datatypes.give(recipe.datatypes.len())?;
    combiner.give(recipe.combiner)
}

/// Writes all of `values` or, if there is no room for that, none.
fn write_all<T: Copy>(array: Array<T>, room: usize, values: &[T]) -> Result {
    ensure!(
        values.len() <= room,
        ERR_ARG,
        "{} has room for {room}, but needs it for {}",
        array.name,
        values.len()
    );
    array.write(room, values.iter().copied())
}

fn contents(
    recipe: &Recipe,
    integers: (Array<i32>, usize),
    addresses: (Array<isize>, usize),
    datatypes: (Array<Handle>, usize),
) -> Result {
    ensure!(recipe.combiner != COMBINER_NAMED, ERR_TYPE, "datatype is a named one, which has no contents");
    write_all(integers.0, integers.1, &recipe.integers)?;
    write_all(addresses.0, addresses.1, &recipe.addresses)?;
    write_all(datatypes.0, datatypes.1, &vec![DATATYPE_NULL; recipe.datatypes.len()])?;
    for (index, definition) in recipe.datatypes.iter().enumerate() {
        match definition.permanent.get() {
            Some(&handle) => datatypes.0.place(index)?.set(handle),
            None => Datatype::new(definition.clone()).committed().publish(datatypes.0.place(index)?)?,
        }
    }
    Ok(())
}

pub fn type_get_contents(
    of: Ref<Datatype>,
    max_integers: usize,
    max_addresses: usize,
    max_datatypes: usize,
    integers: Array<i32>,
    addresses: Array<isize>,
    datatypes: Array<Handle>,
) -> Result {
    of.recipe.check_small()?;
    contents(&of.recipe, (integers, max_integers), (addresses, max_addresses), (datatypes, max_datatypes))
}

pub fn type_get_contents_c(
    of: Ref<Datatype>,
    max_integers: usize,
    max_addresses: usize,
    max_large_counts: usize,
    max_datatypes: usize,
    integers: Array<i32>,
    addresses: Array<isize>,
    large_counts: Array<i64>,
    datatypes: Array<Handle>,
) -> Result {
    write_all(large_counts, max_large_counts, &of.recipe.large_counts)?;
    contents(&of.recipe, (integers, max_integers), (addresses, max_addresses), (datatypes, max_datatypes))
}
