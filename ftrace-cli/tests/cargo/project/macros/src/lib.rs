const _: () = assert!(option_env!("RUSTC_BOOTSTRAP").is_none());

#[proc_macro]
pub fn one(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    "1".parse().unwrap()
}
