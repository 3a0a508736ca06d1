fn main() {
    println!("{}", helper::leaf(1));
}
