// Generics, closures and iterators, with much of the library inlined.
use std::collections::{BTreeMap, HashMap};

#[inline(never)]
fn count_words<'a>(words: impl Iterator<Item = &'a str>) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for word in words {
        *counts.entry(word.to_uppercase()).or_default() += 1;
    }
    counts
}

fn main() {
    let input = std::hint::black_box("the quick brown fox jumps over the lazy dog").repeat(3);
    let counts: BTreeMap<_, _> = count_words(input.split_whitespace()).into_iter().collect();
    let mut sorted: Vec<_> = counts.iter().collect();
    sorted.sort_by(|a, b| b.1.cmp(a.1));
    println!("{:?} {:.2}", sorted, sorted.len() as f64 / 3.0);
}
