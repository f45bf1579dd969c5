// Panics that unwind through destructors. See probe.h for what probe() prints.
use std::hint::black_box;
use std::panic;

#[inline(never)]
#[no_mangle]
fn probe(stack: &str) {
    println!("{}", stack);
}

struct Guard(&'static str);

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        probe(self.0);
    }
}

#[inline(never)]
#[no_mangle]
fn dive(depth: u32) {
    if depth > 1 {
        dive(depth - 1);
    } else if black_box(true) {
        panic::resume_unwind(Box::new(depth));
    }
    black_box(depth);
}

#[inline(never)]
#[no_mangle]
fn guarded() {
    let _guard = Guard("catches;guarded");
    dive(black_box(5));
}

#[inline(never)]
#[no_mangle]
fn catches() {
    for _ in 0..3 {
        assert!(panic::catch_unwind(guarded).is_err());
        probe("catches");
    }
}

fn main() {
    catches();
}
