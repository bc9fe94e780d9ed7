//! The comparison as an SVG, with a panel of bars for each figure.

use super::{figure::Figure, timing::number};

const PANEL_WIDTH: usize = 420;
const MARGIN: usize = 20;
const LINE: usize = 20;
const LABEL_WIDTH: usize = 150;
const LONGEST_BAR: f64 = 170.0;
/// A bar is broken off if it is this many times the yardstick's, or the others would be too short to compare.
const OFF_SCALE: f64 = 4.0;

/// The chart has its own background, since a page's theme need not be the system's.
const STYLE: &str = "
text { font: 12px system-ui, sans-serif; fill: #1f2328 } .title { font-size: 13px; font-weight: 600 }
.note { fill: #59636e; font-weight: 400 } .page { fill: #fff } .ours { fill: #0969da } .peer { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note { fill: #9198a1 } .page { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #656c76 }
}";

pub(super) fn draw(figures: &[Figure]) -> String {
    let (mut panels, mut top) = (String::new(), MARGIN);
    let figures = Vec::from_iter(figures.iter().filter(|figure| figure.target.is_some() && !figure.more_is_better));
    for pair in figures.chunks(2) {
        for (column, figure) in pair.iter().enumerate() {
            let left = MARGIN + column * PANEL_WIDTH;
            panels += &format!("<g transform=\"translate({left} {top})\">\n{}</g>\n", panel(figure));
        }
        top += LINE * (2 + pair.iter().map(|figure| figure.samples.len()).max().unwrap());
    }
    let (width, height) = (MARGIN + 2 * PANEL_WIDTH, top + MARGIN + 4);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>What Tollgate costs beside other proxies</title>
<style>{STYLE}
</style>
<rect class="page" width="{width}" height="{height}" rx="6"/>
{panels}<text class="note" x="{MARGIN}" y="{}">Shorter is better. Each panel has its own scale, and a broken bar is beyond it.</text>
</svg>
"#,
        top + 8
    )
}

fn panel(figure: &Figure) -> String {
    let bars = Vec::from_iter(figure.samples.iter().map(|(proxy, samples)| (*proxy, samples.median())));
    let limit = OFF_SCALE * figure.yardstick().1.median();
    let on_scale = bars.iter().filter(|(proxy, value)| proxy.is_tollgate() || *value <= limit);
    let full = on_scale.map(|(_, value)| *value).fold(0.0, f64::max);

    let Figure { name, unit, .. } = figure;
    let mut panel = format!("<text class=\"title\" y=\"12\">{name} <tspan class=\"note\">{unit}</tspan></text>\n");
    for (row, (proxy, value)) in bars.into_iter().enumerate() {
        let (class, brand) = if proxy.is_tollgate() { ("ours", "Tollgate ") } else { ("peer", "") };
        let (top, length) = (LINE * (row + 1) + 2, LONGEST_BAR * if value > full { 1.2 } else { value / full });
        let (baseline, end) = (top + 11, LABEL_WIDTH as f64 + length);
        panel += &format!(r#"<text y="{baseline}">{brand}{}</text>"#, proxy.name());
        panel += &format!(r#"<rect class="{class}" x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="14"/>"#);
        if value > full {
            panel += &format!(r#"<path class="page" d="M{:.1} {}h5l-6 16h-5z"/>"#, end - 18.0, top - 1);
        }
        panel += &format!("<text x=\"{:.1}\" y=\"{baseline}\">{}</text>\n", end + 6.0, number(value));
    }
    panel
}
