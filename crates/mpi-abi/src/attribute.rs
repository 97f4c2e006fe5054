//! What programs attach to communicators and datatypes: attributes and names (MPI 5.0, sections 7.7 and 7.8).

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::argument::{Address, Array, Out};
use crate::callback::Optional;
use crate::comm::Comm;
use crate::constants::{ERR_KEYVAL, KEYVAL_INVALID, MAX_OBJECT_NAME};
use crate::datatype::Datatype;
use crate::environment::predefined_attribute;
use crate::error::{Error, Result, ensure};
use crate::table::{Handle, Object, PREDEFINED, Ref};

/// It lasts until the program has freed it and its last attribute has gone.
struct Key {
    number: i32,
    /// The noun of the objects that it is for.
    kind: &'static str,
    copy: Optional,
    delete: Optional,
    state: Address,
}

impl Drop for Key {
    fn drop(&mut self) {
        KEYS.lock().live.remove(&self.number);
    }
}

struct Keys {
    /// No number is used twice.
    latest: i32,
    live: BTreeMap<i32, Weak<Key>>,
    unfreed: BTreeMap<i32, Arc<Key>>,
}

/// No key may be dropped while this is locked.
static KEYS: Mutex<Keys> =
    Mutex::new(Keys { latest: PREDEFINED as i32, live: BTreeMap::new(), unfreed: BTreeMap::new() });

/// The name and the attributes of one object. No lock is held during a callback.
#[derive(Default)]
pub struct Labels {
    name: Mutex<Vec<u8>>,
    attributes: Mutex<Vec<(Arc<Key>, Address)>>,
}

/// An object that has [`Labels`].
pub trait Labelled: Object {
    fn labels(&self) -> &Labels;
}

impl Labels {
    pub fn named(name: &str) -> Self {
        Self { name: Mutex::new(name.into()), ..Self::default() }
    }

    /// Copies from the object `old` those attributes whose keys ask for it.
    pub fn inherit<T: Labelled>(&self, old: Ref<T>) -> Result {
        let attributes = old.labels().attributes.lock().clone();
        for (key, value) in attributes {
            let copy = key.copy.copy_attribute(old.handle, key.number, key.state, value)?;
            self.attributes.lock().extend(copy.map(|copy| (key, copy)));
        }
        Ok(())
    }

    /// Deletes every attribute of `object`, the latest first.
    pub fn clear(&self, object: Handle) -> Result {
        let latest = || self.attributes.lock().last().map(|(key, _)| key.number);
        std::iter::from_fn(latest).try_for_each(|number| self.delete(object, number))
    }

    fn find(&self, number: i32) -> Option<(Arc<Key>, Address)> {
        self.attributes.lock().iter().find(|(key, _)| key.number == number).cloned()
    }

    /// The attribute stays if its callback fails.
    fn delete(&self, object: Handle, number: i32) -> Result {
        if let Some((key, value)) = self.find(number) {
            key.delete.delete_attribute(object, number, value, key.state)?;
            self.attributes.lock().retain(|(key, _)| key.number != number);
        }
        Ok(())
    }
}

fn live_key<T: Object>(number: i32) -> Result<Arc<Key>> {
    let key = KEYS.lock().live.get(&number).and_then(Weak::upgrade);
    key.filter(|key| key.kind == T::NOUN).ok_or_else(|| {
        Error::new(ERR_KEYVAL, format!("keyval {number} is freed, predefined or not for a {}", T::NOUN))
    })
}

fn create_keyval<T: Object>(copy: Optional, delete: Optional, number: Out<i32>, state: Address) -> Result {
    let Keys { latest, live, unfreed } = &mut *KEYS.lock();
    ensure!(*latest < i32::MAX, ERR_KEYVAL, "every keyval has been used");
    *latest += 1;
    let key = Arc::new(Key { number: *latest, kind: T::NOUN, copy, delete, state });
    live.insert(*latest, Arc::downgrade(&key));
    unfreed.insert(*latest, key);
    number.give(*latest)
}

fn free_keyval<T: Object>(number: Out<i32>) -> Result {
    let key = live_key::<T>(number.get())?;
    KEYS.lock().unfreed.remove(&key.number);
    number.give(KEYVAL_INVALID)
}

pub fn comm_create_keyval(copy: Optional, delete: Optional, number: Out<i32>, state: Address) -> Result {
    create_keyval::<Comm>(copy, delete, number, state)
}

pub fn type_create_keyval(copy: Optional, delete: Optional, number: Out<i32>, state: Address) -> Result {
    create_keyval::<Datatype>(copy, delete, number, state)
}

pub fn comm_free_keyval(number: Out<i32>) -> Result {
    free_keyval::<Comm>(number)
}

pub fn type_free_keyval(number: Out<i32>) -> Result {
    free_keyval::<Datatype>(number)
}

fn set_attr<T: Labelled>(object: Ref<T>, number: i32, value: Address) -> Result {
    let key = live_key::<T>(number)?;
    object.labels().delete(object.handle, number)?;
    object.labels().attributes.lock().push((key, value));
    Ok(())
}

fn get_attr<T: Labelled>(object: Ref<T>, number: i32, value: Out<Address>, found: Out<i32>) -> Result {
    live_key::<T>(number)?;
    let attribute = object.labels().find(number).inspect(|&(_, address)| value.set(address));
    found.give(attribute.is_some().into())
}

fn delete_attr<T: Labelled>(object: Ref<T>, number: i32) -> Result {
    object.labels().delete(object.handle, live_key::<T>(number)?.number)
}

pub fn comm_get_attr(comm: Ref<Comm>, number: i32, value: Out<Address>, found: Out<i32>) -> Result {
    let Some(address) = predefined_attribute(number) else { return get_attr(comm, number, value, found) };
    value.set(address);
    found.give(1)
}

pub fn set_name<T: Labelled>(object: Ref<T>, name: &[u8]) -> Result {
    *object.labels().name.lock() = name.trim_ascii_end().into();
    Ok(())
}

/// The null handle, whose name is `null`, has one too.
pub fn get_name<T: Labelled>(
    object: Option<Ref<T>>,
    null: &str,
    name: Array<c_char>,
    len: Out<i32>,
) -> Result {
    let text = object.map_or_else(|| null.into(), |object| object.labels().name.lock().clone());
    len.give(name.write_text(MAX_OBJECT_NAME as usize, &text)?)
}

// The generated exports infer nothing from a handle, so each kind needs its own names.
macro_rules! for_kind {
    ($type:ty: $set:ident $delete:ident) => {
        pub fn $set(object: Ref<$type>, number: i32, value: Address) -> Result {
            set_attr(object, number, value)
        }

        pub fn $delete(object: Ref<$type>, number: i32) -> Result {
            delete_attr(object, number)
        }
    };
}
for_kind!(Comm: comm_set_attr comm_delete_attr);
for_kind!(Datatype: type_set_attr type_delete_attr);

pub fn type_get_attr(datatype: Ref<Datatype>, number: i32, value: Out<Address>, found: Out<i32>) -> Result {
    get_attr(datatype, number, value, found)
}
