//! libvirt's XML. Text that goes into it stays text.

use millwright_provider::Error;
use roxmltree::{Document, Node};

use crate::virsh::no_answer;

pub(crate) fn parse(text: &str) -> Result<Document<'_>, Error> {
    Document::parse(text).map_err(|error| no_answer(format!("cannot read libvirt's XML: {error}")))
}

/// The elements at a path from this one, such as `devices/disk`.
pub(crate) fn all<'a>(from: Node<'a, 'a>, path: &str) -> Vec<Node<'a, 'a>> {
    path.split('/').fold(vec![from], |parents, name| {
        let children = parents.iter().flat_map(Node::children);
        children.filter(|child| child.has_tag_name(name)).collect()
    })
}

/// The text of the first element at this path.
pub(crate) fn text<'a>(from: Node<'a, 'a>, path: &str) -> Option<&'a str> {
    all(from, path).first()?.text()
}

/// An attribute of the first element at this path.
pub(crate) fn attribute<'a>(from: Node<'a, 'a>, path: &str, name: &str) -> Option<&'a str> {
    all(from, path).first()?.attribute(name)
}

pub(crate) fn escape(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '&' | '<' | '>' | '\'' | '"' => format!("&#{};", u32::from(c)),
        _ => c.into(),
    });
    escaped.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_text_reads_back_as_it_was() {
        let odd = "'\"/></b>&amp;]]><!-- é";
        let written = format!("<a><b c='{0}'>{0}</b></a>", escape(odd));
        let document = parse(&written).unwrap();
        assert_eq!(text(document.root(), "a/b"), Some(odd));
        assert_eq!(attribute(document.root(), "a/b", "c"), Some(odd));
    }
}
