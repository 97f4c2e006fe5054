//! A lock that costs its one regular user two plain stores.
//!
//! The owner marks itself inside and then checks that it still is the owner, with no fence between. Anyone
//! else takes a mutex, suspends the ownership and pays for that fence with `membarrier`, which makes every
//! running thread of the process execute one. Either it then sees the mark, or the owner sees the suspension.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, compiler_fence};

use parking_lot::{Mutex, MutexGuard};

/// A thread becomes the owner by taking the mutex this often in a row. Each revocation doubles it.
const FIRST_STREAK: u64 = 1 << 10;
/// After taking it this often in a row, a thread hands the mutex to one that waits.
const LONGEST_CONTENDED_STREAK: u64 = 64;

/// A thread that is or was the owner. Each has its own mark, as a former owner may still set it by mistake.
struct Owner {
    thread: usize,
    /// `thread`, or [`INSIDE`]. So one comparison tells a thread that it is the owner and not inside already.
    mark: AtomicUsize,
}

const INSIDE: usize = 0;

static NOBODY: Owner = Owner { thread: 0, mark: AtomicUsize::new(0) };

struct History {
    may_bias: bool,
    owners: Vec<&'static Owner>,
    last_thread: usize,
    streak: u64,
    streak_needed: u64,
}

pub struct BiasedLock<T> {
    /// Always a `&'static Owner`, and changed only under the mutex.
    owner: AtomicPtr<Owner>,
    /// How many threads wait for the mutex. A hint.
    contenders: AtomicU32,
    mutex: Mutex<History>,
    value: UnsafeCell<T>,
}

// SAFETY: only one guard exists at a time, by the argument at the top.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

pub struct Guard<'a, T> {
    lock: &'a BiasedLock<T>,
    /// `None` for a guard that holds the mutex.
    owner: Option<&'static Owner>,
}

impl<T> BiasedLock<T> {
    pub const fn new(value: T) -> Self {
        let history = History {
            may_bias: false,
            owners: Vec::new(),
            last_thread: 0,
            streak: 0,
            streak_needed: FIRST_STREAK,
        };
        Self {
            owner: AtomicPtr::new((&raw const NOBODY).cast_mut()),
            contenders: AtomicU32::new(0),
            mutex: Mutex::new(history),
            value: UnsafeCell::new(value),
        }
    }

    /// Makes this thread the owner, if the kernel has `membarrier`. Quick only while there is one thread.
    pub fn bias_to_this_thread(&self) {
        let mut history = self.mutex.lock();
        history.may_bias = membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
        self.suspend_owner();
        self.bias(&mut history);
    }

    #[inline(always)]
    pub fn lock(&self) -> Guard<'_, T> {
        self.lock_if_owner().unwrap_or_else(|| {
            self.lock_mutex();
            Guard { lock: self, owner: None }
        })
    }

    /// The fast path of [`lock`](Self::lock), which calls nothing.
    #[inline(always)]
    pub fn lock_if_owner(&self) -> Option<Guard<'_, T>> {
        let owner = self.owner();
        // Relaxed: only this thread writes its own number into a mark, or clears it.
        if owner.mark.load(Relaxed) == this_thread() {
            owner.mark.store(INSIDE, Relaxed);
            // The half of the fence that `membarrier` cannot supply.
            compiler_fence(SeqCst);
            if std::ptr::eq(self.owner(), owner) {
                return Some(Guard { lock: self, owner: Some(owner) });
            }
            // PAIR(owner-left)
            owner.mark.store(owner.thread, Release);
        }
        std::hint::cold_path();
        None
    }

    #[cold]
    fn lock_mutex(&self) {
        let mut history = self.contend();
        let (thread, owner) = (this_thread(), self.owner());
        if owner.thread == thread {
            // Relaxed: our own mark.
            assert!(owner.mark.load(Relaxed) != INSIDE, "sendi was called from inside one of its own calls");
        } else if owner.thread != 0 {
            self.suspend_owner();
            history.streak_needed = history.streak_needed.saturating_mul(2);
        }
        history.streak = if history.last_thread == thread { history.streak + 1 } else { 0 };
        history.last_thread = thread;
        MutexGuard::leak(history);
    }

    #[cold]
    fn unlock_mutex(&self) {
        // SAFETY: `lock_mutex` leaked this thread's guard, which has no state.
        let mut history = unsafe { self.mutex.make_guard_unchecked(Default::default()) };
        if history.streak >= history.streak_needed {
            self.bias(&mut history);
        }
        // A waiter that is only woken may find the mutex taken again every time.
        if history.streak >= LONGEST_CONTENDED_STREAK && self.is_contended() {
            MutexGuard::unlock_fair(history);
        }
    }

    /// Runs `work` under the lock, and leaves the bias as it was.
    pub fn borrow<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _history = self.contend();
        let owner = self.suspend_owner();
        // SAFETY: we hold the mutex, and no owner is inside or can get in.
        let result = work(unsafe { &mut *self.value.get() });
        self.set_owner(owner);
        result
    }

    /// Whether a thread that only waits should stand back.
    pub fn is_contended(&self) -> bool {
        // Relaxed: a hint, here and in `contend`.
        self.contenders.load(Relaxed) > 0
    }

    fn contend(&self) -> MutexGuard<'_, History> {
        self.mutex.try_lock().unwrap_or_else(|| {
            self.contenders.fetch_add(1, Relaxed);
            let history = self.mutex.lock();
            self.contenders.fetch_sub(1, Relaxed);
            history
        })
    }

    #[inline(always)]
    fn owner(&self) -> &'static Owner {
        // SAFETY: only `set_owner` stores here. PAIR(owner-set): we see what was done while we were suspended.
        unsafe { &*self.owner.load(Acquire) }
    }

    fn set_owner(&self, owner: &'static Owner) {
        // PAIR(owner-set)
        self.owner.store(std::ptr::from_ref(owner).cast_mut(), Release);
    }

    fn suspend_owner(&self) -> &'static Owner {
        let owner = self.owner();
        if owner.thread != 0 {
            self.set_owner(&NOBODY);
            assert!(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED), "membarrier stopped working");
            let backoff = crossbeam_utils::Backoff::new();
            // PAIR(owner-left): we see all that the owner did inside.
            while owner.mark.load(Acquire) == INSIDE {
                backoff.snooze();
            }
        }
        owner
    }

    fn bias(&self, history: &mut History) {
        history.streak = 0;
        if history.may_bias {
            let thread = this_thread();
            let known = history.owners.iter().copied().find(|owner| owner.thread == thread);
            self.set_owner(known.unwrap_or_else(|| {
                let owner = Box::leak(Box::new(Owner { thread, mark: thread.into() }));
                history.owners.push(owner);
                owner
            }));
        }
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.owner {
            // PAIR(owner-left)
            Some(owner) => owner.mark.store(owner.thread, Release),
            None => self.lock.unlock_mutex(),
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard.
        unsafe { &mut *self.lock.value.get() }
    }
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Non-zero, and different for any two live threads. In a shared library, a thread-local costs a call.
#[inline(always)]
fn this_thread() -> usize {
    let pointer: usize;
    // SAFETY: the x86-64 ABI keeps the thread pointer at offset 0 of the `fs` segment.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly, pure, preserves_flags));
    }
    // SAFETY: the call cannot fail.
    #[cfg(not(target_arch = "x86_64"))]
    unsafe {
        pointer = libc::pthread_self() as usize;
    }
    pointer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_increment_is_lost_among_owner_borrower_and_strangers() {
        static COUNT: BiasedLock<u64> = BiasedLock::new(0);
        fn increment(count: &mut u64) {
            *count = std::hint::black_box(*count) + 1;
        }
        COUNT.bias_to_this_thread();
        std::thread::scope(|scope| {
            scope.spawn(|| (0..2_000).for_each(|_| COUNT.borrow(increment)));
            scope.spawn(|| {
                std::thread::sleep(std::time::Duration::from_millis(20));
                (0..200_000).for_each(|_| increment(&mut COUNT.lock()));
            });
            (0..2_000_000).for_each(|_| increment(&mut COUNT.lock()));
        });
        assert_eq!(*COUNT.lock(), 2_202_000);
    }

    #[test]
    fn a_thread_that_hardly_lets_go_starves_no_other() {
        static HAS_ENTERED: BiasedLock<bool> = BiasedLock::new(false);
        let first = HAS_ENTERED.lock();
        let other = std::thread::spawn(|| *HAS_ENTERED.lock() = true);
        while !HAS_ENTERED.is_contended() {
            std::thread::yield_now();
        }
        // Time for it to stop spinning and park.
        std::thread::sleep(std::time::Duration::from_millis(20));
        drop(first);
        let keeps_it_out = |_: &u64| {
            let has_entered = HAS_ENTERED.lock();
            std::thread::sleep(std::time::Duration::from_micros(200));
            !*has_entered
        };
        assert!((0..FIRST_STREAK).take_while(keeps_it_out).count() < FIRST_STREAK as usize);
        other.join().unwrap();
    }

    #[test]
    fn borrowing_keeps_the_bias_and_a_streak_moves_it() {
        static LOCK: BiasedLock<()> = BiasedLock::new(());
        LOCK.bias_to_this_thread();
        let biased = LOCK.mutex.lock().may_bias;
        std::thread::spawn(|| LOCK.borrow(|()| ())).join().unwrap();
        assert_eq!(LOCK.lock().owner.is_some(), biased);
        let other = std::thread::spawn(|| {
            assert!(LOCK.lock().owner.is_none());
            (0..4 * FIRST_STREAK).for_each(|_| drop(LOCK.lock()));
            LOCK.lock().owner.is_some()
        });
        assert_eq!(other.join().unwrap(), biased);
    }
}
