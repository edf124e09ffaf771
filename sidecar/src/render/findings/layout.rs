//! Lays out findings, lock chains and hints.

use super::chains::ChainView;
use super::finding::FindingView;
use super::hints::HintView;
use crate::render::document::{Block, Document};
use crate::render::text::{brief, decimal};

/// Of a statement in a table or a finding. JSON has more.
pub(in crate::render) const SQL_WIDTH: usize = 240;

pub(in crate::render) fn findings(findings: &[FindingView], most: usize, document: &mut Document) {
    let shown = findings.iter().take(most).enumerate();
    document.section("Findings", shown.flat_map(|(index, it)| finding(it, &findings[..index])));
    document.more(findings.len(), most, "--top shows more");
    if !findings.is_empty() {
        let note =
            "Connections freed are a mean over the period, for each fix alone. They do not add up.";
        document.push(Block::Aside(note.into()));
    }
}

fn finding(finding: &FindingView, earlier: &[FindingView]) -> Vec<Block> {
    let [all, alone] = [finding.connections_freed, finding.connections_freed_alone].map(decimal);
    let freed = match finding.together_with[..] {
        [] => format!("up to {all} connections"),
        _ => format!("{alone} connections alone, and {all} with the whole fix"),
    };
    let (number, tag) = (earlier.len() + 1, brief(&finding.tag, SQL_WIDTH));
    let entry = format!("{number}. {tag}: {} (frees {freed})", finding.title);
    let mut blocks = vec![Block::Entry(entry)];
    if let Some(chain) = &finding.chain {
        blocks.extend(chain_blocks(chain));
    } else {
        blocks.push(Block::Text("", finding.evidence.clone()));
        blocks.extend(finding.statements.iter().map(|sql| Block::Sql("", brief(sql, SQL_WIDTH))));
    }
    let remarks = finding.takeover.iter().chain(&finding.caveat);
    blocks.extend(remarks.map(|text| Block::Text("", text.clone())));
    blocks.push(Block::Text("Fix", finding.fix.clone()));
    if !finding.admin_statements.is_empty() {
        let is_same = |it: &FindingView| {
            it.admin_statements == finding.admin_statements && it.risk == finding.risk
        };
        if let Some(index) = earlier.iter().position(is_same) {
            blocks.push(Block::Code(vec![format!("-- the same as in finding {}", index + 1)]));
            return blocks;
        }
        let lines = ["-- on ProxySQL's admin port".to_owned()].into_iter();
        blocks.push(Block::Code(lines.chain(finding.admin_statements.iter().cloned()).collect()));
    }
    blocks.extend(finding.risk.clone().map(|risk| Block::Text("Risk", risk)));
    blocks
}

fn chain_blocks(chain: &ChainView) -> Vec<Block> {
    let mut blocks = vec![Block::Text("", chain.evidence.clone())];
    blocks.extend(chain.statements().map(|(part, link, sql)| {
        Block::Sql(part, format!("[{}] {}", link.tag, brief(sql, SQL_WIDTH)))
    }));
    if let Some(kill) = &chain.kill {
        let proxy = chain.root.proxy.as_deref().or(chain.proxy.as_deref()).unwrap_or("ProxySQL");
        let text = format!(
            "If `holdtime top` shows that this session still has the lock, end it on the admin \
             port of {proxy}. Its transaction is rolled back."
        );
        blocks.extend([Block::Text("Now", text), Block::Code(vec![kill.clone()])]);
    }
    blocks
}

pub(in crate::render) fn chains<'a>(
    chains: impl Iterator<Item = &'a ChainView>,
    document: &mut Document,
) {
    let blocks = |chain: &ChainView| {
        [Block::Entry(chain.summary.clone())].into_iter().chain(chain_blocks(chain))
    };
    document.section("Lock chains", chains.flat_map(blocks));
}

pub(in crate::render) fn hints(hints: &[HintView], document: &mut Document) {
    let blocks = |hint: &HintView| {
        [
            Block::Entry(format!("Hint: {}", hint.title)),
            Block::Text("", hint.evidence.clone()),
            Block::Text("", hint.advice.clone()),
        ]
    };
    document.section("Hints for the database", hints.iter().flat_map(blocks));
}
