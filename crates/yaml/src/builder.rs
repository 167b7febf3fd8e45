//! Builds objects from the YAML parser's events, within the limits.
//!
//! An alias is charged for all that it stands for before it is expanded.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use granit_parser::{self as parser, Event, ScalarStyle, Tag};
use k8s_openapi::ByteString;
use serde_json::{Map, Value};

use crate::lines::Lines;
use crate::source::JsonScanner;
use crate::{Document, MAX_BYTES, ParseError, invisible, scalar};

/// The most keys and values.
const MAX_NODES: usize = 500_000;
/// The most objects in a file that is read whole.
const MAX_OBJECTS: usize = 50_000;
/// The most lists and objects around a value.
const MAX_DEPTH: usize = 100;
/// The most anchors in a file.
const MAX_ANCHORS: usize = 10_000;
/// The most that a file's aliases may stand for.
pub(crate) const MAX_ALIASED: Size = Size::flat(100_000, 16 << 20);
/// The most that is copied for a file's anchors, which can be nested.
const MAX_ANCHORED: Size = Size::flat(MAX_NODES, MAX_BYTES);
/// The longest `kind` or `apiVersion` of a typed list, each of whose items gets a copy.
const MAX_TYPE_BYTES: usize = 320;

/// What the limits on size hold for.
#[derive(Clone, Copy)]
pub(crate) enum Limits<'a> {
    PerFile,
    /// With the count of bytes that starts again after each object.
    PerObject(&'a Cell<usize>),
}

/// How much a node amounts to, with its aliases expanded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) nodes: usize,
    pub(crate) bytes: usize,
    depth: usize,
}

impl Size {
    const fn flat(nodes: usize, bytes: usize) -> Self {
        Self {
            nodes,
            bytes,
            depth: 0,
        }
    }

    fn add(&mut self, other: Self) {
        self.nodes += other.nodes;
        self.bytes += other.bytes;
        self.depth = self.depth.max(other.depth);
    }

    fn exceeds(self, limit: Self) -> bool {
        self.nodes > limit.nodes || self.bytes > limit.bytes
    }
}

#[derive(Clone, Default)]
struct Node {
    value: Value,
    lines: Lines,
    size: Size,
    /// Whether it is an unquoted `<<`.
    is_merge_key: bool,
}

/// A list or an object whose end has not come yet.
#[derive(Default)]
struct Open {
    node: Node,
    /// The anchor 0 is none.
    anchor: usize,
    /// The key whose value comes next.
    key: Option<Node>,
    has_merged: bool,
}

pub(crate) struct Builder<'a> {
    file: Arc<str>,
    limits: Limits<'a>,
    each: &'a mut dyn FnMut(Document) -> ControlFlow<()>,
    is_stopped: bool,
    /// The line that an error is reported on.
    line: usize,
    open: Vec<Open>,
    /// `None` for a node that was too much to copy.
    anchors: HashMap<usize, Option<Node>>,
    anchored: Size,
    aliased: Size,
    nodes: usize,
    objects: usize,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        file: &str,
        limits: Limits<'a>,
        each: &'a mut dyn FnMut(Document) -> ControlFlow<()>,
    ) -> Self {
        Self {
            file: file.into(),
            limits,
            each,
            is_stopped: false,
            line: 1,
            open: Vec::new(),
            anchors: HashMap::new(),
            anchored: Size::default(),
            aliased: Size::default(),
            nodes: 0,
            objects: 0,
        }
    }

    /// Reads all of the text, or fails with a line and what is wrong on it.
    pub(crate) fn read(
        mut self,
        text: &mut dyn Iterator<Item = Result<char, ParseError>>,
    ) -> Result<(), (usize, ParseError)> {
        let (mut json, mut line_ends, mut carried) = (JsonScanner::default(), 0, None);
        let failure = RefCell::new(None);
        loop {
            let (lines_before, first) = (line_ends, carried.take());
            let rest = std::iter::from_fn(|| match text.next()? {
                Ok(char) if json.begins_another(char) => {
                    carried = Some(char);
                    None
                }
                Ok(char) => {
                    line_ends += usize::from(char == '\n');
                    Some(char)
                }
                Err(error) => {
                    failure.replace(Some((line_ends + 1, error)));
                    None
                }
            });
            for event in parser::Parser::new_from_iter(first.into_iter().chain(rest.fuse())) {
                // The parser takes a failed read for the end of the text.
                failure.take().map_or(Ok(()), Err)?;
                let (event, span) = event
                    .map_err(|error| (lines_before + error.marker().line(), syntax(&error)))?;
                self.line = lines_before + span.start.line();
                self.event(event).map_err(|error| (self.line, error))?;
                if self.is_stopped {
                    return Ok(());
                }
            }
            if carried.is_none() {
                return Ok(());
            }
        }
    }

    fn event(&mut self, event: Event) -> Result<(), ParseError> {
        match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => {
                let mut node = self.begin(Value::Null, Size::flat(1, value.len()))?;
                node.is_merge_key = value == "<<" && matches!(style, ScalarStyle::Plain { .. });
                node.value = resolve(&value, style, tag.as_deref())?;
                let is_typed = node.value.is_number() || node.value.is_boolean();
                if is_typed && node.value.to_string().as_str() != &*value {
                    node.lines.spelling = Some((&*value).into());
                }
                self.complete(node, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.alias(anchor_id)?;
                self.complete(node, 0)
            }
            Event::SequenceStart { anchor_id, .. } => self.nest(Value::Array(vec![]), anchor_id),
            Event::MappingStart { anchor_id, .. } => self.nest(Map::new().into(), anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Open {
                    mut node, anchor, ..
                } = self.open.pop().unwrap_or_default();
                node.size.depth += 1;
                node.lines.children.shrink_to_fit();
                node.value.as_array_mut().map(Vec::shrink_to_fit);
                self.complete(node, anchor)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, size: Size) -> Result<Node, ParseError> {
        self.nodes += 1;
        let subject = match self.limits {
            Limits::PerFile => "the file",
            Limits::PerObject(_) => "an object",
        };
        within(subject, self.nodes, MAX_NODES, "keys and values")?;
        Ok(Node {
            value,
            lines: Lines::at(self.line),
            size,
            is_merge_key: false,
        })
    }

    fn nest(&mut self, empty: Value, anchor: usize) -> Result<(), ParseError> {
        let node = self.begin(empty, Size::flat(1, 0))?;
        self.open.push(Open {
            node,
            anchor,
            ..Open::default()
        });
        within("nesting", self.open.len(), MAX_DEPTH, "levels")
    }

    fn alias(&mut self, anchor: usize) -> Result<Node, ParseError> {
        let node = self.anchors.get(&anchor);
        let node = node.ok_or(ParseError::RecursiveAlias)?.as_ref();
        let node = node.ok_or(ParseError::AliasesOverLimit)?;
        self.aliased.add(node.size);
        if self.aliased.exceeds(MAX_ALIASED) {
            return Err(ParseError::AliasesOverLimit);
        }
        let depth = self.open.len() + node.size.depth;
        within("nesting", depth, MAX_DEPTH, "levels")?;
        Ok(node.clone())
    }

    /// Puts a whole node into what is open around it.
    fn complete(&mut self, node: Node, anchor: usize) -> Result<(), ParseError> {
        if anchor != 0 {
            self.anchored.add(node.size);
            let copy = (!self.anchored.exceeds(MAX_ANCHORED)).then(|| node.clone());
            self.anchors.insert(anchor, copy);
            within("the file", self.anchors.len(), MAX_ANCHORS, "anchors")?;
        }
        if let Some(list) = self.list_that_streams(&node.value) {
            return self.emit(node.value, node.lines, &list);
        }
        let Some(parent) = self.open.last_mut() else {
            return self.emit(node.value, node.lines, &ListType::default());
        };
        parent.node.size.add(node.size);
        let lines = &mut parent.node.lines;
        match (&mut parent.node.value, parent.key.take()) {
            (Value::Array(items), _) => {
                items.push(node.value);
                lines.children.push((String::new(), node.lines));
            }
            (Value::Object(members), Some(key)) if key.is_merge_key => {
                (self.line, parent.has_merged) = (key.lines.line, true);
                merge(node.value, node.lines, members, lines)?;
            }
            (Value::Object(members), Some(key)) => {
                self.line = key.lines.line;
                let name = match key.value {
                    Value::String(name) => name,
                    other @ (Value::Bool(_) | Value::Number(_)) => other.to_string(),
                    _ => return Err(ParseError::KeyIsNotText),
                };
                let is_repeated = members.insert(name.clone(), node.value).is_some();
                let member = Lines {
                    line: key.lines.line,
                    repeats: is_repeated && !parent.has_merged,
                    ..node.lines
                };
                lines.children.push((name, member));
            }
            _ => parent.key = Some(node),
        }
        Ok(())
    }

    /// The list that this is an item of, if the item need not wait for the list's end.
    ///
    /// kubectl prints a list's `kind` after its items, which then each have their own.
    fn list_that_streams(&self, item: &Value) -> Option<ListType> {
        let (Limits::PerObject(_), [list, items]) = (self.limits, &self.open[..]) else {
            return None;
        };
        let is_next =
            list.key.as_ref()?.value == "items" && items.node.value.as_array()?.is_empty();
        let has_type =
            |object: &Value| object["kind"].is_string() && object["apiVersion"].is_string();
        match &list.node.value {
            list if !is_next || !(has_type(item) || has_type(list)) => None,
            list if list["kind"].is_null() => Some(ListType::default()),
            list => ListType::of(list),
        }
    }

    /// Hands over an object of this list or, if it is a list itself, its items.
    fn emit(&mut self, mut value: Value, lines: Lines, list: &ListType) -> Result<(), ParseError> {
        self.line = lines.line;
        list.complete(&mut value)?;
        if let Limits::PerObject(bytes) = self.limits {
            bytes.set(0);
            self.nodes = 0;
        }
        if let (Some(inner), Some(Value::Array(items))) =
            (ListType::of(&value), value.get_mut("items"))
        {
            let places = lines.children.into_iter().rfind(|(key, _)| key == "items");
            let places = places.unwrap_or_default().1.children;
            let mut items = std::mem::take(items).into_iter().zip(places);
            return items.try_for_each(|(item, (_, place))| self.emit(item, place, &inner));
        }
        if value.is_null() || self.is_stopped {
            return Ok(());
        }
        self.objects += usize::from(matches!(self.limits, Limits::PerFile));
        within("the file", self.objects, MAX_OBJECTS, "objects")?;
        let document = Document::located(self.file.clone(), value, lines);
        self.is_stopped = (self.each)(document).is_break();
        Ok(())
    }
}

/// What a list says of its items. That of `kind: List` is empty.
#[derive(Default)]
struct ListType {
    item_kind: String,
    api_version: Option<String>,
}

impl ListType {
    fn of(list: &Value) -> Option<Self> {
        Some(Self {
            item_kind: list["kind"].as_str()?.strip_suffix("List")?.into(),
            api_version: list["apiVersion"].as_str().map(String::from),
        })
    }

    /// The API server leaves `kind` and `apiVersion` out of the items of a typed list.
    fn complete(&self, item: &mut Value) -> Result<(), ParseError> {
        let version = self.api_version.as_deref();
        let longest = self.item_kind.len().max(version.map_or(0, str::len));
        let subject = "a list's kind or apiVersion";
        within(subject, longest, MAX_TYPE_BYTES, "bytes")?;
        if let Some(members) = item.as_object_mut().filter(|_| !self.item_kind.is_empty()) {
            members.entry("kind").or_insert((&*self.item_kind).into());
            members.entry("apiVersion").or_insert(version.into());
        }
        Ok(())
    }
}

fn within(
    subject: &'static str,
    count: usize,
    limit: usize,
    unit: &'static str,
) -> Result<(), ParseError> {
    if count <= limit {
        return Ok(());
    }
    Err(ParseError::OverLimit {
        subject,
        limit,
        unit,
    })
}

fn syntax(error: &parser::ScanError) -> ParseError {
    match error.kind() {
        // The scanner reads ahead, so it can meet its own limit before we meet ours.
        parser::ErrorKind::RecursionLimitExceeded => ParseError::OverLimit {
            subject: "nesting",
            limit: MAX_DEPTH,
            unit: "levels",
        },
        _ => ParseError::Syntax(error.info().to_string()),
    }
}

fn resolve(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, ParseError> {
    let plain = || invisible::check(text).map(|()| scalar::resolve(text));
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        None if matches!(style, ScalarStyle::Plain { .. }) => plain(),
        Some(Some(name)) if matches!(&*name, "int" | "float" | "bool" | "null") => plain(),
        Some(Some(name)) if name == "binary" => binary(text).ok_or(ParseError::InvalidBinary),
        _ => Ok(text.into()),
    }
}

fn binary(base64: &str) -> Option<Value> {
    let ByteString(bytes) =
        serde_json::from_value(base64.split_whitespace().collect::<String>().into()).ok()?;
    String::from_utf8(bytes).ok().map(Value::from)
}

/// Carries out `<<`. It overrides the keys above it, and in a list the first wins, as in
/// [kubectl's parser](https://github.com/go-yaml/yaml/blob/v2.4.0/decode.go).
fn merge(
    value: Value,
    place: Lines,
    members: &mut Map<String, Value>,
    lines: &mut Lines,
) -> Result<(), ParseError> {
    match value {
        Value::Object(more) => {
            members.extend(more);
            lines.children.extend(place.children);
            Ok(())
        }
        Value::Array(items) => {
            let mut last_first = items.into_iter().zip(place.children).rev();
            last_first.try_for_each(|(item, (_, place))| merge(item, place, members, lines))
        }
        _ => Err(ParseError::InvalidMerge),
    }
}
