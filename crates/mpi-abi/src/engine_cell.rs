//! State that shares the engine's lock, and so needs none of its own.

use std::cell::RefCell;

use sendi_runtime::Pml;

pub struct EngineCell<T>(RefCell<T>);

// SAFETY: the value is reached only with `&mut Pml` in hand, and this library sees just one engine.
unsafe impl<T: Send> Sync for EngineCell<T> {}

impl<T> EngineCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    #[inline(always)]
    pub fn with<R>(&self, pml: &mut Pml, use_both: impl FnOnce(&mut Pml, &mut T) -> R) -> R {
        use_both(pml, &mut self.0.borrow_mut())
    }
}
