use ftrace_macros::traced;

#[traced]
const fn constant() {}

trait Store {
    #[traced]
    fn get(&self);
}

#[traced]
struct Plain;

#[traced(ret)]
impl Plain {}

fn main() {
    constant();
}
