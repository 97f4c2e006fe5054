//! A bar for each case: how many times faster sendi is than the fastest other library.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use super::Row;

/// Longer bars are cut here; their labels say the rest.
const LONGEST: f64 = 4.0;

pub fn draw(path: &Path, rows: &[Row]) -> Result<()> {
    let area = SVGBackend::new(path, (720, 90 + 20 * rows.len() as u32)).into_drawing_area();
    area.fill(&WHITE)?;
    let last = rows.len() - 1;
    let mut chart = ChartBuilder::on(&area)
        .margin(12)
        .x_label_area_size(44)
        .y_label_area_size(150)
        .build_cartesian_2d(0.0..LONGEST + 0.5, (0..last).into_segmented())?;
    let label = |place: &SegmentValue<usize>| match place {
        SegmentValue::CenterOf(place) if *place <= last => rows[last - place].case.clone(),
        _ => String::new(),
    };
    let mut mesh = chart.configure_mesh();
    mesh.disable_mesh().y_labels(rows.len()).y_label_formatter(&label).label_style(("sans-serif", 14));
    mesh.x_desc("speed of sendi over that of the fastest other MPI").draw()?;
    let bars = || rows.iter().rev().map(Row::speed_up).enumerate();
    let style = RGBColor(40, 110, 180).filled();
    chart.draw_series(
        Histogram::horizontal(&chart)
            .style(style)
            .margin(3)
            .data(bars().map(|(place, it)| (place, it.min(LONGEST)))),
    )?;
    chart.draw_series(bars().map(|(place, speed_up)| {
        let text = Text::new(format!("{speed_up:.1}"), (5, -5), ("sans-serif", 13));
        EmptyElement::at((speed_up.min(LONGEST), SegmentValue::CenterOf(place))) + text
    }))?;
    chart
        .draw_series([PathElement::new([(1.0, SegmentValue::Exact(0)), (1.0, SegmentValue::Last)], BLACK)])?;
    Ok(area.present()?)
}
