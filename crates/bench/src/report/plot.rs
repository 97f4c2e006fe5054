//! A sweep as an image: latency against size, both on logarithmic axes.

use std::time::Duration;

use anyhow::Result;
use plotters::prelude::*;

use crate::sweep::{Point, Sweep};

/// Told apart with any common form of colour blindness.
const COLORS: [RGBColor; 4] =
    [RGBColor(0, 114, 178), RGBColor(230, 159, 0), RGBColor(0, 158, 115), RGBColor(204, 121, 167)];
const FONT: &str = "sans-serif";

/// A logarithmic axis has no zero, so 0 bytes stands one step before 1.
fn position(bytes: usize) -> f64 {
    if bytes == 0 { -1.0 } else { (bytes as f64).log2() }
}

fn size_label(position: f64) -> String {
    match position as i32 {
        ..0 => "0".into(),
        power @ 0..10 => (1 << power).to_string(),
        power => format!("{}K", 1 << (power - 10)),
    }
}

pub fn svg(sweep: &Sweep) -> Result<String> {
    let points = || sweep.series.iter().flat_map(|series| &series.points);
    let widest = points().map(|point| position(point.bytes)).fold(0.0, f64::max);
    let lowest = points().map(|point| point.median_ns).fold(f64::INFINITY, f64::min).max(1.0) / 1.5;
    let highest = points().map(|point| point.p99_ns).fold(lowest, f64::max) * 1.25;
    let steps = (0..12).flat_map(|power| [1.0, 2.0, 5.0].map(|step| step * 10f64.powi(power)));
    let times = (lowest..highest)
        .log_scale()
        .with_key_points(steps.filter(|ns| (lowest..highest).contains(ns)).collect());

    let mut image = String::new();
    let area = SVGBackend::with_string(&mut image, (900, 560)).into_drawing_area();
    area.fill(&WHITE)?;
    let title = format!("One-way latency from {} to {}", sweep.ends[0].host, sweep.ends[1].host);
    let mut chart = ChartBuilder::on(&area)
        .caption(title, (FONT, 22))
        .margin(20)
        .x_label_area_size(50)
        .y_label_area_size(80)
        .build_cartesian_2d(-1.3..widest + 0.3, times)?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 16))
        .x_labels(widest as usize + 3)
        .x_desc("message size (bytes)")
        .y_desc("latency")
        .x_label_formatter(&|position| size_label(*position))
        .y_label_formatter(&|ns| format!("{:?}", Duration::from_nanos(*ns as u64)))
        .draw()?;
    for (series, color) in sweep.series.iter().zip(COLORS.iter().cycle()) {
        let mut draw = |name, style: ShapeStyle, dot, latency: fn(&Point) -> f64| -> Result<()> {
            let line = series.points.iter().map(|point| (position(point.bytes), latency(point)));
            chart
                .draw_series(LineSeries::new(line, style).point_size(dot))?
                .label(format!("{}, {name}", series.name))
                .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
            Ok(())
        };
        draw("median", color.filled().stroke_width(2), 3, |point| point.median_ns)?;
        draw("99th percentile", color.mix(0.5).stroke_width(1), 0, |point| point.p99_ns)?;
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE.mix(0.85))
        .label_font((FONT, 16))
        .draw()?;
    area.present()?;
    drop((chart, area));
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_series_is_drawn_and_a_host_name_stays_text() {
        let mut sweep = Sweep::example("", 200.0);
        sweep.ends[0].host = "<script>&".into();
        let image = svg(&sweep).unwrap();
        for expected in ["verbs-rc, median", "verbs-srq, 99th percentile", "4K", "&lt;script&gt;&amp;"] {
            assert!(image.contains(expected), "{expected}");
        }
    }
}
