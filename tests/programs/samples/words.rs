// Collections, formatting and a thread, for as many rounds as its argument says.
use std::collections::BTreeMap;

#[inline(never)]
fn count_words() -> usize {
    let mut words: Vec<String> = (0..2000).map(|i| format!("word {}", i * 7919 % 5003)).collect();
    words.sort();
    let mut counts = BTreeMap::new();
    for word in words {
        *counts.entry(word).or_insert(0) += 1;
    }
    counts.len()
}

fn main() {
    let rounds: usize = std::env::args().nth(1).unwrap().parse().unwrap();
    let work = move || (0..rounds).map(|_| count_words()).sum::<usize>();
    let other = std::thread::spawn(work);
    assert_eq!(work(), other.join().unwrap());
}
