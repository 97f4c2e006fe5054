//! The test attribute of sendi, which re-exports and documents it.

use proc_macro::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Error, ItemFn, MetaNameValue, Token, parse_macro_input};

/// Each `key = value` calls the method of that name on `sendi::testing::Test`.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    let options = parse_macro_input!(options with Punctuated::<MetaNameValue, Token![,]>::parse_terminated);
    let mut body = parse_macro_input!(item as ItemFn);
    if !options.iter().any(|option| option.path.is_ident("ranks")) {
        let message = "give the number of ranks, as in `#[sendi::test(ranks = 4)]`";
        return Error::new_spanned(&body.sig.ident, message).into_compile_error().into();
    }
    if body.sig.inputs.len() != 1 || body.sig.asyncness.is_some() {
        let message = "a multi-rank test is a plain function of `world: &sendi::Communicator`";
        return Error::new_spanned(&body.sig, message).into_compile_error().into();
    }
    let attributes = std::mem::take(&mut body.attrs);
    let name = &body.sig.ident;
    let spelt_name = name.to_string();
    let calls = options.iter().map(|MetaNameValue { path, value, .. }| quote!(.#path(#value)));
    quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        fn #name() {
            #body
            ::sendi::testing::Test::new(::core::module_path!(), #spelt_name) #(#calls)* .run(#name);
        }
    }
    .into()
}
