//! Runs Go templates within limits, and keeps track of the line.
//!
//! The template crate tells neither where a run has failed nor how much work it has done. So each
//! node of the tree is given a mark that the writer takes out again, and each value passes a scale.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, PipeNode, Pos, TextNode};
use gotmpl::{FuncMap, MissingKey, Template, TemplateError, Value as Go};
use millwright_yaml::Error;

use crate::INVALID;

/// Of one template's output, and of one value.
pub(crate) const MAX_TEXT: usize = 2 << 20;
pub(crate) const TOO_LARGE: &str = "renders past the limit of 2 MiB";
/// Of all templates together. A release takes about a hundredth of each.
const MAX_STEPS: usize = 200_000;
const MAX_BYTES: usize = 64 << 20;
const ENDLESS: &str = "does not end: it is past the limit of steps or of text for all templates";
const MAX_ARGUMENTS: usize = 16;
const MAX_FORMAT: usize = 100;

const MAIN: &str = "the template";
const MARK: char = '\0';
const SCALE: &str = "the scale";
const BUILT_IN: &str =
    "and call eq ge gt html index js le len lt ne not or print printf println slice urlquery";

/// What one template renders to.
#[derive(Clone, Default)]
pub(crate) struct Output {
    pub(crate) file: String,
    pub(crate) text: String,
    /// Offsets into the text, each with the line of the template that goes on from there.
    lines: Vec<(usize, usize)>,
}

impl Output {
    /// An error at a line of the text, which names the line of the template.
    pub(crate) fn error(&self, line: usize, message: impl ToString) -> Error {
        let before = self.text.split_inclusive('\n').take(line.saturating_sub(1));
        let offset = before.map(str::len).sum();
        let (start, first) = *self
            .lines
            .iter()
            .rfind(|mark| mark.0 <= offset)
            .unwrap_or(&(0, 1));
        at(
            &self.file,
            first + self.text[start..offset].matches('\n').count(),
            message,
        )
    }
}

fn at(file: &str, line: usize, message: impl ToString) -> Error {
    Error {
        line: Some(line),
        ..Error::in_file(INVALID, file, message)
    }
}

pub(crate) struct Engine {
    data: Go,
    functions: FuncMap,
    steps: usize,
    bytes: Arc<AtomicUsize>,
    /// Every role renders the common templates.
    done: BTreeMap<String, Output>,
}

impl Engine {
    pub(crate) fn new(data: Go, mut functions: FuncMap) -> Self {
        let bytes = Arc::<AtomicUsize>::default();
        let total = bytes.clone();
        let scale = move |arguments: &[Go]| match arguments {
            [Go::String(text)] if text.len() > MAX_TEXT => {
                Err(TemplateError::Exec(TOO_LARGE.into()))
            }
            [Go::String(text)] if total.fetch_add(text.len(), Ordering::Relaxed) > MAX_BYTES => {
                Err(TemplateError::Exec(ENDLESS.into()))
            }
            _ => Ok(arguments.first().cloned().unwrap_or(Go::Nil)),
        };
        functions.insert(SCALE.into(), Arc::new(scale));
        Self {
            data,
            functions,
            steps: 0,
            bytes,
            done: BTreeMap::new(),
        }
    }

    pub(crate) fn render(&mut self, file: &str, bytes: &[u8]) -> Result<Output, Error> {
        if let Some(output) = self.done.get(file) {
            return Ok(output.clone());
        }
        let template = self.parse(file, &millwright_yaml::text(file, bytes)?)?;
        let mut writer = Writer {
            output: Output {
                file: file.into(),
                ..Output::default()
            },
            steps: &mut self.steps,
            bytes: &self.bytes,
            refusal: "",
        };
        // A template of nothing but white space has no tree.
        let run = template
            .lookup(MAIN)
            .map(|_| template.execute_template_fmt(&mut writer, MAIN, &self.data));
        let line = writer.output.lines.last().map_or(1, |mark| mark.1);
        run.transpose().map_err(|error| match error {
            TemplateError::Write => at(file, line, writer.refusal),
            TemplateError::RangeIterLimit | TemplateError::RecursionLimit => {
                at(file, line, ENDLESS)
            }
            TemplateError::MissingKey { key } => at(
                file,
                line,
                format!("asks for {key}, which the ControllerConfig lacks"),
            ),
            TemplateError::Exec(message) => at(file, line, message),
            other => at(file, line, other),
        })?;
        self.done.insert(file.into(), writer.output.clone());
        Ok(writer.output)
    }

    fn parse(&self, file: &str, text: &str) -> Result<Template, Error> {
        let template = Template::new(MAIN)
            .funcs(self.functions.clone())
            .missing_key(MissingKey::Error);
        let source = text.replace("\r\n", "\n");
        let parsed = template.max_range_iters(MAX_STEPS as u64).parse(&source);
        let mut template = parsed.map_err(|error| match error {
            TemplateError::Parse { line, message, .. }
            | TemplateError::Lex { line, message, .. } => {
                at(file, line, format!("does not parse: {message}"))
            }
            other => at(file, 1, other),
        })?;
        let names = template.templates().into_iter();
        let trees = Vec::from_iter(
            names.filter_map(|name| Some((name.to_owned(), template.lookup(name)?.clone()))),
        );
        for (name, mut tree) in trees {
            self.mark(&mut tree, &source)
                .map_err(|(line, message)| at(file, line, message))?;
            template = template.add_parse_tree(&name, tree);
        }
        Ok(template)
    }

    fn mark(&self, list: &mut ListNode, source: &str) -> Result<(), (usize, String)> {
        let mark = |pos: Pos| {
            Node::Text(TextNode {
                pos,
                text: format!("{MARK}{}", pos.line).into(),
            })
        };
        // The first counts each turn of a loop that has no body.
        for mut node in std::mem::replace(&mut list.nodes, vec![mark(list.pos)]) {
            let pos = match &mut node {
                Node::Action(action) => self.weigh(&mut action.pipe).map(|()| action.pos)?,
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.weigh(&mut branch.pipe)?;
                    self.mark(&mut branch.body, source)?;
                    branch
                        .else_body
                        .iter_mut()
                        .try_for_each(|body| self.mark(body, source))?;
                    branch.pos
                }
                Node::Template(call) => call
                    .pipe
                    .iter_mut()
                    .try_for_each(|pipe| self.weigh(pipe))
                    .map(|()| call.pos)?,
                Node::List(inner) => self.mark(inner, source).map(|()| inner.pos)?,
                Node::Text(text) => start_of(text, source),
                Node::Define(definition) => definition.pos,
                Node::Break(pos) | Node::Continue(pos) => *pos,
            };
            list.nodes.extend([mark(pos), node]);
        }
        Ok(())
    }

    fn weigh(&self, pipe: &mut PipeNode) -> Result<(), (usize, String)> {
        for mut command in std::mem::take(&mut pipe.commands) {
            let pos = command.pos;
            let has_short_format = matches!(command.args.get(1), Some(Expr::String(_, format)) if format.len() <= MAX_FORMAT);
            if matches!(command.args.first(), Some(Expr::Identifier(_, name)) if name == "printf")
                && !has_short_format
            {
                return Err((
                    pos.line,
                    format!("printf needs a literal format of at most {MAX_FORMAT} bytes"),
                ));
            }
            if command.args.len() > MAX_ARGUMENTS + 1 {
                return Err((
                    pos.line,
                    format!("has a call with more than {MAX_ARGUMENTS} arguments"),
                ));
            }
            command
                .args
                .iter_mut()
                .try_for_each(|argument| self.resolve(argument))?;
            let args = vec![Expr::Identifier(pos, SCALE.into())];
            pipe.commands.extend([command, CommandNode { pos, args }]);
        }
        Ok(())
    }

    /// As in Go, an unknown function is an error even where it is not reached.
    fn resolve(&self, expression: &mut Expr) -> Result<(), (usize, String)> {
        let fields = match expression {
            Expr::Identifier(pos, name) => {
                let is_known = self.functions.contains_key(name.as_str())
                    || BUILT_IN.split(' ').any(|other| other == name);
                return is_known
                    .then_some(())
                    .ok_or_else(|| (pos.line, format!("calls the unknown function {name}")));
            }
            Expr::Pipe(_, pipe) => return self.weigh(pipe),
            Expr::Chain(_, inner, fields) => self.resolve(inner).map(|()| fields)?,
            Expr::Field(_, fields) | Expr::Variable(_, _, fields) => fields,
            _ => return Ok(()),
        };
        fields
            .iter_mut()
            .for_each(|field| *field = field.to_lowercase().into());
        Ok(())
    }
}

/// A text has the line of the action that follows it, and may have lost the white space before that.
fn start_of(node: &TextNode, source: &str) -> Pos {
    let rest = source
        .get(node.pos.offset..)
        .and_then(|rest| rest.split_once(&*node.text));
    let trimmed = rest
        .map_or("", |parts| parts.1)
        .chars()
        .take_while(|char| char.is_whitespace());
    let breaks = node
        .text
        .chars()
        .chain(trimmed)
        .filter(|char| *char == '\n')
        .count();
    Pos::new(node.pos.offset, node.pos.line.saturating_sub(breaks).max(1))
}

struct Writer<'a> {
    output: Output,
    steps: &'a mut usize,
    bytes: &'a AtomicUsize,
    refusal: &'static str,
}

impl fmt::Write for Writer<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let Output {
            text: all, lines, ..
        } = &mut self.output;
        match text.strip_prefix(MARK).and_then(|line| line.parse().ok()) {
            Some(line) => lines.push((all.len(), line)),
            None => all.push_str(text),
        }
        *self.steps += 1;
        self.refusal = match text {
            // Go prints this for a field of nil, or fails.
            "<no value>" => "prints a value that the ControllerConfig lacks",
            _ if all.len() > MAX_TEXT => TOO_LARGE,
            _ if *self.steps > MAX_STEPS
                || self.bytes.fetch_add(text.len(), Ordering::Relaxed) > MAX_BYTES =>
            {
                ENDLESS
            }
            _ => return Ok(()),
        };
        Err(fmt::Error)
    }
}
