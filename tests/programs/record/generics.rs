// Generic code, of which the compiler makes a copy for each type.
use std::fmt::Debug;

struct Pool<T>(T);

impl<T: Debug> Pool<T> {
    #[inline(never)]
    fn take(&self) {
        println!("spare {:?}", self.0);
    }
}

#[inline(never)]
fn handle<T: Debug>(value: T) {
    println!("{:?}", value);
}

fn main() {
    handle(1u8);
    handle("text");
    Pool(1u8).take();
    Pool("text").take();
}
