// usage: mutex STEPS
//
// One call of `handle` waits for a Mutex while an innocent thread is busy.
#![allow(unused_unsafe)] // older compilers need it for _mm_pause
use std::arch::x86_64::_mm_pause;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{mpsc, Mutex};
use std::{env, ptr, thread, time::Duration};

static INDEX: Mutex<u64> = Mutex::new(0);
static DONE: AtomicBool = AtomicBool::new(false);

#[inline(never)]
fn sort_keys(index: &mut u64, steps: u64) {
    for step in 0..steps {
        unsafe { ptr::write_volatile(index, step) };
        unsafe { _mm_pause() };
    }
}

#[inline(never)]
fn innocent_work() {
    while !DONE.load(Ordering::Relaxed) {
        unsafe { _mm_pause() };
    }
}

#[inline(never)]
#[no_mangle]
pub fn handle(begun: Option<&mpsc::Sender<()>>) -> u64 {
    match begun {
        Some(begun) => {
            begun.send(()).unwrap();
            *INDEX.lock().unwrap()
        }
        None => DONE.load(Ordering::SeqCst) as u64,
    }
}

fn main() {
    let steps: u64 = env::args().nth(1).unwrap().parse().unwrap();
    let (ready, is_ready) = mpsc::channel();
    let (begun, has_begun) = mpsc::channel();
    let named = |name: &str| thread::Builder::new().name(name.into());
    let compactor = named("compactor").spawn(move || {
        let mut index = INDEX.lock().unwrap();
        ready.send(()).unwrap();
        has_begun.recv().unwrap();
        sort_keys(&mut index, steps);
    });
    is_ready.recv().unwrap();
    let innocent = named("innocent").spawn(innocent_work);
    let total: u64 = (0..100).map(|_| handle(None)).sum::<u64>() + handle(Some(&begun));
    thread::sleep(Duration::from_millis(20));
    DONE.store(total > 0, Ordering::Relaxed);
    compactor.unwrap().join().unwrap();
    innocent.unwrap().join().unwrap();
}
