//! Handles, and the tables that turn them into objects without a lock.
//!
//! The low half of a handle is an index. The high half is zero for a predefined object; for any other it is a
//! number that no recent handle of any kind has had, so a freed handle, or one of the wrong kind, is noticed.

use std::ops::Deref;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use parking_lot::Mutex;

use crate::argument::{Out, conversion};
use crate::constants::{ERR_ARG, ERR_NO_MEM};
use crate::error::{Error, Result, ensure};

/// What C holds in place of an object.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Handle(pub u64);

const _: () = assert!(size_of::<Handle>() == size_of::<*const u8>(), "the C library needs 64-bit pointers");

/// The ABI keeps the values below this for predefined handles.
pub const PREDEFINED: usize = 4096;
/// Set in every handle that a table gives out.
pub const IN_TABLE: u64 = 1 << 63;
const PAGE: usize = 1024;
const PAGES: usize = 16384;

impl Handle {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as u32 as usize
    }

    pub fn is_predefined(self) -> bool {
        self.0 < PREDEFINED as u64
    }
}

/// A kind of object that has handles.
pub trait Object: Send + Sync + Sized + 'static {
    const NULL: Handle;
    /// The error class of a bad handle.
    const CLASS: i32;
    const NOUN: &str;

    fn table() -> &'static Table<Self>;

    /// The object of `handle`, which is the argument called `name`.
    #[inline(always)]
    fn find(handle: Handle, name: &'static str) -> Result<Ref<Self>> {
        Self::table().get(handle).ok_or_else(|| bad_handle(handle, name, Self::NULL, Self::CLASS, Self::NOUN))
    }

    /// Gives the caller a new handle for this object.
    fn publish(self, out: Out<Handle>) -> Result {
        out.give(Self::table().insert(self)?.handle)
    }

    /// The object of a handle that the caller wants to free.
    fn find_own(handle: Handle, name: &'static str) -> Result<Ref<Self>> {
        let object = Self::find(handle, name)?;
        ensure!(!handle.is_predefined(), Self::CLASS, "{name} is predefined, so it cannot be freed");
        Ok(object)
    }

    /// Gives up the caller's handle and sets it to null.
    fn free(handle: Out<Handle>, name: &'static str) -> Result {
        Self::table().release(Self::find(handle.get(), name)?.handle);
        handle.give(Self::NULL)
    }
}

/// Implements [`Object`].
macro_rules! object {
    ($type:ty, $null:expr, $class:expr, $noun:literal) => {
        impl $crate::table::Object for $type {
            const NULL: $crate::table::Handle = $null;
            const CLASS: i32 = $class;
            const NOUN: &str = $noun;

            #[inline(always)]
            fn table() -> &'static $crate::table::Table<Self> {
                static TABLE: $crate::table::Table<$type> = $crate::table::Table::new();
                &TABLE
            }
        }
    };
}
pub(crate) use object;

#[cold]
pub fn bad_handle(handle: Handle, name: &str, null: Handle, class: i32, noun: &str) -> Error {
    match handle {
        _ if handle == null => Error::new(class, format!("{name} is the null {noun}")),
        Handle(bits) => {
            Error::new(class, format!("{name} ({bits:#x}) has been freed or was never a valid {noun}"))
        }
    }
}

/// An object and its handle. It is valid until the handle is freed; [`Ref::keep`] keeps the object for longer.
pub struct Ref<T> {
    object: NonNull<T>,
    pub handle: Handle,
}

impl<T> Clone for Ref<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ref<T> {}

// SAFETY: it gives only shared access, as `&T` does.
unsafe impl<T: Sync> Send for Ref<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Ref<T> {}

impl<T> Deref for Ref<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the table holds a count on the object, and a program may not free a handle during a call on it.
        unsafe { self.object.as_ref() }
    }
}

/// Keeps an object, and so every `Ref` to it, valid after its handle has been freed.
pub struct Kept<T> {
    pub found: Ref<T>,
    _count: Arc<T>,
}

impl<T> Ref<T> {
    pub fn keep(self) -> Kept<T> {
        // SAFETY: the pointer came from `Arc::into_raw`, and is alive as in `deref`.
        let _count = unsafe {
            Arc::increment_strong_count(self.object.as_ptr());
            Arc::from_raw(self.object.as_ptr())
        };
        Kept { found: self, _count }
    }
}

conversion!(<T: Object> |raw: Handle, name| -> Ref<T> { T::find(raw, name) });
conversion!(<T: Object> |raw: Handle, name| -> Option<Ref<T>> { (raw != T::NULL).then(|| T::find(raw, name)).transpose() });

struct Slot<T> {
    /// The handle of the object, or `VACANT`.
    handle: AtomicU64,
    object: AtomicPtr<T>,
    /// How many times the caller has been given the handle. Changed under the table's lock.
    holders: AtomicU32,
}

/// Its index is that of no slot, so no handle that finds a slot equals it.
const VACANT: u64 = u64::MAX;

/// The objects of one kind. All zeros when new, so that it takes no room in the file.
pub struct Table<T> {
    pages: [AtomicPtr<[Slot<T>; PAGE]>; PAGES],
    /// How many indices past the predefined ones have been used, and those of them that are vacant.
    spare: Mutex<(usize, Vec<usize>)>,
}

impl<T> Table<T> {
    pub const fn new() -> Self {
        Self { pages: [const { AtomicPtr::new(ptr::null_mut()) }; PAGES], spare: Mutex::new((0, Vec::new())) }
    }

    #[inline(always)]
    fn slot(&self, index: usize) -> Option<&Slot<T>> {
        // PAIR(page-made): the slots are initialised.
        let page = self.pages.get(index / PAGE)?.load(Acquire);
        // SAFETY: a page is never freed.
        unsafe { page.as_ref() }.map(|page| &page[index % PAGE])
    }

    #[inline(always)]
    pub fn get(&self, handle: Handle) -> Option<Ref<T>> {
        // PAIR(slot-filled): having seen the handle, we see its object.
        let slot = self.slot(handle.index()).filter(|slot| slot.handle.load(Acquire) == handle.0)?;
        // SAFETY: a slot that has a handle has an object.
        Some(Ref { object: unsafe { NonNull::new_unchecked(slot.object.load(Relaxed)) }, handle })
    }

    /// The live handle that has this index.
    pub fn handle_at(&self, index: usize) -> Option<Handle> {
        // Relaxed: the handle is only a number until `get` checks it.
        self.slot(index).map(|slot| slot.handle.load(Relaxed)).filter(|&bits| bits != VACANT).map(Handle)
    }

    pub fn predefine(&self, handle: Handle, object: T) {
        let _lock = self.spare.lock();
        self.fill(handle, Arc::new(object));
    }

    pub fn insert(&self, object: T) -> Result<Ref<T>> {
        static GENERATION: AtomicU32 = AtomicU32::new(0);
        let (used, vacant) = &mut *self.spare.lock();
        let index = vacant.pop().unwrap_or(PREDEFINED + *used);
        ensure!(
            index < PAGE * PAGES,
            ERR_NO_MEM,
            "{used} objects of this kind exist; free those that are not needed"
        );
        *used = (*used).max(index + 1 - PREDEFINED);
        // Relaxed: the numbers only need to differ.
        let generation = GENERATION.fetch_add(1, Relaxed);
        let handle = Handle(IN_TABLE | u64::from(generation) << 32 | index as u64);
        self.fill(handle, Arc::new(object));
        Ok(self.get(handle).expect("just filled"))
    }

    /// The caller holds the lock, which orders every relaxed access here among writers.
    fn fill(&self, handle: Handle, object: Arc<T>) {
        if self.slot(handle.index()).is_none() {
            let vacant = |_| Slot { handle: VACANT.into(), object: AtomicPtr::default(), holders: 0.into() };
            // PAIR(page-made)
            self.pages[handle.index() / PAGE]
                .store(Box::into_raw(Box::new(std::array::from_fn(vacant))), Release);
        }
        let slot = self.slot(handle.index()).expect("its page exists");
        slot.holders.store(1, Relaxed);
        slot.object.store(Arc::into_raw(object).cast_mut(), Relaxed);
        // PAIR(slot-filled)
        slot.handle.store(handle.0, Release);
    }

    /// Counts one more holder of `handle`, which must then be released once more.
    pub fn retain(&self, handle: Handle) -> Result<Handle> {
        let _lock = self.spare.lock();
        ensure!(self.get(handle).is_some(), ERR_ARG, "the handle has been freed");
        // Relaxed: under the lock.
        self.slot(handle.index()).map(|slot| slot.holders.fetch_add(1, Relaxed));
        Ok(handle)
    }

    /// Counts one holder fewer, and returns the object if that was the last. A predefined object stays.
    pub fn release(&self, handle: Handle) -> Option<Arc<T>> {
        let (_, vacant) = &mut *self.spare.lock();
        let found = self.get(handle).filter(|_| !handle.is_predefined())?;
        // Relaxed: under the lock, and a reader that races with this uses a handle that it has freed.
        let slot = self.slot(handle.index()).filter(|slot| slot.holders.fetch_sub(1, Relaxed) == 1)?;
        slot.handle.store(VACANT, Relaxed);
        vacant.push(handle.index());
        // SAFETY: this takes back the count that `fill` left, once, since the slot is now vacant.
        Some(unsafe { Arc::from_raw(found.object.as_ptr()) })
    }
}
