//! Finds the part of a schema that a `$ref` means.

use std::collections::HashMap;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];

/// For a reference, and for the pointer that an id or an anchor stands for. Each use of one copies it.
const MAX_POINTER_BYTES: usize = 2048;

/// A part of the schema as it was written, with its JSON pointer.
#[derive(Clone)]
pub(crate) struct Part<'a> {
    pub(crate) pointer: String,
    pub(crate) schema: &'a Value,
}

impl Part<'_> {
    fn below(&self, pointer: &str) -> Option<Self> {
        let schema =
            self.schema.pointer(pointer).filter(|schema| schema.is_object() || schema.is_boolean())?;
        // A lone `~` is taken for `~0`. Each part must have one pointer, or it would be read once for each.
        let keys = pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~"));
        let pointer = keys.fold(self.pointer.clone(), |pointer, key| pointer + "/" + &escaped(&key));
        Some(Self { pointer, schema })
    }
}

/// A schema that has an id or definitions, and so may be where the references inside it start.
pub(crate) struct Scope<'a> {
    part: Part<'a>,
    /// Its own id, or else the nearest one around it.
    base: Rc<Url>,
    outer: Option<Rc<Self>>,
}

/// The parts that have an id or an anchor.
pub(crate) struct Index<'a>(HashMap<String, Part<'a>>);

impl<'a> Index<'a> {
    /// Also gives the outermost scope.
    pub(crate) fn new(root: &'a Value) -> (Self, Rc<Scope<'a>>) {
        let base = Rc::new(Url::parse("json-schema:///").expect("it is a URL"));
        let part = Part { pointer: String::new(), schema: root };
        (Self(HashMap::from([(base.to_string(), part.clone())])), Rc::new(Scope { part, base, outer: None }))
    }

    /// Notes what a schema is called, and gives the scope of what is inside it.
    pub(crate) fn enter(
        &mut self,
        outer: &Rc<Scope<'a>>,
        pointer: &str,
        schema: &'a Value,
        id: &str,
    ) -> Rc<Scope<'a>> {
        let part = || Part { pointer: pointer.into(), schema };
        // Before draft 2019-09, an anchor was the fragment of an id.
        let (address, old_anchor) = id.split_once('#').unwrap_or((id, ""));
        let own = Some(address).filter(|address| !address.is_empty()).and_then(|id| outer.base.join(id).ok());
        let has_id = own.is_some();
        let base = own.map_or_else(|| outer.base.clone(), Rc::new);
        let anchors = [Some(old_anchor), schema["$anchor"].as_str(), schema["$dynamicAnchor"].as_str()];
        let anchors = anchors.into_iter().flatten().filter(|anchor| !anchor.is_empty());
        let names = anchors.map(|anchor| format!("{base}#{anchor}")).chain(has_id.then(|| base.to_string()));
        for name in names.filter(|_| pointer.len() <= MAX_POINTER_BYTES) {
            self.0.entry(name).or_insert_with(part);
        }
        if has_id || DEFINITIONS.iter().any(|keyword| schema.get(keyword).is_some()) {
            return Rc::new(Scope { part: part(), base, outer: Some(outer.clone()) });
        }
        outer.clone()
    }

    pub(crate) fn find(&self, scope: &Scope<'a>, reference: &str) -> Option<Part<'a>> {
        if reference.len() > MAX_POINTER_BYTES {
            return None;
        }
        let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let base =
            if address.is_empty() { scope.base.to_string() } else { scope.base.join(address).ok()?.into() };
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return self.0.get(&format!("{base}#{fragment}")).cloned();
        }
        let exact = self.0.get(&base).and_then(|part| part.below(&fragment));
        exact.or_else(|| address.is_empty().then(|| misplaced(scope, &fragment))?)
    }
}

/// A key as a JSON pointer spells it.
pub(crate) fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// A schema that was pasted into another still points to where its definitions used to be.
fn misplaced<'a>(scope: &Scope<'a>, pointer: &str) -> Option<Part<'a>> {
    let mut places = DEFINITIONS.into_iter().chain(["components/schemas"]);
    let name = places.find_map(|place| pointer.strip_prefix(&format!("/{place}/")));
    std::iter::successors(Some(scope), |scope| scope.outer.as_deref()).find_map(|Scope { part, .. }| {
        let moved = |keyword| part.below(&format!("/{keyword}/{}", name?));
        part.below(pointer).or_else(|| DEFINITIONS.into_iter().find_map(moved))
    })
}
