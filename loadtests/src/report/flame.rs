//! Sampled stacks as a flame graph, with callers above their callees.

use std::collections::BTreeMap;

use super::escape_xml;

pub fn flame_graph(stacks: &BTreeMap<Vec<String>, u64>) -> String {
    let stacks: Vec<Stack<'_>> =
        stacks.iter().map(|(frames, count)| (&frames[..], *count)).collect();
    let height = ROW * stacks.iter().map(|(frames, _)| frames.len()).max().unwrap_or(1);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="monospace" font-size="11">
<rect width="100%" height="100%" fill="#fff"/>
"##
    );
    draw(&stacks, 0, 0.0, samples(&stacks), &mut svg);
    svg + "</svg>\n"
}

const WIDTH: f64 = 1600.0;
const ROW: usize = 16;
const CHARACTER_WIDTH: f64 = 6.7;

type Stack<'a> = (&'a [String], u64);

fn samples(stacks: &[Stack<'_>]) -> f64 {
    stacks.iter().map(|(_, count)| *count as f64).sum()
}

/// `stacks` are sorted and agree in their first `depth` frames.
fn draw(stacks: &[Stack<'_>], depth: usize, mut x: f64, total: f64, svg: &mut String) {
    for group in stacks.chunk_by(|(one, _), (next, _)| one.get(depth) == next.get(depth)) {
        let share = samples(group) / total;
        let width = share * WIDTH;
        if let Some(name) = group[0].0.get(depth) {
            let shown: String = name.chars().take((width / CHARACTER_WIDTH) as usize).collect();
            let colour = if name.contains("pgtally") { "#8fc1ee" } else { "#f5c08a" };
            let y = depth * ROW;
            *svg += &format!(
                r##"<g><title>{} ({:.1}%)</title><rect x="{x:.1}" y="{y}" width="{width:.1}" height="{ROW}" fill="{colour}" stroke="#fff" stroke-width="0.5"/><text x="{x:.1}" y="{}">{}</text></g>
"##,
                escape_xml(name),
                share * 100.0,
                y + 12,
                escape_xml(&shown)
            );
            draw(group, depth + 1, x, total, svg);
        }
        x += width;
    }
}
