//! A plan for people: as text, and as Markdown for a pull request.

use millwright_inspect::{Change, Impact, Plan, PoolPlan, State};

use crate::inspect::page::{BLUE, BOLD, GREEN, PLAIN, Page, RED, YELLOW, counted};

pub(super) fn text(plan: &Plan, state: &State) -> Page {
    let mut page = Page::new();
    for pool in &plan.pools {
        let style = match pool.action {
            Impact::Unchanged => PLAIN,
            Impact::None | Impact::Reload | Impact::Restart => GREEN,
            Impact::Drain | Impact::Reboot => YELLOW,
            Impact::Refused => RED,
        };
        page.put(BOLD, format!("Pool {}: ", pool.name))
            .line(style, pool.action.to_string());
        details(pool, "  ", &mut page);
        page.line(PLAIN, "");
    }
    remarks(plan, state, &mut page);
    page.line(BOLD, summary(plan));
    page
}

pub(super) fn markdown(plan: &Plan, state: &State) -> Page {
    let mut page = Page::default();
    page.line(PLAIN, format!("### {}", summary(plan)));
    page.text
        .push_str("\n| Pool | Action | Nodes |\n|---|---|---|\n");
    for pool in &plan.pools {
        page.line(
            PLAIN,
            format!(
                "| {} | {} | {} |",
                inert(&pool.name),
                pool.action,
                pool.nodes.len()
            ),
        );
    }
    for pool in &plan.pools {
        let mut block = Page::default();
        details(pool, "", &mut block);
        if !block.text.is_empty() {
            page.text
                .push_str(&format!("\n#### {}\n", inert(&pool.name)));
            fence(&block, &mut page);
        }
    }
    let mut block = Page::default();
    remarks(plan, state, &mut block);
    if !block.text.is_empty() {
        fence(&block, &mut page);
    }
    page
}

/// A name that is no markup. No pool that a cluster would take loses a character.
fn inert(name: &str) -> String {
    name.replace(
        |char: char| !char.is_ascii_alphanumeric() && !"-.".contains(char),
        "?",
    )
}

/// Adds a block that nothing in it can close.
fn fence(block: &Page, page: &mut Page) {
    let longest = block
        .text
        .split(|char| char != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    page.text
        .push_str(&format!("\n{fence}diff\n{}{fence}\n", block.text));
}

pub(in crate::inspect) fn changes(changes: &[Change], indent: &str, page: &mut Page) {
    for change in changes {
        page.put(PLAIN, indent)
            .line(BOLD, format!("{} ({})", change.subject, change.change));
        for line in &change.diff {
            let style = match line.as_bytes().first() {
                Some(b'+') => GREEN,
                Some(b'-') => RED,
                Some(b'#') => BLUE,
                _ => PLAIN,
            };
            page.put(PLAIN, indent.repeat(2)).line(style, line);
        }
    }
}

fn details(pool: &PoolPlan, indent: &str, page: &mut Page) {
    changes(&pool.changes, indent, page);
    let mut row = |style, label: &str, text: String| {
        page.put(PLAIN, indent)
            .put(style, format!("{label:<9}"))
            .line(PLAIN, text)
    };
    pool.refusal
        .iter()
        .for_each(|why| row(RED, "Refused", why.clone()));
    for step in &pool.steps {
        row(
            BOLD,
            "Action",
            format!("{}, for {}", step.action, step.causes.join(", ")),
        );
    }
    if !pool.nodes.is_empty() {
        row(
            BOLD,
            "Nodes",
            format!(
                "{} ({} at a time)",
                pool.nodes.join(", "),
                pool.max_unavailable
            ),
        );
    }
    pool.blockers
        .iter()
        .for_each(|blocker| row(RED, "Blocked", format!("on {}, {blocker}", blocker.node)));
    pool.notes
        .iter()
        .for_each(|note| row(YELLOW, "Note", note.clone()));
}

fn remarks(plan: &Plan, state: &State, page: &mut Page) {
    plan.notes
        .iter()
        .for_each(|note| page.put(YELLOW, "Note: ").line(PLAIN, note));
    page.not_checked(state);
}

fn summary(plan: &Plan) -> String {
    let with = |test: fn(Impact) -> bool| plan.pools.iter().filter(move |pool| test(pool.action));
    let (refused, changed) = (
        with(|action| action == Impact::Refused).count(),
        with(|action| action != Impact::Unchanged).count(),
    );
    let nodes: usize = plan.pools.iter().map(|pool| pool.nodes.len()).sum();
    let reboots: usize = with(|action| action == Impact::Reboot)
        .map(|pool| pool.nodes.len())
        .sum();
    match (refused, changed, nodes) {
        (1.., ..) => format!(
            "Plan: {} would refuse the change.",
            counted(refused, "pool")
        ),
        (_, 0, _) => "Plan: no pool changes.".into(),
        (.., 0) => format!("Plan: {} to change.", counted(changed, "pool")),
        _ => format!(
            "Plan: {} to update, {reboots} with a reboot.",
            counted(nodes, "node")
        ),
    }
}
