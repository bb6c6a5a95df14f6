//! Finds which modules of a crate use which others.
//!
//! Only modules with the same parent are compared, and a folder stands for all that is in it. A re-export is no use of
//! its module, but whoever imports the re-exported name uses that module. Tests and the insides of macros are left out.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{ItemMod, ItemUse, UseTree, Visibility, visit::Visit};
use walkdir::WalkDir;

/// A path such as `runs::Run`, as its segments.
type Segments = Vec<String>;

/// The paths in one file, as they are written.
#[derive(Default)]
struct Paths {
    used: Vec<Segments>,
    re_exported: BTreeMap<String, Segments>,
}

pub(crate) struct Modules(BTreeMap<Segments, Paths>);

impl Modules {
    pub(crate) fn read(source: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for file in WalkDir::new(source).into_iter().map(|entry| entry.unwrap().into_path()) {
            let Some(name) = file.strip_prefix(source).unwrap().to_str().unwrap().strip_suffix(".rs") else { continue };
            let segments = name.split('/').filter(|segment| !["mod", "lib", "main"].contains(segment));
            let module: Segments = segments.map(str::to_owned).collect();
            if module.iter().any(|segment| segment == "tests" || segment == "fuzz") {
                continue;
            }
            let mut paths = Paths::default();
            paths.visit_file(&syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap());
            modules.insert(module, paths);
        }
        assert!(!modules.is_empty(), "{} has no source", source.display());
        Self(modules)
    }

    /// Describes each use of a module from which a chain of uses leads back to the user.
    pub(crate) fn circular_imports(&self) -> Vec<String> {
        let mut uses = BTreeSet::new();
        for (module, paths) in &self.0 {
            for used in paths.used.iter().filter_map(|path| self.defining_module(module, path)) {
                let shared = module.iter().zip(&used).take_while(|(ours, theirs)| ours == theirs).count();
                let [from, to] = [module, &used].map(|path| path[..path.len().min(shared + 1)].join("::"));
                if from != to {
                    uses.insert((shared, from, to));
                }
            }
        }
        let is_circular = |(depth, from, to): &&(usize, String, String)| {
            let mut reached = BTreeSet::from([to]);
            let mut count = 0;
            while reached.len() > count {
                count = reached.len();
                for (_, user, used) in uses.iter().filter(|(other_depth, ..)| other_depth == depth) {
                    if reached.contains(user) {
                        reached.insert(used);
                    }
                }
            }
            reached.contains(from)
        };
        uses.iter().filter(is_circular).map(|(_, from, to)| format!("{from} uses {to}")).collect()
    }

    /// Follows a path that is written in `module`. A path into another crate leads to no module.
    fn defining_module(&self, module: &[String], path: &[String]) -> Option<Segments> {
        let mut current = module.to_vec();
        for (position, segment) in path.iter().enumerate() {
            let child = [&current[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => current.clear(),
                "self" => {}
                "super" => drop(current.pop()),
                _ if self.0.contains_key(&child) => current = child,
                _ if position == 0 => return None,
                _ => match self.0[&current].re_exported.get(segment) {
                    Some(origin) => return self.defining_module(&current, origin),
                    None => break,
                },
            }
        }
        Some(current)
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        let names = flatten(&item.tree, &[]);
        match item.vis {
            Visibility::Inherited => self.used.extend(names.into_iter().map(|(_, path)| path)),
            _ => self.re_exported.extend(names),
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single name is a variable, or something that is already imported.
        if path.segments.len() > 1 {
            self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.ident == "tests" {
            return;
        }
        let first = self.used.len();
        syn::visit::visit_item_mod(self, item);
        // An inline module counts as part of its file, so its `super` is the file itself.
        for path in self.used[first..].iter_mut().filter(|path| path[0] == "super") {
            path[0] = "self".to_owned();
        }
    }
}

/// Gives each name that a `use` brings in, with its whole path.
fn flatten(tree: &UseTree, prefix: &[String]) -> Vec<(String, Segments)> {
    let below = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &below(&path.ident)),
        UseTree::Name(name) => vec![(name.ident.to_string(), below(&name.ident))],
        UseTree::Rename(rename) => vec![(rename.rename.to_string(), below(&rename.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), prefix.to_vec())],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, prefix)).collect(),
    }
}
