//! Holds the modules of `gateway/src` to the layers of docs/architecture.md.
#![cfg(test)]

use std::{collections::BTreeSet, fs, path::Path};

use syn::{UseTree, visit::Visit};

/// From the top. A module may use only those that come after it, so there can be no circle. Cargo
/// holds the crates below them to the same.
const ORDER: [&str; 13] = [
    "cli",
    "serve",
    "admin",
    "routes",
    "ops",
    "ogp",
    "partners",
    "trip",
    "directory",
    "cluster",
    "grids",
    "refusal",
    "metrics",
];

/// The top-level modules that a file names, outside its tests.
struct Named {
    modules: BTreeSet<String>,
    /// How many times `super` leads to the crate's root.
    depth: usize,
}

impl Named {
    fn path(&mut self, segments: &[String]) {
        let steps_up = segments.iter().take_while(|segment| *segment == "super").count();
        match segments.first().map(String::as_str) {
            Some("crate") => self.modules.extend(segments.get(1).cloned()),
            _ if steps_up == self.depth => self.modules.extend(segments.get(steps_up).cloned()),
            _ => {}
        }
    }

    fn tree(&mut self, above: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [above, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.tree(&with(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.tree(above, item)),
            UseTree::Name(name) => self.path(&with(&name.ident)),
            UseTree::Rename(name) => self.path(&with(&name.ident)),
            UseTree::Glob(_) => self.path(above),
        }
    }
}

impl Visit<'_> for Named {
    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.ident != "tests" {
            syn::visit::visit_item_mod(self, module);
        }
    }

    fn visit_use_tree(&mut self, tree: &UseTree) {
        self.tree(&[], tree);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.path(&Vec::from_iter(path.segments.iter().map(|segment| segment.ident.to_string())));
        syn::visit::visit_path(self, path);
    }

    /// A macro's arguments are only tokens.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string();
        let names = text.split("crate :: ").skip(1).filter_map(|rest| rest.split(' ').next());
        self.modules.extend(names.map(str::to_owned));
    }
}

/// The modules above its own that the file at `path` below `gateway/src` names.
fn upward(path: &Path, source: &str) -> Vec<String> {
    let module = path.with_extension("");
    let top = module.iter().next().unwrap().to_str().unwrap();
    let rank = ORDER.iter().position(|name| *name == top).unwrap_or_else(|| panic!("{top} is in no layer"));
    let mut named = Named { modules: BTreeSet::new(), depth: module.iter().count() };
    named.visit_file(&syn::parse_file(source).unwrap());
    named.modules.into_iter().filter(|name| ORDER[..rank].contains(&name.as_str())).collect()
}

#[test]
fn imports_point_down_the_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = Vec::from_iter(glob::glob(&format!("{}/**/*.rs", root.display())).unwrap().flatten());
    assert!(files.len() > ORDER.len());
    let mut faults = Vec::new();
    for file in files.iter().filter(|file| !file.ends_with("src/main.rs")) {
        let path = file.strip_prefix(&root).unwrap();
        let above = upward(path, &fs::read_to_string(file).unwrap());
        faults.extend(above.iter().map(|module| format!("{} uses {module}", path.display())));
    }
    assert_eq!(faults, Vec::<String>::new());
}

#[test]
fn an_upward_import_is_seen_however_it_is_written() {
    for source in [
        "use crate::{refusal::Refusal, cli::{self, run}};",
        "use super::super::cli;",
        "fn f() -> Vec<crate::cli::Args> {}",
        "fn f() { println!(\"{}\", crate::cli::NAME); }",
    ] {
        assert_eq!(upward(Path::new("grids/hosts.rs"), source), ["cli"], "{source}");
    }
}
