//! The lines that the parts of an object are written on.

/// Where a value is written. For a member of an object, that is the line of its key.
#[derive(Clone, Default)]
pub(crate) struct Lines {
    pub(crate) line: usize,
    /// The members of an object, or with empty keys the items of a list, as they were written.
    pub(crate) children: Vec<(String, Lines)>,
    /// Whether it takes the place of an earlier member that was written with the same key.
    pub(crate) repeats: bool,
    /// How a number or a boolean is written, if not as JSON would have it.
    pub(crate) spelling: Option<Box<str>>,
}

impl Lines {
    pub(crate) fn at(line: usize) -> Self {
        Self {
            line,
            ..Self::default()
        }
    }

    /// The field `path`, or else the nearest thing around it.
    pub(crate) fn find(&self, path: &str) -> &Self {
        let item = path.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let item = item.and_then(|(index, rest)| {
            Some((&self.children.get(index.parse::<usize>().ok()?)?.1, rest))
        });
        // Keys may hold dots, so the longest that fits is the one; of repeated keys, the last.
        let member = || {
            let path = path.strip_prefix('.').unwrap_or(path);
            let fitting = self
                .children
                .iter()
                .filter(|(key, _)| !key.is_empty())
                .rev();
            let fitting = fitting.filter_map(|(key, child)| Some((child, path.strip_prefix(key)?)));
            fitting
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(_, rest)| rest.len())
        };
        item.or_else(member)
            .map_or(self, |(child, rest)| child.find(rest))
    }

    /// About how many bytes of memory it takes.
    pub(crate) fn weight(&self) -> usize {
        let child = |(key, child): &(String, Self)| 80 + key.len() + child.weight();
        self.children.iter().map(child).sum()
    }

    /// The key and line of every member that repeats an earlier one.
    pub(crate) fn repeated<'a>(&'a self, found: &mut Vec<(&'a str, usize)>) {
        for (key, child) in &self.children {
            found.extend(child.repeats.then_some((key.as_str(), child.line)));
            child.repeated(found);
        }
    }
}
