//! A sweep as text, in each format.

use std::fmt::Write;

use anyhow::Result;

use crate::options::Format;
use crate::sweep::{Point, Series, Sweep};

pub fn text(format: Format, sweep: &Sweep) -> Result<String> {
    let mut text = String::new();
    let points =
        sweep.series.iter().flat_map(|series| series.points.iter().map(move |point| (&series.name, point)));
    match format {
        Format::Json => return super::json(sweep),
        Format::Plain => {
            for (name, Point { bytes, median_ns, .. }) in points {
                writeln!(text, "{name}/{bytes} {median_ns:.1} ns")?;
            }
        }
        Format::Csv => {
            text += "series,bytes,median_ns,p99_ns,samples,btl,path,share,inline\n";
            for (name, Point { bytes, median_ns, p99_ns, samples, btl, path, share, inline }) in points {
                let inline = inline.map_or_default(|inline| inline.to_string());
                writeln!(
                    text,
                    "{name},{bytes},{median_ns:.1},{p99_ns:.1},{samples},{btl},{path},{share:.3},{inline}"
                )?;
            }
        }
        Format::Table => {
            text += &header(sweep)?;
            writeln!(text, "\nOne-way latency in ns, half of each round trip:\n")?;
            text += &aligned(&columns(sweep));
            sweep.hint.iter().try_for_each(|hint| writeln!(text, "\n{hint}"))?;
        }
    }
    Ok(text)
}

fn header(sweep: &Sweep) -> Result<String> {
    const WIDTH: usize = 100;
    let mut text = String::new();
    for (rank, end) in sweep.ends.iter().enumerate() {
        writeln!(text, "rank {rank} on {}", end.host)?;
        for transport in &end.transports {
            let mut line = format!("  {}:", transport.btl);
            for fact in transport.facts.iter().map(|(name, value)| format!(" {name} {value};")) {
                if line.len() + fact.len() > WIDTH {
                    writeln!(text, "{}", std::mem::replace(&mut line, "   ".into()))?;
                }
                line += &fact;
            }
            writeln!(text, "{}", line.trim_end_matches([';', ':']))?;
        }
    }
    Ok(text)
}

struct Column {
    /// Two lines of heading, then a cell for each size.
    cells: Vec<String>,
    is_text: bool,
}

fn columns(sweep: &Sweep) -> Vec<Column> {
    let column = |heading: [&str; 2], is_text, cells: Vec<String>| Column {
        cells: heading.map(String::from).into_iter().chain(cells).collect(),
        is_text,
    };
    let each = |series: &Series, cell: &dyn Fn(&Point) -> String| series.points.iter().map(cell).collect();
    let mut columns = vec![column(["", "bytes"], false, each(&sweep.series[0], &|it| it.bytes.to_string()))];
    for series in &sweep.series {
        let name = if sweep.series.len() > 1 { &series.name } else { "" };
        columns.push(column([name, "median"], false, each(series, &|it| format!("{:.1}", it.median_ns))));
        columns.push(column(["", "p99"], false, each(series, &|it| format!("{:.1}", it.p99_ns))));
        columns.push(column(["", "carried by"], true, each(series, &carrier)));
        if series.points.iter().any(|point| point.inline.is_some()) {
            let answer = |point: &Point| if point.inline == Some(true) { "yes" } else { "no" }.into();
            columns.push(column(["", "inline"], true, each(series, &answer)));
        }
    }
    if let Some(penalties) = &sweep.srq_penalty_ns {
        columns.push(column(
            ["SRQ", "penalty"],
            false,
            penalties.iter().map(|ns| format!("{ns:+.1}")).collect(),
        ));
    }
    columns
}

fn carrier(Point { btl, path, share, .. }: &Point) -> String {
    match (share * 100.0).round() {
        100.0 => format!("{btl} {path}"),
        percent => format!("{btl} {path} ({percent}%)"),
    }
}

fn aligned(columns: &[Column]) -> String {
    let mut lines = vec![String::new(); columns[0].cells.len()];
    for Column { cells, is_text } in columns {
        let width = cells.iter().map(String::len).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &if *is_text { format!("{cell:<width$}  ") } else { format!("{cell:>width$}  ") };
        }
    }
    let filled = lines.iter().map(|line| line.trim_end()).filter(|line| !line.is_empty());
    filled.flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_has_both_ends_the_inline_sizes_and_the_penalty() {
        let expected = "\
rank 0 on a
  verbs-rc: device mlx5_0:1
rank 1 on b
  verbs-rc: device mlx5_0:1

One-way latency in ns, half of each round trip:

       verbs-rc                                        verbs-srq                                             SRQ
bytes    median     p99  carried by            inline     median     p99  carried by             inline  penalty
    0    1000.0  2000.0  verbs-rc sendi        yes        1200.0  2400.0  verbs-srq sendi        yes      +200.0
 4096    1000.0  2000.0  verbs-rc eager (75%)  no         1200.0  2400.0  verbs-srq eager (75%)  no       +200.0
";
        assert_eq!(text(Format::Table, &Sweep::example("mlx5_0:1", 200.0)).unwrap(), expected);
    }

    #[test]
    fn the_formats_for_programs_have_a_line_for_each_point() {
        let last_line =
            |format| text(format, &Sweep::example("", 0.5)).unwrap().lines().last().map(String::from);
        assert_eq!(last_line(Format::Plain).unwrap(), "verbs-srq/4096 1000.5 ns");
        assert_eq!(
            last_line(Format::Csv).unwrap(),
            "verbs-srq,4096,1000.5,2001.0,100,verbs-srq,eager,0.750,false"
        );
    }
}
