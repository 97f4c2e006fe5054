//! The MPI 5.0 standard ABI, read from the two text files under `abi/`, and everything that is generated
//! from it: `mpi.h`, the exports of the C library and the table of functions in the manual.

mod header;
mod parse;
mod rust;
mod table;

/// The whole ABI. Names leave out their `MPI_`.
pub struct Abi {
    /// Types and named values, in an order that C can declare them in.
    pub constants: Vec<Family>,
    /// The types of the functions that programs hand to the library.
    pub callbacks: Vec<Function>,
    /// The functions, by topic.
    pub sections: Vec<Section>,
    /// Second names for constants, as (alias, original).
    pub constant_aliases: Vec<(String, String)>,
    /// Second names for types, as (alias, original).
    pub type_aliases: Vec<(String, String)>,
}

impl Abi {
    /// Every function, in each of its forms.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.sections.iter().flat_map(|section| &section.functions)
    }
}

/// Constants of one type or purpose.
pub struct Family {
    /// How C declares them.
    pub kind: Kind,
    /// Their type or, for plain integers, their purpose.
    pub name: String,
    /// Each name with its value.
    pub values: Vec<(String, i64)>,
}

/// How C declares a family of constants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Values of a new opaque pointer type.
    Handle,
    /// Members of a new enumeration.
    Enum,
    /// Values cast to an existing type.
    Cast,
    /// Plain integers.
    Int,
}

/// Functions on one topic.
pub struct Section {
    /// The topic.
    pub title: String,
    /// The module of the C library that implements them, if any does.
    pub module: Option<String>,
    /// Each form of each function.
    pub functions: Vec<Function>,
}

/// One C function or function type.
#[derive(Clone)]
pub struct Function {
    /// Its name, with any `_c`.
    pub name: String,
    /// Its named parameters.
    pub parameters: Vec<Parameter>,
    /// What it returns, unless that is an error code.
    returns: Option<String>,
    variadic: bool,
    anytime: bool,
    quiet: bool,
    shortcut: bool,
    form: Option<Form>,
    implementation: String,
}

/// The three ways to call a collective.
#[derive(Clone, Copy, Debug)]
enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

/// One parameter of a function.
#[derive(Clone)]
pub struct Parameter {
    /// Its name.
    pub name: String,
    base: String,
    pointers: usize,
    constant: bool,
}
