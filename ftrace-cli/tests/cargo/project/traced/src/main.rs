fn root() -> u64 {
    inner::marked(1)
}

fn main() {
    for _ in std::io::stdin().lines() {
        println!("{} {}", root(), inner::tracer().trim());
    }
}
