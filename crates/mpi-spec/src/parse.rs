//! Reads the description. It is part of the source, so a mistake in it is a panic at build time.

use std::collections::HashMap;

use crate::{Abi, Family, Form, Function, Kind, Parameter, Section};

/// The type of each parameter name that has a usual one.
type Usual = HashMap<String, String>;

impl Abi {
    /// The standard ABI.
    pub fn standard() -> Self {
        let mut abi = Self {
            constants: Vec::new(),
            callbacks: Vec::new(),
            sections: Vec::new(),
            constant_aliases: Vec::new(),
            type_aliases: Vec::new(),
        };
        abi.read_constants(include_str!("../abi/constants.txt"));
        abi.read_functions(include_str!("../abi/functions.txt"));
        abi
    }

    fn read_constants(&mut self, text: &str) {
        for line in entries(text) {
            let (head, items) = halves(&line);
            let kind = match head[0] {
                "handle" => Kind::Handle,
                "enum" => Kind::Enum,
                "cast" => Kind::Cast,
                "int" => Kind::Int,
                "alias" => {
                    let list =
                        if head[1] == "type" { &mut self.type_aliases } else { &mut self.constant_aliases };
                    let pairs = items.iter().map(|item| item.split_once('=').expect("NAME=OTHER"));
                    list.extend(pairs.map(|(alias, original)| (alias.into(), original.into())));
                    continue;
                }
                other => panic!("unknown kind of constant: {other}"),
            };
            self.constants.push(Family { kind, name: head[1].into(), values: numbered(&items) });
        }
    }

    fn read_functions(&mut self, text: &str) {
        let mut usual = Usual::new();
        for line in entries(text) {
            if let Some((module, title)) = line.strip_prefix('[').and_then(|rest| rest.split_once("] ")) {
                let module = (module != "-").then(|| module.into());
                self.sections.push(Section { title: title.into(), module, functions: Vec::new() });
                continue;
            }
            let (head, items) = halves(&line);
            if head[0] == "usual" {
                usual.extend(items.iter().map(|&name| (name.into(), head[1].into())));
            } else if head.contains(&"callback") {
                self.callbacks.push(function(&head, &items, &usual));
            } else {
                let plain = function(&head, &items, &usual);
                let forms =
                    if head.contains(&"collective") { collective(plain, &usual) } else { vec![plain] };
                let section = self.sections.last_mut().expect("a section before the first function");
                section.functions.extend(forms.iter().flat_map(widths));
            }
        }
    }
}

/// The lines of `text`, without comments and with continuations joined.
fn entries(text: &str) -> Vec<String> {
    let joined = text.replace("\n ", " ");
    joined.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(String::from).collect()
}

/// The words before and after the first colon.
fn halves(line: &str) -> (Vec<&str>, Vec<&str>) {
    let (head, items) = line.split_once(':').unwrap_or_else(|| panic!("no colon in: {line}"));
    (head.split_whitespace().collect(), items.split_whitespace().collect())
}

fn numbered(items: &[&str]) -> Vec<(String, i64)> {
    let number =
        |text: &str| text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| i64::from_str_radix(hex, 16));
    let mut value = -1;
    let mut next = |item: &&str| {
        let (name, given) = item.split_once('=').unwrap_or((item, ""));
        value = if given.is_empty() { value + 1 } else { number(given).expect("a number") };
        (name.to_owned(), value)
    };
    items.iter().map(&mut next).collect()
}

fn function(head: &[&str], items: &[&str], usual: &Usual) -> Function {
    let after = |prefix| head.iter().find_map(|mark| mark.strip_prefix(prefix)).map(String::from);
    Function {
        name: head[0].into(),
        parameters: items.iter().filter(|&&item| item != "...").map(|item| parameter(item, usual)).collect(),
        returns: after("->"),
        variadic: items.contains(&"..."),
        anytime: head.contains(&"anytime"),
        quiet: head.contains(&"quiet"),
        shortcut: head.contains(&"shortcut"),
        form: None,
        implementation: after("=").unwrap_or_else(|| head[0].to_lowercase()),
    }
}

fn parameter(item: &str, usual: &Usual) -> Parameter {
    let bare = item.trim_start_matches(['*', '&']);
    let (name, base) = bare.split_once(':').unwrap_or((bare, usual.get(bare).map_or("int", String::as_str)));
    Parameter {
        name: name.into(),
        base: base.into(),
        pointers: item.len() - bare.len(),
        constant: item.starts_with('&'),
    }
}

fn collective(plain: Function, usual: &Usual) -> Vec<Function> {
    let form = |form, name, extra: &[&str]| {
        let shortcut = plain.shortcut && matches!(form, Form::Blocking);
        let mut function = Function { name, form: Some(form), shortcut, ..plain.clone() };
        function.parameters.extend(extra.iter().map(|item| parameter(item, usual)));
        function
    };
    vec![
        form(Form::Blocking, plain.name.clone(), &[]),
        form(Form::Nonblocking, format!("I{}", plain.name.to_lowercase()), &["*request"]),
        form(Form::Persistent, format!("{}_init", plain.name), &["info", "*request"]),
    ]
}

/// The plain form of a function, and its large-count form if it has one.
fn widths(function: &Function) -> Vec<Function> {
    let (mut plain, mut large) = (function.clone(), function.clone());
    for (index, parameter) in function.parameters.iter().enumerate() {
        if let Some((narrow, wide)) = parameter.base.split_once('|') {
            plain.parameters[index].base = narrow.into();
            large.parameters[index].base = wide.into();
            large.name = format!("{}_c", plain.name);
        }
    }
    if large.name == plain.name { vec![plain] } else { vec![plain, large] }
}
