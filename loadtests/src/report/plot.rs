//! A case as two bar charts side by side: medians, with the quartiles as whiskers.

use super::{Summary, escape_xml, figure};
use crate::results::ArmResult;

pub fn plot(title: &str, results: &[ArmResult]) -> String {
    let height = TOP + ROW * results.len() + 12;
    let width = LABELS + 2 * PANEL;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold">{}</text>
"##,
        escape_xml(title)
    );
    for (index, arm) in results.iter().enumerate() {
        let (x, y) = (LABELS - 10, TOP + ROW * index + 14);
        let label =
            escape_xml(&format!("{}{}", if arm.is_pgtally { "pgtally " } else { "" }, arm.label));
        svg += &format!("<text x=\"{x}\" y=\"{y}\" text-anchor=\"end\">{label}</text>\n");
    }
    let relative = format!("Throughput / {} (more is better)", escape_xml(&results[0].label));
    svg += &panel(LABELS, &relative, results, |arm| Summary::throughput_ratio([arm, &results[0]]));
    svg += &panel(LABELS + PANEL, "Proxy CPU per query, µs (less is better)", results, |arm| {
        Summary::of_arm(arm, |round| round.cpu_per_query)
    });
    svg + "</svg>\n"
}

const TOP: usize = 62;
const ROW: usize = 24;
const LABELS: usize = 240;
const PANEL: usize = 320;
const LONGEST_BAR: f64 = 250.0;

fn panel(
    left: usize,
    heading: &str,
    results: &[ArmResult],
    measure: impl Fn(&ArmResult) -> Option<Summary>,
) -> String {
    let largest =
        results.iter().filter_map(&measure).map(|bar| bar.quartiles[1]).fold(0.0, f64::max);
    let mut svg =
        format!("<text x=\"{left}\" y=\"{}\" fill=\"#59636e\">{heading}</text>\n", TOP - 10);
    for (index, arm) in results.iter().enumerate() {
        let Some(Summary { median, quartiles, .. }) = measure(arm) else { continue };
        let [low, high] = quartiles.map(|value| left as f64 + value / largest * LONGEST_BAR);
        let colour = if arm.is_pgtally { "#3b82c4" } else { "#b4bcc6" };
        let y = TOP + ROW * index;
        svg += &format!(
            r##"<rect x="{left}" y="{y}" width="{:.1}" height="18" fill="{colour}"/>
<path d="M{low:.1} {}H{high:.1}" stroke="#1f2328"/>
<text x="{:.1}" y="{}">{}</text>
"##,
            median / largest * LONGEST_BAR,
            y + 9,
            high + 6.0,
            y + 14,
            figure(median)
        );
    }
    svg
}
